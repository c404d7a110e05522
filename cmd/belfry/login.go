package main

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func init() {
	addCommand(groupAdmin, loginCommand)
	addCommand(groupAdmin, logoutCommand)
	addCommand(groupAdmin, contextCommand)
	addCommand(groupAdmin, whoamiCommand)
}

func loginCommand() *cobra.Command {
	var login remote.Login
	cmd := &cobra.Command{
		Use: "login [URL]", Short: "Sign in to a server, or save a token for it, and use it from now on",
		Long: `Save a server and a token as a context, and use it from now on.

At a terminal, a server with an identity provider signs you in through your browser.
Otherwise the token is asked for, or read from a pipe or BELFRY_TOKEN. It is never an argument,
since other users can see those. For a cluster, give several addresses with commas.`,
		Example: `  belfry login https://belfry.example:7420 --name prod
  belfry login --data /var/lib/belfry     # on the server's own machine, as its admin`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(),
		RunE: func(cmd *cobra.Command, args []string) error {
			login.URL = cmp.Or(optional(args, 0), os.Getenv("BELFRY_URL"))
			server, me, err := login.Save(cmd.Context())
			if err != nil {
				return err
			}
			p := printerOf(cmd)
			defer warnOfOverride(p, server.Name)
			return p.Result(whoami{server.URL, server.Name, me}, func() {
				p.Line("Logged in to %s as %s.", server.URL, render.Identity(me))
				p.Hint("Commands now use the context %s. `belfry context` lists the others.", server.Name)
			})
		},
	}
	cmd.Flags().StringVar(&login.Name, "name", "", "what to call the context (default the server's name)")
	cmd.Flags().StringVarP((*string)(&login.Project), "project", "p", "", "project to work in (default the token's)")
	cmd.Flags().StringVar(&login.CAFile, "ca", os.Getenv("BELFRY_CA"), "`file` of the authority to trust, if the token pins none and the system does not know it")
	cmd.Flags().StringVar(&login.Data, "data", "", "take the address and admin token from this data `directory`")
	cmd.Flags().BoolVar(&login.SSO, "sso", false, "sign in through the server's identity provider, even if a token is at hand")
	cmd.Flags().BoolVar(&login.WithToken, "with-token", false, "ask for a token, even if the server has an identity provider")
	cmd.MarkFlagsMutuallyExclusive("sso", "with-token")
	cmd.MarkFlagsMutuallyExclusive("sso", "data")
	addJSONFlag(cmd)
	return cmd
}

func warnOfOverride(p *display.Printer, name string) {
	if server, _ := remote.Resolve(remote.Choice{}); server.Name != name && cmp.Or(os.Getenv("BELFRY_URL"), os.Getenv("BELFRY_CONTEXT")) != "" {
		p.Note("Note: BELFRY_URL or BELFRY_CONTEXT is set, and comes first until you unset it.")
	}
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logout [CONTEXT]", Short: "Forget a saved server and its token, or sign out of it", Args: argsAsInUse, ValidArgsFunction: completeEach(completeContexts),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, saved := optional(args, 0), remote.Context{}
			err := remote.EditContexts(func(all *remote.Contexts) error {
				name = cmp.Or(name, all.Current)
				if name == "" {
					return errors.New("no saved context is in use; `belfry context` lists them")
				}
				saved = all.Saved[name]
				return all.Forget(name)
			})
			if err != nil {
				return err
			}
			switch wasSession, err := saved.SignOut(cmd.Context()); {
			case !wasSession:
				printerOf(cmd).Line("Forgot the context %s. Its token stays valid until it is revoked.", name)
			case err == nil:
				printerOf(cmd).Line("Signed out, and forgot the context %s.", name)
			default:
				printerOf(cmd).Line("Forgot the context %s. The server did not sign you out: %v.", name, err)
			}
			return nil
		},
	}
}

func contextCommand() *cobra.Command {
	cmd := contextListCommand(&cobra.Command{Use: "context", Aliases: []string{"contexts"}, Short: "List saved servers, or switch between them"})
	return parentCommand(cmd, contextListCommand(listOf("List saved servers")), contextUseCommand())
}

type listedContext struct {
	Name    string             `json:"name"`
	URL     string             `json:"url"`
	Project events.ProjectName `json:"project"`
	Current bool               `json:"current"`
}

func contextListCommand(cmd *cobra.Command) *cobra.Command {
	addJSONFlag(cmd)
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		all, err := remote.ReadContexts()
		if err != nil {
			return err
		}
		current, listed := cmp.Or(all.Current, remote.DevContext), []listedContext{}
		if dev, err := remote.Resolve(remote.Choice{Context: remote.DevContext}); err == nil {
			all.Saved[remote.DevContext] = dev.Context
		}
		for _, name := range slices.Sorted(maps.Keys(all.Saved)) {
			listed = append(listed, listedContext{name, all.Saved[name].URL, cmp.Or(all.Saved[name].Project, events.DefaultProject), name == current})
		}
		p := printerOf(cmd)
		defer warnOfOverride(p, current)
		return p.Result(listed, func() { printContexts(p, listed) })
	}
	return cmd
}

func printContexts(p *display.Printer, listed []listedContext) {
	if len(listed) == 0 {
		p.Hint("No contexts yet. Start `belfry dev`, or save a server with `belfry login URL`.")
		return
	}
	table := p.Table("CONTEXT", "URL", "PROJECT", "IN USE")
	for _, c := range listed {
		table.Row(c.Name, c.URL, c.Project, map[bool]string{true: "yes"}[c.Current])
	}
	table.Print()
}

func contextUseCommand() *cobra.Command {
	var project string
	cmd := &cobra.Command{
		Use: "use CONTEXT", Short: "Use a saved server from now on, or dev for the local one", Args: argsAsInUse, ValidArgsFunction: completeEach(completeContexts),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := remote.EditContexts(func(all *remote.Contexts) error { return all.Use(args[0], events.ProjectName(project)) })
			if p := printerOf(cmd); err == nil {
				p.Line("Commands now use the context %s.", args[0])
				warnOfOverride(p, args[0])
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&project, "project", "p", "", "also change the project that it works in")
	return cmd
}

type whoami struct {
	URL     string `json:"url"`
	Context string `json:"context,omitempty"`
	wire.Identity
}

func whoamiCommand() *cobra.Command {
	return actionCommand("whoami", "Show which server commands go to, and as whom", completeWords(), func(s *session, _ string) (whoami, error) {
		me, err := s.api.WhoAmI(s.ctx)
		return whoami{s.server.URL, s.server.Name, me}, err
	}, func(s *session, me whoami) {
		t := s.Table()
		t.Field("Server", me.URL+", from "+s.origin())
		t.Field("Token", render.Identity(me.Identity))
		t.Field("Expires", me.ExpiresAt)
		t.Field("Project", s.project)
		t.Print()
	})
}
