package main

import (
	"cmp"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func init() {
	addCommand(groupAdmin, projectCommand)
	addCommand(groupAdmin, settingsCommand)
	addCommand(groupExplain, locksCommand)
}

func projectCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "project", Aliases: []string{"projects"}, Short: "Create, list, pause and delete projects"},
		projectCreateCommand(), projectDeleteCommand(),
		listCommand(listOf("List projects"), pages(pageOf(op.ListProjects)), render.Projects, try("No projects.", "project create NAME")),
		projectAction("show", "Show a project", (*client.Client).Project, shown(render.Project)),
		projectAction("pause", "Stop all of a project's schedules from firing; runs that have begun go on", (*client.Client).PauseProject,
			func(s *session, project wire.Project) { s.Line("Paused project %s.", project.Name) }),
		projectAction("resume", "Let a paused project's schedules fire again", (*client.Client).ResumeProject,
			func(s *session, project wire.Project) { s.Line("Resumed project %s.", project.Name) }))
}

func projectAction(name, short string, act inFleet[events.ProjectName, wire.Project], tell func(*session, wire.Project)) *cobra.Command {
	return actionCommand(name+" [NAME]", short, completeProjects, func(s *session, named events.ProjectName) (wire.Project, error) {
		return act.call(s, cmp.Or(named, s.project))
	}, tell)
}

func settingsCommand() *cobra.Command {
	show := func() *cobra.Command {
		return actionCommand("show", "Show a project's settings", completeWords(), func(s *session, _ string) (events.Settings, error) {
			return s.api.Settings(s.ctx, s.project)
		}, shown(render.Settings))
	}
	cmd := show()
	cmd.Use, cmd.Aliases, cmd.Short = "settings", nil, "Show or change a project's limits, budget, alerts and locks"
	return parentCommand(cmd, show(), settingsSetCommand())
}

func settingsSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set", Aliases: []string{"update"}, Short: "Change the settings that the flags name", Args: argsAsInUse,
		Long: `Change the settings that the flags name. The --alert flags replace the whole list of sinks;
belfry alert add changes one, and has all of their options.`,
		Example: `  belfry settings set --concurrency 20 --no-host-ttl 2h
  belfry settings set --alert webhook:ops --alert 'profile:page on failure,overdue'
  belfry settings set --daily-cost 50 --daily-cards 200
  belfry settings set --lock database=2`,
	}
	flags := edit.AddWithUnset(cmd, edit.Settings())
	return clientCommand(cmd, func(s *session, _ []string) error {
		if !flags.Any() {
			return errNothingToChange(cmd)
		}
		var change edit.SettingsChange
		if err := flags.Apply(&change); err != nil {
			return err
		}
		settings, err := s.api.PatchSettingsWith(s.ctx, s.project, change.Patch, wire.SettingsQuery{MergeLocks: change.MergeLocks})
		if err != nil {
			return flags.Blame(err)
		}
		return s.Result(settings, func() { render.Settings(s.Printer, settings) })
	})
}

func locksCommand() *cobra.Command {
	return listCommand(&cobra.Command{Use: "locks", Short: "Show who holds each lock, and who waits for it"},
		pages(pageOf(op.ListLocks)),
		render.Locks, func(*session) string { return "No lock is held or wanted." })
}
