package metrics

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// gauges are the readings of one scrape.
type gauges struct{ readings []reading }

type reading struct {
	name, help string
	value      float64
	// labels are names and values in turn.
	labels []string
}

func (g *gauges) add(name, help string, value float64, labels ...string) {
	g.readings = append(g.readings, reading{name, help, value, labels})
}

func (g *gauges) Describe(chan<- *prometheus.Desc) {}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	for _, r := range g.readings {
		labels := prometheus.Labels{}
		for pair := range slices.Chunk(r.labels, 2) {
			labels[pair[0]] = pair[1]
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(r.name, r.help, nil, labels), prometheus.GaugeValue, r.value)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func unixOrZero(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

// health needs nothing of the state, so it answers while commits are stalled.
func (m *Metrics) health(ctx context.Context) *gauges {
	g, status := new(gauges), m.node.Status()
	g.add("belfry_ready", "Whether a write through this server would succeed.", oneIf(m.node.Ready(ctx) == nil))
	g.add("belfry_leader", "Whether this server leads.", oneIf(status.Leading))
	g.add("belfry_journal_lag_commits", "Stored commits that this server has yet to apply.", float64(status.Lag))
	g.add("belfry_feed_lag_commits", "Commits that the leader has yet to put on the public feed.", float64(status.FeedLag))
	g.add("belfry_history_lag_commits", "Commits that this server has yet to write to its run history.", float64(status.HistoryLag))
	g.add("belfry_disk_free_ratio", "The share of the data directory's disk, or quota, that is free.", float64(status.Disk.Free)/float64(max(status.Disk.Total, 1)))
	damaged := slices.ContainsFunc(m.node.Storage().Checks(), func(c doctor.Check) bool { return c.Topic == doctor.Journal && c.Verdict == doctor.Failed })
	g.add("belfry_journal_damaged", "Whether this server has found damage in its stored journal.", oneIf(damaged))
	g.add("belfry_disk_left_seconds", "How long until the disk is full at the last day's growth; +Inf if it is not expected to fill.", m.node.Storage().DaysLeft()*24*60*60)
	var lag time.Duration
	var failing bool
	if archiver := m.node.Storage().Archiver(); archiver != nil {
		lag, failing = archiver.Lag(), archiver.Check().Verdict == doctor.Failed
	}
	g.add("belfry_archive_lag_seconds", "How long ago the archive last had every commit; 0 unless this server leads and has one.", lag.Seconds())
	g.add("belfry_archive_failing", "Whether this server cannot write, merge or read back its archive.", oneIf(failing))
	return g
}

// shedBytes has what the storage has dropped, which it keeps count of across restarts.
func (m *Metrics) shedBytes() prometheus.Collector {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "belfry_shed_bytes_total", Help: "Bytes of output or of the feed that this server dropped for lack of disk space.",
	}, []string{projectLabel, "kind"})
	for _, shed := range m.node.Storage().Shed() {
		counter.WithLabelValues(string(shed.Project), string(shed.Kind)).Add(float64(shed.Bytes))
	}
	// So that a project's first loss shows as an increase.
	m.work.mu.Lock()
	defer m.work.mu.Unlock()
	for project := range m.work.projects {
		counter.WithLabelValues(string(project), string(storage.KindOutput))
		counter.WithLabelValues(string(project), string(storage.KindFeed))
	}
	return counter
}

// stateTimeout keeps a stalled commit from failing a scrape, which then goes without the state's gauges.
const stateTimeout = 3 * time.Second

func (m *Metrics) stateGauges(ctx context.Context, audience Audience) *gauges {
	g := new(gauges)
	g.add("belfry_build_info", "Always 1.", 1, "version", m.version)
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	var names []events.ProjectName
	_ = m.node.ReadLocal(ctx, func(state *projections.State) {
		names = slices.DeleteFunc(slices.Collect(maps.Keys(state.Projects)), func(name events.ProjectName) bool { return !audience.sees(name) || !state.Projects[name].Exists() })
		g.add("belfry_firing_held", "Whether firing is held.", oneIf(state.Hold != nil))
		g.addFleet(state, names)
	})
	// Each turn at the state's lock may wait for a commit, and each holds up the next.
	const projectsAtATime = 20
	for some := range slices.Chunk(names, projectsAtATime) {
		for _, name := range some {
			if m.load(ctx, name) != nil {
				return g
			}
		}
		_ = m.node.ReadLocal(ctx, func(state *projections.State) {
			m.work.mu.Lock()
			defer m.work.mu.Unlock()
			for _, name := range some {
				g.addProject(state.Projects[name], m.work.of(name))
			}
		})
	}
	return g
}

// load reads a project's schedules once, a few at a time so that no fire waits for it.
func (m *Metrics) load(ctx context.Context, name events.ProjectName) error {
	const atATime = 2000
	m.work.mu.Lock()
	counted := m.work.of(name)
	done := counted.loaded
	m.work.mu.Unlock()
	for after := events.ScheduleName(""); !done; {
		err := m.node.ReadLocal(ctx, func(state *projections.State) {
			m.work.mu.Lock()
			defer m.work.mu.Unlock()
			seen := 0
			for schedule := range state.Projects[name].Schedules(after) {
				counted.lastSuccess = timing.Later(counted.lastSuccess, schedule.LastSuccessAt)
				counted.watch(schedule.Name, schedule.Policy.ExpectSuccessWithinSecs > 0)
				after, seen = schedule.Name, seen+1
				if seen == atATime {
					return
				}
			}
			done, counted.loaded = true, true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *gauges) addProject(p *projections.Project, counted *project) {
	name := string(p.Name)
	g.add("belfry_last_success_timestamp_seconds", "When a run of any of the project's schedules last succeeded; 0 for never.",
		unixOrZero(counted.lastSuccess), projectLabel, name)
	g.add("belfry_last_failure_timestamp_seconds", "When a run was last recorded as failed; 0 if none was since this server started.",
		unixOrZero(counted.lastFailure), projectLabel, name)
	g.add("belfry_last_missed_timestamp_seconds", "When occurrences were last recorded as missed; 0 if none were since this server started.",
		unixOrZero(counted.lastMissed), projectLabel, name)
	g.add("belfry_schedules", "Schedules.", float64(p.ScheduleCount()), projectLabel, name)
	g.add("belfry_schedules_troubled", "Schedules with a standing alert.", float64(p.TroubledCount()), projectLabel, name)
	g.add("belfry_project_paused", "Whether the project is paused.", oneIf(p.Paused != nil), projectLabel, name)
	g.add("belfry_runs_live", "Runs that have not finished.", float64(p.RunCount()), projectLabel, name)
	g.add("belfry_cards_open", "People's cards that nobody holds.", float64(p.Board.Len()-p.Claimed.Len()), projectLabel, name)
	g.add("belfry_cards_claimed", "People's cards that someone holds.", float64(p.Claimed.Len()), projectLabel, name)
	g.add("belfry_budget_exhausted", "Whether the daily budget is used up.", oneIf(p.Exhausted != nil), projectLabel, name)
	g.add("belfry_alerts_failing", "Whether the latest attempt to deliver an alert failed.", oneIf(p.Alerts.Trouble != "" && len(p.Settings.Alerts) > 0), projectLabel, name)
	for scheduleName := range counted.watched {
		if s := p.Schedule(scheduleName); s != nil {
			labels := []string{projectLabel, name, "schedule", string(s.Name)}
			g.add("belfry_schedule_last_success_timestamp_seconds", "When a schedule that expects a success last had one; 0 for never.", unixOrZero(s.LastSuccessAt), labels...)
			g.add("belfry_schedule_overdue", "Whether it has gone longer than expect_success_within_secs without one.", oneIf(s.Alerted(events.AlertOverdue) && s.Paused == nil), labels...)
		}
	}
}

// fleetCount is a project's share of the hosts, and what waits for them.
type fleetCount struct {
	online, offline, workers, busy int
	waiting                        map[events.Reason]int
}

func (g *gauges) addFleet(state *projections.State, projects []events.ProjectName) {
	counts := map[events.ProjectName]*fleetCount{}
	for _, name := range projects {
		counts[name] = &fleetCount{waiting: otherWaits(state, state.Projects[name])}
	}
	for key, line := range state.WaitQueues() {
		if count := counts[key.Project]; count != nil {
			count.waiting[key.Reason] += line.Len()
		}
	}
	for _, h := range state.Fleet {
		for _, name := range h.Projects {
			switch count := counts[name]; {
			case count == nil || h.Offer == nil:
			case h.Online:
				count.online, count.workers, count.busy = count.online+1, count.workers+h.Offer.MaxWorkers, count.busy+h.Used
			case h.Drained == nil && (h.Sandbox == nil || h.Sandbox.State != projections.SandboxStopped):
				count.offline++
			}
		}
	}
	const hostsHelp = "Hosts that serve the project. One that is away on purpose, or never connected, is left out."
	for project, count := range counts {
		name := string(project)
		g.add("belfry_hosts", hostsHelp, float64(count.online), projectLabel, name, "state", "online")
		g.add("belfry_hosts", hostsHelp, float64(count.offline), projectLabel, name, "state", "offline")
		g.add("belfry_workers", "Worker slots on the online hosts that serve the project.", float64(count.workers), projectLabel, name)
		g.add("belfry_workers_busy", "Those of them that are in use.", float64(count.busy), projectLabel, name)
		for reason, steps := range count.waiting {
			g.add("belfry_steps_waiting", "Steps that wait, by reason.", float64(steps), projectLabel, name, "reason", string(reason))
		}
	}
}

// otherWaits has every reason at zero, and counts the waits that are not for a host.
func otherWaits(state *projections.State, p *projections.Project) map[events.Reason]int {
	waiting := map[events.Reason]int{events.WaitLock: 0, events.WaitConcurrency: 0, events.WaitHold: 0}
	for _, rule := range projections.Rules {
		if rule.Recheck > 0 {
			waiting[rule.Reason] = 0
		}
	}
	for _, name := range p.LockNames() {
		waiting[events.WaitLock] += p.Lock(name).Waiters.Len()
	}
	if state.Hold != nil {
		waiting[events.WaitHold] = p.Deferred.Len()
	} else {
		waiting[events.WaitConcurrency] = p.Deferred.Len()
	}
	return waiting
}
