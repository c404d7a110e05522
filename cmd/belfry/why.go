package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
)

func init() { addCommand(groupExplain, whyCommand) }

func whyCommand() *cobra.Command {
	var query wire.WhyQuery
	cmd := inquiryCommand(&cobra.Command{
		Use:   "why NAME",
		Short: "Say why a schedule, a run or a card did what it did, or did nothing",
		Long: `Tell the story of one occurrence in plain sentences. NAME is a schedule, a run's id,
a card's id or key, or a host schedule's id or HOST/PROFILE. Without --at, it is the latest occurrence.`,
		Example: `  belfry why nightly
  belfry why nightly --at "yesterday 02:00"
  belfry why 3f9a1c20
  belfry why laptop/tidy --at 09:00`,
		Args:              argsAsInUse,
		ValidArgsFunction: completeEach(completeSchedulesAndRuns),
	}, func(q *inquiry, args []string) error {
		query.Name = args[0]
		story, err := q.source.Why(q.ctx, q.project, query)
		if err != nil {
			return err
		}
		return q.Result(story, func() { printStory(q.Printer, story) })
	})
	cmd.Flags().Var(when.TimeFlag(&query.At, when.Past), "at", "when it should have run, such as 02:00 or \"yesterday 2am\"")
	return cmd
}

func printStory(p *display.Printer, story wire.Story) {
	p.Line("%s", local(story.Summary))
	if len(story.Lines) > 0 {
		p.Heading("What happened")
	}
	for _, line := range story.Lines {
		at := display.Time(line.At)
		p.Line("%s  %s", at, local(line.Text))
		for _, detail := range line.Details {
			p.Line("%s    %s", strings.Repeat(" ", len(at)), local(detail))
		}
	}
	if len(story.Now) > 0 {
		p.Heading("Now")
	}
	for _, sentence := range story.Now {
		p.Line("%s", local(sentence))
	}
}
