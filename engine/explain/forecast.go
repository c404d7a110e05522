package explain

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

const (
	longestForecast = 366 * 24 * time.Hour
	// mostFires bounds the work of one forecast, and mostTimed the schedules whose past runs it looks up.
	mostFires = 500_000
	mostTimed = 2000
	// schedulesAtATime keeps a look at the state short, since nothing fires during one.
	schedulesAtATime = 1000
)

// source is a schedule or a host schedule that will fire.
type source struct {
	wire.ScheduleForecast
	runs     history.RunQuery
	calendar *trigger.Calendar
	zone     string
	due      time.Time
	jitter   time.Duration
	policy   *events.Policy
	pools    []*pool
	locks    []events.LockName

	takes time.Duration
	// busyFrom is when its present run began or its booked retry will, and backlog counts that and those queued behind it.
	busyFrom time.Time
	backlog  int
	// ends are when its runs will end, soonest first, unless they are parallel.
	ends      []time.Time
	runsToday int
	dayEnds   time.Time
}

func (s *source) fireAt() time.Time { return s.due.Add(s.jitter) }

// pool is the hosts that can take one kind of work.
type pool struct {
	wire.Placement
	hosts []poolHost
	turn  int
	// Without any, why says why, and parks whether the work waits.
	why   string
	parks bool
}

type poolHost struct {
	*capacity
	workers int
}

// Forecast works through a project's coming fires. It takes each run to last as long as its
// schedule's latest ones did, and to keep one slot of a host that suits its first step.
func (x Explainer) Forecast(ctx context.Context, project events.ProjectName, q wire.ForecastQuery) (wire.Forecast, error) {
	if q.Secs < 0 || q.Secs > int(longestForecast.Seconds()) {
		return wire.Forecast{}, events.Problemf(events.Invalid, "for_secs", "%d is outside 1 to %.0f", q.Secs, longestForecast.Seconds()).Try("look at most 366 days ahead")
	}
	t, err := x.newTeller(ctx, project)
	if err != nil {
		return wire.Forecast{}, err
	}
	f := &forecaster{teller: t, pools: map[projections.Demand]*pool{}, capacities: map[limit]*capacity{}, excesses: map[limit]*excess{}}
	f.From, f.To = t.now, t.now.Add(cmp.Or(events.Seconds(q.Secs), 24*time.Hour))
	f.Fires, f.Schedules = []wire.ComingFire{}, []wire.ScheduleForecast{}
	f.gather()
	coming := newQueue(f.sources)
	all := coming.sources()
	for _, s := range all[:min(len(all), mostTimed)] {
		f.time(s)
	}
	for _, s := range all {
		for n := range s.backlog {
			s.occupy(timing.Later(s.busyFrom.Add(cmp.Or(s.takes, unknownLength)), f.From).Add(time.Duration(n) * s.takes))
		}
		// Those have been counted toward the day already.
		s.runsToday -= s.backlog
	}
	for fires := 0; len(coming) > 0 && t.err == nil; fires++ {
		s := coming[0].source
		fire := wire.ComingFire{At: timing.Later(s.fireAt(), f.From), Name: s.Name}
		if t.fail(ctx.Err()); fires == mostFires {
			f.To = fire.At
			break
		}
		if fire.Skip = f.fire(s, fire.At); fire.Skip != "" {
			s.Skipped++
		}
		if s.Fires++; strings.HasPrefix(s.Name, q.Prefix) {
			if f.Total++; f.Total <= ListLimit(q.Limit) {
				f.Fires = append(f.Fires, fire)
			}
		}
		// What is overdue fires once.
		s.due = s.calendar.Next(timing.Later(s.due, f.From.Add(-s.jitter)), s.due)
		if end := s.policy.EndAt; s.due.IsZero() || s.fireAt().After(f.To) || !end.IsZero() && s.due.After(end) {
			heap.Pop(&coming)
		} else {
			coming[0].at = s.fireAt().UnixNano()
			heap.Fix(&coming, 0)
		}
	}
	for _, s := range all {
		if s.Fires > 0 && strings.HasPrefix(s.Name, q.Prefix) && len(f.Schedules) < ListLimit(q.Limit) {
			s.Placements = []wire.Placement{}
			for _, p := range s.pools {
				s.Placements = append(s.Placements, p.Placement)
			}
			f.Schedules = append(f.Schedules, s.ScheduleForecast)
		}
	}
	f.Warnings = f.warnings()
	return f.Forecast, t.err
}

type forecaster struct {
	*teller
	wire.Forecast
	sources    []*source
	settings   events.Settings
	paused     bool
	hold       *projections.Hold
	pools      map[projections.Demand]*pool
	capacities map[limit]*capacity
	excesses   map[limit]*excess
}

func (f *forecaster) add(s *source) {
	if s.calendar != nil && !s.due.IsZero() && !s.fireAt().After(f.To) {
		s.First, f.sources = timing.Later(s.fireAt(), f.From), append(f.sources, s)
	}
}

func (f *forecaster) gather() {
	f.look(func(state *projections.State, p *projections.Project) {
		f.settings, f.paused, f.hold = p.Settings, p.Paused != nil, state.Hold
		for _, h := range state.Fleet {
			if h.HomeProject() == p.Name && h.Offer != nil {
				f.gatherHost(state, h)
			}
		}
	})
	calendars := map[trigger.Trigger]*trigger.Calendar{}
	for last, more := events.ScheduleName(""), true; more; {
		more = false
		f.look(func(state *projections.State, p *projections.Project) {
			seen := 0
			for s := range p.Schedules(last) {
				if seen++; seen > schedulesAtATime {
					more = true
					return
				}
				if last = s.Name; s.Paused != nil || s.NextDue.IsZero() || s.NextDue.After(f.To) || f.paused && s.Trigger.Kind == trigger.Once {
					continue
				}
				if calendars[s.Trigger] == nil {
					calendars[s.Trigger], _ = s.Trigger.Compile() // One that cannot be read does not fire.
				}
				f.add(f.sourceOf(state, p, s, calendars[s.Trigger]))
			}
		})
	}
}

func (f *forecaster) sourceOf(state *projections.State, p *projections.Project, s *projections.Schedule, calendar *trigger.Calendar) *source {
	from := &source{
		runs: history.RunQuery{Project: p.Name, Schedule: s.ID, Name: s.Name}, calendar: calendar, zone: s.Trigger.Timezone,
		due: s.NextDue, jitter: s.Policy.Jitter(s.ID), policy: s.Policy, runsToday: s.Watched().RunsToday, dayEnds: s.Watched().DayEnds,
	}
	from.Name = string(s.Name)
	if retry, booked := s.NextRetry(); booked {
		from.busyFrom, from.backlog = retry.RetryAt, 1+s.Queued().Len()
	} else if going := s.Going().First(); going != nil {
		from.busyFrom, from.backlog = going.CreatedAt, 1+s.Queued().Len()
		if len(going.Steps) > 0 {
			from.busyFrom = cmp.Or(going.Steps[0].StartedAt, f.From)
		}
	}
	plan, missing := p.Resolve(s.Target)
	if missing != nil {
		from.pools = []*pool{{Placement: wire.Placement{Work: s.Target.String()}, why: missing.Error()}}
		return from
	}
	for _, demand := range demandsIn(p.Name, plan, &s.Policy.Execution) {
		from.pools = append(from.pools, f.poolFor(state, demand))
	}
	from.locks = slices.Clone(s.Policy.Locks)
	for i := range plan.Steps {
		from.locks = append(from.locks, plan.Steps[i].Locks...)
	}
	slices.Sort(from.locks)
	from.locks = slices.Compact(from.locks)
	return from
}

// A host skips a tick while a worker of that profile is still running.
var hostPolicy = &events.Policy{OnOverlap: events.OverlapSkip}

func (f *forecaster) gatherHost(state *projections.State, h *projections.Host) {
	for _, schedule := range h.LiveSchedules() {
		s := hostScheduleOf(h, schedule)
		calendar, err := trigger.CompileIn(s.Spec.Cron, s.zone)
		if err != nil || !s.Spec.Enabled {
			continue
		}
		// It fires whether or not the server can reach it.
		own := *f.poolFor(state, projections.Demand{Kind: events.WorkProfile, Name: s.Spec.Profile, RunOn: events.RunOnHost(h.ID)})
		own.hosts, own.parks = nil, false
		if _, offered := h.Offered(events.WorkProfile, s.Spec.Profile); offered {
			own.hosts = []poolHost{{f.capacity(limit{"max_workers", string(h.ID)}, h.Offer.MaxWorkers), 1}}
		}
		own.Able = len(own.hosts)
		f.add(&source{
			ScheduleForecast: wire.ScheduleForecast{Name: s.name()}, runs: history.RunQuery{Project: f.project, Host: h.ID, HostSchedule: s.Spec.ID},
			calendar: calendar, due: calendar.Next(f.From, time.Time{}), policy: hostPolicy, pools: []*pool{&own},
		})
	}
}

func (f *forecaster) poolFor(state *projections.State, demand projections.Demand) *pool {
	if p := f.pools[demand]; p != nil {
		return p
	}
	survey := state.Survey(demand)
	p := &pool{Placement: Placement(survey, f.From)}
	for _, st := range survey.Standings[:survey.Able] {
		p.hosts = append(p.hosts, poolHost{f.capacity(limit{"max_workers", string(st.Host.ID)}, st.Host.Offer.MaxWorkers), st.Workers()})
	}
	if _, reason := survey.Choose(f.From, 0); survey.Able == 0 {
		p.why, p.parks = survey.Summary(f.From), projections.RuleFor(reason).Recheck > 0
	}
	f.pools[demand] = p
	return p
}

// time finds how long the source's work takes, waits left out.
func (f *forecaster) time(s *source) {
	s.runs.Status, s.runs.Limit = events.Succeeded, 5
	runs, _, err := f.view.Runs(f.ctx, s.runs)
	f.fail(err)
	var lengths []time.Duration
	for _, run := range runs {
		var began, finished time.Time
		for _, step := range run.Steps {
			began, finished = timing.Earliest(began, step.StartedAt), timing.Later(finished, step.FinishedAt)
		}
		if !began.IsZero() {
			lengths = append(lengths, finished.Sub(began))
		}
	}
	if slices.Sort(lengths); len(lengths) > 0 {
		s.takes = max(lengths[len(lengths)/2], time.Millisecond)
		s.TakesSecs = s.takes.Round(time.Millisecond).Seconds()
	}
}
