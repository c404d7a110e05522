package metrics

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// MaxWatched bounds the schedules of a project that have series of their own.
const MaxWatched = 500

// work counts what happens in projects.
type work struct {
	lateness, duration                     *prometheus.HistogramVec
	finished, unsuccessful, missed, raised *prometheus.CounterVec
	cardsClosed, cost                      *prometheus.CounterVec

	mu       sync.Mutex
	projects map[events.ProjectName]*project
}

// project holds its series, so that counting a run costs no search by labels.
type project struct {
	name               string
	lateness, duration prometheus.Observer
	finished           map[events.Status]prometheus.Counter
	missed             prometheus.Counter
	// A counter's rise before a server's first scrape is invisible to Prometheus, so alert rules use these.
	lastSuccess, lastFailure, lastMissed time.Time
	// watched are the schedules that expect a success.
	watched map[events.ScheduleName]bool
	// loaded says that what happened before this process started has been read from the state.
	loaded bool
}

func newWork() *work {
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{projectLabel})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{projectLabel}, labels...))
	}
	return &work{
		lateness: histogram("belfry_fire_lateness_seconds", "From when an occurrence was meant to fire until its work started.",
			.001, .005, .025, .1, .25, 1, 5, 30, 300, 3600),
		duration: histogram("belfry_run_duration_seconds", "From the start of a run's work to its end. Skipped runs are left out.",
			.1, 1, 10, 60, 300, 1800, 3600, 4*3600, 24*3600),
		finished:     counter("belfry_runs_finished_total", "Runs that have finished.", "status"),
		unsuccessful: counter("belfry_runs_unsuccessful_total", "Runs that failed or were skipped, by reason.", "status", "reason"),
		missed:       counter("belfry_occurrences_missed_total", "Occurrences of schedules and host schedules that were recorded as missed."),
		raised:       counter("belfry_alerts_raised_total", "Alerts raised.", "kind"),
		cardsClosed:  counter("belfry_cards_closed_total", "People's cards that left the board.", "status"),
		cost:         counter("belfry_cost_total", "The sum of the costs that work has reported."),
		projects:     map[events.ProjectName]*project{},
	}
}

func (w *work) collectors() []prometheus.Collector {
	return []prometheus.Collector{w.lateness, w.duration, w.finished, w.unsuccessful, w.missed, w.raised, w.cardsClosed, w.cost}
}

// of starts a project's series at zero, so that its first failure shows as an increase. It needs the lock.
func (w *work) of(name events.ProjectName) *project {
	if p := w.projects[name]; p != nil {
		return p
	}
	// A decoded name points into its whole commit.
	label := strings.Clone(string(name))
	p := &project{
		name: label, lateness: w.lateness.WithLabelValues(label), duration: w.duration.WithLabelValues(label), missed: w.missed.WithLabelValues(label),
		finished: map[events.Status]prometheus.Counter{}, watched: map[events.ScheduleName]bool{},
	}
	for _, status := range []events.Status{events.Succeeded, events.Failed, events.Skipped} {
		p.finished[status] = w.finished.WithLabelValues(label, string(status))
	}
	w.cost.WithLabelValues(label)
	for _, status := range []events.CardStatus{events.CardDone, events.CardFailed} {
		w.cardsClosed.WithLabelValues(label, string(status))
	}
	for _, kind := range events.AlertKinds {
		w.raised.WithLabelValues(label, string(kind))
	}
	w.projects[events.ProjectName(label)] = p
	return p
}

func (w *work) count(commit node.Committed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range commit.Events {
		switch e := event.(type) {
		case *events.ScheduleMissed:
			w.of(e.Project).countMissed(commit.At, e.Count)
		case *events.HostScheduleMissed:
			w.of(e.Project).countMissed(commit.At, e.Count)
		case *events.AlertRaised:
			w.raised.WithLabelValues(w.of(e.Project).name, string(e.Kind)).Inc()
		case *events.CostReported:
			w.cost.WithLabelValues(w.of(e.Project).name).Add(e.Cost)
		case *events.ScheduleCreated:
			w.of(e.Project).watch(e.Schedule, e.Spec.ExpectSuccessWithinSecs > 0)
		case *events.ScheduleUpdated:
			w.of(e.Project).watch(e.Schedule, e.Spec.ExpectSuccessWithinSecs > 0)
		case *events.ScheduleRenamed:
			p := w.of(e.Project)
			watched := p.watched[e.From]
			p.watch(e.From, false)
			p.watch(e.Schedule, watched)
		case *events.ScheduleDeleted:
			w.of(e.Project).watch(e.Schedule, false)
		}
	}
	for _, run := range commit.Finished.Runs {
		w.countRun(run)
	}
	for _, card := range commit.Finished.Cards {
		w.cardsClosed.WithLabelValues(w.of(card.Project).name, strings.Clone(string(card.Status))).Inc()
	}
}

func (w *work) countRun(run *projections.Run) {
	p := w.of(run.Project)
	if finished := p.finished[run.Status]; finished != nil {
		finished.Inc()
	}
	if late, known := run.Lateness(); known {
		p.lateness.Observe(late.Seconds())
	}
	if run.Status != events.Skipped {
		p.duration.Observe(max(run.EndedAt().Sub(run.StartedAt()), 0).Seconds())
	}
	if run.Status == events.Failed {
		p.lastFailure = run.FinishedAt
	}
	if run.Status != events.Succeeded {
		w.unsuccessful.WithLabelValues(p.name, string(run.Status), reasonLabel(run.Reason)).Inc()
	} else if run.ScheduleID != "" {
		p.lastSuccess = timing.Later(p.lastSuccess, run.FinishedAt)
	}
}

func (p *project) countMissed(at time.Time, count int) {
	p.missed.Add(float64(max(count, 0)))
	p.lastMissed = at
}

func (p *project) watch(name events.ScheduleName, watched bool) {
	if !watched {
		delete(p.watched, name)
	} else if len(p.watched) < MaxWatched {
		p.watched[events.ScheduleName(strings.Clone(string(name)))] = true
	}
}

var labelledReasons = []events.Reason{
	events.SkipOverlap, events.SkipQueueFull, events.SkipLate, events.SkipBlackout, events.SkipDailyLimit, events.SkipProjectPaused, events.SkipAlreadyStarted,
	events.ExitCode, events.Signalled, events.CallFailed, events.StartFailed, events.BadOutput, events.Timeout, events.Cancelled, events.Replaced,
	events.Interrupted, events.HostLost, events.NoHostTimeout, events.CapacityTimeout, events.CardUnclaimed, events.CardWasFailed,
	events.TargetMissing, events.NotAuthorized, events.NeedsSkipped, events.EngineFault, events.OverBudget,
}

// reasonLabel keeps out the names of steps, and whatever a host may have sent.
func reasonLabel(reason events.Reason) string {
	switch {
	case strings.HasPrefix(string(reason), string(events.NoHost(""))):
		return "no_host"
	case slices.Contains(labelledReasons, reason) || projections.RuleFor(reason) != nil:
		return string(reason)
	}
	return "other"
}
