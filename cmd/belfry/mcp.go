package main

import (
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/mcp"
)

func init() { addCommand(groupWork, mcpCommand) }

func mcpCommand() *cobra.Command {
	cmd := clientCommand(&cobra.Command{
		Use: "mcp", Short: "Serve a project to an assistant, over the Model Context Protocol",
		Long: `Speak the Model Context Protocol on standard input and output, for an assistant that starts this command.

The assistant can read status, schedules, runs, logs and cards, ask why, preview a cron,
trigger a schedule and add a card, as far as the token allows.`,
		Example: "  BELFRY_TOKEN=... belfry mcp --url https://belfry.example:7420 --project web",
		Args:    argsAsInUse, ValidArgsFunction: completeEach(),
	}, func(s *session, _ []string) error {
		project := mcp.Project{API: s.api, Name: s.project, Status: s.overview, Explain: s.explain}
		return project.Serve(s.ctx, buildVersion())
	})
	_ = cmd.Flags().MarkHidden("json") // The protocol is JSON already.
	return cmd
}
