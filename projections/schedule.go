package projections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// Schedule is a definition and where it stands.
type Schedule struct {
	ID      events.ScheduleID   `json:"id"`
	Project events.ProjectName  `json:"project"`
	Name    events.ScheduleName `json:"name"`
	Order   Order               `json:"order"`
	*Routine
	Bounded *Bounds     `json:"bounds,omitempty"`
	Inputs  events.JSON `json:"inputs"`
	// Paused is nil while the definition says enabled.
	Paused *events.Pause `json:"paused,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`

	events.Arming
	// LastDue is the latest occurrence that was fired, skipped or missed.
	LastDue     time.Time    `json:"last_due_at,omitzero"`
	LastFiredAt time.Time    `json:"last_fired_at,omitzero"`
	LastRun     events.RunID `json:"last_run_id,omitempty"`
	// Recent holds the latest results, oldest first, a letter each; see RecentStatuses.
	Recent        string    `json:"recent,omitempty"`
	LastSuccessAt time.Time `json:"last_success_at,omitzero"`
	// Watch is nil for a schedule that is healthy and has no brakes.
	Watch *Watch `json:"watch,omitempty"`
	// Spent marks a once whose instant has been claimed.
	Spent bool `json:"spent,omitempty"`

	generation uint32
	project    *Project
	activity   *activity
}

// Routine is the part of a definition that many schedules have alike, and so share. It is replaced, never changed.
type Routine struct {
	Trigger trigger.Trigger `json:"trigger"`
	Target  events.Target   `json:"target"`
	// Policy has no StartAt or EndAt; see Bounds.
	Policy    *events.Policy `json:"policy"`
	UpdatedBy events.Actor   `json:"updated_by,omitempty"`
}

// Watch is the rarely needed part of a schedule's state.
type Watch struct {
	// Retries are soonest first.
	Retries []events.Retry `json:"retries,omitempty"`
	// Failures counts the occurrences in a row whose last attempt failed.
	Failures int `json:"failures,omitempty"`
	// Alerts stand until the schedule recovers, so that none is raised twice.
	Alerts []events.StandingAlert `json:"alerts,omitempty"`
	// Blocked says that the run now going has held up an occurrence.
	Blocked bool `json:"blocked,omitempty"`
	// ExpectedSince is when expect_success_within_secs was set, or the schedule resumed.
	ExpectedSince time.Time `json:"expected_since,omitzero"`
	// PingKey counts how often a monitor's key was replaced.
	PingKey   int       `json:"ping_key,omitempty"`
	RunsToday int       `json:"runs_today,omitempty"`
	DayEnds   time.Time `json:"day_ends_at,omitzero"`
}

// activity is a schedule's live runs, and is nil when it has none.
type activity struct{ going, queued Queue[*Run] }

// Watched returns a copy of Watch, or its zero value.
func (s *Schedule) Watched() Watch {
	if s.Watch == nil {
		return Watch{}
	}
	return *s.Watch
}

func (s *Schedule) watch() *Watch {
	if s.Watch == nil {
		s.Watch = new(Watch)
	}
	return s.Watch
}

// Alerted reports whether an alert of this kind stands.
func (s *Schedule) Alerted(kind events.AlertKind) bool {
	return s.Watch != nil && slices.ContainsFunc(s.Watch.Alerts, func(a events.StandingAlert) bool { return a.Kind == kind })
}

// CurrentAlerts copies the standing alerts that are still true. A blocked alert outlasts the run
// that it first named, so that it is not raised again, and then names the run that is in the way now.
func (s *Schedule) CurrentAlerts() (alerts []events.StandingAlert) {
	watch := s.Watched()
	for _, alert := range watch.Alerts {
		if alert.Kind == events.AlertBlocked {
			if !watch.Blocked {
				continue
			}
			if run := s.Active(); run != nil {
				alert.Message, alert.Since, alert.Details = HeldUpBy(run), run.CreatedAt, &events.AlertDetails{Subject: s.Details().Subject, Schedule: s.Name, Run: run.ID, DueAt: run.DueAt}
			}
		}
		alerts = append(alerts, alert)
	}
	return alerts
}

// HeldUpBy says that a run keeps its schedule from firing.
func HeldUpBy(run *Run) string {
	return fmt.Sprintf("%s is held up by run %s, which has been going since %s", run.Schedule, run.ID, words.Clock(run.CreatedAt))
}

func (s *Schedule) clearAlerts(kinds ...events.AlertKind) {
	if s.Watch != nil {
		s.Watch.Alerts = slices.DeleteFunc(s.Watch.Alerts, func(a events.StandingAlert) bool { return slices.Contains(kinds, a.Kind) })
	}
}

// Spec is the definition as it was saved: a spent once still says enabled.
func (s *Schedule) Spec() events.ScheduleSpec {
	return events.ScheduleSpec{Name: s.Name, Trigger: s.Trigger, Target: s.Target, Inputs: s.Inputs, Enabled: s.Paused == nil, Policy: s.Bounds().joined(s.Policy)}
}

// Enabled is what users see: a once disables itself by firing, unless a retry is booked.
func (s *Schedule) Enabled() bool {
	return s.Paused == nil && (!s.Spent || len(s.Watched().Retries) > 0)
}

// FireAt is the next occurrence with its Delay.
func (s *Schedule) FireAt() time.Time {
	if s.NextDue.IsZero() {
		return time.Time{}
	}
	return s.NextDue.Add(s.Delay())
}

// NextRetry returns the soonest booked retry.
func (s *Schedule) NextRetry() (events.Retry, bool) {
	if s.Watch == nil || len(s.Watch.Retries) == 0 {
		return events.Retry{}, false
	}
	return s.Watch.Retries[0], true
}

// Next is what users see as next_due_at and retry_attempt. The attempt counts
// those already made, and is above zero only when the time is a retry's.
func (s *Schedule) Next() (due time.Time, retryAttempt int) {
	retry, booked := s.NextRetry()
	waitsForRetry := s.Policy.OnOverlap == events.OverlapSkip || s.Policy.OnOverlap == events.OverlapQueue
	if booked && (waitsForRetry || timing.Earliest(retry.RetryAt, s.NextDue).Equal(retry.RetryAt)) {
		return retry.RetryAt, retry.Attempt - 1
	}
	return s.NextDue, 0
}

// OverdueAt is when the lack of a success becomes an alert.
func (s *Schedule) OverdueAt() time.Time {
	if s.Policy.ExpectSuccessWithinSecs == 0 || s.Alerted(events.AlertOverdue) {
		return time.Time{}
	}
	since := s.Watched().ExpectedSince
	if s.LastSuccessAt.After(since) {
		since = s.LastSuccessAt
	}
	return since.Add(events.Seconds(s.Policy.ExpectSuccessWithinSecs))
}

// WakeAt is the schedule's next fire, retry or alert.
func (s *Schedule) WakeAt() time.Time {
	switch projectPaused := s.project.Paused != nil; {
	case s.Paused != nil, projectPaused && s.Trigger.Kind == trigger.Once:
		return time.Time{}
	case projectPaused:
		return s.FireAt()
	}
	retry, _ := s.NextRetry()
	return timing.Earliest(s.FireAt(), retry.RetryAt, s.OverdueAt())
}

// Going are the schedule's live runs that are past its own queue.
func (s *Schedule) Going() *Queue[*Run] {
	if s.activity == nil {
		return nil
	}
	return &s.activity.going
}

// Inherited are the live runs of deleted schedules that had this one's name. They count for overlap.
func (s *Schedule) Inherited() *Queue[*Run] {
	if s.project == nil {
		return nil
	}
	return s.project.orphans[s.Name]
}

// Active is the oldest run that a new one would overlap, or nil.
func (s *Schedule) Active() *Run { return cmp.Or(s.Inherited().First(), s.Going().First()) }

// Queued are the runs that wait for earlier ones, in the order in which they will go.
func (s *Schedule) Queued() *Queue[*Run] {
	if s.activity == nil {
		return nil
	}
	return &s.activity.queued
}

// Runs returns the schedule's live runs, in no order.
func (s *Schedule) Runs() []*Run { return append(s.Going().Members(), s.Queued().Members()...) }

// Copy returns the schedule as it stands, safe to keep. It has no live runs.
func (s *Schedule) Copy() *Schedule {
	copied := *s
	copied.project, copied.activity = nil, nil
	if s.Watch != nil {
		copied.Watch = new(*s.Watch)
		copied.Watch.Retries, copied.Watch.Alerts = slices.Clone(s.Watch.Retries), s.CurrentAlerts()
	}
	return &copied
}

const recentKept = 16

var statusLetters = map[events.Status]string{events.Succeeded: "s", events.Failed: "f", events.Skipped: "k"}

// stoppedLetter stands for a run that was cancelled or replaced, whose status is failed.
const stoppedLetter = "c"

func letterOf(ending events.Ending) string {
	if ending.WasStopped() {
		return stoppedLetter
	}
	return statusLetters[ending.Status]
}

// RecentStopped returns the places in RecentStatuses of the runs that were cancelled or replaced.
func (s *Schedule) RecentStopped() (places []int) {
	for i := range len(s.Recent) {
		if s.Recent[i] == stoppedLetter[0] {
			places = append(places, i)
		}
	}
	return places
}

// RecentStatuses returns the latest results, oldest first.
func (s *Schedule) RecentStatuses() []events.Status {
	statuses := slices.Repeat([]events.Status{events.Failed}, len(s.Recent))
	for status, letter := range statusLetters {
		for i := range statuses {
			if s.Recent[i] == letter[0] {
				statuses[i] = status
			}
		}
	}
	return statuses
}
