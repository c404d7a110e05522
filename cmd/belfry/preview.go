package main

import (
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
)

func init() { addCommand(groupWork, previewCommand) }

func previewCommand() *cobra.Command {
	preview := wire.CronPreview{Count: new(int)}
	cmd := &cobra.Command{
		Use: "preview CRON", Short: "Say a cron in words, and when it would fire",
		Example: "  belfry preview '30 1 * * mon-fri' --timezone Europe/London", Args: argsAsInUse, ValidArgsFunction: completeEach(),
	}
	cmd.Flags().StringVar(&preview.Timezone, "timezone", "", "the cron's `zone` (default the server's)")
	cmd.Flags().IntVarP(preview.Count, "count", "n", wire.DefaultPreviewCount, "how many fires to list, at most 20")
	cmd.Flags().Var(when.TimeFlag(&preview.After, when.Future), "after", "list fires after this (default now)")
	cmd.Flags().BoolVar(&preview.RepeatHour, "repeat-hour", false, "fire in both passes of an hour that repeats")
	return clientCommand(cmd, func(s *session, args []string) error {
		preview.Cron = args[0]
		upcoming, err := s.api.PreviewCron(s.ctx, s.project, preview)
		if err != nil {
			return err
		}
		return s.Result(upcoming, func() { render.Upcoming(s.Printer, upcoming) })
	})
}
