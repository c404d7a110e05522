package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/repo"
	"github.com/belfry/belfry/events"
)

func init() {
	addCommand(groupWork, validateCommand)
	addCommand(groupAdmin, schemaCommand)
}

func validateCommand() *cobra.Command {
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
			checkout, err := repo.Read(args[0], "UTC", out.Now, bar.Set)
			if bar.Done(); err != nil {
				return err
			}
			checkout.CheckReferences()
			return cmp.Or(out.Result(checkout.Report(), func() {
				if warnOf(out, checkout.Warnings); checkout.Err() == nil {
					out.Line("%s: %s, no faults.", args[0], display.Count(len(checkout.Files), "file"))
				}
			}), checkout.Err())
		},
	}
	addJSONFlag(cmd)
	return cmd
}

func schemaCommand() *cobra.Command {
	var kinds []string
	for _, kind := range repo.SchemaKinds {
		kinds = append(kinds, string(kind))
	}
	return &cobra.Command{
		Use:       "schema KIND",
		Short:     "Print the JSON Schema of a project file: " + strings.Join(kinds, ", "),
		Example:   "  belfry schema schedule > schedule.schema.json",
		Args:      argsAsInUse,
		ValidArgs: kinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(kinds, args[0]) {
				return fmt.Errorf("there is no schema for %.40q; choose one of %s", args[0], strings.Join(kinds, ", "))
			}
			_, err := cmd.OutOrStdout().Write(repo.Schema(events.ItemKind(args[0])))
			return err
		},
	}
}
