package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/signin"
	"github.com/belfry/belfry/events"
)

// session is one run of a command that talks to a server.
type session struct {
	*display.Printer
	ctx     context.Context
	cmd     *cobra.Command
	api     *client.Client
	project events.ProjectName
	server  remote.Server
}

// clientCommand gives cmd the flags of addClientFlags, and runs it against the server that they choose.
func clientCommand(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSession(cmd, func(s *session) error { return run(s, args) })
	}
	return cmd
}

// addClientFlags is for a command that needs a server only sometimes, and then calls withSession.
func addClientFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP("project", "p", "", "project to work in (default $BELFRY_PROJECT, the context's, or default)")
	flags.String("url", "", "server's address, or several with commas (default $BELFRY_URL)")
	flags.String("context", "", "saved server to use, or dev for the local one")
	addJSONFlag(cmd)
	completeFlag(cmd, "project", completeProjects)
	completeFlag(cmd, "context", completeContexts)
}

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

// printerOf follows the command's --json, if it has one.
func printerOf(cmd *cobra.Command) *display.Printer {
	asJSON, _ := cmd.Flags().GetBool("json")
	return display.New(cmd.OutOrStdout(), cmd.ErrOrStderr(), asJSON)
}

// withSession adds a remedy to errors that have to do with the choice of server.
func withSession(cmd *cobra.Command, run func(*session) error) error {
	flag := func(name string) string { return cmd.Flag(name).Value.String() }
	server, err := remote.Resolve(remote.Choice{URL: flag("url"), Context: flag("context"), Project: flag("project")})
	if err != nil {
		return err
	}
	api, err := server.Connect()
	if err != nil {
		return err
	}
	defer api.Close()
	s := &session{printerOf(cmd), cmd.Context(), cmd, api, cmp.Or(server.Project, events.DefaultProject), server}
	defer s.warnOfExpiry()
	return s.explain(run(s))
}

// interrupted is the status that a shell gives a command ended by Ctrl-C.
const interrupted exitStatus = 130

func (s *session) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return interrupted
	case errors.Is(err, client.ErrUnreachable) && s.server.Name == remote.DevContext:
		return fmt.Errorf("%w\nThe local server has stopped. Start it again with `belfry dev`", err)
	case errors.Is(err, client.ErrUnreachable):
		return fmt.Errorf("%w\nCheck that the server is running. Its address came from %s", err, s.origin())
	case wire.Is(err, wire.Unauthenticated) && s.server.Token == "":
		return fmt.Errorf("%s needs a token; set BELFRY_TOKEN, or save one with `belfry login %[1]s`", s.server.URL)
	case wire.Is(err, wire.Unauthenticated) && signin.IsSession(s.server.Token):
		return fmt.Errorf("%w\nRun `belfry login %s`", err, s.server.URL)
	case wire.Is(err, wire.Unauthenticated):
		return fmt.Errorf("%w\nSet BELFRY_TOKEN to a current token, or unset it and run `belfry login %s`", err, s.server.URL)
	case s.server.Project == "" && (wire.Is(err, events.Forbidden) || wire.Is(err, events.NotFound)):
		if me, _ := s.api.WhoAmI(s.ctx); me.Project != "" && me.Project != s.project && me.Roles == nil {
			return fmt.Errorf("%w\nThis token is for project %s: add --project %[2]s, or set BELFRY_PROJECT", err, me.Project)
		}
	}
	return err
}

func (s *session) origin() string {
	switch {
	case s.cmd.Flags().Changed("url"):
		return "--url"
	case s.server.Name != "":
		return "the context " + s.server.Name
	}
	return "BELFRY_URL"
}

// suggest spells a belfry command that goes to the same server and project as this one.
func (s *session) suggest(format string, args ...any) string {
	command, tail, hasTail := strings.Cut("belfry "+fmt.Sprintf(format, args...), " -- ")
	for _, name := range []string{"url", "context", "project"} {
		if flag := s.cmd.Flag(name); flag.Changed {
			command += " --" + name + " " + flag.Value.String()
		}
	}
	if hasTail {
		command += " -- " + tail
	}
	return command
}

// parentCommand only groups others. Alone it prints its help, and it refuses a word that it does not know.
func parentCommand(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		remedy := fmt.Sprintf("`%s --help` lists them", cmd.CommandPath())
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			remedy = fmt.Sprintf("did you mean `%s %s`?", cmd.CommandPath(), near[0])
		}
		return fmt.Errorf("%.80q is not one of the %s commands; %s", args[0], cmd.Name(), remedy)
	}
	if cmd.RunE == nil {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	return cmd
}

// argsAsInUse checks arguments against the command's Use, such as "show NAME [STEP]" or "pause NAME...".
// Anything from a lone -- on is for the command itself to check.
func argsAsInUse(cmd *cobra.Command, args []string) error {
	use, _, takesCommand := strings.Cut(cmd.Use, " [-- ")
	if dash := cmd.ArgsLenAtDash(); dash >= 0 && takesCommand {
		args = args[:dash]
	}
	names := strings.Fields(use)[1:]
	required := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name[0] == '[' })
	switch usage := strings.TrimSuffix(cmd.UseLine(), " [flags]"); {
	case len(args) < len(required):
		return fmt.Errorf("%s is missing; write it as: %s", strings.TrimSuffix(required[len(args)], "..."), usage)
	case len(args) > len(names) && !strings.Contains(use, "..."):
		// With no quotes, --cron gets the first of five fields and the rest land here.
		if cmd.Flags().Changed("cron") && len(args)-len(names) >= 4 {
			return fmt.Errorf("unexpected argument %.80q; put the cron in quotes, as in --cron '0 2 * * *', and write it as: %s", args[len(names)], usage)
		}
		return fmt.Errorf("unexpected argument %.80q; write it as: %s", args[len(names)], usage)
	}
	return nil
}

// everything reads all the pages of a list. It is never nil, so that its JSON is an array.
func everything[T any](fetch func(wire.Paging) (wire.Page[T], error)) ([]T, error) {
	items, _, err := atMost(0, fetch)
	return items, err
}
