package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// fire is one occurrence in a forecast.
type fire struct {
	source *source
	at     time.Time
	// row is its place in the list of fires, or -1.
	row     int
	skipped bool
	warned  []*warning
	// waits are those of its steps, and under no id, that of the run.
	waits map[events.StepID]wait
}

type wait struct {
	*warning
	since time.Time
}

// warningKey names a cap, and the host, lock, work or schedule that has it.
type warningKey struct{ kind, of string }

type warning struct {
	wire.ForecastWarning
	longest time.Duration
}

const noHost events.Reason = "no_host"

const skippedForOverlap = "Schedule %s comes due while its last run is still going, and is skipped"

// fire counts and lists an occurrence that is due now.
func (f *forecaster) fire(s *source) *fire {
	fire, limit := &fire{source: s, at: f.now, row: -1}, ListLimit(f.query.Limit)
	s.Fires++
	if !strings.HasPrefix(s.Name, f.query.Prefix) {
		return fire
	}
	f.Total++
	if f.Total <= limit {
		fire.row, f.Fires = len(f.Fires), append(f.Fires, wire.ComingFire{At: f.now, Name: s.Name})
	}
	if s.Fires == 1 && len(f.listed) < limit {
		s.First, s.Placements, f.listed = f.now, s.place(), append(f.listed, s)
	}
	return fire
}

func (f *forecaster) skip(fire *fire, reason events.Reason) {
	if !fire.skipped {
		fire.skipped = true
		fire.source.Skipped++
	}
	if fire.row >= 0 {
		f.Fires[fire.row].Skip = reason
	}
}

// warn counts a fire toward a cap, once. Past a page of warnings, new ones are not kept.
func (f *forecaster) warn(fire *fire, kind, of, format string, args ...any) *warning {
	w := f.warnings[warningKey{kind, of}]
	if w == nil {
		w = &warning{ForecastWarning: wire.ForecastWarning{Cap: kind, First: fire.at, Sentence: fmt.Sprintf(format, args...)}}
		if len(f.warnings) < wire.MaxPage {
			f.warnings[warningKey{kind, of}] = w
		}
	}
	if !slices.Contains(fire.warned, w) {
		w.Fires, fire.warned = w.Fires+1, append(fire.warned, w)
	}
	return w
}

func (fire *fire) beginWait(step events.StepID, w *warning, now time.Time) {
	if fire.waits[step].warning == w {
		return
	}
	fire.endWait(step, now)
	if fire.waits == nil {
		fire.waits = map[events.StepID]wait{}
	}
	fire.waits[step] = wait{w, now}
}

func (fire *fire) endWait(step events.StepID, now time.Time) {
	if w, waits := fire.waits[step]; waits {
		w.longest = max(w.longest, now.Sub(w.since))
		delete(fire.waits, step)
	}
}

// read takes what one round decided, with the runs that it finished.
func (f *forecaster) read(decided []events.Event, finished []*projections.Run) {
	ended := make(map[events.RunID]*projections.Run, len(finished))
	for _, run := range finished {
		ended[run.ID] = run
	}
	for _, event := range decided {
		about := event.Concerns()
		run := cmp.Or(f.state.Runs[about.Run], ended[about.Run])
		if run != nil {
			f.count(run)
		}
		switch e := event.(type) {
		case *events.StepDispatched:
			f.work(f.state.Hosts[e.Host], e.Dispatch)
		case *events.DispatchStopping:
			f.plan(f.now, func() { f.end(f.state.Hosts[e.Host], e.Dispatch, stopped) })
		case *events.CrewWaiting:
			if e.Reason == events.WaitApproval && run.Status == events.Running {
				f.approve(run.Step(e.Step))
			}
		case *events.RunStarted:
			f.assumeOutputs(run)
		case *events.RunCreated, *events.RunSkipped:
			f.assumeOutputs(run)
			if run.Cause == events.CauseSchedule {
				f.fires[run.ID] = f.fire(f.sourceOf(f.state.Projects[f.project].Schedule(run.Schedule)))
				if f.hold != nil {
					f.warn(f.fires[run.ID], "firing_held", "", "Firing is held, and none of this happens until an admin releases it")
				}
			}
		}
		if fire := f.fires[about.Run]; fire != nil {
			f.follow(fire, run, event)
		}
	}
	for id := range ended {
		f.liveSteps -= f.stepsOf[id]
		delete(f.stepsOf, id)
		delete(f.fires, id)
	}
}

// count keeps liveSteps up to date with a run's size, which grows when it begins and when a step expands.
func (f *forecaster) count(run *projections.Run) {
	steps := max(1, len(run.Steps))
	f.liveSteps += steps - f.stepsOf[run.ID]
	f.stepsOf[run.ID] = steps
}

// follow turns an event of a fire's run into warnings.
func (f *forecaster) follow(fire *fire, run *projections.Run, event events.Event) {
	p, name := f.state.Projects[f.project], fire.source.Name
	switch e := event.(type) {
	case *events.RunSkipped:
		f.skip(fire, e.Reason)
		switch policy := p.Schedule(run.Schedule).Policy; e.Reason {
		case events.SkipOverlap:
			f.warn(fire, "overlap", name, skippedForOverlap, name)
		case events.SkipQueueFull:
			f.warn(fire, "queue_cap", name, "Schedule %s fills its queue_cap of %d, and is skipped", name, policy.QueueCap)
		case events.SkipDailyLimit:
			f.warn(fire, "max_runs_per_day", name, "Schedule %s passes its max_runs_per_day of %d, and is skipped", name, policy.MaxRunsPerDay)
		}
	case *events.RunCreated:
		f.waits(fire, projections.Claimant{Run: run}, e.Queued, "")
	case *events.RunQueued:
		f.waits(fire, projections.Claimant{Run: run}, e.Reason, "")
	case *events.CrewWaiting:
		f.waits(fire, projections.Claimant{Run: run, Step: run.Step(e.Step)}, e.Reason, e.Message)
	case *events.RunStarted:
		fire.endWait("", f.now)
	case *events.StepDispatched:
		fire.endWait(e.Step, f.now)
	case *events.StepFinished:
		fire.endWait(e.Step, f.now)
		// Only parked_concurrency ends a wait for a machine before it has begun.
		if step := run.Step(e.Step); e.Reason == events.NoHostTimeout && step.WaitingSince.IsZero() {
			f.lacksHost(fire, describeWork(step.Demand()), f.state.Survey(step.Demand()).Summary(f.now))
			f.skip(fire, e.Reason)
			f.warn(fire, "parked_concurrency", "", "The project's parked_concurrency lets %s wait for a machine, so more fail at once", words.Count(p.Settings.Autonomy.ParkedConcurrency, "run"))
		}
	case *events.RunFinished:
		if e.Reason == events.TargetMissing || e.Reason == events.NotAuthorized || e.Reason == events.BadInputs || e.Reason == events.SecretMissing {
			f.lacksHost(fire, run.Target.String(), e.Message)
			f.skip(fire, noHost)
		}
	}
}

func (f *forecaster) lacksHost(fire *fire, work, why string) {
	f.warn(fire, "no_host", work, "As things stand no host can run %s, which %s needs (%s)", work, fire.source.Name, why)
}

func (f *forecaster) waits(fire *fire, c projections.Claimant, reason events.Reason, message string) {
	p, s := f.state.Projects[f.project], fire.source
	var w *warning
	switch reason {
	case "", events.WaitApproval, events.WaitRetry, events.WaitItems:
		return
	case events.WaitOverlap:
		if p.Schedule(c.Run.Schedule).Policy.OnOverlap == events.OverlapReplace {
			return
		}
		w = f.warn(fire, "overlap", s.Name, "Runs of %s queue behind one another", s.Name)
	case events.WaitLock:
		lock, _ := p.LockInTheWay(c)
		lock = cmp.Or(lock, c.Locks()[0])
		w = f.warn(fire, "lock", string(lock), "The project's lock %s allows %d at a time, so work waits", lock, max(1, p.Settings.Locks[lock]))
	case events.WaitConcurrency:
		w = f.warn(fire, "concurrency", "", "The project's concurrency allows %d at a time, so work waits", p.Settings.Autonomy.Concurrency)
	case events.DeferredCapacity:
		work := describeWork(c.Step.Demand())
		w = f.warn(fire, "max_workers", work, "Every host that can run %s is at its max_workers, so work waits for room", work)
	default:
		f.lacksHost(fire, describeWork(c.Step.Demand()), message)
		if !c.Step.Optional {
			f.skip(fire, noHost)
		}
		return
	}
	fire.beginWait(wire.OrZero(c.Step).ID, w, f.now)
}
