package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func init() { addCommand(groupExplain, statsCommand) }

// addRunScopeFlags adds the filters that runs, stats and logs --grep share, and returns their names.
func addRunScopeFlags(cmd *cobra.Command, scope *wire.RunScope) []string {
	flags := cmd.Flags()
	flags.Var(when.TimeFlag(&scope.Since, when.Past), "since", "only runs created at or after this")
	flags.Var(when.TimeFlag(&scope.Until, when.Past), "until", "only runs created at or before this")
	flags.StringVar((*string)(&scope.Host), "host", "", "only runs with a step on this `host`")
	flags.StringVar(&scope.Target, "target", "", "only runs of the script, workflow or profile with this `name`, or of an endpoint's path")
	flags.StringArrayVar((*[]string)(&scope.Labels), "label", nil, "only runs of schedules with this `label`: KEY=VALUE, or KEY for any value; repeatable")
	flags.StringVar((*string)(&scope.Cause), "cause", "", "only runs with this `cause`, such as schedule, retry, manual, backfill or webhook")
	completeFlag(cmd, "host", completeHosts)
	completeFlag(cmd, "cause", completeWords(strings.Fields("schedule retry manual rerun backfill endpoint webhook nats after ping alert launch card host_schedule")...))
	return []string{"since", "until", "host", "target", "label", "cause"}
}

func statsCommand() *cobra.Command {
	var query wire.StatsQuery
	var bucket time.Duration
	cmd := &cobra.Command{
		Use: "stats [SCHEDULE]", Short: "Show success rate, duration and lateness by schedule",
		Long: `Sum up the finished runs of the last seven days, or those since --since. Each attempt counts as a run.
The success rate leaves out stopped and skipped runs. Percentiles of more than 256 runs are within 1%.`,
		Example: `  belfry stats --sort failed -n 10
  belfry stats --since 30d --label team=data
  belfry stats nightly --since 12w --by 1w`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeSchedules),
	}
	addRunScopeFlags(cmd, &query.RunScope)
	cmd.Flags().StringVar(&query.Sort, "sort", "name", "order by name, or greatest first by runs, failed, duration or lateness")
	cmd.Flags().Var(when.DurationFlag(&bucket), "by", "a row for each stretch of this length, in place of each schedule")
	limit := cmd.Flags().IntP("limit", "n", 0, "most schedules to list (default all)")
	completeFlag(cmd, "sort", completeWords("name", "runs", "failed", "duration", "lateness"))
	return clientCommand(cmd, func(s *session, args []string) error {
		query.Schedule, query.BucketSecs = events.ScheduleName(optional(args, 0)), int((bucket+time.Second-1)/time.Second)
		stats, err := s.allStats(query, *limit)
		if err != nil {
			return err
		}
		return s.Result(stats, func() { render.Stats(s.Printer, stats) })
	})
}

// allStats joins the pages of schedules, up to a limit if that is positive.
func (s *session) allStats(query wire.StatsQuery, limit int) (wire.Stats, error) {
	query.Limit = max(limit, 0)
	stats, err := s.api.Stats(s.ctx, s.project, query)
	for err == nil && stats.Next != "" && (limit <= 0 || len(stats.Schedules) < limit) {
		query.Since, query.Until, query.Cursor, query.Limit = stats.Since, stats.Until, stats.Next, max(limit-len(stats.Schedules), 0)
		var page wire.Stats
		page, err = s.api.Stats(s.ctx, s.project, query)
		stats.Schedules, stats.Next = append(stats.Schedules, page.Schedules...), page.Next
	}
	return stats, err
}
