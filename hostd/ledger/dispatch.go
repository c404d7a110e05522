package ledger

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
)

// Entry is some work that the host has started or refused. It is never changed, only replaced.
type Entry struct {
	ID events.DispatchID `json:"id"`
	// Due is the same whenever this id is asked for, so one that is due after all archived entries is new.
	Due time.Time `json:"due,omitzero"`
	// At is when it was recorded, by the engine's clock.
	At      time.Time `json:"at"`
	Members []Member  `json:"members,omitempty"`
	// Schedule is set if the host fired the work itself.
	Schedule events.HostScheduleID `json:"schedule,omitempty"`
	// Fire is kept while such work runs, for an engine whose restored journal lacks it.
	Fire *events.HostFire `json:"fire,omitempty"`
	// Claimed says that a board worker has taken a card.
	Claimed bool `json:"claimed,omitempty"`
	// Logged counts the output put in the outbox.
	Logged int64 `json:"logged,omitempty"`
	// Final is its refusal or its end.
	Final *hostproto.Report `json:"final,omitempty"`
}

// Member is one process or call of an entry.
type Member struct {
	Profile events.ProfileName `json:"profile,omitempty"` // empty for a script
	Call    bool               `json:"call,omitempty"`
	Board   bool               `json:"board,omitempty"`
	Process *Process           `json:"process,omitempty"`
}

// Process is what a later daemon needs to adopt a member.
type Process struct {
	// Scratch is the prefix of the files that the process was given.
	Scratch   string    `json:"scratch"`
	PID       int       `json:"pid,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	// Stored counts its output that is in the outbox.
	Stored int64 `json:"stored,omitempty"`
	// Repo gives a board worker worktrees for cards that name no repository.
	Repo events.RepoName `json:"repo,omitempty"`
	// HasSecrets says that it was given values which only the keeper can tell a later daemon.
	HasSecrets bool `json:"has_secrets,omitempty"`
}

// Progress is news of running work. What it leaves out stays as it was.
type Progress struct {
	ID      events.DispatchID `json:"id"`
	Member  int               `json:"member,omitempty"`
	Process *Process          `json:"process,omitempty"`
	Logged  int64             `json:"logged,omitempty"`
	Claimed bool              `json:"claimed,omitempty"`
}

// Plan is what the host's catalogue makes of a request: members to start, or why there are none.
type Plan struct {
	Members    []Member
	MaxWorkers int
	Refused    *hostproto.Refused
}

// Verdict is what to do about a dispatch.
type Verdict uint8

const (
	// Answered needs nothing more: a refusal or a result is in the outbox.
	Answered Verdict = iota
	// Start is given at most once for an id.
	Start
	// Running asks for the start to be reported again.
	Running
)

// Admit decides on a dispatch, which may be a repeat.
func (s *State) Admit(d *hostproto.Dispatch, plan Plan, engineNow time.Time) Verdict {
	if entry := s.find(d.ID, d.Work.DueAt); entry != nil {
		return s.repeat(entry)
	}
	refused := plan.Refused
	if engineNow.After(d.Deadline) {
		refused = &hostproto.Refused{Refusal: events.RefusedLate, Message: "it arrived after its deadline"}
	} else if refused == nil && !s.hasRoom(plan) {
		refused = &hostproto.Refused{Refusal: events.RefusedCap, Message: s.fullMessage(plan)}
	}
	entry := &Entry{ID: d.ID, Due: d.Work.DueAt, At: engineNow}
	if refused != nil {
		s.refuse(entry, refused)
		return Answered
	}
	entry.Members = plan.Members
	s.record(Record{Begun: entry})
	return Start
}

// Stop decides on an order to stop. With Running, the caller is to end the work.
func (s *State) Stop(id events.DispatchID, engineNow time.Time) Verdict {
	if entry := s.find(id, time.Time{}); entry != nil {
		return s.repeat(entry)
	}
	s.refuse(&Entry{ID: id, At: engineNow}, &hostproto.Refused{Refusal: events.RefusedStopped, Message: "it was stopped before it arrived"})
	return Answered
}

// End records that nothing of a running entry is left.
func (s *State) End(id events.DispatchID, ended *hostproto.WorkEnded) {
	entry := s.entries[id]
	if entry == nil || entry.Final != nil {
		return
	}
	ended.LogBytes = entry.Logged
	if entry.Schedule != "" {
		ended.Outcome = outcomeOf(entry, ended)
		s.noteOutcome(entry, ended.Outcome)
	}
	s.record(s.numbered(hostproto.Report{Dispatch: id, Ended: ended}))
}

// Note records progress.
func (s *State) Note(p Progress) { s.record(Record{Progress: &p}) }

// Entry returns the entry if it is in memory, as running ones always are.
func (s *State) Entry(id events.DispatchID) *Entry { return s.entries[id] }

// Entries yields what is in memory, in no order.
func (s *State) Entries() iter.Seq[*Entry] { return maps.Values(s.entries) }

// Workers counts the slots in use.
func (s *State) Workers() int { return s.workers }

// Recalled is an entry's report for a recall, or nil if the recall does not ask about it.
func (s *State) Recalled(e *Entry, since time.Time) *hostproto.Report {
	switch {
	case e.Schedule != "":
		return nil
	case e.Final == nil:
		var started time.Time
		for _, member := range e.Members {
			if member.Process != nil {
				started = timing.Earliest(started, member.Process.StartedAt)
			}
		}
		return &hostproto.Report{Dispatch: e.ID, Recalled: true, Started: started, Accepted: started.IsZero()}
	case e.Final.Ended == nil || s.LastActive(e).Before(since):
		return nil
	}
	return &hostproto.Report{Dispatch: e.ID, Recalled: true, Ended: e.Final.Ended}
}

// LastActive is about when an entry's work ended, by the engine's clock, and errs towards later.
func (s *State) LastActive(e *Entry) time.Time {
	const slack = time.Minute
	if e.Final == nil || e.Final.Ended == nil {
		return e.At
	}
	return timing.Later(e.At, e.Final.Ended.FinishedAt.Add(s.server.Ahead)).Add(slack)
}

func (s *State) find(id events.DispatchID, due time.Time) *Entry {
	if entry := s.entries[id]; entry != nil {
		return entry
	}
	return s.Archived(id, due)
}

func (s *State) hasRoom(plan Plan) bool { return s.workers+len(plan.Members) <= plan.MaxWorkers }

func (s *State) fullMessage(plan Plan) string {
	return fmt.Sprintf("%d of its %d workers are busy", s.workers, plan.MaxWorkers)
}

func (s *State) refuse(entry *Entry, refused *hostproto.Refused) {
	s.record(Record{Begun: entry})
	s.record(s.numbered(hostproto.Report{Dispatch: entry.ID, Refused: refused}))
}

func (s *State) repeat(entry *Entry) Verdict {
	if entry.Final == nil {
		return Running
	}
	// A fire that was refused has no answer to repeat: the engine never heard of its dispatch.
	if entry.Final.Number <= s.acknowledged && entry.Final.Fired == nil {
		s.record(Record{Begun: entry})
		s.record(s.numbered(*entry.Final))
	}
	return Answered
}

// settled reports whether the engine has committed the entry's answer. One that was stopped before it arrived has no
// due time to be found by in the archive, so it stays until long after its dispatch would be too late anyway.
func (s *State) settled(entry *Entry) bool {
	if entry.Final == nil || entry.Final.Number > s.acknowledged {
		return false
	}
	return !entry.Due.IsZero() || s.latest.Sub(entry.At) > 2*hostproto.DispatchDeadline
}

func (s *State) applyBegun(entry *Entry) {
	s.entries[entry.ID] = entry
	if entry.At.After(s.latest) {
		s.latest = entry.At
	}
	if entry.Final == nil {
		s.occupy(entry, 1)
	}
}

func (s *State) occupy(entry *Entry, direction int) {
	s.workers += direction * len(entry.Members)
	for _, member := range entry.Members {
		s.busy[member.Profile] += direction
	}
}

func (s *State) applyProgress(p *Progress) {
	old := s.entries[p.ID]
	if old == nil || old.Final != nil {
		return
	}
	entry := *old
	entry.Logged, entry.Claimed = max(entry.Logged, p.Logged), entry.Claimed || p.Claimed
	if p.Process != nil {
		entry.Members = slices.Clone(entry.Members)
		entry.Members[p.Member].Process = p.Process
	}
	s.entries[p.ID] = &entry
}

func (s *State) applyFinal(report *hostproto.Report) {
	old := s.entries[report.Dispatch]
	if old == nil {
		return
	}
	if old.Final == nil {
		s.occupy(old, -1)
	}
	if old.Schedule != "" && old.Due.IsZero() {
		delete(s.entries, old.ID) // A tick cannot be asked for again: the schedule's LastTick sees to that.
		return
	}
	s.entries[old.ID] = &Entry{ID: old.ID, Due: old.Due, At: old.At, Schedule: old.Schedule, Final: report}
}
