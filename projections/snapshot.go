package projections

import (
	"errors"
	"iter"
	"maps"

	"github.com/belfry/belfry/events"
)

// SnapshotFormat is the version of the records below. Format 1 had the cards in its first record.
// Up to 2 the scripts were there, and a schedule's bounds were in its policy.
const SnapshotFormat = 3

// record is one line of a snapshot, with one part set. The first has the
// state, the last has End, and between them the order is free.
type record struct {
	Format   int       `json:"format,omitempty"`
	State    *State    `json:"state,omitempty"`
	Schedule *Schedule `json:"schedule,omitempty"`
	Run      *Run      `json:"run,omitempty"`
	Card     *Card     `json:"card,omitempty"`
	// Script is a version that some run keeps.
	Script *Script `json:"script,omitempty"`
	// DraftIn is set if Script is a project's draft instead.
	DraftIn events.ProjectName `json:"draft_in,omitempty"`
	// Plan is one that some queued run keeps.
	Plan *Plan `json:"plan,omitempty"`
	End  bool  `json:"end,omitempty"`
}

// Snapshot writes out a State as it stood at one commit while later commits
// are applied: a schedule, run or card is written before its first change, and the
// rest a few at a time. Its methods need the same exclusion as Apply.
type Snapshot struct {
	Position events.Position

	state *State
	next  func() (struct{}, bool)
	stop  func()
	// pending is the next part, and given the last, whose room is used again.
	pending, given []byte
	// full are large parts that come before pending. Growing one would copy it, and double it.
	full [][]byte
	// drafts are each project's scripts at Position.
	drafts         map[events.ProjectName]map[events.SourceName]*Script
	scripts, plans map[events.Digest]bool
	err            error
}

// StartSnapshot must come between commits, and not while another snapshot is open.
func (s *State) StartSnapshot() *Snapshot {
	snap := &Snapshot{Position: s.Position, state: s, scripts: map[events.Digest]bool{}, plans: map[events.Digest]bool{}}
	s.capture = snap
	s.generation++
	snap.drafts = map[events.ProjectName]map[events.SourceName]*Script{}
	for name, p := range s.Projects {
		snap.drafts[name], p.Scripts = p.Scripts, map[events.SourceName]*Script{}
	}
	snap.write(record{Format: SnapshotFormat, State: s})
	for name, p := range s.Projects {
		maps.Copy(p.Scripts, snap.drafts[name])
	}
	snap.next, snap.stop = iter.Pull(snap.walk)
	return snap
}

const fullPartBytes = 2 << 20

// keptAtATime takes a few milliseconds.
const keptAtATime = 1000

// walk pauses at each yield, and the state changes meanwhile.
func (snap *Snapshot) walk(yield func(struct{}) bool) {
	kept := 0
	pause := func() bool {
		kept = 0
		return yield(struct{}{})
	}
	for project, scripts := range snap.drafts {
		for _, script := range scripts {
			snap.write(record{Script: script, DraftIn: project})
			kept += 1 + len(script.Source)>>10
			if kept >= keptAtATime && !pause() {
				return
			}
		}
	}
	for _, run := range snap.state.Runs {
		snap.keepRun(run)
		kept++
		if kept >= keptAtATime && !pause() {
			return
		}
	}
	for p := range maps.Values(snap.state.Projects) {
		for _, card := range p.Cards {
			snap.keepCard(card)
			kept += 1 + len(card.Body)>>10
			if kept >= keptAtATime && !pause() {
				return
			}
		}
		for last, more := events.ScheduleName(""), true; more; {
			more = false
			for schedule := range p.Schedules(last) {
				snap.keepSchedule(schedule)
				kept++
				if kept >= keptAtATime {
					last, more = schedule.Name, true
					break
				}
			}
			if more && !pause() {
				return
			}
		}
	}
	snap.write(record{End: true})
}

// Next returns the next part of the snapshot, which is good until the next call, and closes it after the last.
func (snap *Snapshot) Next() (part []byte, more bool, err error) {
	if len(snap.full) > 0 {
		part, snap.full[0], snap.full = snap.full[0], nil, snap.full[1:]
		return part, true, snap.err
	}
	_, more = snap.next()
	if len(snap.full) > 0 {
		return snap.Next()
	}
	snap.given, snap.pending = snap.pending, snap.given[:0]
	more = more && snap.err == nil
	if !more {
		snap.Close()
	}
	return snap.given, more, snap.err
}

// Close abandons the snapshot. It is harmless after the last part.
func (snap *Snapshot) Close() {
	snap.stop()
	if snap.state.capture == snap {
		snap.state.capture = nil
	}
}

func (snap *Snapshot) write(r record) {
	text, err := events.Append(snap.pending, &r)
	snap.pending, snap.err = append(text, '\n'), errors.Join(snap.err, err)
	if len(snap.pending) > fullPartBytes {
		snap.full, snap.pending = append(snap.full, snap.pending), nil
	}
}

func (snap *Snapshot) keepSchedule(schedule *Schedule) {
	if snap != nil && schedule.generation != snap.state.generation {
		schedule.generation = snap.state.generation
		snap.write(record{Schedule: schedule})
	}
}

func (snap *Snapshot) keepCard(card *Card) {
	if snap != nil && card.generation != snap.state.generation {
		card.generation = snap.state.generation
		snap.write(record{Card: card})
	}
}

func (snap *Snapshot) keepRun(run *Run) {
	if snap == nil || run.generation == snap.state.generation {
		return
	}
	run.generation = snap.state.generation
	for _, step := range run.Steps {
		if step.script != nil && !snap.scripts[step.ScriptVersion] {
			snap.scripts[step.ScriptVersion] = true
			snap.write(record{Script: step.script})
		}
	}
	if run.plan != nil && run.Version != "" && !snap.plans[run.Version] {
		snap.plans[run.Version] = true
		snap.write(record{Plan: run.plan})
	}
	snap.write(record{Run: run})
}
