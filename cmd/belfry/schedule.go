package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/save"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupWork, scheduleCommand)
}

func scheduleCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "schedule", Aliases: []string{"schedules"}, Short: "Create, change and fire schedules",
		Example: `  belfry schedule create hello --every 10s -- date
  belfry schedule list`,
	},
		scheduleCreateCommand(), scheduleListCommand(), scheduleShowCommand(), scheduleUpdateCommand(), scheduleRenameCommand(), scheduleDeleteCommand(),
		scheduleSwitchCommand("pause", "Stop a schedule from firing; runs that have begun go on", "Paused", (*client.Client).PauseSchedule),
		scheduleSwitchCommand("resume", "Let a paused schedule fire again, from now", "Resumed", (*client.Client).ResumeSchedule),
		scheduleTriggerCommand(), scheduleBackfillCommand(), previewCommand(), scheduleHistoryCommand(), schedulePingCommand())
}

func (s *session) schedules() save.Schedules {
	return save.Schedules{API: s.api.Operations, Project: s.project}
}

// scheduleChoices checks that a trigger and a target are each chosen at most once, and returns the command after --.
func scheduleChoices(cmd *cobra.Command, args []string, flags *edit.Flags[events.ScheduleDraft], required bool) (command []string, err error) {
	targets := append(flags.Given(edit.TargetFlags...), flags.Given(edit.MonitorFlag)...)
	if len(args) > 1 {
		command, targets = args[1:], append(targets, "a command after --")
	}
	if len(flags.Given("at", "timezone")) == 2 {
		return nil, errors.New("--timezone is for a cron; put the zone in the time, as in --at 'tomorrow 09:00 Europe/London'")
	}
	return command, cmp.Or(
		edit.OneOf(flags.Given(edit.TriggerFlags...), required, "say when it fires, with --every 10m, --cron '0 2 * * *' or --at TIME, or on events with --webhook, --stream or --after"),
		edit.OneOf(targets, required, "say what it runs: a command after --, or --script, --workflow, --profile or --endpoint; or watch a job with --monitor"))
}

func scheduleCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME [-- COMMAND...]", Aliases: []string{"add"}, Short: "Schedule a command, script, workflow, profile or endpoint",
		Long: `Schedule a command, script, workflow, profile or endpoint.

A command after -- is stored as the script commands/NAME, and runs on a host that
allows scripts. Its arguments stay exactly as given; for pipes or variables, use sh -c.`,
		Example: `  belfry schedule create hello --every 10s -- date
  belfry schedule create nightly --cron '0 2 * * *' --timezone Europe/London --profile backup --max-attempts 3
  belfry schedule create report --cron @daily --script reports/nightly --inputs '{"team":"ops"}' --disabled
  belfry schedule create remind --at 'tomorrow 09:00' -- sh -c 'echo due "$BELFRY_DUE_AT"'
  belfry schedule create deploy --webhook github --webhook-secret GITHUB_HOOK --script ci/deploy
  belfry schedule create load --after nightly --workflow etl/load
  belfry schedule create backup --cron '0 3 * * *' --monitor --grace 30m`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(),
	}
	flags := edit.Add(cmd, edit.Schedule())
	completeWorkFlags(cmd)
	return clientCommand(cmd, func(s *session, args []string) error {
		draft := events.ScheduleDraft{Name: events.ScheduleName(args[0]), Inputs: events.EmptyObject}
		command, err := scheduleChoices(cmd, args, flags, true)
		if err = cmp.Or(err, edit.ApplySchedule(flags, &draft)); err != nil {
			return err
		}
		draft.Inputs = s.api.TypeInputs(s.ctx, s.project, draft.Target, draft.Inputs)
		saved, err := s.schedules().Create(s.ctx, draft, command)
		if err != nil {
			return flags.Blame(err)
		}
		return s.showSaved("Created", saved, command)
	})
}

func scheduleUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update NAME [-- COMMAND...]", Aliases: []string{"edit", "set"}, Short: "Change what the flags name, and keep the rest",
		Long: `Change what the flags name, and keep the rest, even if someone else edits the schedule meanwhile.

A list, such as --lock or --blackout, is replaced whole.`,
		Example: `  belfry schedule update nightly --cron '30 1 * * *'
  belfry schedule update nightly --timeout 2h --unset jitter,blackout
  belfry schedule update hello -- date -u`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}
	flags := edit.AddWithUnset(cmd, edit.Schedule())
	completeWorkFlags(cmd)
	return clientCommand(cmd, func(s *session, args []string) error {
		command, err := scheduleChoices(cmd, args, flags, false)
		if err != nil {
			return err
		}
		if !flags.Any() && command == nil {
			return errNothingToChange(cmd)
		}
		saved, err := s.schedules().Update(s.ctx, events.ScheduleName(args[0]), func(draft *events.ScheduleDraft) error {
			if err := edit.ApplySchedule(flags, draft); err != nil {
				return err
			}
			draft.Inputs = s.api.TypeInputs(s.ctx, s.project, draft.Target, draft.Inputs)
			return nil
		}, command)
		if err != nil {
			return flags.Blame(err)
		}
		if saved.Unchanged {
			return s.showSaved("Nothing to change in", saved, command)
		}
		return s.showSaved("Updated", saved, command)
	})
}

func errNothingToChange(cmd *cobra.Command) error {
	return errors.New("say what to change; `" + cmd.CommandPath() + " --help` lists the flags")
}

func (s *session) showSaved(verb string, saved save.Saved, command []string) error {
	err := s.Result(saved.Schedule, func() {
		s.Line("%s schedule %s: %s.", verb, saved.Name, render.Trigger(saved.Trigger))
		s.Line("%s", render.NextFire(s.Printer, saved.Schedule))
		if url := s.urlOf(saved.Schedule); url != "" {
			s.Line("Its URL is %s", url)
		}
	})
	if warning := edit.CommandWarning(command); warning != "" {
		s.Note("Note: %s", warning)
	}
	switch {
	case saved.NoHost != "":
		s.Note("Note: no host could run it now: %s", saved.NoHost)
	case verb == "Created" && saved.Paused != nil && saved.Target.Kind != events.TargetPing:
		s.Hint("Try it with `%s`, then `%s`.", s.suggest("schedule trigger %s -f", saved.Name), s.suggest("schedule resume %s", saved.Name))
	case verb == "Created":
		s.Hint("Watch it with `%s`.", s.suggest("logs -f %s", saved.Name))
	}
	return err
}

// urlOf is where a schedule's webhooks or pings go. It is empty if it has none, or if the token may not read its key.
func (s *session) urlOf(schedule wire.Schedule) string {
	switch {
	case schedule.Trigger.Kind == trigger.Webhook:
		return client.AddressOf(s.api) + wire.WebhookPath(s.project, schedule.Name)
	case schedule.Target.Kind == events.TargetPing:
		key, _ := s.api.PingKey(s.ctx, s.project, schedule.Name)
		return key.URL
	}
	return ""
}

func scheduleListCommand() *cobra.Command {
	var query wire.ScheduleQuery
	var paused bool
	cmd := &cobra.Command{Use: "list [TEXT]", Aliases: []string{"ls"}, Short: "List schedules, or those with some text in their name or target", Args: argsAsInUse}
	cmd.Flags().BoolVar(&paused, "paused", false, "only those that are paused or have finished; =false for the others")
	cmd.Flags().BoolVar(&query.Troubled, "troubled", false, "only those that are failing, overdue or blocked")
	cmd.Flags().StringArrayVar((*[]string)(&query.Labels), "label", nil, "only those with this `label`: KEY=VALUE, or KEY for any value; repeatable")
	return listCommand(cmd, func(s *session, args []string, paging wire.Paging) (wire.Page[wire.Schedule], error) {
		if cmd.Flags().Changed("paused") {
			query.Enabled = new(!paused)
		}
		query.Paging, query.Search = paging, optional(args, 0)
		return s.api.Schedules(s.ctx, s.project, query)
	}, render.Schedules, func(s *session) string {
		if query.Filtered() {
			return "No schedule matches."
		}
		return try("No schedules yet.", "schedule create hello --every 10s -- date")(s)
	})
}

func scheduleShowCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "show NAME", Aliases: []string{"get"}, Short: "Show a schedule and its latest runs", Args: argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}, func(s *session, args []string) error {
		schedule, err := s.api.Schedule(s.ctx, s.project, events.ScheduleName(args[0]))
		if err != nil {
			return err
		}
		return cmp.Or(s.Result(schedule, func() {
			render.Schedule(s.Printer, schedule, s.schedules().Command(s.ctx, schedule), s.urlOf(schedule))
			var runs wire.Page[wire.Run]
			runs, err = s.api.Runs(s.ctx, s.project, wire.RunQuery{Schedule: schedule.Name, Paging: wire.Paging{Limit: 5}})
			if len(runs.Items) > 0 {
				s.Line("")
				render.Runs(s.Printer, runs.Items)
			}
		}), err)
	})
}

func scheduleDeleteCommand() *cobra.Command {
	return deleteCommand("delete NAME...", "Delete schedules; their past runs are kept", completeSchedules, "Deleted schedule",
		func(s *session, name events.ScheduleName) error { return s.schedules().Delete(s.ctx, name) })
}

func scheduleSwitchCommand(name, short, done string, change inProject[events.ScheduleName, wire.Schedule]) *cobra.Command {
	return actionCommand(name+" NAME", short, completeSchedules, change.call, func(s *session, schedule wire.Schedule) {
		if schedule.Paused != nil {
			s.Line("%s schedule %s.", done, schedule.Name)
		} else {
			s.Line("%s schedule %s. %s", done, schedule.Name, render.NextFire(s.Printer, schedule))
		}
		if schedule.Paused != nil && schedule.ActiveRuns > 0 {
			s.Hint("Still going: %s. See `%s`.", words.Count(schedule.ActiveRuns, "run"), s.suggest("runs %s --status running", schedule.Name))
		}
	})
}

func scheduleTriggerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "trigger NAME", Aliases: []string{"run"}, Short: "Run a schedule now, even if it is paused",
		Example: "  belfry schedule trigger nightly -f\n  belfry schedule trigger nightly --input team=ops", ValidArgsFunction: completeEach(completeSchedules),
	}
	flags := edit.Add(cmd, edit.Inputs())
	return startCommand(cmd, func(s *session, args []string) (wire.Started, error) {
		var options wire.RunOptions
		name := events.ScheduleName(args[0])
		if flags.Any() {
			schedule, err := s.api.Schedule(s.ctx, s.project, name)
			// A narrow token cannot read the schedule's own inputs, and sending only the new ones would drop those.
			if wire.Is(err, events.Forbidden) && !s.cmd.Flags().Changed("inputs") {
				return wire.Started{}, fmt.Errorf("%w\nIt cannot read the inputs that --input would add to; give them all with --inputs", err)
			} else if wire.Is(err, events.Forbidden) {
				err = nil
			}
			if err = cmp.Or(err, flags.Apply(&schedule.Inputs)); err != nil {
				return wire.Started{}, err
			}
			options.Inputs = s.api.TypeInputs(s.ctx, s.project, schedule.Target, schedule.Inputs)
		}
		return s.api.TriggerSchedule(s.ctx, s.project, name, options)
	})
}

func scheduleBackfillCommand() *cobra.Command {
	var backfill wire.Backfill
	cmd := &cobra.Command{
		Use: "backfill NAME", Short: "Run a schedule for each of its occurrences in a past range",
		Long:    "Run a schedule for each of its occurrences in a past range, both ends included.\n\nEach run is told its own due time. They go one by one, unless the schedule's overlap is parallel.",
		Example: "  belfry schedule backfill nightly --from 2027-03-01 --to '2027-03-07 23:59' --preview",
		Args:    argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}
	cmd.Flags().Var(when.TimeFlag(&backfill.From, when.Past), "from", "start of the range")
	cmd.Flags().Var(when.TimeFlag(&backfill.To, when.Past), "to", "end of the range (default now)")
	cmd.Flags().IntVar(&backfill.MaxRuns, "max-runs", 100, "refuse a range with more occurrences than this")
	cmd.Flags().BoolVar(&backfill.Preview, "preview", false, "list the occurrences, and start nothing")
	cmd.Flags().BoolVar(&backfill.Preview, "dry-run", false, "the same as --preview")
	cobra.CheckErr(cmd.MarkFlagRequired("from"))
	return clientCommand(cmd, func(s *session, args []string) error {
		if backfill.To.IsZero() {
			cluster, err := s.api.Cluster(s.ctx)
			backfill.To = cluster.Now
			if err != nil {
				return err
			}
		}
		done, err := s.api.Backfill(s.ctx, s.project, events.ScheduleName(args[0]), backfill)
		if err != nil {
			return err
		}
		return s.Result(done, func() {
			render.Backfill(s.Printer, done)
			switch runs := words.Count(len(done.Due), "run"); {
			case len(done.Due) == 0:
				s.Line("Nothing was due in that range.")
			case backfill.Preview:
				s.Line("Without --preview, this would start %s.", runs)
			default:
				s.Line("Started %s.", runs)
				s.Hint("Watch with `%s`.", s.suggest("logs -f %s", args[0]))
			}
		})
	})
}
