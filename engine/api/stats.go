package api

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections/history"
)

func init() { handle(op.GetStats, getStats) }

func getStats(c *call, query wire.StatsQuery) (wire.Stats, error) {
	q, err := selectStats(c, query)
	if err != nil {
		return wire.Stats{}, err
	}
	stats, err := c.node.View().Stats(c.ctx, q)
	if err != nil {
		return wire.Stats{}, err
	}
	answer := wire.Stats{Since: q.Since, Until: q.Until, Total: runStats(&stats.Total), Schedules: []wire.ScheduleStats{}, SchedulesTotal: stats.GroupCount}
	for _, g := range stats.Groups {
		row := wire.ScheduleStats{Schedule: g.Schedule, Target: g.Target, RunStats: runStats(&g.Tally)}
		if run := g.Sample; run != nil {
			row.Schedule, row.Deleted, row.Host, row.HostSchedule, row.Target = run.Schedule, run.Schedule != "", run.Host, run.HostSchedule, run.Target
		}
		answer.Schedules = append(answer.Schedules, row)
	}
	if next := q.Skip + q.Limit; next < stats.GroupCount {
		answer.Next = strconv.Itoa(next)
	}
	for i := range stats.Buckets {
		answer.Buckets = append(answer.Buckets, wire.StatsBucket{Start: q.Since.Add(time.Duration(i) * q.Bucket), RunStats: runStats(&stats.Buckets[i])})
	}
	return answer, nil
}

func selectStats(c *call, query wire.StatsQuery) (q history.StatsQuery, err error) {
	query.Until = cmp.Or(query.Until, timing.Later(c.Now(), query.Since)).UTC()
	query.Since = cmp.Or(query.Since, query.Until.Add(-wire.DefaultStatsRange)).UTC()
	q.RunQuery, err = c.scopeRuns(query.RunScope)
	if err != nil {
		return q, err
	}
	skip, err := strconv.ParseUint(cmp.Or(query.Cursor, "0"), 10, 30)
	if err != nil {
		return q, badCursor(wire.Paging{Cursor: query.Cursor})
	}
	q.Skip, q.Limit, q.Order = int(skip), pageSize(wire.Paging{Limit: query.Limit}), history.GroupOrder(query.Sort)
	if query.BucketSecs != 0 {
		const longest = 366 * 24 * 3600
		shortest := int((q.Until.Unix()-q.Since.Unix())/wire.MaxStatsBuckets) + 1
		if query.BucketSecs < shortest || query.BucketSecs > longest || q.Until.Year()-q.Since.Year() > 200 {
			return q, events.Problemf(events.Invalid, "bucket_secs", "%d does not divide the range into at most %d stretches of up to a year, over at most 200 years", query.BucketSecs, wire.MaxStatsBuckets).
				Try("give at least %d, or a later since", shortest)
		}
		q.Bucket = events.Seconds(query.BucketSecs)
	}
	return q, checkFilter("sort", q.Order, slices.Sorted(maps.Keys(history.GroupOrders))...)
}

func runStats(t *history.Tally) wire.RunStats {
	stats := wire.RunStats{
		Runs: t.Runs(), Succeeded: t.Succeeded, Failed: t.Failed, Stopped: t.Stopped, Skipped: t.Skipped,
		Duration: (*wire.Percentiles)(t.Duration()), Lateness: (*wire.Percentiles)(t.Lateness()),
	}
	if ran := t.Succeeded + t.Failed; ran > 0 {
		stats.SuccessRate = new(float64(t.Succeeded) / float64(ran))
	}
	return stats
}
