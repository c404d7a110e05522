package console

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

var trendSpans = []span{{"1h", time.Hour}, {"24h", day}, {"7d", 7 * day}, {"30d", 30 * day}, {"1y", 360 * day}}

// trendColumns divides each of trendSpans into whole seconds.
const trendColumns = 60

// trend charts how long a schedule's runs took, and how they ended.
type trend struct {
	wire.RunStats
	Spans         []choice
	Columns       []trendColumn
	Levels, Ticks []tick
	Width         percent
}

// trendColumn is a stretch of time that has runs. Its results are stacked, failures on top.
type trendColumn struct {
	Title, Link  string
	Left, Middle percent
	Timed        bool
	Median, P95  percent
	Results      []trendResult
}

type trendResult struct {
	Tone        tone
	Top, Height percent
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// Rate rounds down, so that only no failure at all is 100%.
func (t trend) Rate() string {
	return strconv.FormatFloat(float64(1000*t.Succeeded/(t.Succeeded+t.Failed))/10, 'f', -1, 64) + "%"
}

// trendSpan takes the viewer's choice, or else the shortest span that holds the listed runs.
func (v *visit) trendSpan(listed []wire.Run) span {
	at := slices.IndexFunc(trendSpans, func(s span) bool { return s.name == v.form.text("span") })
	if at < 0 {
		at = slices.IndexFunc(trendSpans, func(s span) bool { return s.back >= v.Now.Sub(listed[len(listed)-1].CreatedAt) })
	}
	if at < 0 {
		at = len(trendSpans) - 1
	}
	return trendSpans[at]
}

// trendOf takes the schedule's latest runs, of which there is at least one.
func (v *visit) trendOf(name events.ScheduleName, listed []wire.Run) (*trend, error) {
	chosen := v.trendSpan(listed)
	// The columns are on a fixed grid, so that a live chart stays still.
	width := chosen.back / trendColumns
	end := v.Now.Truncate(width).Add(width)
	window := axis{end.Add(-chosen.back), end}
	stats, err := v.api.Stats(v.ctx, v.project, wire.StatsQuery{
		RunScope: wire.RunScope{Schedule: name, RunFilter: wire.RunFilter{Since: window.from, Until: end.Add(-1)}}, BucketSecs: int(width.Seconds()),
	})
	if err != nil {
		return nil, err
	}
	chart := &trend{RunStats: stats.Total, Ticks: window.ticks(6, v.Zone), Width: 80.0 / trendColumns}
	for _, s := range trendSpans {
		chart.Spans = append(chart.Spans, choice{s.name, v.With("span", s.name), s == chosen})
	}
	var longest time.Duration
	busiest := 0
	for _, bucket := range stats.Buckets {
		longest, busiest = max(longest, millis(wire.OrZero(bucket.Duration).P95)), max(busiest, bucket.Runs)
	}
	const levels = 4
	step := roundUp(longest / levels)
	height := func(d time.Duration) percent { return 100 - percentOf(float64(d), float64(step*levels)) }
	chart.Levels = []tick{{At: height(0), Label: "0"}}
	for level := step; level <= step*levels; level += step {
		chart.Levels = append(chart.Levels, tick{At: height(level), Label: words.Duration(level)})
	}
	for _, bucket := range stats.Buckets {
		if bucket.Runs == 0 {
			continue
		}
		column := trendColumn{Middle: window.at(bucket.Start.Add(width / 2)), Timed: bucket.Duration != nil, Results: stackOf(bucket.RunStats, busiest)}
		column.Left = column.Middle - chart.Width/2
		column.Title = fmt.Sprintf("From %s: %d succeeded, %d failed, %d stopped, %d skipped", wallClock(bucket.Start, v.Now, v.Zone), bucket.Succeeded, bucket.Failed, bucket.Stopped, bucket.Skipped)
		column.Link = "runs?" + url.Values{
			"schedule": {string(name)}, "since": {bucket.Start.In(v.Zone).Format(localLayout)}, "until": {bucket.Start.Add(width - 1).In(v.Zone).Format(localLayout)},
		}.Encode()
		if took := bucket.Duration; took != nil {
			column.Median, column.P95 = height(millis(took.P50)), height(millis(took.P95))
			column.Title += "; median " + words.Duration(millis(took.P50))
		}
		chart.Columns = append(chart.Columns, column)
	}
	return chart, nil
}

// stackOf draws even one result tall enough to see.
func stackOf(stats wire.RunStats, busiest int) (stack []trendResult) {
	const lowest percent = 10
	top := percent(100)
	for i, count := range []int{stats.Succeeded, stats.Skipped + stats.Stopped, stats.Failed} {
		if count > 0 {
			height := max(lowest, percentOf(float64(count), float64(busiest)))
			top -= height
			stack = append(stack, trendResult{[]tone{good, idle, bad}[i], top, height})
		}
	}
	return stack
}

// roundUp gives a round length of time that is longer than d.
func roundUp(d time.Duration) time.Duration {
	const ms = time.Millisecond
	for _, step := range slices.Concat([]time.Duration{5 * ms, 25 * ms, 100 * ms, 250 * ms, 500 * ms, time.Second, 2 * time.Second, 5 * time.Second}, tickSteps) {
		if step > d {
			return step
		}
	}
	return (d/day + 1) * day
}
