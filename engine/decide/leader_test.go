package decide_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

type commit struct {
	at    time.Time
	lines [][]byte
}

func (c commit) events() (decoded []events.Event) {
	for _, line := range c.lines {
		decoded = append(decoded, must(events.Decode(line)))
	}
	return decoded
}

// leader is what a node does around the engine, with the journal in memory.
type leader struct {
	tb       testing.TB
	now      time.Time
	journal  []commit
	state    *projections.State
	engine   *decide.Engine
	config   decide.Config
	finished map[events.RunID]*projections.Run
	closed   map[events.CardID]*projections.Card

	// snapshot is the last whole one. Each new one is written a part a commit, while the state changes.
	snapshot, partial []byte
	writing           *projections.Snapshot
}

func newLeader(tb testing.TB, now time.Time) *leader {
	return &leader{tb: tb, now: now, finished: map[events.RunID]*projections.Run{}, closed: map[events.CardID]*projections.Card{}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func overTheWire[T any](tb testing.TB, message *T) *T {
	encoded := must(events.Marshal(message))
	if len(encoded) > 1<<20 {
		tb.Fatalf("a %T of %d bytes does not fit a NATS message", message, len(encoded))
	}
	decoded := new(T)
	if err := events.Unmarshal(encoded, decoded); err != nil {
		tb.Fatal(err)
	}
	return decoded
}

// recover reads the snapshot, if given, and the journal after it.
func (l *leader) recover(snapshot []byte) *projections.State {
	state := projections.New()
	if snapshot != nil {
		state = must(projections.Load(bytes.NewReader(snapshot)))
	}
	for seq := state.Position.Seq + 1; seq <= uint64(len(l.journal)); seq++ {
		c := l.journal[seq-1]
		for _, event := range c.events() {
			if err := state.Apply(c.at, event); err != nil {
				l.tb.Fatalf("commit %d: %v", seq, err)
			}
		}
		state.Committed(seq, fmt.Sprint(seq), c.at)
		state.TakeFinished()
	}
	return state
}

// lead starts a new term from what is stored.
func (l *leader) lead(term decide.Term) decide.Batch {
	if l.writing != nil {
		l.writing.Close()
	}
	l.writing, l.partial = nil, nil
	l.append(l.now, decide.Claim(l.recover(l.snapshot), term, l.now))
	l.state = l.recover(l.snapshot)
	l.engine = decide.New(l.state, l.config)
	return l.round((*decide.Engine).Lead)
}

func (l *leader) append(at time.Time, decided []events.Event) {
	c := commit{at: at}
	for _, event := range decided {
		c.lines = append(c.lines, must(events.AppendLine(nil, event)))
	}
	l.journal = append(l.journal, c)
}

func (l *leader) decide(inputs func(*decide.Engine)) decide.Batch {
	l.engine.Begin(l.now)
	inputs(l.engine)
	batch, err := l.engine.End()
	if err != nil {
		l.tb.Fatalf("at %s: %v", l.now, err)
	}
	return batch
}

func (l *leader) round(inputs func(*decide.Engine)) decide.Batch {
	batch := l.decide(inputs)
	if len(batch.Events) == 0 {
		return batch
	}
	l.append(batch.At, batch.Events)
	seq := uint64(len(l.journal))
	l.state.Committed(seq, fmt.Sprint(seq), batch.At)
	finished := l.state.TakeFinished()
	for _, run := range finished.Runs {
		l.finished[run.ID] = run
	}
	for _, id := range finished.Retried {
		delete(l.closed, id)
	}
	for _, card := range finished.Cards {
		l.closed[card.ID] = card
	}
	l.advanceSnapshot(seq)
	return batch
}

// advanceSnapshot lets a few commits pass between a snapshot's start and its first part.
func (l *leader) advanceSnapshot(seq uint64) {
	switch {
	case l.writing == nil && seq%16 == 5:
		l.writing = l.state.StartSnapshot()
	case l.writing != nil && seq%4 == 0:
		part, more, err := l.writing.Next()
		l.partial = append(l.partial, must(part, err)...)
		if !more {
			l.snapshot, l.partial, l.writing = l.partial, nil, nil
		}
	}
}

func (l *leader) checkJournal() {
	checker := check.New()
	for i, c := range l.journal {
		checker.Commit(uint64(i+1), c.at, c.events())
	}
	if err := checker.Findings().Err(); err != nil {
		l.tb.Errorf("the audit objects: %v", err)
	}
	l.checkReplay()
}

// checkReplay requires that the leader's state, a full replay, and snapshot plus tail are all the same.
func (l *leader) checkReplay() {
	if l.writing != nil {
		l.writing.Close()
		l.writing, l.partial = nil, nil
	}
	want := describe(l.recover(nil))
	for name, state := range map[string]*projections.State{"the leader's state": l.state, "snapshot plus tail": l.recover(l.snapshot)} {
		if got := describe(state); !slices.Equal(got, want) {
			l.tb.Errorf("%s differs from a full replay (-replay +it):\n%s", name, cmp.Diff(want, got))
		}
	}
}

// describe gives all of a state, its indexes too, as sorted lines.
func describe(state *projections.State) []string {
	var text strings.Builder
	for snapshot, more := state.StartSnapshot(), true; more; {
		var part []byte
		part, more, _ = snapshot.Next()
		text.Write(part)
	}
	for name, p := range state.Projects {
		fmt.Fprintln(&text, name, p.Working, p.Parked, p.Deferred.Len(), p.Board.Len(), p.Claimed.Len(), len(p.NextToStart()), p.Approvals.Len(), p.OpenItems, p.RunCount(), p.TroubledCount())
		for _, lock := range p.LockNames() {
			fmt.Fprintln(&text, name, lock, p.Lock(lock).Holders.Len(), p.Lock(lock).Waiters.Len())
		}
	}
	var coming []events.ScheduleName
	for s := range state.Coming() {
		coming = append(coming, s.Name)
		fmt.Fprintln(&text, s.Name, s.Going().Len(), s.Queued().Len())
	}
	fmt.Fprintln(&text, coming)
	for _, h := range state.Fleet {
		fmt.Fprintln(&text, h.ID, h.Used, h.Unanswered.Len(), h.Unheard.Len(), h.Projects, h.ScheduleCount())
	}
	for key, line := range state.WaitQueues() {
		fmt.Fprintln(&text, key, line.Len(), line.First().Order)
	}
	for id, run := range state.Runs {
		fmt.Fprintln(&text, id, run.OpenSteps(), run.OutputBytes(), run.OpenFinals(), run.KeepsGoing(), run.Owner() != nil)
	}
	if timed := state.NextTimed(); timed != nil {
		fmt.Fprintln(&text, timed.WakeAt())
	}
	return slices.Sorted(strings.Lines(text.String()))
}
