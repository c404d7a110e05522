package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
)

// Punctuality is how late a tick may fire. Past it the machine was asleep or stopped, and the tick is missed.
const Punctuality = 10 * time.Second

// Schedule is the host's copy of a host schedule, with its run record.
type Schedule struct {
	Spec events.HostScheduleSpec `json:"spec"`
	// LastTick is the latest tick that fired. None up to it ever fires again, whatever the clock does.
	LastTick time.Time `json:"last_tick,omitzero"`
	// Through is the time up to which ticks are accounted for.
	Through     time.Time         `json:"through,omitzero"`
	LastRunAt   time.Time         `json:"last_run_at,omitzero"`
	LastOutcome events.Outcome    `json:"last_outcome,omitempty"`
	LastFire    events.DispatchID `json:"last_fire,omitempty"`
	// Edit is the report that carries the latest edit made on the host.
	Edit events.ReportNumber `json:"edit,omitempty"`

	calendar *trigger.Calendar // nil if the cron is not valid
	next     time.Time
}

// NextRunAt is zero for a schedule that will not fire.
func (s *Schedule) NextRunAt() time.Time { return s.next }

// Schedule returns a schedule or its tombstone, or nil.
func (s *State) Schedule(id events.HostScheduleID) *Schedule { return s.schedules[id] }

// Schedules returns every schedule and tombstone, by id.
func (s *State) Schedules() []*Schedule {
	all := make([]*Schedule, 0, len(s.schedules))
	for _, schedule := range s.schedules {
		all = append(all, schedule)
	}
	slices.SortFunc(all, func(a, b *Schedule) int { return cmp.Compare(a.Spec.ID, b.Spec.ID) })
	return all
}

// Unsent reports whether the engine has yet to hear of an edit made on the host.
func (s *State) Unsent(schedule *Schedule) bool { return schedule.Edit > s.acknowledged }

// Merge takes the engine's copy if it is the later one, and answers with whichever the host then holds.
func (s *State) Merge(synced hostproto.SyncedSchedule, now time.Time) {
	held := s.copyOf(synced.Spec.ID)
	held.LastTick = timing.Later(held.LastTick, synced.LastTick)
	if held.LastRunAt.IsZero() {
		held.LastRunAt, held.LastOutcome = synced.LastRunAt, synced.LastOutcome
		if held.LastOutcome == events.OutcomeStarted { // The work went with the ledger that knew of it.
			held.LastOutcome = events.OutcomeError
		}
	}
	newCron := false
	if held.Spec.ID == "" || synced.Spec.Supersedes(held.Spec) {
		newCron = held.Spec.ID == "" || held.Spec.Cron != synced.Spec.Cron
		held.define(synced.Spec, now)
	}
	schedule := s.keep(held)
	s.reportSchedule(schedule)
	// A server of another version can know crons that this host does not. No tick will come to say so.
	if newCron && schedule.calendar == nil && !schedule.Spec.Deleted {
		s.Fire("", Firing{ID: held.Spec.ID, Tick: now}, Plan{}, "", now)
	}
}

// Edit makes a change on the host, with a version later than any that the host has seen.
func (s *State) Edit(spec events.HostScheduleSpec, now time.Time) {
	held := s.copyOf(spec.ID)
	spec.Version = held.Spec.Version
	if spec == held.Spec || held.Spec.Deleted {
		return
	}
	spec.Version = spec.Version.Next(now.Add(s.server.Ahead))
	held.define(spec, now)
	held.Edit = s.lastReport + 1
	s.reportSchedule(s.keep(held))
}

// SwitchOff stops every schedule, as an edit on the host would.
func (s *State) SwitchOff(now time.Time) {
	for _, schedule := range s.Schedules() {
		spec := schedule.Spec
		spec.Enabled = false
		s.Edit(spec, now)
	}
}

// ReportForRestore tells an engine that was restored from a backup of every schedule, and of the fires that are running.
func (s *State) ReportForRestore() {
	s.reportSchedules()
	for _, entry := range slices.SortedFunc(s.Entries(), func(a, b *Entry) int { return a.At.Compare(b.At) }) {
		if entry.Fire != nil {
			s.record(s.numbered(hostproto.Report{Fired: entry.Fire}))
		}
	}
}

// ReportIfEnded answers for a fire that the engine takes to be running. A result that is still in the outbox arrives
// first, and the engine then ignores this one.
func (s *State) ReportIfEnded(id events.DispatchID) {
	if entry := s.find(id, time.Time{}); entry != nil {
		s.repeat(entry)
		return
	}
	s.record(s.numbered(hostproto.Report{Dispatch: id, Ended: &hostproto.WorkEnded{
		Ending: events.Ending{Status: events.Failed, Reason: events.Interrupted, Message: "it has ended, and how it went was lost to a restore or a full outbox"},
		Result: events.Result{Outcome: events.OutcomeError},
	}}))
}

func (s *State) reportSchedules() {
	for _, schedule := range s.Schedules() {
		s.reportSchedule(schedule)
	}
}

func (s *State) reportSchedule(schedule *Schedule) {
	s.record(s.numbered(hostproto.Report{Holds: &hostproto.HeldSchedule{Spec: schedule.Spec, NextRunAt: schedule.next}}))
}

// define never fires for the past: a new calendar counts from now.
func (s *Schedule) define(spec events.HostScheduleSpec, now time.Time) {
	if spec.Cron != s.Spec.Cron || !s.Spec.Enabled {
		s.Through = now
	}
	s.Spec = spec
}

// NextTick is when Due next needs to be called, or zero for never.
func (s *State) NextTick() time.Time { return s.earliest }

// ClockWentBack lets ticks that were written off as missed, under a clock that ran ahead, come again.
func (s *State) ClockWentBack(now time.Time) {
	for _, schedule := range s.Schedules() {
		if schedule.Through.After(timing.Later(now, schedule.LastTick)) {
			held := *schedule
			held.Through = now
			s.keep(held)
		}
	}
}

// Firing is a tick, or a request to run now.
type Firing struct {
	ID   events.HostScheduleID
	Tick time.Time
	// Request and Deadline are those of a request.
	Request  events.RunID
	Deadline time.Time
}

// Due records the ticks that were missed and returns those to Fire. The daemon has been running since awake.
func (s *State) Due(now, awake time.Time) (due []Firing) {
	if s.earliest.IsZero() || s.earliest.After(now) {
		return nil
	}
	s.earliest = time.Time{}
	for _, schedule := range s.Schedules() {
		first := schedule.next
		if first.IsZero() || first.After(now) {
			s.expect(first)
			continue
		}
		count, previous, last := schedule.calendar.Span(first, now)
		if !last.Before(awake) && now.Sub(last) <= Punctuality {
			due = append(due, Firing{ID: schedule.Spec.ID, Tick: last})
			count, last = count-1, previous
		}
		if count > 0 {
			held := *schedule
			held.Through = last
			miss := &events.HostMiss{ID: held.Spec.ID, Count: count, From: first, To: last, NextRunAt: s.keep(held).next}
			s.record(s.numbered(hostproto.Report{Missed: miss}))
		}
	}
	return due
}

// Fire records a firing and its outcome. It returns the fire if the caller is to start the plan's members, which
// happens at most once for a tick or a request. A plan that is refused needs the outcome that says why.
func (s *State) Fire(host events.HostID, f Firing, plan Plan, refusal events.Outcome, now time.Time) *events.HostFire {
	held := s.copyOf(f.ID)
	fire := &events.HostFire{ID: f.ID, Profile: held.Spec.Profile, Request: f.Request, DueAt: f.Tick, FiredAt: now, Outcome: events.OutcomeStarted}
	entry := &Entry{Due: f.Deadline, At: now.Add(s.server.Ahead), Schedule: f.ID}
	if f.Request != "" {
		fire.DueAt = now
	}
	entry.ID = FireDispatch(host, fire)
	switch {
	case held.Spec.ID == "" || held.Spec.Deleted:
		return nil
	case f.Request != "" && (s.find(entry.ID, f.Deadline) != nil || entry.At.After(f.Deadline)):
		return nil
	case f.Request == "" && !f.Tick.After(held.LastTick):
		return nil
	case held.calendar == nil:
		_, err := trigger.CompileIn(held.Spec.Cron, s.zone)
		fire.Outcome, fire.Message = events.OutcomeRefusedCron, events.Clip(fmt.Sprint(err))
	case !held.Spec.Enabled:
		fire.Outcome, fire.Message = events.OutcomeRefusedDisabled, "the schedule is switched off"
	case plan.Refused != nil:
		fire.Outcome, fire.Message = refusal, plan.Refused.Message
	case s.busy[held.Spec.Profile] > 0:
		fire.Outcome, fire.Message = events.OutcomeSkippedBusy, fmt.Sprintf("a worker of %s is still running", held.Spec.Profile)
	case !s.hasRoom(plan):
		fire.Outcome, fire.Message = events.OutcomeRefusedCap, s.fullMessage(plan)
	}
	if f.Request == "" {
		held.LastTick, held.Through = f.Tick, f.Tick
	}
	held.LastRunAt, held.LastOutcome, held.LastFire = now, fire.Outcome, entry.ID
	fire.NextRunAt = s.keep(held).next
	fired := s.numbered(hostproto.Report{Fired: fire})
	s.record(fired)
	if fire.Outcome == events.OutcomeStarted {
		entry.Members, entry.Fire = plan.Members, fire
		s.record(Record{Begun: entry})
		return fire
	}
	if f.Request != "" {
		entry.Final = fired.Report
		s.record(Record{Begun: entry})
	}
	return nil
}

// FireRun is the id of a fire's run.
func FireRun(host events.HostID, fire *events.HostFire) events.RunID {
	return events.HostRunID(host, fire.ID, fire.DueAt, fire.Request)
}

// FireDispatch is the id of a fire's work.
func FireDispatch(host events.HostID, fire *events.HostFire) events.DispatchID {
	return events.HostFireDispatch(FireRun(host, fire))
}

func outcomeOf(entry *Entry, ended *hostproto.WorkEnded) events.Outcome {
	switch {
	case ended.Reason == events.StartFailed || ended.Reason == events.Interrupted:
		return events.OutcomeError
	case ended.Status != events.Succeeded:
		return events.OutcomeWorkerFailed
	case entry.Members[0].Board && !entry.Claimed:
		return events.OutcomeDrained
	}
	return events.OutcomeWorked
}

func (s *State) noteOutcome(entry *Entry, outcome events.Outcome) {
	if held := s.copyOf(entry.Schedule); held.LastFire == entry.ID {
		held.LastOutcome = outcome
		s.keep(held)
	}
}

func (s *State) copyOf(id events.HostScheduleID) Schedule {
	if schedule := s.schedules[id]; schedule != nil {
		return *schedule
	}
	return Schedule{}
}

func (s *State) keep(schedule Schedule) *Schedule {
	s.record(Record{Schedule: &schedule})
	return s.schedules[schedule.Spec.ID]
}

func (s *State) applySchedule(schedule Schedule) {
	if old := s.schedules[schedule.Spec.ID]; old != nil && old.Spec.Cron == schedule.Spec.Cron {
		schedule.calendar = old.calendar
	} else {
		schedule.calendar, _ = trigger.CompileIn(schedule.Spec.Cron, s.zone)
	}
	schedule.next = time.Time{}
	if schedule.calendar != nil && schedule.Spec.Enabled && !schedule.Spec.Deleted {
		schedule.next = schedule.calendar.Next(timing.Later(schedule.Through, schedule.LastTick), time.Time{})
	}
	s.schedules[schedule.Spec.ID] = &schedule
	s.expect(schedule.next)
}

func (s *State) expect(tick time.Time) {
	if !tick.IsZero() && (s.earliest.IsZero() || tick.Before(s.earliest)) {
		s.earliest = tick
	}
}
