package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func standing(status events.Status, phase events.Phase) display.State {
	if phase == events.PhaseDone {
		return display.State(status)
	}
	return display.State(phase)
}

// RunName is the run's schedule, or else what it runs.
func RunName(r wire.Run) string { return cmp.Or(string(r.Schedule), r.Target.String()) }

func took(p *display.Printer, from, to time.Time) string {
	return when(!from.IsZero(), "%s", words.Duration(max(0, cmp.Or(to, p.Now).Sub(from))))
}

// runStart is zero for a run that still waits to begin.
func runStart(r wire.Run) time.Time {
	if r.WaitsToBegin() {
		return time.Time{}
	}
	return r.StartedAt
}

func runTook(p *display.Printer, r wire.Run) string {
	return when(r.Status != events.Skipped, "%s", took(p, runStart(r), wire.OrZero(r.FinishedAt)))
}

func runDetail(r wire.Run) string {
	return joined(when(r.Attempt > 1, "attempt %d", r.Attempt), cmp.Or(r.Message, string(r.Reason)),
		when(r.Unplaced > 0 && r.StepCount > 1, "%s had no host", words.Count(r.Unplaced, "step")))
}

// Runs is a table.
func Runs(p *display.Printer, runs []wire.Run) {
	table := p.Table("RUN", "OF", "STATUS", "STARTED", "TOOK", "HOST", "DETAIL")
	for _, r := range runs {
		table.Row(words.ShortID(r.ID), RunName(r), standing(r.Status, r.Phase), runStart(r), runTook(p, r), r.Host, display.Clip(runDetail(r), 90))
	}
	table.Print()
}

// Standing says in a line how a run stands or ended.
func Standing(p *display.Printer, r wire.Run) string {
	detail := runDetail(r)
	return fmt.Sprint(standing(r.Status, r.Phase)) + when(r.Host != "", " on %s", r.Host) +
		when(r.FinishedAt != nil && r.Status != events.Skipped, " after %s", runTook(p, r)) + when(detail != "", ": %s", detail)
}

// Run is a run, its steps, and why hosts were passed over.
func Run(p *display.Printer, r wire.Run) {
	t := p.Table()
	t.Field("Run", r.ID)
	t.Field("Status", standing(r.Status, r.Phase))
	t.Field("Reason", ending(events.Ending{Reason: r.Reason, Message: r.Message}))
	t.Field("Schedule", r.Schedule)
	t.Field("Host schedule", r.HostSchedule)
	t.Field("Runs", r.Target.String()+when(r.Version != "", ", version %s", words.ShortID(r.Version)))
	t.Field("Inputs", when(r.Inputs != events.EmptyObject, "%s", r.Inputs))
	t.Field("Cause", string(r.Cause)+when(r.By != "", " by %s", r.By))
	t.Field("Event", r.Event.Words())
	t.Field("Pings", display.List(r.Pings))
	t.Field("Attempt", when(r.Attempt > 1, "%d of request %s", r.Attempt, words.ShortID(r.Request)))
	t.Field("Card", r.Card)
	t.Field("Cost", when(r.Cost > 0, "%s", events.FormatCost(r.Cost)))
	t.Field("Rerun of", string(r.RerunOf)+when(r.FailedOnly, ", only what failed"))
	t.Field("Reruns", display.List(r.Reruns))
	t.Field("Blocked by", r.Blocker)
	t.Field("Locks", display.List(r.Locks))
	t.Field("Due", r.DueAt)
	t.Field("Created", r.CreatedAt)
	t.Field("Started", when(r.Began(), "%s", p.When(r.StartedAt)))
	t.Field("Late by", when(r.LateMs != nil, "%s", words.Duration(time.Duration(wire.OrZero(r.LateMs))*time.Millisecond)))
	t.Field("Finished", wire.OrZero(r.FinishedAt))
	if e := r.Erased; e != nil {
		t.Field("Erased", fmt.Sprintf("output and files, by %s at %s%s", e.By, display.Time(e.At), when(e.Reason != "", ": %s", e.Reason)))
	}
	t.Print()
	if len(r.Steps) == 0 {
		return
	}
	p.Line("")
	shown := r.Outline(mostChildrenShown)
	RunSteps(p, shown)
	if len(shown) < r.StepCount {
		p.Hint("%d more are left out. `belfry run steps %s` lists them all.", r.StepCount-len(shown), words.ShortID(r.ID))
	}
	for _, s := range shown {
		if len(s.Hosts) > 0 {
			p.Heading("Hosts passed over for %s%s", s.ID, when(s.HostsTotal > len(s.Hosts), " (the closest %d of %d)", len(s.Hosts), s.HostsTotal))
			Verdicts(p, s.Hosts)
		}
		if s.AwaitsApproval() {
			p.Hint("Answer with `belfry approve %[1]s %[2]s` or `belfry reject %[1]s %[2]s`.", words.ShortID(r.ID), s.ID)
		}
	}
}

// mostChildrenShown is for each step that runs on items or hosts.
const mostChildrenShown = 25

// RunSteps is a table, with a row for each attempt.
func RunSteps(p *display.Printer, steps []wire.Step) {
	table := p.Table("STEP", "STATUS", "HOST", "TOOK", "DETAIL")
	for _, s := range steps {
		item := when(s.Item != "", "item %s", display.Clip(string(s.Item), 60))
		for i, try := range s.Earlier {
			table.Row(s.ID, display.State(try.Status), try.Host, took(p, try.StartedAt, try.FinishedAt), joined(item, fmt.Sprint("attempt ", i+1), ending(try.Ending)))
		}
		table.Row(s.ID, standing(s.Status, s.Phase), s.Host, took(p, s.StartedAt, s.FinishedAt), joined(
			item, when(s.Optional, "optional"), when(s.Attempt > 1, "attempt %d", s.Attempt), when(s.Children != nil, "%s", wire.OrZero(s.Children)), ending(s.Ending),
			when(s.CarriedFrom != "" && s.Review != nil, "approved by %s", wire.OrZero(s.Review).By),
			when(s.Reason == events.WaitRetry, "starts %s", p.Relative(s.RetryAt)), when(!s.GiveUpAt.IsZero(), "gives up %s", p.Relative(s.GiveUpAt)),
			worktree(p, s.Worktree), when(s.Files != nil, "left %s", words.Count(wire.OrZero(s.Files).Count, "file")), when(s.Output != "", "output %s", display.Clip(string(s.Output), 200))))
	}
	table.Print()
}

func worktree(p *display.Printer, w *events.Worktree) string {
	if w == nil {
		return ""
	}
	return joined("branch "+w.Branch+" at "+words.ShortID(cmp.Or(w.Head, w.Commit)),
		when(w.Path != "", "worktree kept at %s", w.Path)+when(!w.KeptUntil.IsZero(), " until %s", p.When(w.KeptUntil)))
}

func ending(e events.Ending) string {
	return string(e.Reason) + when(e.Reason != "" && e.Message != "", ": ") + e.Message
}
