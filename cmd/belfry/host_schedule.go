package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupWork, hostScheduleCommand) }

func hostScheduleCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "host-schedule", Aliases: []string{"host-schedules"}, Short: "Manage schedules that a host fires by itself, even with no server",
		Long: `Manage schedules that a host fires by itself, in its local time, even with no server in reach.

They are edited through the server, or with --local on the host itself, where no token is needed.
Name one by the start of its id, or as HOST/PROFILE.`,
		Example: `  belfry host-schedule create --host laptop --profile backup --cron @hourly --dir /srv/backup
  belfry host-schedule pause laptop/backup
  belfry host-schedule list --local`,
	},
		hostScheduleCreateCommand(), hostSchedulesCommand(listOf("List host schedules"), listHostSchedules),
		oneHostScheduleCommand("show", "Show a host schedule", func(k hostScheduleSession, schedule remote.HostSchedule) error {
			return k.Result(schedule, func() { render.HostSchedule(k.Printer, schedule) })
		}),
		hostScheduleUpdateCommand(),
		hostScheduleSwitchCommand("pause", "Switch a host schedule off", "Paused", false),
		hostScheduleSwitchCommand("resume", "Switch a host schedule on", "Resumed", true),
		oneHostScheduleCommand("run", "Fire a host schedule now", runHostSchedule),
		oneHostScheduleCommand("delete", "Delete a host schedule, also from a host that is offline", func(k hostScheduleSession, schedule remote.HostSchedule) error {
			if err := k.Delete(k.cmd.Context(), schedule); err != nil {
				return err
			}
			return k.Result(deleted{[]string{string(schedule.ID)}}, func() { k.Line("Deleted host schedule %s of %s.", words.ShortID(schedule.ID), schedule.Host) })
		}))
}

// hostScheduleSession is one run of a host-schedule command.
type hostScheduleSession struct {
	*display.Printer
	remote.HostSchedules
	cmd *cobra.Command
}

func hostSchedulesCommand(cmd *cobra.Command, run func(hostScheduleSession, []string) error) *cobra.Command {
	host := cmd.Flags().String("host", "", "the `id` of the host that keeps it")
	local := cmd.Flags().Bool("local", false, "talk to the host daemon on this machine, not to a server")
	data := cmd.Flags().String("data", "", "that daemon's data `directory`, if not the default; implies --local")
	addClientFlags(cmd)
	completeFlag(cmd, "host", completeHosts)
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*local && *data == "" {
			return withSession(cmd, func(s *session) error {
				return run(hostScheduleSession{s.Printer, remote.ViaServer{API: s.api, Host: events.HostID(*host)}, cmd}, args)
			})
		}
		if *host != "" {
			return errors.New("--host chooses among a server's hosts, and --local is this machine's; give one of them")
		}
		return run(hostScheduleSession{printerOf(cmd), remote.ViaDaemon{Daemon: control.Host(cmp.Or(*data, control.DefaultDir()))}, cmd}, args)
	}
	return cmd
}

var completeHostSchedules = completeLive(
	func(s *session, _ string) (wire.Page[wire.HostSchedule], error) {
		return s.api.HostSchedules(s.ctx, "", wire.Paging{})
	},
	func(h wire.HostSchedule) (string, string) {
		return words.ShortID(h.ID), string(h.Host) + "/" + string(h.Profile) + " " + h.Cron
	})

// oneHostScheduleCommand acts on the host schedule that its argument names.
func oneHostScheduleCommand(name, short string, run func(hostScheduleSession, remote.HostSchedule) error) *cobra.Command {
	return hostSchedulesCommand(&cobra.Command{Use: name + " ID", Short: short, ValidArgsFunction: completeEach(completeHostSchedules)}, func(k hostScheduleSession, args []string) error {
		all, err := k.List(k.cmd.Context())
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(s remote.HostSchedule) bool { return s.Deleted })
		schedule, err := edit.Pick(all, args[0], "host schedule", "belfry host-schedule list", func(s remote.HostSchedule) (string, string) {
			return string(s.ID), string(s.Host) + "/" + string(s.Profile)
		})
		if err != nil {
			return err
		}
		return run(k, schedule)
	})
}

func listHostSchedules(k hostScheduleSession, _ []string) error {
	all, err := k.List(k.cmd.Context())
	if err != nil {
		return err
	}
	return k.Result(all, func() {
		if len(all) == 0 {
			k.Hint("No host schedules yet. `belfry host-schedule create --help` shows how to add one.")
		} else {
			render.HostSchedules(k.Printer, all)
		}
	})
}

func (k hostScheduleSession) showSaved(verb string, schedule remote.HostSchedule, err error) error {
	if err != nil {
		return err
	}
	return k.Result(schedule, func() {
		k.Line("%s host schedule %s: %s on %s, at %s.", verb, words.ShortID(schedule.ID), schedule.Profile, schedule.Host, schedule.Cron)
		if !schedule.Heard {
			k.Hint("It takes effect when %s hears of it: at once if it is online, otherwise when it returns.", schedule.Host)
		}
	})
}

func hostScheduleCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create", Aliases: []string{"add"}, Short: "Give a host a schedule", ValidArgsFunction: completeEach(),
		Example: "  belfry host-schedule create --host laptop --profile backup --cron '0 2 * * *' --dir /srv/backup"}
	flags := edit.Add(cmd, edit.HostSchedule())
	completeWorkFlags(cmd)
	for _, name := range []string{"profile", "cron", "dir"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return hostSchedulesCommand(cmd, func(k hostScheduleSession, _ []string) error {
		var fields wire.HostSchedulePatch
		if err := flags.Apply(&fields); err != nil {
			return err
		}
		schedule, err := k.Create(cmd.Context(), fields)
		return k.showSaved("Created", schedule, flags.Blame(err))
	})
}

func hostScheduleUpdateCommand() *cobra.Command {
	var flags *edit.Flags[wire.HostSchedulePatch]
	cmd := oneHostScheduleCommand("update", "Change what the flags name, and keep the rest", func(k hostScheduleSession, schedule remote.HostSchedule) error {
		var patch wire.HostSchedulePatch
		if err := flags.Apply(&patch); err != nil || !flags.Any() {
			return cmp.Or(err, errNothingToChange(k.cmd))
		}
		schedule, err := k.Patch(k.cmd.Context(), schedule, patch)
		return k.showSaved("Updated", schedule, flags.Blame(err))
	})
	flags = edit.Add(cmd, edit.HostSchedule())
	completeFlag(cmd, "profile", completeProfiles)
	return cmd
}

func hostScheduleSwitchCommand(name, short, done string, enabled bool) *cobra.Command {
	return oneHostScheduleCommand(name, short, func(k hostScheduleSession, schedule remote.HostSchedule) error {
		schedule, err := k.Patch(k.cmd.Context(), schedule, wire.HostSchedulePatch{Enabled: &enabled})
		return k.showSaved(done, schedule, err)
	})
}

func runHostSchedule(k hostScheduleSession, schedule remote.HostSchedule) error {
	fired, err := k.Run(k.cmd.Context(), schedule)
	if err != nil {
		return err
	}
	return k.Result(fired, func() {
		if fired.Run == "" {
			k.Line("Fired %s: %s.", schedule.Profile, fired.Outcome)
			return
		}
		k.Line("Asked %s to start %s, as run %s.", schedule.Host, schedule.Profile, fired.Run)
		k.Hint("Once the host has reported it, watch it with `belfry logs -f %s --project %s`.", words.ShortID(fired.Run), fired.Project)
	})
}
