package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func scheduleHistoryCommand() *cobra.Command {
	return inquiryCommand(&cobra.Command{
		Use:               "history NAME",
		Short:             "List each edit of a schedule and of what it runs, with its author and its diff",
		Args:              argsAsInUse,
		ValidArgsFunction: completeEach(completeSchedules),
	}, func(q *inquiry, args []string) error {
		edits, err := everything(func(paging wire.Paging) (wire.Page[wire.Edit], error) {
			return q.source.ScheduleHistory(q.ctx, q.project, events.ScheduleName(args[0]), paging)
		})
		if err != nil {
			return err
		}
		return q.Result(edits, func() {
			for _, edit := range edits {
				q.Line("%s  commit %d  %s", display.Time(edit.At), edit.Commit, local(edit.Text))
				for _, field := range edit.Fields {
					q.Line("    %s", field)
				}
				if edit.Diff != "" {
					q.Text("    ", strings.TrimSuffix(edit.Diff, "\n"))
				}
			}
		})
	})
}
