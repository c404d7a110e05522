package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// RunFilter narrows a project's runs, for a list, statistics or a search of their output.
type RunFilter struct {
	Since  time.Time            `query:"since,omitempty" doc:"Only runs created at or after this"`
	Until  time.Time            `query:"until,omitempty" doc:"Only runs created at or before this"`
	Target string               `query:"target,omitempty" doc:"Only runs of the script, workflow or profile with this name, or of the endpoint with this path"`
	Labels events.LabelSelector `query:"label,omitempty" doc:"Only runs of schedules that now have this label: key=value, or a key with any value. Repeat it to ask for several"`
	Cause  events.Cause         `query:"cause,omitempty" enum:"schedule,retry,manual,rerun,backfill,endpoint,webhook,nats,after,ping,alert,launch,card,host_schedule"`
	Search string               `query:"search,omitempty" doc:"Only runs whose schedule or target has this in its name. One that was deleted needs its whole name"`
}

// RunScope is a RunFilter with the schedule and the host.
type RunScope struct {
	Schedule events.ScheduleName `query:"schedule,omitempty" doc:"A schedule's name, or a deleted one's"`
	Host     events.HostID       `query:"host,omitempty" doc:"Only runs with a step that was sent to this host"`
	RunFilter
}

// The limits of a StatsQuery.
const (
	DefaultStatsRange = 7 * 24 * time.Hour
	MaxStatsBuckets   = 1000
)

// StatsQuery selects the finished runs to sum up. With no since, they are those of the last seven days.
type StatsQuery struct {
	RunScope
	Sort       string `query:"sort,omitempty" enum:"name,runs,failed,duration,lateness" doc:"The order of schedules: by name, or the greatest first. Times compare by p95"`
	Limit      int    `query:"limit,omitempty" doc:"Most schedules to return. Clamped to 1-1000, default 1000"`
	Cursor     string `query:"cursor,omitempty" doc:"The next_cursor of the previous answer. Give its since and until too"`
	BucketSecs int    `query:"bucket_secs,omitempty" doc:"Also sum up each stretch of this length, counted from since; at most 1000 of them"`
}

// Stats sums up finished runs.
type Stats struct {
	Since          time.Time       `json:"since"`
	Until          time.Time       `json:"until"`
	Total          RunStats        `json:"total"`
	Schedules      []ScheduleStats `json:"schedules" doc:"Those with runs. Host schedules, and targets that ran with no schedule, have rows too"`
	SchedulesTotal int             `json:"schedules_total"`
	Next           string          `json:"next_cursor,omitempty"`
	Buckets        []StatsBucket   `json:"buckets,omitempty" doc:"Oldest first, empty ones included"`
}

// RunStats counts each attempt as a run.
type RunStats struct {
	Runs        int          `json:"runs"`
	Succeeded   int          `json:"succeeded"`
	Failed      int          `json:"failed" doc:"Apart from those that were stopped"`
	Stopped     int          `json:"stopped" doc:"Cancelled or replaced"`
	Skipped     int          `json:"skipped"`
	SuccessRate *float64     `json:"success_rate" doc:"From 0 to 1, of the runs that succeeded or failed; null if none did"`
	Duration    *Percentiles `json:"duration_ms,omitempty" doc:"Of the runs whose work began; left out if none did"`
	Lateness    *Percentiles `json:"late_ms,omitempty" doc:"Of the first attempts at occurrences whose work began; left out if none did"`
}

// Percentiles are of milliseconds: exact for up to 256 runs, and within 1% for more.
type Percentiles struct {
	P50  int64 `json:"p50"`
	P95  int64 `json:"p95"`
	P99  int64 `json:"p99"`
	Max  int64 `json:"max"`
	Mean int64 `json:"mean"`
}

// ScheduleStats is one row of Stats.
type ScheduleStats struct {
	Schedule     events.ScheduleName   `json:"schedule,omitempty"`
	Deleted      bool                  `json:"deleted,omitempty" doc:"The schedule no longer exists"`
	Host         events.HostID         `json:"host,omitempty" doc:"The host that keeps host_schedule_id"`
	HostSchedule events.HostScheduleID `json:"host_schedule_id,omitempty"`
	Target       events.Target         `json:"target"`
	RunStats
}

// StatsBucket sums up the runs that were created in one stretch of time.
type StatsBucket struct {
	Start time.Time `json:"start"`
	RunStats
}
