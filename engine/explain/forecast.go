package explain

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidwall/btree"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

const (
	longestForecast = 366 * 24 * time.Hour
	// maxEvents and maxEffort bound the work of one forecast, and maxTimed the schedules whose past runs it looks up.
	maxEvents = 1_500_000
	maxEffort = 10 * time.Second
	maxTimed  = 2000
	// unknownLength is what is assumed of a step that has never succeeded.
	unknownLength = time.Second
)

// forecasts lets one go on at a time, since each takes a core.
var forecasts = semaphore.NewWeighted(1)

// forecaster runs the engine on a copy of a project, with simulated hosts, and reads what it decides.
type forecaster struct {
	*inquiry
	wire.Forecast
	query wire.ForecastQuery

	state     *projections.State
	engine    *decide.Engine
	hold      *events.Hold
	liveSteps int
	stepsOf   map[events.RunID]int

	actions *btree.BTreeG[action]
	planned int
	sent    uint64
	// ownWork are the profiles that each host is running for its own schedules.
	ownWork map[events.HostID][]events.ProfileName

	sources  map[string]*source
	listed   []*source
	fires    map[events.RunID]*fire
	warnings map[warningKey]*warning
}

// Forecast plays out a project's coming fires. It ends early, and says so in To, at the limits on its work and memory.
func (x Explainer) Forecast(ctx context.Context, project events.ProjectName, q wire.ForecastQuery) (wire.Forecast, error) {
	if q.Secs < 0 || q.Secs > int(longestForecast.Seconds()) {
		return wire.Forecast{}, events.Problemf(events.Invalid, "for_secs", "%d is outside 1 to %.0f", q.Secs, longestForecast.Seconds()).Try("look at most 366 days ahead")
	}
	return inquire(ctx, x, project, forecasts, func(t *inquiry) wire.Forecast {
		f := &forecaster{
			inquiry: t, query: q, actions: btree.NewBTreeGOptions(action.before, btree.Options{NoLocks: true}),
			ownWork: map[events.HostID][]events.ProfileName{}, sources: map[string]*source{},
			stepsOf: map[events.RunID]int{}, fires: map[events.RunID]*fire{}, warnings: map[warningKey]*warning{},
		}
		f.From, f.To, f.Fires = t.now, t.now.Add(cmp.Or(events.Seconds(q.Secs), 24*time.Hour)), []wire.ComingFire{}
		f.state = f.copyProject()
		if f.err == nil {
			f.simulate()
		}
		return f.result()
	})
}

func (f *forecaster) simulate() {
	deadline := time.Now().Add(maxEffort)
	f.engine = decide.New(f.state, decide.Config{Simulated: true})
	f.startHosts()
	for run := range f.state.Projects[f.project].Runs(projections.RunCursor{}) {
		f.assumeOutputs(run)
		for _, step := range run.Steps {
			f.approve(step)
		}
	}
	f.plan(f.now, func() {
		f.engine.Lead()
		if f.hold != nil {
			_, err := decide.Do(f.engine, "", decide.ReleaseFiring{Force: true})
			f.fail(err)
		}
	})
	var heartbeatAt time.Time
	for decided := 0; f.err == nil; {
		f.engine.Begin(f.now)
		if !f.now.Before(heartbeatAt) {
			heartbeatAt = f.now.Add(hostproto.SilenceLimit / 2)
			for _, h := range f.state.Fleet {
				f.send(h)
			}
		}
		for next, some := f.actions.Min(); some && !next.at.After(f.now); next, some = f.actions.Min() {
			f.actions.PopMin()
			next.do()
		}
		batch, err := f.engine.End()
		f.fail(cmp.Or(err, f.ctx.Err()))
		f.state.Committed(f.state.Position.Seq+1, "", f.now)
		f.read(batch.Events, f.state.TakeFinished().Runs)
		decided += len(batch.Events)
		if decided+f.Total > maxEvents || f.liveSteps > maxLiveSteps || time.Now().After(deadline) {
			f.To = f.now
			return
		}
		next := f.nextRound()
		if next.IsZero() || next.After(f.To) {
			return
		}
		f.now = timing.Later(f.now, next)
	}
}

// nextRound passes over the engine's checks for silent hosts, which would find none.
func (f *forecaster) nextRound() time.Time {
	if wake := f.engine.Wake(); !wake.IsZero() && !wake.After(f.now) {
		return wake
	}
	next, _ := f.actions.Min()
	if timed := f.state.NextTimed(); timed != nil {
		return timing.Earliest(next.at, timed.WakeAt())
	}
	return next.at
}

// source is a schedule or a host schedule.
type source struct {
	wire.ScheduleForecast
	past pastSteps
	// place is called at the first fire, if the source is to be listed.
	place func() []wire.Placement
}

func (f *forecaster) source(id, name string, past history.RunQuery, place func() []wire.Placement) *source {
	s := f.sources[id]
	if s == nil {
		s = &source{ScheduleForecast: wire.ScheduleForecast{Name: name}, place: place}
		if len(f.sources) < maxTimed {
			f.estimate(s, past)
		}
		f.sources[id] = s
	}
	return s
}

func (f *forecaster) sourceOf(s *projections.Schedule) *source {
	return f.source(string(s.ID), string(s.Name), history.RunQuery{Project: f.project, Schedule: s.ID, Name: s.Name}, func() (placements []wire.Placement) {
		demands, missing := Demands(f.state.Projects[f.project], s.Target, &s.Policy.Execution)
		if missing != nil {
			return []wire.Placement{{Work: s.Target.String()}}
		}
		for _, demand := range demands[:min(len(demands), events.MaxListedHosts)] {
			placements = append(placements, Placement(f.state.Survey(demand), f.now))
		}
		return placements
	})
}

// estimate takes the median length of a source's latest successes, and of each of their steps.
func (f *forecaster) estimate(s *source, past history.RunQuery) {
	past.Status, past.Limit = events.Succeeded, 5
	runs, _, err := f.view.Runs(f.ctx, past)
	f.fail(err)
	var whole []time.Duration
	for _, run := range runs {
		whole = append(whole, run.EndedAt().Sub(run.StartedAt()))
	}
	if len(runs) > 0 {
		s.TakesSecs, s.past = median(whole).Round(time.Millisecond).Seconds(), pastStepsOf(runs)
	}
}

func median(lengths []time.Duration) time.Duration {
	slices.Sort(lengths)
	return max(lengths[len(lengths)/2], time.Millisecond)
}

func (f *forecaster) result() wire.Forecast {
	f.Schedules, f.Warnings = []wire.ScheduleForecast{}, []wire.ForecastWarning{}
	for _, s := range f.listed {
		f.Schedules = append(f.Schedules, s.ScheduleForecast)
	}
	for _, fire := range f.fires {
		for step := range fire.waits {
			fire.endWait(step, f.To)
		}
	}
	for _, w := range f.warnings {
		w.Sentence = say("%s: %s, the first at %s", w.Sentence, words.Count(w.Fires, "fire"), words.Clock(w.First))
		if w.longest > 0 {
			w.Sentence += " " + say("The longest wait is %s", span(w.longest))
		}
		f.Warnings = append(f.Warnings, w.ForecastWarning)
	}
	slices.SortFunc(f.Warnings, func(a, b wire.ForecastWarning) int {
		return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Sentence, b.Sentence))
	})
	return f.Forecast
}
