package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupExplain, replayCommand)
	addCommand(groupAdmin, rebuildCommand)
}

// readMoment takes a bare number for a commit.
func readMoment(text string) (at time.Time, seq uint64, err error) {
	seq, err = strconv.ParseUint(text, 10, 64)
	if err != nil {
		at, err = when.Time(text, time.Now(), when.Past)
	} else if seq == 0 {
		err = errors.New("commits are numbered from 1")
	}
	return at, seq, err
}

func replayCommand() *cobra.Command {
	var query wire.DiffQuery
	cmd := inquiryCommand(&cobra.Command{
		Use:   "replay [TIME]",
		Short: "Show schedules, hosts and active runs as they stood, or what changed between two moments",
		Long:  "Fold the journal up to a time or a commit, and show the project as it then stood. It changes nothing.",
		Example: `  belfry replay --at "yesterday 02:00"
  belfry replay --seq 1200 --prefix backup-
  belfry replay --at 01:00 --diff 03:00
  belfry replay --diff "2h ago" --file backup.belfry`,
		Args: argsAsInUse,
	}, func(q *inquiry, args []string) (err error) {
		switch flags := q.cmd.Flags(); {
		case len(args) > 0 && (flags.Changed("at") || flags.Changed("seq")):
			return fmt.Errorf("%.80q is a second moment; to compare two, put --diff before it", args[0])
		case len(args) > 0:
			query.At, query.Seq, err = readMoment(args[0])
		case flags.Changed("seq") && query.Seq == 0:
			err = errors.New("--seq: commits are numbered from 1")
		}
		if err != nil {
			return err
		}
		if q.cmd.Flags().Changed("diff") {
			diff, err := q.source.Diff(q.ctx, q.project, query, q.progress)
			if err != nil {
				return err
			}
			return q.Result(diff, func() { printDiff(q.Printer, diff) })
		}
		then, err := q.source.Replay(q.ctx, q.project, query.ReplayQuery, q.progress)
		if err != nil {
			return err
		}
		return q.Result(then, func() {
			q.Line("Project %s as it stood %s.", q.project, afterCommit(then.Moment))
			printReplay(q.Printer, then)
		})
	})
	flags := cmd.Flags()
	flags.Var(when.TimeFlag(&query.At, when.Past), "at", "the time to show (default now)")
	flags.Uint64Var(&query.Seq, "seq", 0, "the commit to show, in place of --at")
	flags.Func("diff", "list what changed between this `time or commit` and the other", func(text string) (err error) {
		query.ToAt, query.ToSeq, err = readMoment(text)
		return err
	})
	flags.StringVar(&query.Prefix, "prefix", "", "only schedules whose names start with this, and their runs")
	flags.IntVar(&query.Limit, "limit", wire.MaxPage, "most rows in each list")
	cmd.MarkFlagsMutuallyExclusive("at", "seq")
	return cmd
}

func afterCommit(m wire.Moment) string {
	if m.Seq == 0 {
		return "before the first commit"
	}
	return fmt.Sprintf("after commit %d, made at %s", m.Seq, display.Time(m.At))
}

func noteUnlisted(p *display.Printer, listed, total int) {
	if total > listed {
		p.Line("And %d more; raise --limit, or narrow it with --prefix.", total-listed)
	}
}

func printReplay(p *display.Printer, then wire.Replay) {
	if hold := then.Hold; hold != nil {
		p.Line("Firing had been held since %s: %s.", display.Time(hold.Since), local(cmp.Or(hold.Detail, string(hold.Reason))))
	}
	if paused := then.Paused; paused != nil {
		p.Line("The project had been paused by %s since %s.", paused.By, display.Time(paused.At))
	}
	if then.OverBudget != "" {
		p.Line("At that moment %s.", local(then.OverBudget))
	}
	section := func(title string, rows int, headings ...string) *display.Table {
		if rows == 0 {
			title, headings = title+": none", nil
		}
		p.Heading("%s", title)
		return p.Table(headings...)
	}
	t := section("Schedules", len(then.Schedules), "NAME", "STATE", "TRIGGER", "TARGET", "NEXT DUE")
	for _, s := range then.Schedules {
		state, next := "enabled", display.Time(wire.OrZero(s.NextDueAt))
		if s.Paused != nil {
			state, next = "paused by "+string(cmp.Or(s.Paused.By, "Belfry")), ""
		} else if !s.Enabled {
			state = "fired"
		}
		t.Row(s.Name, display.State(state), s.Trigger.String(), s.Target.String(), next)
	}
	t.Print()
	noteUnlisted(p, len(then.Schedules), then.SchedulesTotal)

	t = section("Hosts", len(then.Hosts), "ID", "WORKERS", "SCHEDULES", "PROFILES", "STATE")
	for _, h := range then.Hosts {
		t.Row(h.ID, fmt.Sprintf("%d/%d", h.Used, h.MaxWorkers), len(h.Schedules), display.Clip(display.List(h.Profiles), 40), display.State(local(cmp.Or(h.Sentence, "online"))))
	}
	t.Print()

	t = section("Active runs", len(then.Runs), "ID", "OF", "STARTED", "PHASE", "HOST", "WHY")
	for _, r := range then.Runs {
		t.Row(words.ShortID(r.ID), cmp.Or(string(r.Schedule), r.Target.String()), display.Time(r.StartedAt), display.State(r.Phase), r.Host, local(r.Message))
	}
	t.Print()
	noteUnlisted(p, len(then.Runs), then.RunsTotal)

	printPastSteps(p, then.Runs)

	if then.CardsTotal > 0 {
		t = section("Cards", len(then.Cards), "ID", "STATUS", "CLAIMED BY", "TITLE")
		for _, c := range then.Cards {
			t.Row(c.ID, display.State(c.Status), wire.OrZero(c.Claim).By, display.Clip(c.Title, 60))
		}
		t.Print()
		noteUnlisted(p, len(then.Cards), then.CardsTotal)
	}

	t = section("Eligibility", len(then.Eligibility), "WORK", "STATE", "WHY")
	for _, placement := range then.Eligibility {
		if len(placement.Hosts) == 0 {
			t.Row(placement.Work, "", "no host served the project")
		}
		for _, verdict := range placement.Hosts {
			t.Row(placement.Work, display.State(verdict.State), local(verdict.Sentence))
		}
	}
	t.Print()
}

// printPastSteps prints nothing if no workflow was under way.
func printPastSteps(p *display.Printer, runs []wire.Run) {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r wire.Run) bool { return r.StepCount < 2 || len(r.Steps) == 0 })
	if len(runs) == 0 {
		return
	}
	p.Heading("Their steps")
	t := p.Table("RUN", "STEP", "STATE", "ATTEMPT", "HOST", "WHY")
	for _, r := range runs {
		for _, s := range r.Outline(0) {
			state, why := string(s.Phase), s.Message
			if s.Phase == events.PhaseDone {
				state = string(s.Status)
			}
			if s.Children != nil {
				why = s.Children.String()
			}
			t.Row(words.ShortID(r.ID), s.ID, display.State(state), s.Attempt, s.Host, local(why))
		}
	}
	t.Print()
}

var changeMarks = map[string]string{"added": "+", "removed": "-", "changed": "~"}

func printDiff(p *display.Printer, diff wire.Diff) {
	p.Line("%s from %s, to %s.", words.Count(diff.Total, "change"), afterCommit(diff.From), afterCommit(diff.To))
	for _, change := range diff.Changes {
		p.Line("%s %s %s", changeMarks[change.Change], change.Kind, change.Name)
		for _, field := range change.Fields {
			p.Line("    %s", local(field.String()))
		}
	}
	noteUnlisted(p, len(diff.Changes), diff.Total)
}

func rebuildCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "rebuild",
		Short: "Make a server's views anew from the journal",
		Long: `Make the history of runs, cards and edits anew from the journal. The server goes on firing, and reads
of past runs wait. In a cluster, this rebuilds the server at --url.

With --data, on a stopped server, it deletes the history and the snapshots, and the next start replays
the whole journal. The journal itself is never touched.`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("data") {
				if err := server.DropViews(data); err != nil {
					return err
				}
				p := printerOf(cmd)
				return p.Result(wire.Rebuilt{}, func() { p.Line("The views in %s are deleted. The server makes them anew when it starts.", data) })
			}
			return withSession(cmd, func(s *session) error {
				q := &inquiry{session: s, bar: s.Progress("Reading the journal")}
				defer q.bar.Done()
				rebuilt, err := s.api.Rebuild(s.ctx, q.progress)
				if err != nil {
					return err
				}
				return q.Result(rebuilt, func() {
					q.Line("Rebuilt the history up to commit %d, from %d events.", rebuilt.Head.Seq, rebuilt.Head.Events)
				})
			})
		},
	}
	addClientFlags(cmd)
	cmd.Flags().StringVar(&data, "data", "", "the data directory of a server that is stopped")
	return cmd
}
