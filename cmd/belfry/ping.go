package main

import (
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/events"
)

func schedulePingCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use: "ping NAME", Short: "Print the URL that a monitored job pings",
		Long:    "Print the URL that a monitored job pings. It sends no ping.\n\nWhoever has the URL can report for the job.",
		Example: "  curl -fsS \"$(belfry schedule ping backup)\"\n  belfry schedule ping backup --replace",
		Args:    argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "make a new key; the last one stops working")
	return clientCommand(cmd, func(s *session, args []string) error {
		get := s.api.PingKey
		if replace {
			get = s.api.ReplacePingKey
		}
		key, err := get(s.ctx, s.project, events.ScheduleName(args[0]))
		if err != nil {
			return err
		}
		return s.Result(key, func() { s.Line("%s", key.URL) })
	})
}
