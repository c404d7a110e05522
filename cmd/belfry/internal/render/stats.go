package render

import (
	"fmt"
	"math"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/internal/words"
)

// Stats is a table by stretch of time if there are buckets, and otherwise by schedule.
func Stats(p *display.Printer, stats wire.Stats) {
	span := fmt.Sprintf("from %s to %s", display.Time(stats.Since), display.Time(stats.Until))
	if stats.Total.Runs == 0 {
		p.Hint("No finished run matches %s.", span)
		return
	}
	tableBy := func(heading string) *display.Table {
		return p.Table(heading, "RUNS", "FAILED", "STOPPED", "SKIPPED", "SUCCESS", "TOOK P50", "P95", "P99", "MAX", "LATE P50", "P95", "MAX")
	}
	table, rows := tableBy("SCHEDULE"), stats.SchedulesTotal
	if len(stats.Buckets) > 0 {
		// "4h ago" is a moment more than four hours before the server's now, which begins one more stretch.
		buckets := stats.Buckets
		if last := buckets[len(buckets)-1]; last.Runs == 0 && stats.Until.Sub(last.Start) < time.Second {
			buckets = buckets[:len(buckets)-1]
		}
		table, rows = tableBy("FROM"), len(buckets)
		for _, bucket := range buckets {
			statsRow(table, display.Time(bucket.Start), bucket.RunStats)
		}
	} else {
		for _, row := range stats.Schedules {
			statsRow(table, statsName(row), row.RunStats)
		}
	}
	if rows > 1 {
		statsRow(table, "(all)", stats.Total)
	}
	table.Print()
	p.Hint("Finished runs that were created %s.", span)
}

func statsName(row wire.ScheduleStats) string {
	switch {
	case row.Schedule != "":
		return string(row.Schedule) + when(row.Deleted, " (deleted)")
	case row.HostSchedule != "":
		return fmt.Sprintf("%s/%s (host schedule)", row.Host, row.Target.Name)
	}
	return row.Target.String()
}

func statsRow(table *display.Table, name string, s wire.RunStats) {
	took, late := wire.OrZero(s.Duration), wire.OrZero(s.Lateness)
	of := func(known *wire.Percentiles, ms int64) string {
		return when(known != nil, "%s", words.Duration(time.Duration(ms)*time.Millisecond))
	}
	// Rounding down keeps 100% for a schedule that never failed.
	rate := when(s.SuccessRate != nil, "%g%%", math.Floor(1000*float64(s.Succeeded)/float64(max(1, s.Succeeded+s.Failed)))/10)
	table.Row(name, s.Runs, s.Failed, s.Stopped, s.Skipped, rate, of(s.Duration, took.P50), of(s.Duration, took.P95), of(s.Duration, took.P99), of(s.Duration, took.Max),
		of(s.Lateness, late.P50), of(s.Lateness, late.P95), of(s.Lateness, late.Max))
}
