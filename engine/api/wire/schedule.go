package wire

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// Schedule is a definition and where it stands.
type Schedule struct {
	ID               events.ScheduleID   `json:"id"`
	ProjectID        events.ProjectID    `json:"project_id"`
	Name             events.ScheduleName `json:"name"`
	Enabled          bool                `json:"enabled" doc:"False when paused, and for a once that has fired"`
	Trigger          trigger.Trigger     `json:"trigger"`
	Target           events.Target       `json:"target"`
	Inputs           events.JSON         `json:"inputs"`
	NextDueAt        *time.Time          `json:"next_due_at" doc:"Null means never"`
	LastFiredAt      *time.Time          `json:"last_fired_at"`
	LastRun          *events.RunID       `json:"last_run_id"`
	OnOverlap        events.Overlap      `json:"on_overlap" enum:"skip,queue,parallel,replace"`
	QueueCap         *int                `json:"queue_cap"`
	MaxAttempts      int                 `json:"max_attempts"`
	RetryBackoffSecs int                 `json:"retry_backoff_secs"`
	CatchUp          bool                `json:"catch_up"`
	RetryAttempt     int                 `json:"retry_attempt" doc:"Above zero when next_due_at is a retry"`
	CreatedAt        time.Time           `json:"created_at"`
	UpdatedAt        time.Time           `json:"updated_at"`
	events.Options

	UpdatedBy     events.Actor           `json:"updated_by,omitempty"`
	Paused        *events.Pause          `json:"paused,omitempty"`
	NextFireAt    time.Time              `json:"next_fire_at,omitzero" doc:"The next occurrence with its jitter, if the schedule has any"`
	LastSuccessAt time.Time              `json:"last_success_at,omitzero"`
	Recent        []events.Status        `json:"recent,omitempty" doc:"The latest results, oldest first"`
	RecentStopped []int                  `json:"recent_stopped,omitempty" doc:"The places in recent, from 0, of the failures that were cancelled or replaced"`
	Alerts        []events.StandingAlert `json:"alerts,omitempty"`
	ActiveRuns    int                    `json:"active_runs,omitempty" doc:"Left out of the answer to a change, as is queued_runs"`
	QueuedRuns    int                    `json:"queued_runs,omitempty"`

	Upcoming []events.ComingFire `json:"upcoming,omitempty" doc:"The fires and retries that will happen as things stand: five, or one in a list. Left out of the answer to a save or a pause, as are the next two"`
	Halted   string              `json:"halted,omitempty" doc:"Why nothing in its project fires"`
	Obstacle string              `json:"obstacle,omitempty" doc:"What it lacks in order to run, such as its script or a secret"`
}

// Ended reports whether it is not paused, and has no time or event left to fire for.
func (s Schedule) Ended() bool { return s.Paused == nil && s.NextDueAt == nil && !s.Trigger.IsEvent() }

// Draft is what to send to save the schedule unchanged. A once that has fired still says enabled.
func (s Schedule) Draft() events.ScheduleDraft {
	return events.ScheduleSpec{Name: s.Name, Trigger: s.Trigger, Target: s.Target, Inputs: s.Inputs, Enabled: s.Paused == nil, Policy: events.Policy{
		OnOverlap: s.OnOverlap, QueueCap: OrZero(s.QueueCap), MaxAttempts: s.MaxAttempts,
		RetryBackoffSecs: s.RetryBackoffSecs, CatchUp: s.CatchUp, Options: s.Options,
	}}.Draft()
}

// Precondition keeps a replacement from overwriting an edit that its sender has not seen.
type Precondition struct {
	UpdatedAt time.Time `query:"if_updated_at,omitempty" doc:"Refuse with 409 unless its updated_at is still this"`
}

// ScheduleQuery selects schedules, which are listed by name.
type ScheduleQuery struct {
	Paging
	Prefix   string               `query:"prefix,omitempty" doc:"Only names that start with this"`
	Search   string               `query:"search,omitempty" doc:"Only those with this text in their name or target"`
	Enabled  *bool                `query:"enabled,omitempty" doc:"Only those that are, or are not, enabled"`
	Troubled bool                 `query:"troubled,omitempty" doc:"Only those with a standing alert"`
	Labels   events.LabelSelector `query:"label,omitempty" doc:"Only those with this label: key=value, or a key with any value. Repeat it to ask for several"`
}

// Filtered reports whether the query may leave some schedules out.
func (q ScheduleQuery) Filtered() bool {
	return q.Prefix != "" || q.Search != "" || q.Enabled != nil || q.Troubled || len(q.Labels) > 0
}

// The bounds of a preview's count.
const (
	DefaultPreviewCount = 5
	MaxPreviewCount     = 20
)

// CronPreview asks when a cron would fire.
type CronPreview struct {
	Cron       string    `json:"cron"`
	Timezone   string    `json:"timezone,omitempty" doc:"The server's default zone if left out"`
	Count      *int      `json:"count,omitempty" doc:"Clamped to 1-20; default 5"`
	After      time.Time `json:"after,omitzero" doc:"List fires strictly after this; default now"`
	RepeatHour bool      `json:"repeat_hour,omitempty"`
}

// Upcoming answers a CronPreview.
type Upcoming struct {
	Upcoming     []time.Time           `json:"upcoming" doc:"Empty for a cron with no future match"`
	Timezone     string                `json:"timezone"`
	Words        string                `json:"words" doc:"The cron in plain English"`
	ClockChanges []trigger.ClockChange `json:"clock_changes,omitempty" doc:"What daylight saving does to it in the year that follows"`
}

// Backfill asks for a run of each occurrence in a past range.
type Backfill struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to" doc:"Both ends are included"`
	MaxRuns int       `json:"max_runs,omitempty" doc:"Refuse a range with more occurrences; default 100, at most 10000"`
	Preview bool      `json:"preview,omitempty" doc:"List the occurrences and start nothing"`
}

// Backfilled answers a Backfill.
type Backfilled struct {
	Due  []time.Time    `json:"due"`
	Runs []events.RunID `json:"request_ids" doc:"One for each due time; empty in a preview"`
}
