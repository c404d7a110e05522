package main

import (
	"cmp"
	"strings"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupFleet, hostsCommand) }

func hostsCommand() *cobra.Command {
	cmd := hostsListCommand(&cobra.Command{
		Use: "hosts", Short: "List, join and drain hosts, and ask which could take some work",
		Example: `  belfry hosts
  belfry hosts --for builder --repo acme/api
  belfry hosts join db1`,
	})
	return parentCommand(cmd, hostsListCommand(listOf("List hosts")),
		hostAction("show", "Show what a host offers", (*client.Client).Host, shown(render.Host)),
		hostsJoinCommand(), hostsUpdateCommand(),
		hostAction("drain", "Send a host no more work, and let what it has finish", (*client.Client).DrainHost, func(s *session, host wire.Host) {
			s.Line("Host %s takes no new work, and has %s.", host.ID, words.Count(host.Used, "busy worker"))
			s.Hint("Undo this with `%s`.", s.suggest("hosts undrain %s", host.ID))
		}),
		hostAction("undrain", "Let a drained host take work again", (*client.Client).UndrainHost, func(s *session, host wire.Host) {
			s.Line("Host %s is no longer drained, and is %s.", host.ID, host.State)
		}),
		forcedDeleteCommand("remove ID...", "Forget hosts, with their tokens and host schedules", completeHosts, "Removed host", func(s *session, id events.HostID, force bool) error {
			return s.api.RemoveHost(s.ctx, id, force)
		}))
}

func hostAction(name, short string, act inFleet[events.HostID, wire.Host], tell func(*session, wire.Host)) *cobra.Command {
	return actionCommand(name+" ID", short, completeHosts, act.call, tell)
}

func hostsListCommand(cmd *cobra.Command) *cobra.Command {
	var work wire.EligibilityQuery
	flags := cmd.Flags()
	flags.StringVar((*string)(&work.Profile), "for", "", "say whether each host could run this `profile` or crew")
	flags.StringVar((*string)(&work.Kind), "kind", "", "the kind of work: profile (default), crew or script")
	flags.StringVar((*string)(&work.Repo), "repo", "", "the `repository` that the work needs")
	flags.StringVar((*string)(&work.RunOn), "run-on", "", "the `hosts` that the work allows: own, sandbox, host:ID or label:KEY=VALUE")
	completeWorkFlags(cmd)
	completeFlag(cmd, "kind", completeWords("profile", "crew", "script"))
	list := listCommand(cmd, pages(pageOf(op.ListHosts)),
		render.Hosts, try("No hosts yet.", "hosts join ID")).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if work == (wire.EligibilityQuery{}) {
			return list(cmd, args)
		}
		return withSession(cmd, func(s *session) error { return s.showEligibility(work) })
	}
	return cmd
}

func (s *session) showEligibility(work wire.EligibilityQuery) error {
	work.Project = s.project
	verdicts, err := s.api.Eligibility(s.ctx, work)
	if err != nil {
		return err
	}
	return s.Result(verdicts, func() {
		if len(verdicts) == 0 {
			s.Hint("%s", try("No host is in question.", "hosts join ID")(s))
		} else {
			render.Verdicts(s.Printer, verdicts)
		}
	})
}

func hostsJoinCommand() *cobra.Command {
	var host wire.NewHost
	var projects []string
	cmd := actionCommand("join ID", "Admit a host, and print the command to paste on it", completeWords(), func(s *session, id events.HostID) (wire.JoinedHost, error) {
		if len(projects) == 0 && !host.AllProjects && !host.Rejoin {
			projects = []string{string(s.project)}
		}
		host.ID = id
		if len(projects) > 0 {
			host.Projects, _ = edit.Commas(edit.Text[events.ProjectName])(strings.Join(projects, ","))
		}
		return s.api.JoinHost(s.ctx, host)
	}, func(s *session, joined wire.JoinedHost) {
		s.Hint("Paste this on %s. It holds the host's token, which is not shown again.", joined.ID)
		s.Line("%s", joined.Command())
		if caveat := joined.Caveat(); caveat != "" {
			s.Hint("%s", caveat)
		}
	})
	cmd.Aliases = []string{"add"}
	cmd.Flags().StringSliceVar(&projects, "projects", nil, "`names` of the projects that it may serve (default this one)")
	cmd.Flags().BoolVar(&host.AllProjects, "all-projects", false, "let it serve every project, now and later")
	cmd.Flags().BoolVar(&host.Rejoin, "rejoin", false, "replace the token of a host that has joined")
	completeFlag(cmd, "projects", completeProjects)
	return cmd
}

func hostsUpdateCommand() *cobra.Command {
	var grant wire.HostGrant
	var projects []string
	cmd := actionCommand("update ID", "Replace the projects that a host may serve; its token stays", completeHosts, func(s *session, id events.HostID) (wire.Host, error) {
		if len(projects) > 0 {
			grant.Projects, _ = edit.Commas(edit.Text[events.ProjectName])(strings.Join(projects, ","))
		}
		return s.api.GrantHost(s.ctx, id, grant)
	}, func(s *session, host wire.Host) {
		s.Line("Host %s serves %s.", host.ID, cmp.Or(display.List(host.Projects), "no project"))
		if len(host.Projects) < len(grant.Projects) {
			s.Hint("The list of projects in its own file leaves out the rest.")
		}
	})
	cmd.Flags().StringSliceVar(&projects, "projects", nil, "`names` of all the projects that it may serve")
	cmd.Flags().BoolVar(&grant.AllProjects, "all-projects", false, "let it serve every project, now and later")
	completeFlag(cmd, "projects", completeProjects)
	return cmd
}
