package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/explain"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupExplain, eventsCommand) }

// addEventFilterFlags returns what the flags select. Only --project itself narrows it to a project, not a default one.
func addEventFilterFlags(cmd *cobra.Command) func() wire.EventFilter {
	var filter wire.EventFilter
	var types []string
	flags := cmd.Flags()
	flags.Lookup("project").Usage = "only this project's events"
	flags.StringVar((*string)(&filter.Schedule), "schedule", "", "only this schedule's events")
	flags.StringVar((*string)(&filter.Run), "run", "", "only this run's events")
	flags.StringVar((*string)(&filter.Host), "host", "", "only events that name this host")
	flags.StringVar((*string)(&filter.Actor), "actor", "", "only what the token with this name did")
	flags.StringSliceVar(&types, "type", nil, "only these types or families, such as run.finished,schedule")
	flags.Var(when.TimeFlag(&filter.Since, when.Past), "since", "only events at or after this time")
	flags.Var(when.TimeFlag(&filter.Until, when.Past), "until", "only events at or before this time")
	completeFlag(cmd, "schedule", completeSchedules)
	completeFlag(cmd, "host", completeHosts)
	completeFlag(cmd, "type", func(*cobra.Command, []string, string) (all []cobra.Completion, _ cobra.ShellCompDirective) {
		for _, kind := range events.Catalogue {
			all = append(all, cobra.CompletionWithDesc(string(kind.Type), kind.Meaning))
		}
		return all, cobra.ShellCompDirectiveNoFileComp
	})
	return func() wire.EventFilter {
		filter.Project, filter.Type = events.ProjectName(cmd.Flag("project").Value.String()), strings.Join(types, ",")
		return filter
	}
}

func eventsCommand() *cobra.Command {
	var filter func() wire.EventFilter
	var follow bool
	var limit int
	cmd := inquiryCommand(&cobra.Command{
		Use:   "events",
		Short: "List the latest events, or follow them",
		Long:  "List the latest events that the token may see, oldest first. With --json it prints an array, or with -f, one event a line.",
		Example: `  belfry events -f
  belfry events --schedule nightly --since yesterday
  belfry events --actor ana --type schedule,script`,
		Args: argsAsInUse,
	}, func(q *inquiry, _ []string) error {
		if follow {
			return followEvents(q, filter(), limit)
		}
		entries, more, err := latestEvents(q, filter(), limit)
		if err != nil {
			return err
		}
		return q.Result(entries, func() {
			if len(entries) == 0 {
				q.Note("No events match.")
				if filter().Since.IsZero() {
					q.Hint("Those that only a server's archive still has are found with --since.")
				}
			} else if more {
				q.Hint("These are the latest %d; --limit shows more, and `belfry audit export` all.", limit)
			}
			for _, entry := range entries {
				printEvent(q.Printer, entry)
			}
		})
	})
	filter = addEventFilterFlags(cmd)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing events as they are committed")
	cmd.Flags().IntVarP(&limit, "limit", "n", wire.DefaultEventsPage, "how many of the latest events to list")
	cmd.MarkFlagsMutuallyExclusive("follow", "file")
	return cmd
}

// latestEvents returns them oldest first, and whether earlier ones may match too.
func latestEvents(q *inquiry, filter wire.EventFilter, limit int) (entries []events.Entry, more bool, err error) {
	if limit < 0 {
		return nil, false, errors.New("--limit cannot be negative")
	}
	entries, more = []events.Entry{}, true
	for query := (wire.EventQuery{EventFilter: filter}); more && len(entries) < limit; {
		query.Limit = limit - len(entries)
		page, err := q.source.Events(q.ctx, query)
		if err != nil {
			return nil, false, err
		}
		entries, query.Cursor, more = append(entries, page.Items...), page.Next, page.Next != ""
	}
	slices.Reverse(entries)
	return entries, more, nil
}

func followEvents(q *inquiry, filter wire.EventFilter, limit int) error {
	// Finding the journal's end first leaves no gap between the list and what follows it.
	end, _, err := latestEvents(q, wire.EventFilter{}, 1)
	if err != nil {
		return err
	}
	entries, _, err := latestEvents(q, filter, limit)
	if err != nil {
		return err
	}
	query := wire.FollowQuery{EventFilter: filter}
	for _, entry := range slices.Concat(end, entries) {
		query.After = max(query.After, entry.Commit)
	}
	out := q.Output()
	defer out.Close()
	show := func(entry events.Entry) error {
		if q.JSON {
			return audit.WriteLine(out, entry)
		}
		printEvent(q.Printer, entry)
		return nil
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = show(entries[i])
	}
	for entry, failed := range q.api.FollowEvents(q.ctx, query) {
		if err = cmp.Or(err, failed); err == nil {
			err = show(entry)
		}
		if err != nil {
			break
		}
	}
	return err
}

func printEvent(p *display.Printer, entry events.Entry) {
	about := entry.Event.Concerns()
	subject := strings.Trim(string(about.Project)+"/"+string(about.Schedule), "/")
	subject = strings.TrimSpace(subject + " " + words.ShortID(about.Run))
	p.Line("%s  %-18s  %-24s  %s", display.Time(entry.At), events.TypeOf(entry.Event), cmp.Or(subject, "fleet"), local(explain.Sentence(entry.Event)))
}
