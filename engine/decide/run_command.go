package decide

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// TriggerSchedule runs a schedule now, paused or not, with no retries. The answer is the run's id, which is also its request id.
type TriggerSchedule struct {
	ScheduleRef
	// Inputs, if given, replace the schedule's for this run.
	Inputs events.JSON
	// Of is set when Inputs are those of an earlier run.
	Of  *Original `json:",omitempty"`
	Key *Key
}

// Original is the run that a rerun repeats.
type Original struct {
	Run   events.RunID
	DueAt time.Time
	Event *events.Delivery
	// FailedOnly keeps Target at Version, and carries over what was achieved.
	FailedOnly bool
	Target     events.Target
	Version    events.Digest
	Carried    []events.Carried
}

// OriginalOf describes a run for its rerun.
func OriginalOf(run *projections.Run, failedOnly bool) (*Original, error) {
	original := &Original{Run: run.ID, DueAt: run.DueAt, Event: run.Event}
	switch {
	case !failedOnly:
		return original, nil
	case run.Status == events.Running:
		return nil, events.Problemf(events.Conflict, "", "run %s is still going", run.ID).Try("wait for it to end, or cancel it")
	case run.Status == events.Succeeded && !slices.ContainsFunc(run.Steps, func(s *projections.Step) bool { return s.Status != events.Succeeded && s.Reason != events.Condition }):
		return nil, events.Problemf(events.Conflict, "", "nothing failed in run %s", run.ID).Try("rerun all of it")
	case len(run.Steps) > 0: // One that never began has no version to keep.
		original.FailedOnly, original.Target, original.Version, original.Carried = true, run.Target, run.Version, run.Achieved()
	}
	return original, nil
}

// repeatIn makes a new run a rerun, if there is an original, and returns what it carries over.
func (o *Original) repeatIn(created *events.RunCreated) []events.Carried {
	if o == nil {
		return nil
	}
	created.Cause, created.RerunOf, created.DueAt, created.Event = events.CauseRerun, o.Run, o.DueAt, o.Event
	if o.FailedOnly {
		created.FailedOnly, created.Target, created.Version = true, o.Target, o.Version
	}
	return o.Carried
}

func (c TriggerSchedule) decide(e *Engine) (events.RunID, error) {
	return onSchedule(e, c.ScheduleRef, func(p *projections.Project, s *projections.Schedule) (events.RunID, error) {
		if repeat, err := e.isRepeat(c.Key); err != nil {
			return "", err
		} else if repeat {
			return c.Key.Run, nil
		}
		created := &events.RunCreated{About: events.About{By: e.by}, Cause: events.CauseManual, Target: s.Target, Attempt: 1, DueAt: e.now}
		carried := c.Of.repeatIn(created)
		var err error
		if c.Inputs != "" {
			created.Inputs, err = c.Inputs.AsInputs()
		}
		if err = cmp.Or(err, checkRunnable(p, created, s.Inputs)); err != nil {
			return "", err
		}
		if refusal := overlapRefusal(s, created.Cause); refusal != nil {
			return "", events.Problemf(events.Conflict, "", "%s", refusal.Message).Try("wait for it, cancel it, or change on_overlap")
		}
		e.nameRun(created, c.Key)
		if s.Policy.OnOverlap == events.OverlapReplace {
			e.replaceRuns(s, created.Run)
		}
		e.createRun(s, created, carried...)
		return created.Run, nil
	})
}

// checkRunnable reports why a run of a schedule with these standing inputs would fail at once.
func checkRunnable(p *projections.Project, created *events.RunCreated, standing events.JSON) error {
	plan, err := p.PlanFor(created)
	if err == nil {
		_, err = plan.Inputs.Fill(cmp.Or(created.Inputs, standing))
	}
	return cmp.Or(err, runsElsewhere(created.Target), schedulerRefusal(p, created.Target))
}

const (
	// DefaultBackfillRuns and MostBackfillRuns bound one backfill.
	DefaultBackfillRuns = 100
	MostBackfillRuns    = 10000
)

// Backfill runs a schedule for each of its occurrences from From to To, both
// included, each told its own due time. They go one after another unless the
// schedule is parallel, and are not retried.
type Backfill struct {
	ScheduleRef
	From, To time.Time
	// MaxRuns refuses a range with more occurrences; zero means DefaultBackfillRuns.
	MaxRuns int
	// Preview answers without running anything.
	Preview bool
}

// BackfillRun has no run in a preview.
type BackfillRun struct {
	DueAt time.Time    `json:"due_at"`
	Run   events.RunID `json:"run_id,omitempty"`
}

func (c Backfill) decide(e *Engine) ([]BackfillRun, error) {
	return onSchedule(e, c.ScheduleRef, func(p *projections.Project, s *projections.Schedule) ([]BackfillRun, error) {
		runs, err := c.occurrences(e, s)
		if err = cmp.Or(err, checkRunnable(p, &events.RunCreated{Target: s.Target}, s.Inputs)); err != nil || c.Preview {
			return runs, err
		}
		for i := range runs {
			runs[i].Run = freshID[events.RunID](e)
			e.createRun(s, &events.RunCreated{About: events.About{Run: runs[i].Run, By: e.by}, Cause: events.CauseBackfill, Attempt: 1, DueAt: runs[i].DueAt})
		}
		return runs, nil
	})
}

func (c Backfill) occurrences(e *Engine, s *projections.Schedule) ([]BackfillRun, error) {
	most := cmp.Or(c.MaxRuns, DefaultBackfillRuns)
	calendar, err := s.Trigger.Compile()
	switch {
	case err != nil:
		return nil, events.Within("trigger", err)
	case s.Trigger.Kind == trigger.Once || s.Trigger.IsEvent():
		return nil, events.Problemf(events.Invalid, "", "a %s trigger has no range of occurrences", s.Trigger.Kind).Try("trigger it instead")
	case c.From.Year() < 1970 || c.To.Before(c.From):
		return nil, events.Problemf(events.Invalid, "from", "a backfill needs a from, and a to that is not before it").Try("give a date and time for both")
	case c.To.After(e.now):
		return nil, events.Problemf(events.Invalid, "to", "%s is in the future", words.Clock(c.To)).Try("end the range at or before now; later occurrences fire by themselves")
	case most < 1 || most > MostBackfillRuns:
		return nil, events.Problemf(events.Invalid, "max_runs", "%d is outside 1 to %d", most, MostBackfillRuns).Try("give a value in that range")
	}
	spec, before := s.Spec(), c.From.Add(-1)
	anchor := gridOf(&spec, cmp.Or(s.NextDue, s.LastDue, s.CreatedAt), before)
	runs := []BackfillRun{}
	for due := calendar.Next(before, anchor); !due.IsZero() && !due.After(c.To); due = calendar.Next(due, due) {
		if len(runs) == most {
			return nil, events.Problemf(events.Invalid, "to", "the range has more than %d occurrences", most).
				Try("end it at %s, or raise max_runs (at most %d)", runs[most-1].DueAt.Format(time.RFC3339), MostBackfillRuns)
		}
		runs = append(runs, BackfillRun{DueAt: due})
	}
	return runs, nil
}

// RunTarget runs a script, workflow or profile by hand, or calls an endpoint.
type RunTarget struct {
	Project events.ProjectName
	Target  events.Target
	// Inputs default to an empty object.
	Inputs events.JSON
	// Execution fills in what the steps leave out. An endpoint takes none.
	Execution *events.Execution
	// Caller is the role with which an endpoint is called.
	Caller events.Role
	Of     *Original `json:",omitempty"`
	Key    *Key
}

func (c RunTarget) decide(e *Engine) (events.RunID, error) {
	return inProject(e, c.Project, func(p *projections.Project) (events.RunID, error) {
		target, badTarget := c.Target.Normalize()
		inputs, badInputs := cmp.Or(c.Inputs, events.EmptyObject).AsInputs()
		how, badExecution := c.execution(target)
		if err := cmp.Or(events.Within("target", badTarget), badInputs, badExecution, runsElsewhere(target)); err != nil {
			return "", err
		}
		created := &events.RunCreated{About: e.about(p), Cause: events.CauseManual, Target: target, Attempt: 1, Inputs: inputs, DueAt: e.now, Execution: how}
		if target.Kind == events.TargetEndpoint {
			created.Cause = events.CauseEndpoint
		}
		carried := c.Of.repeatIn(created)
		plan, err := p.PlanFor(created)
		switch endpoint := p.Endpoint(target.Route()); {
		case err != nil && created.FailedOnly:
			return "", err
		case err != nil:
			return "", events.Problemf(events.NotFound, "", "%s", err)
		case target.Kind == events.TargetEndpoint && (endpoint == nil || !endpoint.Spec.Admits(c.Caller)):
			return "", events.Problemf(events.Forbidden, "", "%s does not admit the role %s", target, c.Caller).Try("add it to the endpoint's roles, or use another token")
		}
		if repeat, err := e.isRepeat(c.Key); err != nil {
			return "", err
		} else if repeat {
			return c.Key.Run, nil
		}
		if _, err := plan.Inputs.Fill(inputs); err != nil {
			return "", err
		}
		e.nameRun(created, c.Key)
		e.launchRun(created, cmp.Or(how, new(events.Execution)), "", carried)
		return created.Run, nil
	})
}

func (c RunTarget) execution(target events.Target) (*events.Execution, error) {
	if c.Execution == nil {
		return nil, nil
	}
	how, err := c.Execution.Checked()
	switch {
	case reflect.ValueOf(how).IsZero():
		return nil, err
	case target.Kind == events.TargetEndpoint:
		return nil, events.Problemf(events.Invalid, "target", "an endpoint runs as it was published").Try("leave out where and how to run it")
	}
	return &how, err
}

// CancelRun ends a live run, and answers with it as it then stands. A run that
// has finished is not found, as the engine no longer holds it.
type CancelRun struct {
	Project events.ProjectName
	Run     events.RunID
	// KeepCleanup never counts as a second cancel.
	KeepCleanup bool
}

func (c CancelRun) decide(e *Engine) (*projections.Run, error) {
	run, err := e.liveRun(c.Project, c.Run)
	if err != nil {
		return nil, err
	}
	if !c.KeepCleanup || run.Stopping == nil || run.Stopping.Reason != events.Cancelled {
		e.stopRun(run, failure(events.Cancelled, "cancelled by %s", e.by))
	}
	return run.Copy(), nil
}

func (e *Engine) liveRun(project events.ProjectName, id events.RunID) (*projections.Run, error) {
	if run := e.state.Runs[id]; run != nil && run.Project == project {
		return run, nil
	}
	return nil, NotFound("live run", id)
}
