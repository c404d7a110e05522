package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/files"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/internal/userfile"
)

func init() { addCommand(groupAdmin, schemaCommand) }

const hostFileKind = "host"

func fileKinds() (kinds []string) {
	for _, kind := range files.SchemaKinds {
		kinds = append(kinds, string(kind))
	}
	return append(kinds, hostFileKind)
}

func fileSchema(kind string) []byte {
	if kind == hostFileKind {
		return userfile.Schema[config.Host]("Belfry host")
	}
	return files.Schema(events.ItemKind(kind))
}

func schemaCommand() *cobra.Command {
	kinds := fileKinds()
	return &cobra.Command{
		Use:       "schema KIND",
		Short:     "Print the JSON Schema of a kind of file",
		Long:      "KIND is one of " + strings.Join(kinds, ", ") + ".",
		Example:   "  belfry schema schedule > schedule.schema.json",
		Args:      argsAsInUse,
		ValidArgs: kinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(kinds, args[0]) {
				return fmt.Errorf("there is no schema for %.40q; choose one of %s", args[0], strings.Join(kinds, ", "))
			}
			_, err := cmd.OutOrStdout().Write(fileSchema(args[0]))
			return err
		},
	}
}
