package main

import (
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/wire"
)

func init() {
	addCommand(groupExplain, statusCommand)
	addCommand(groupAdmin, firingCommand)
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show how things stand, and what needs you", Args: argsAsInUse, ValidArgsFunction: completeEach()}
	check := cmd.Flags().Bool("check", false, "exit with status 2 if anything needs you")
	return clientCommand(cmd, func(s *session, _ []string) error {
		overview, err := s.overview()
		if err == nil {
			err = s.Result(overview, func() { render.Status(s.Printer, overview) })
		}
		if err == nil && *check && (len(overview.Needs) > 0 || !overview.Cluster.Ready) {
			return exitStatus(2)
		}
		return err
	})
}

func (s *session) overview() (render.Overview, error) {
	o := render.Overview{URL: s.server.URL, Hosts: map[wire.HostState]int{}}
	var reads errgroup.Group
	reads.Go(func() (err error) { o.Cluster, err = s.api.Cluster(s.ctx); return err })
	reads.Go(func() (err error) { o.Project, err = s.api.Project(s.ctx, s.project); return err })
	reads.Go(func() (err error) { o.Needs, err = s.api.NeedsYou(s.ctx); return err })
	reads.Go(func() error {
		hosts, err := everything(func(paging wire.Paging) (wire.Page[wire.Host], error) { return s.api.Hosts(s.ctx, paging) })
		for _, host := range hosts {
			o.Hosts[host.State]++
		}
		return err
	})
	err := reads.Wait()
	return o, err
}

func firingCommand() *cobra.Command {
	cmd := firingAction("firing", "Show whether firing is held, and what a release would set off", func(s *session) (wire.Firing, error) { return s.api.Firing(s.ctx) })
	cmd.Long = cmd.Short + ".\n\nFiring is held after a restore, after a leap of the clock, or by hand."

	var hold wire.FiringHold
	holdCommand := firingAction("hold", "Stop every project's schedules, retries and new dispatches", func(s *session) (wire.Firing, error) { return s.api.HoldFiring(s.ctx, hold) })
	holdCommand.Flags().StringVar(&hold.Detail, "reason", "", "why, for others to read")

	var release wire.FiringRelease
	releaseCommand := firingAction("release", "End a hold, and let schedules catch up", func(s *session) (wire.Firing, error) { return s.api.ReleaseFiring(s.ctx, release) })
	releaseCommand.Flags().BoolVar(&release.Reset, "reset", false, "the clock was wrong: work out every due time again from now")
	releaseCommand.Flags().BoolVar(&release.Force, "force", false, "after a restore, release although some hosts have not reported")
	return parentCommand(cmd, holdCommand, releaseCommand)
}

func firingAction(name, short string, act func(*session) (wire.Firing, error)) *cobra.Command {
	return actionCommand(name, short, completeWords(), func(s *session, _ string) (wire.Firing, error) { return act(s) }, func(s *session, firing wire.Firing) {
		render.Firing(s.Printer, firing)
		if firing.Held {
			s.Hint("Release it with `%s`.", s.suggest("firing release"))
		}
	})
}
