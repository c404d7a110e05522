package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/follow"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupExplain, func() *cobra.Command { return runListCommand("runs") })
	addCommand(groupWork, runCommand)
	addCommand(groupWork, rerunCommand)
	addCommand(groupWork, cancelCommand)
}

func runCommand() *cobra.Command {
	show := func(use, short string) *cobra.Command {
		return actionCommand(use, short, completeRuns, inProject[events.RunID, wire.Run]((*client.Client).Run).call, shown(render.Run))
	}
	cmd := parentCommand(show("run RUN", "Show a run, or start one by hand"),
		runStartCommand(), runListCommand("list"), show("show RUN", "Show a run, its steps, and why any of them waits"), runStepsCommand(), runEraseCommand())
	cmd.Example = `  belfry run 3f2a9c1e
  belfry run start --profile backup --run-on host:db1 -f`
	// No command's name looks like an id, so `show` may be left out.
	refuseUnknown := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return pflag.ErrHelp
		case strings.Trim(args[0], "0123456789abcdef-") == "":
			return argsAsInUse(cmd, args)
		}
		return refuseUnknown(cmd, args)
	}
	return cmd
}

func runListCommand(name string) *cobra.Command {
	var before time.Time
	var status string
	var scope wire.RunScope
	cmd := &cobra.Command{
		Use: name + " [SCHEDULE]", Short: "List runs, newest first", ValidArgsFunction: completeEach(completeSchedules),
		Example: `  belfry runs
  belfry runs nightly --status failed --before yesterday
  belfry runs --host db1 --since 2h
  belfry runs --label team=data --cause backfill`,
	}
	cmd.Flags().StringVar(&status, "status", "", "only those that are running, succeeded, failed or skipped")
	cmd.Flags().Var(when.TimeFlag(&before, when.Past), "before", "only those that started before this")
	cmd.Flags().IntP("limit", "n", 20, "most rows to list, or 0 for all")
	completeFlag(cmd, "status", completeWords("running", "succeeded", "failed", "skipped"))
	filters, filtered := append(addRunScopeFlags(cmd, &scope), "status", "before"), false
	return listCommand(cmd, func(s *session, args []string, paging wire.Paging) (wire.Page[wire.Run], error) {
		query := wire.RunQuery{Paging: paging, Status: events.Status(strings.ToLower(status)), Schedule: events.ScheduleName(optional(args, 0)), Host: scope.Host, RunFilter: scope.RunFilter}
		if !before.IsZero() {
			query.Before = before.Format(time.RFC3339Nano)
		}
		filtered = len(args) > 0 || slices.ContainsFunc(filters, cmd.Flags().Changed)
		return s.api.Runs(s.ctx, s.project, query)
	}, render.Runs, func(s *session) string {
		if filtered {
			return "No run matches."
		}
		if page, err := s.api.Schedules(s.ctx, s.project, wire.ScheduleQuery{Paging: wire.Paging{Limit: 1}}); err != nil || len(page.Items) > 0 {
			return try("Nothing has run yet.", "schedule list")(s)
		}
		return try("Nothing has run yet.", "schedule create hello --every 10s -- date")(s)
	})
}

// startCommand starts a run, and if asked, waits for its end.
func startCommand(cmd *cobra.Command, start func(*session, []string) (wire.Started, error)) *cobra.Command {
	cmd.Args = argsAsInUse
	wait := addWaitFlags(cmd)
	return clientCommand(cmd, func(s *session, args []string) error {
		started, err := start(s, args)
		if err != nil {
			return err
		}
		if wait.ending || wait.output {
			return s.waitFor(started.Request, wait.output)
		}
		return s.Result(started, func() {
			s.Line("Started run %s.", started.Request)
			s.Hint("Watch it with `%s`.", s.suggest("logs -f %s", words.ShortID(started.Request)))
		})
	})
}

type waitFlags struct{ ending, output bool }

func addWaitFlags(cmd *cobra.Command) *waitFlags {
	var wait waitFlags
	cmd.Flags().BoolVarP(&wait.output, "follow", "f", false, "show its output, and fail unless it succeeds")
	cmd.Flags().BoolVarP(&wait.ending, "wait", "w", false, "wait for its end, and fail unless it succeeds")
	return &wait
}

func (s *session) logs() follow.Logs {
	return follow.Logs{Printer: s.Printer, API: s.api, Project: s.project}
}

// waitFor waits for a run to end. With its output, the ending goes to standard error.
func (s *session) waitFor(id events.RunID, output bool) (err error) {
	defer s.logs().NoteApprovals(s.ctx, id)()
	run := wire.Run{ID: id}
	if output {
		_, err = s.logs().Run(s.ctx, run, true)
	}
	if err == nil {
		run, err = s.logs().Await(s.ctx, id)
	}
	if s.ctx.Err() != nil {
		s.Note("The run goes on. End it with `%s`.", s.suggest("cancel %s", words.ShortID(id)))
	}
	if err != nil {
		return err
	}
	if ending := fmt.Sprintf("Run %s %s", words.ShortID(id), render.Standing(s.Printer, run)); output {
		s.Note("%s", ending)
	} else {
		err = s.Result(run, func() { s.Line("%s", ending) })
	}
	if err == nil && run.Status != events.Succeeded {
		return exitStatus(1)
	}
	return err
}

func runOptionFields() []edit.Field[wire.NewRun] {
	return append(edit.Within(edit.Inputs(), func(r *wire.NewRun) *events.JSON { return &r.Inputs }),
		edit.Within(edit.Execution(), func(r *wire.NewRun) *events.Execution { return &r.Execution })...)
}

func runStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "start", Short: "Run a script, workflow or profile now, with no schedule", ValidArgsFunction: completeEach(),
		Example: `  belfry run start --script reports/nightly --input team=ops -f
  belfry run start --profile upgrade --run-on label:zone=eu --max-parallel 2 --wait`,
	}
	flags := edit.Add(cmd, edit.Within(edit.Target(), func(r *wire.NewRun) *events.Target { return &r.Target }), runOptionFields())
	completeWorkFlags(cmd)
	return startCommand(cmd, func(s *session, _ []string) (wire.Started, error) {
		if err := edit.OneOf(flags.Given(edit.TargetFlags...), true, "say what to run, with --script, --workflow, --profile or --endpoint"); err != nil {
			return wire.Started{}, err
		}
		return s.startRun(flags, events.Target{})
	})
}

// runSourceCommand is `script run` and `workflow run`.
func runSourceCommand(kind events.TargetKind, complete cobra.CompletionFunc) *cobra.Command {
	cmd := &cobra.Command{Use: "run NAME", Short: "Run a " + string(kind) + " now", ValidArgsFunction: completeEach(complete)}
	flags := edit.Add(cmd, runOptionFields())
	completeWorkFlags(cmd)
	return startCommand(cmd, func(s *session, args []string) (wire.Started, error) {
		return s.startRun(flags, events.Target{Kind: kind, Name: args[0]})
	})
}

func (s *session) startRun(flags *edit.Flags[wire.NewRun], target events.Target) (wire.Started, error) {
	run := wire.NewRun{Target: target}
	if err := flags.Apply(&run); err != nil {
		return wire.Started{}, err
	}
	run.Inputs = s.api.TypeInputs(s.ctx, s.project, run.Target, run.Inputs)
	started, err := s.api.StartRun(s.ctx, s.project, run)
	return started, flags.Blame(err)
}

func rerunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rerun RUN", Short: "Run again with a run's inputs and due time, and its target as it is now", ValidArgsFunction: completeEach(completeRuns),
		Example: "  belfry rerun 3f2a9c1e\n  belfry rerun 3f2a9c1e --failed -f",
	}
	var options wire.RerunOptions
	cmd.Flags().BoolVar(&options.FailedOnly, "failed", false, "keep the run's version, and carry over the steps and items that succeeded")
	return startCommand(cmd, func(s *session, args []string) (wire.Started, error) {
		return client.Do(s.ctx, s.api.Operations, op.Rerun, op.Path{Project: s.project, Run: events.RunID(args[0])}, options)
	})
}

func cancelCommand() *cobra.Command {
	var wait bool
	cmd := actionCommand("cancel RUN", "End a run and every process that it started", completeRuns, func(s *session, id events.RunID) (wire.Run, error) {
		run, err := s.api.CancelRun(s.ctx, s.project, id)
		if err == nil && wait {
			return s.logs().Await(s.ctx, run.ID)
		}
		return run, err
	}, func(s *session, run wire.Run) {
		switch {
		case run.CleaningUp:
			s.Line("Cancelling run %s. Its failure and always steps still run; a second cancel stops them too.", words.ShortID(run.ID))
		case run.Status == events.Running:
			s.Line("Cancelling run %s. It ends when %s has stopped the work.", words.ShortID(run.ID), cmp.Or(run.Host, "each host"))
		default:
			s.Line("Run %s %s", words.ShortID(run.ID), render.Standing(s.Printer, run))
		}
	})
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "wait until the work has stopped")
	return cmd
}
