package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/files"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupWork, pullCommand) }

func pullCommand() *cobra.Command {
	var options files.PullOptions
	cmd := clientCommand(&cobra.Command{
		Use:   "pull DIR",
		Short: "Write a project's definitions as files",
		Long: `Pull writes a project's schedules, scripts, workflows, endpoints and settings into a directory.
It leaves alone a file that was edited here, and keeps the comments of one that it updates.`,
		Example:           "  belfry pull ./jobs",
		Args:              argsAsInUse,
		ValidArgsFunction: completeEach(completeFiles),
	}, func(s *session, args []string) error {
		export, err := s.api.Export(s.ctx, s.project)
		if err != nil {
			return err
		}
		bar := s.Progress("Files")
		options.Progress = bar.Set
		report, err := files.Pull(args[0], export, s.Now, options)
		bar.Done()
		if err != nil {
			return err
		}
		if err := s.Result(report, func() { s.Text("", report.Text()) }); err != nil || len(report.Conflicts) == 0 {
			return err
		}
		preview := "push " + args[0] + " --dry-run"
		if vars, _ := s.cmd.Flags().GetStringArray("vars"); len(vars) > 0 {
			preview += " --vars " + vars[0]
		}
		return fmt.Errorf("%s: `%s` shows the differences; push to keep yours, or pull with --force to take the server's",
			words.Count(len(report.Conflicts), "conflict"), s.suggest("%s", preview))
	})
	addVarsFlag(cmd, &options.Vars)
	cmd.Flags().BoolVar(&options.Force, "force", false, "overwrite files that were edited here")
	cmd.Flags().BoolVar(&options.Prune, "prune", false, "remove the files of what was deleted on the server; with --force, of all that it lacks")
	return cmd
}
