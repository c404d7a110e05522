package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/internal/userfile"
)

// addVarsFlag has the file that --vars names read before the command runs.
func addVarsFlag(cmd *cobra.Command, into *userfile.Vars) {
	paths := cmd.Flags().StringArray("vars", nil, "fill ${vars.NAME} in definitions from this YAML or JSON `file`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if len(*paths) == 0 {
			return nil
		}
		if len(*paths) > 1 {
			return errors.New("--vars is given twice; put the variables in one file")
		}
		data, err := userfile.ReadFile((*paths)[0])
		if err != nil {
			return fmt.Errorf("read the variables: %w", err)
		}
		*into, err = userfile.ParseVars((*paths)[0], data)
		return err
	}
}
