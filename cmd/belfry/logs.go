package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/follow"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupExplain, logsCommand) }

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs [RUN|SCHEDULE]", Aliases: []string{"log"}, Short: "Show a run's output, or follow runs as they come",
		Long: `Show the output of a run, of a schedule's latest run, or of the project's latest run.

With -f, a run is followed to its end, and the command fails unless the run succeeds.
A schedule or the whole project is followed from run to run, each line labelled, until Ctrl-C.

With --grep, the output of the run, or of all the schedule's or the project's runs, is searched, newest run first.
The command then fails if no line matches.`,
		Example: `  belfry logs -f
  belfry logs nightly
  belfry logs 3f2a9c1e --step upload > upload.log
  belfry logs nightly --grep 'timeout|refused' --since 7d`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeSchedulesAndRuns),
	}
	following := cmd.Flags().BoolP("follow", "f", false, "keep showing output as it is written")
	step := cmd.Flags().String("step", "", "only this step's output, or one item's, such as part.3")
	attempt := cmd.Flags().Int("attempt", 0, "only this attempt of each step; the first is 1")
	grep := addGrepFlags(cmd)
	return clientCommand(cmd, func(s *session, args []string) error {
		searching, err := grep.asked(cmd)
		if err != nil {
			return err
		}
		logs := s.logs()
		logs.Step, logs.Attempt = events.StepID(*step), *attempt
		subject, err := logs.Find(s.ctx, optional(args, 0))
		switch {
		case err != nil:
			return err
		case searching:
			return grep.search(s, subject, logs.Step)
		case *following && !subject.OneRun:
			return logs.All(s.ctx, subject.Schedule)
		case subject.Run.ID == "":
			s.Hint("Nothing has run yet. Wait for a run with `%s`.", s.suggest("%s", strings.TrimSpace("logs -f "+string(subject.Schedule))))
			return nil
		}
		return s.showLogs(logs, subject.Run, *following)
	})
}

func (s *session) showLogs(logs follow.Logs, run wire.Run, following bool) error {
	if following {
		defer logs.NoteApprovals(s.ctx, run.ID)()
	}
	written, err := logs.Run(s.ctx, run, following)
	if err == nil && following {
		run, err = logs.Await(s.ctx, run.ID)
	}
	if err != nil {
		return err
	}
	about := fmt.Sprintf("%s %s: %s", render.RunName(run), words.ShortID(run.ID), render.Standing(s.Printer, run))
	if written == 0 {
		about += " (no output)"
	}
	s.Hint("%s", about)
	if following && run.Status != events.Succeeded {
		return exitStatus(1)
	}
	return nil
}
