package main

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/storage"
)

func init() { addCommand(groupAdmin, doctorCommand) }

func doctorCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check clocks, zone data, fsync, replicas, disks, the journal and versions",
		Long:  "Check every server of a running system. It exits with 1 if a check fails; a warning is not a failure.",
		Args:  argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if data != "" {
				disk, err := storage.MeasureDisk(data, 0)
				if err != nil {
					return err
				}
				checks := doctor.Machine(data, disk)
				if last, err := storage.Dir(data).Check(); last > 0 || err != nil {
					checks = append(checks, storage.JournalCheck(last, err))
				}
				return printChecks(printerOf(cmd), checks)
			}
			return withSession(cmd, func(s *session) error {
				checks, err := s.api.Diagnose(s.ctx)
				if err != nil {
					return err
				}
				cluster, err := s.api.Cluster(s.ctx)
				if err != nil {
					return err
				}
				// A server that is not ready takes seconds to say so, which is not skew.
				if cluster.Ready {
					skew := doctor.Skew(time.Until(cluster.Now), "this machine")
					skew.Server = cluster.Node
					checks = append(checks, skew)
				}
				if own := buildVersion(); own != cluster.Version {
					checks = append(checks, doctor.Warn(doctor.Versions, "this command is %s, and the server %s", own, cluster.Version).Try("install the same version here"))
				}
				return printChecks(s.Printer, checks)
			})
		},
	}
	addClientFlags(cmd)
	cmd.Flags().StringVar(&data, "data", "", "check only this machine, as the home of this data directory")
	return cmd
}

func printChecks(p *display.Printer, checks []doctor.Check) error {
	err := p.Result(checks, func() {
		t := p.Table("CHECK", "SERVER", "STATUS", "DETAIL")
		for _, check := range checks {
			t.Row(check.Topic, check.Server, display.State(check.Verdict), check.Detail)
			if check.Remedy != "" {
				t.Row(" ", " ", " ", "→ "+check.Remedy)
			}
		}
		t.Print()
	})
	if err == nil && slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Verdict == doctor.Failed }) {
		return exitStatus(1)
	}
	return err
}
