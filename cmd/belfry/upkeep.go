package main

import (
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
)

func scheduleRenameCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rename NAME NEW_NAME", Aliases: []string{"mv"}, Short: "Rename a schedule, which keeps its history, due time and alerts",
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}
	return clientCommand(cmd, func(s *session, args []string) error {
		schedule, err := s.api.RenameSchedule(s.ctx, s.project, events.ScheduleName(args[0]), wire.Rename{Name: events.ScheduleName(args[1])})
		if err != nil {
			return err
		}
		return s.Result(schedule, func() {
			s.Line("Renamed %s to %s.", args[0], schedule.Name)
			if schedule.Trigger.Kind == trigger.Webhook {
				s.Note("Its webhook is now at /hooks/%s/%s; tell the sender.", s.project, schedule.Name)
			}
			if kind := schedule.Target.Kind; kind != events.TargetPing && kind != events.TargetProfile {
				s.Hint("If a host keeps %s.env for it in an env_dir, rename that file too.", args[0])
			}
		})
	})
}

func runEraseCommand() *cobra.Command {
	var erase wire.Erase
	cmd := actionCommand("erase RUN", "Erase a finished run's output and files for good, on record", completeRuns, func(s *session, id events.RunID) (wire.Run, error) {
		bar := s.Progress("Erasing")
		defer bar.Done()
		return s.api.EraseRun(s.ctx, s.project, id, erase, func(p wire.Progress) { bar.Set(int(p.Done), int(p.Total)) })
	}, func(s *session, run wire.Run) {
		s.Line("Erased the output and files of run %s.", words.ShortID(run.ID))
		s.Hint("Backups made before now still hold its output.")
	})
	cmd.Flags().StringVar(&erase.Reason, "reason", "", "why; this stays on record, so do not quote what is erased")
	return cmd
}

func projectCreateCommand() *cobra.Command {
	var reuse bool
	cmd := actionCommand("create NAME", "Create a project", completeWords(), func(s *session, name events.ProjectName) (wire.Project, error) {
		return client.Do(s.ctx, s.api.Operations, op.CreateProject, op.Path{}, wire.NewProject{Name: name, Reuse: reuse})
	}, func(s *session, project wire.Project) {
		s.Line("Created project %s.", project.Name)
		s.Hint("Work in it with --project %s, and let others in with `belfry token create NAME --role editor --project %[1]s`.", project.Name)
	})
	cmd.Flags().BoolVar(&reuse, "reuse", false, "take a deleted project's name; the new members can then read its runs and events")
	return cmd
}

func projectDeleteCommand() *cobra.Command {
	cmd := forcedDeleteCommand("delete NAME...", "Delete a project and revoke its tokens; a server admin can still read its past", completeProjects, "Deleted project",
		func(s *session, name events.ProjectName, force bool) error {
			_, err := client.Do(s.ctx, s.api.Operations, op.DeleteProject, op.Path{Project: name}, wire.Removal{Force: force})
			return err
		})
	cmd.Flag("force").Usage = "also delete its definitions and secrets, cancel its work, and remove the hosts that serve only it"
	return cmd
}
