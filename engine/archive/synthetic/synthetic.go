// Package synthetic makes up the journal of a long-lived installation, far faster than a server could live it.
package synthetic

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections/history"
)

// Journal has schedules that fire each minute, evenly spread, on one host. As on a server that is not busy, each run
// takes three commits of its own, and every time has nanoseconds.
type Journal struct {
	Schedules, Runs int
	// End is when the run after the last would be due.
	End time.Time
}

const (
	host    = events.HostID("worker")
	server  = "server"
	profile = "fire"
	// going is how many later runs are created before a run ends.
	going = 5
)

func (j Journal) spacing() time.Duration { return time.Minute / time.Duration(j.Schedules) }

// Due is when a run was due. Runs are numbered from zero.
func (j Journal) Due(run int) time.Time {
	since := func(run int) time.Duration {
		return time.Duration(run/j.Schedules)*time.Minute + time.Duration(run%j.Schedules)*j.spacing()
	}
	return j.End.UTC().Add(since(run) - since(j.Runs))
}

// Schedule is the name of a run's schedule.
func (j Journal) Schedule(run int) events.ScheduleName {
	return events.ScheduleName(fmt.Sprint("job-", run%j.Schedules))
}

func (j Journal) scheduleID(run int) events.ScheduleID {
	return events.DeriveID[events.ScheduleID]("schedule", int64(run%j.Schedules))
}

// RunID is a run's id.
func (j Journal) RunID(run int) events.RunID {
	return events.OccurrenceID(j.scheduleID(run), 1, j.Due(run))
}

// Records yields the commits. It makes them on another core.
func (j Journal) Records() iter.Seq[archive.Record] {
	return func(yield func(archive.Record) bool) {
		batches, stop := make(chan []archive.Record, 4), make(chan struct{})
		defer close(stop)
		go func() {
			defer close(batches)
			w := writer{Journal: j, random: rand.New(rand.NewPCG(1, 1))}
			w.setUp()
			for run := 0; run < j.Runs+going; {
				for end := min(run+256, j.Runs+going); run < end; run++ {
					w.turn(run)
				}
				select {
				case batches <- w.records:
					w.records = make([]archive.Record, 0, len(w.records))
				case <-stop:
					return
				}
			}
		}()
		for batch := range batches {
			for _, record := range batch {
				if !yield(record) {
					return
				}
			}
		}
	}
}

type writer struct {
	Journal
	random  *rand.Rand
	head    events.Head
	records []archive.Record
	started [going + 1]events.StepStarted
}

func (w *writer) commit(at time.Time, all ...events.Event) {
	lines := make([][]byte, len(all))
	for i, event := range all {
		lines[i], _ = events.AppendLine(make([]byte, 0, 384), event) // These always encode.
	}
	commit, messages := journal.Seal(w.head, at, server, lines)
	record := archive.Record{Commit: history.Commit{Commit: commit, Events: all}}
	for _, m := range messages {
		record.Messages = append(record.Messages, m.Raw)
	}
	w.head, w.records = commit.Head, append(w.records, record)
}

var target = events.Target{Kind: events.TargetProfile, Name: profile}

func (w *writer) setUp() {
	at, onHost := w.Due(0).Add(-time.Minute), events.About{Host: host}
	w.commit(at,
		&events.LeaderElected{Node: server, Rules: 1},
		&events.ProjectCreated{About: events.About{Project: events.DefaultProject}, ID: events.DeriveID[events.ProjectID]("project")},
		&events.HostJoined{About: onHost, Projects: []events.ProjectName{events.DefaultProject}},
		&events.HostOnline{About: onHost, Ledger: events.DeriveID[events.LedgerID]("ledger"), Boot: 1},
		&events.HostOffered{About: onHost, Offer: events.Offer{MaxWorkers: 16, Profiles: []events.ProfileOffer{{Name: profile}}}})
	for i := range w.Schedules {
		spec := events.ScheduleSpec{Name: w.Schedule(i), Trigger: trigger.Trigger{Kind: trigger.Interval, EverySecs: 60}, Target: target, Inputs: events.EmptyObject, Enabled: true}
		spec.OnOverlap, spec.MaxAttempts, spec.RetryBackoffSecs, spec.CatchUp = events.OverlapSkip, 1, 60, true
		w.commit(w.Due(i).Add(-time.Minute), &events.ScheduleCreated{
			About: events.About{Project: events.DefaultProject, Schedule: spec.Name, By: "admin"},
			ID:    w.scheduleID(i), Spec: spec, Arming: events.Arming{NextDue: w.Due(i), Armed: 1},
		})
	}
}

// turn creates and starts a run, and ends an earlier one.
func (w *writer) turn(run int) {
	due, fifth := w.Due(run), min(w.spacing(), 100*time.Millisecond)/5
	within := func(n time.Duration) time.Time {
		return due.Add(n*fifth + time.Duration(w.random.Int64N(int64(fifth))))
	}
	if run < w.Runs {
		about := events.About{Project: events.DefaultProject, Schedule: w.Schedule(run), Run: w.RunID(run)}
		of := events.OfDispatch{About: about, Step: events.MainStep, Dispatch: events.NewDispatchID(about.Run, events.MainStep, 1, 1)}
		of.Host = host
		w.commit(within(0),
			&events.RunCreated{About: about, Cause: events.CauseSchedule, Target: target, Attempt: 1, DueAt: due, NextDue: due.Add(time.Minute)},
			&events.StepDispatched{OfDispatch: of})
		started := events.StepStarted{OfDispatch: of, StartedAt: within(1)}
		w.commit(within(2), &started)
		w.started[run%len(w.started)] = started
	}
	if earlier := run - min(going, w.Schedules-1); earlier >= 0 && earlier < w.Runs {
		started, succeeded := w.started[earlier%len(w.started)], events.Ending{Status: events.Succeeded}
		about := started.About
		about.Host = ""
		result := events.Result{StartedAt: started.StartedAt, FinishedAt: within(3), ExitCode: new(0)}
		w.commit(within(4), &events.StepFinished{OfDispatch: started.OfDispatch, Ending: succeeded, Result: result}, &events.RunFinished{About: about, Ending: succeeded})
	}
}
