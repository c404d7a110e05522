package events

import (
	"cmp"
	"hash/fnv"
	"reflect"
	"slices"
	"time"

	"github.com/belfry/belfry/events/trigger"
)

// Overlap says what an occurrence does while an earlier run is still going.
type Overlap string

const (
	OverlapSkip     Overlap = "skip"
	OverlapQueue    Overlap = "queue"
	OverlapParallel Overlap = "parallel"
	OverlapReplace  Overlap = "replace"
)

// Backoff says how the delay between attempts grows.
type Backoff string

const (
	BackoffFixed       Backoff = "fixed"
	BackoffExponential Backoff = "exponential"
)

// ScheduleDraft is a schedule as users write it. What it leaves out takes its default.
type ScheduleDraft struct {
	Name             ScheduleName    `json:"name" doc:"1-63 lowercase letters, digits, _ or -, starting with a letter"`
	Trigger          trigger.Trigger `json:"trigger"`
	Target           Target          `json:"target"`
	Inputs           JSON            `json:"inputs" doc:"A JSON object that the work receives; {} if there is none"`
	Enabled          *bool           `json:"enabled,omitempty" doc:"Default true"`
	OnOverlap        *Overlap        `json:"on_overlap,omitempty" enum:"skip,queue,parallel,replace" doc:"skip, queue, parallel or replace. The default is skip, or queue for a webhook, nats or after trigger"`
	QueueCap         *int            `json:"queue_cap,omitempty" doc:"Most runs that may be queued; only with on_overlap queue"`
	MaxAttempts      *int            `json:"max_attempts,omitempty" doc:"1-10, counting the first; default 1"`
	RetryBackoffSecs *int            `json:"retry_backoff_secs,omitempty" doc:"1-86400; default 60"`
	CatchUp          *bool           `json:"catch_up,omitempty" doc:"Fire once for the latest occurrence missed in downtime; default true"`
	Options
}

// Options are the parts of a schedule that are off when left out. See ScheduleOption for the tags.
type Options struct {
	Description string `json:"description,omitempty"`
	Labels      Labels `json:"labels,omitempty" doc:"Keys and values that filter lists and route alerts"`
	Execution
	RetryLost               bool      `json:"retry_lost,omitempty" flag:"retry-lost" label:"Retry lost runs" section:"retries" doc:"Retry a run whose host was lost, though its work may still be going"`
	RetryBackoff            Backoff   `json:"retry_backoff,omitempty" enum:"fixed,exponential" flag:"retry-backoff" label:"Later delays" section:"retries" doc:"fixed (default), or exponential: the delay doubles with each attempt, up to a day"`
	NoRetryExitCodes        []int     `json:"no_retry_exit_codes,omitempty" flag:"no-retry-exit-codes" label:"Exit codes not to retry" section:"retries" doc:"Exit codes that are not retried"`
	PauseAfterFailures      int       `json:"pause_after_failures,omitempty" minimum:"0" maximum:"100000" flag:"pause-after-failures" label:"Pause after failures" section:"brakes" doc:"Pause after this many occurrences in a row have failed"`
	MaxRunsPerDay           int       `json:"max_runs_per_day,omitempty" minimum:"0" maximum:"100000" flag:"max-runs-per-day" label:"Most runs a day" section:"brakes" doc:"Skip occurrences past this many in a calendar day of the cron's zone, or of UTC"`
	ExpectSuccessWithinSecs int       `json:"expect_success_within_secs,omitempty" minimum:"0" maximum:"316224000" flag:"expect-success-within" label:"Expect success within" section:"brakes" doc:"Alert when no run has succeeded for this long"`
	ExpectDurationSecs      int       `json:"expect_duration_secs,omitempty" minimum:"0" maximum:"31622400" flag:"expect-duration" label:"Expect to take at most" section:"brakes" doc:"Alert when a run takes longer than this, and let it go on"`
	JitterSecs              int       `json:"jitter_secs,omitempty" minimum:"0" maximum:"86400" flag:"jitter" label:"Jitter" section:"calendar" doc:"Delay each fire by the same amount, which is less than this"`
	Blackouts               []Window  `json:"blackouts,omitempty" doc:"Occurrences due in these windows are skipped"`
	StartAt                 time.Time `json:"start_at,omitzero" doc:"Nothing is due before this"`
	EndAt                   time.Time `json:"end_at,omitzero" doc:"Nothing is due after this"`
	CatchUpWindowSecs       int       `json:"catch_up_window_secs,omitempty" minimum:"0" maximum:"31622400" flag:"catch-up-window" label:"Catch up only within" section:"calendar" doc:"Skip an occurrence that is later than this"`
}

// Policy is how a schedule treats its runs. Schedules with equal policies share one.
type Policy struct {
	OnOverlap        Overlap `json:"on_overlap"`
	QueueCap         int     `json:"queue_cap,omitempty"`
	MaxAttempts      int     `json:"max_attempts"`
	RetryBackoffSecs int     `json:"retry_backoff_secs"`
	CatchUp          bool    `json:"catch_up"`
	Options
}

// ScheduleSpec is a checked ScheduleDraft with every default filled in.
type ScheduleSpec struct {
	Name    ScheduleName    `json:"name"`
	Trigger trigger.Trigger `json:"trigger"`
	Target  Target          `json:"target"`
	Inputs  JSON            `json:"inputs"`
	Enabled bool            `json:"enabled"`
	Policy
}

func orDefault[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}

// Spec checks the draft by itself; whether its target exists is for the engine to say.
func (d ScheduleDraft) Spec(defaultZone string, now time.Time) (ScheduleSpec, error) {
	overlap := OverlapSkip
	if d.Trigger.IsEvent() {
		overlap = OverlapQueue
	}
	spec := ScheduleSpec{Name: d.Name, Enabled: orDefault(d.Enabled, true), Policy: Policy{
		OnOverlap:        orDefault(d.OnOverlap, overlap),
		QueueCap:         orDefault(d.QueueCap, 0),
		MaxAttempts:      orDefault(d.MaxAttempts, 1),
		RetryBackoffSecs: orDefault(d.RetryBackoffSecs, defaultBackoffSecs),
		CatchUp:          orDefault(d.CatchUp, true),
	}}
	var badTrigger, badTarget, badInputs, badOptions, badCap error
	spec.Trigger, badTrigger = d.Trigger.Normalize(defaultZone, now)
	spec.Target, badTarget = d.Target.Normalize()
	spec.Inputs, badInputs = d.Inputs.AsInputs()
	spec.Options, badOptions = d.normalize(cmp.Or(spec.Trigger.Timezone, defaultZone))
	if d.QueueCap != nil {
		badCap = checkRange("queue_cap", spec.QueueCap, 1, 1<<31-1)
		if spec.OnOverlap != OverlapQueue {
			badCap = Problemf(Invalid, "queue_cap", "applies only when on_overlap is queue").Try("remove it, or set on_overlap to queue")
		}
	}
	return spec, first(
		Within("name", d.Name.Check()), Within("trigger", first(badTrigger, checkEventTrigger(spec.Trigger))), CheckInstant("trigger.at", spec.Trigger.At),
		Within("target", badTarget), badInputs,
		checkOneOf("on_overlap", spec.OnOverlap, OverlapSkip, OverlapQueue, OverlapParallel, OverlapReplace),
		badCap,
		checkRange("max_attempts", spec.MaxAttempts, 1, 10),
		checkRange("retry_backoff_secs", spec.RetryBackoffSecs, 1, daySecs),
		badOptions, spec.checkCombination(), spec.checkSize(),
	)
}

func (s *ScheduleSpec) checkCombination() error {
	switch {
	case s.CatchUpWindowSecs > 0 && !s.CatchUp:
		return Problemf(Invalid, "catch_up_window_secs", "has no effect when catch_up is false").Try("remove one of them")
	case !s.EndAt.IsZero() && s.EndAt.Before(s.StartAt):
		return Problemf(Invalid, "end_at", "is before start_at").Try("swap them")
	case s.Target.Kind == TargetPing:
		return s.checkMonitor()
	case s.Trigger.IsEvent() && s.JitterSecs+s.CatchUpWindowSecs > 0:
		return Problemf(Invalid, "trigger.kind", "jitter_secs and catch_up_window_secs have no effect on a %s trigger", s.Trigger.Kind).Try("remove them")
	}
	return nil
}

// checkSize keeps the schedule's event within a message. Without hundreds of blackouts it cannot come near the limit.
func (s *ScheduleSpec) checkSize() error {
	if len(s.Blackouts) <= MaxListItems {
		return nil
	}
	return CheckSize("blackouts", s, MaxEventBytes)
}

func (o Options) normalize(zone string) (Options, error) {
	var badExecution, badBlackout error
	o.Execution, badExecution = o.Checked()
	o.Blackouts, badBlackout = normalizeWindows("blackouts", o.Blackouts, zone)
	o.Labels = o.Labels.normalize()
	o.StartAt, o.EndAt = o.StartAt.UTC(), o.EndAt.UTC()
	badRetry := normalizeRetry(&o.RetryBackoff, &o.NoRetryExitCodes)
	return o, first(badExecution, badBlackout, badRetry,
		CheckInstant("start_at", o.StartAt), CheckInstant("end_at", o.EndAt),
		checkLength("description", len(o.Description), MaxTextBytes, "bytes"),
		Within("labels", o.Labels.Check()), o.checkRanges(),
	)
}

// sortedSet gives one form to a list whose order means nothing: nil if it is empty.
func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// Draft returns what to send to save this very schedule.
func (s ScheduleSpec) Draft() ScheduleDraft {
	d := ScheduleDraft{
		Name: s.Name, Trigger: s.Trigger, Target: s.Target, Inputs: s.Inputs, Enabled: &s.Enabled,
		OnOverlap: &s.OnOverlap, MaxAttempts: &s.MaxAttempts, RetryBackoffSecs: &s.RetryBackoffSecs,
		CatchUp: &s.CatchUp, Options: s.Options,
	}
	if s.QueueCap > 0 {
		d.QueueCap = &s.QueueCap
	}
	return d
}

// CheckDialects refuses a cron that other schedulers would read differently, unless old, which may be nil, already has it.
func (d *ScheduleDraft) CheckDialects(old *ScheduleDraft) error {
	if old == nil {
		old = new(ScheduleDraft)
	}
	var badTrigger error
	if d.Trigger.Cron != old.Trigger.Cron {
		badTrigger = trigger.CheckDialect(d.Trigger.Cron)
	}
	return first(Within("trigger", badTrigger), CheckWindowDialects("blackouts", d.Blackouts, old.Blackouts))
}

// Equal reports whether saving one over the other would change nothing.
func (s *ScheduleSpec) Equal(other *ScheduleSpec) bool { return reflect.DeepEqual(s, other) }

// Jitter is how long after its due time each occurrence of a schedule fires.
// It depends on nothing that an edit of other fields or a restart can change.
func (o *Options) Jitter(id ScheduleID) time.Duration {
	if o.JitterSecs == 0 {
		return 0
	}
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return time.Duration(hash.Sum64()%uint64(o.JitterSecs*1000)) * time.Millisecond
}

// RetryDelay is the wait after the given attempt has failed.
func (p *Policy) RetryDelay(failedAttempt int) time.Duration {
	return p.RetryBackoff.delay(p.RetryBackoffSecs, failedAttempt)
}

// Seconds converts a field that ends in _secs.
func Seconds(n int) time.Duration { return time.Duration(n) * time.Second }
