package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/files"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupWork, validateCommand) }

func validateCommand() *cobra.Command {
	var vars userfile.Vars
	cmd := &cobra.Command{
		Use:               "validate DIR",
		Short:             "Check a directory of project files, with no server",
		Long:              "With --json, validate also prints each definition as it was read, with UTC for a cron that names no zone.",
		Example:           "  belfry validate ./jobs",
		Args:              argsAsInUse,
		ValidArgsFunction: completeEach(completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			out := printerOf(cmd)
			bar := out.Progress("Reading files")
			checkout, err := files.Read(args[0], "UTC", out.Now, vars, bar.Set)
			bar.Done()
			if err != nil {
				return err
			}
			checkout.CheckReferences()
			if err := checkout.CheckDialects(); err != nil {
				return err
			}
			return cmp.Or(out.Result(checkout.Report(), func() {
				warnOf(out, checkout.Warnings)
				if checkout.Err() == nil {
					out.Line("%s: %s, no faults.", args[0], words.Count(len(checkout.Files), "file"))
				}
			}), checkout.Err())
		},
	}
	addVarsFlag(cmd, &vars)
	addJSONFlag(cmd)
	return cmd
}
