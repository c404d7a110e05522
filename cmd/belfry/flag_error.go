package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry/belfry/internal/userfile"
)

// flagSynonyms are natural guesses that are spelt nothing like the flag.
var flagSynonyms = map[string]string{"interval": "every", "every-secs": "every", "once": "at", "paused": "disabled", "retries": "max-attempts", "server": "url"}

// explainFlagError adds a remedy to a flag that is unknown or badly given.
func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, is := errors.AsType[*pflag.InvalidValueError](err); is {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	remedy := fmt.Sprintf("`%s --help` lists the flags", cmd.CommandPath())
	if unknown, is := errors.AsType[*pflag.NotExistError](err); is {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		switch name, near := unknown.GetSpecifiedName(), userfile.Nearest(unknown.GetSpecifiedName(), names); {
		case name == "token":
			remedy = "other users can see arguments, so put it in BELFRY_TOKEN or use `belfry login`"
		case slices.Contains(names, flagSynonyms[name]):
			remedy = "did you mean --" + flagSynonyms[name] + "?"
		case near != "" && len(name) > 1:
			remedy = "did you mean --" + near + "?"
		case strings.Contains(cmd.Use, "[-- "):
			remedy = "if it belongs to your command, put -- before the command; otherwise " + remedy
		}
	}
	return fmt.Errorf("%w; %s", err, remedy)
}

// allowEarlyJSON lets --json stand before a command's name, which cobra would otherwise take for its value.
func allowEarlyJSON(cmd *cobra.Command) {
	if cmd.HasSubCommands() && cmd.Flags().Lookup("json") == nil {
		addJSONFlag(cmd)
		cmd.Flags().Lookup("json").Hidden = true
	}
	for _, child := range cmd.Commands() {
		allowEarlyJSON(child)
	}
}
