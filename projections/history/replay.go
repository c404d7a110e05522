package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/projections"
)

// Commit is a commit with its lines decoded, one event a line.
type Commit struct {
	journal.Commit
	Events []events.Event
}

// Start returns the state from which a journal goes on: an empty one, or the base of a trimmed journal.
func Start(ctx context.Context, source journal.Source) (*projections.State, events.Head, error) {
	base, err := source.Base(ctx)
	if errors.Is(err, journal.ErrNoSnapshot) {
		return projections.New(), events.Head{}, nil
	}
	if err != nil {
		return nil, events.Head{}, err
	}
	defer base.Close()
	state, err := projections.Load(base)
	return state, base.Head, err
}

// LoadSnapshot reads a snapshot's state, and checks it against the snapshot's header.
func LoadSnapshot(snapshot *journal.Snapshot) (*projections.State, error) {
	state, err := projections.Load(snapshot)
	if err == nil && (state.Position.Seq != snapshot.Head.Seq || state.Position.Hash != snapshot.Head.Hash.String()) {
		err = fmt.Errorf("its header names commit %d, and its contents commit %d", snapshot.Head.Seq, state.Position.Seq)
	}
	return state, err
}

// WriteState writes a snapshot's contents, of a state that nothing else is using.
func WriteState(w io.Writer, state *projections.State) error {
	snapshot := state.StartSnapshot()
	defer snapshot.Close()
	for {
		part, more, err := snapshot.Next()
		if err == nil {
			_, err = w.Write(part)
		}
		if err != nil || !more {
			return err
		}
	}
}

// Fold applies a commit and returns what it finished.
func Fold(state *projections.State, commit Commit) (projections.Finished, error) {
	for _, event := range commit.Events {
		if err := state.Apply(commit.At, event); err != nil {
			return projections.Finished{}, &journal.DamageError{Seq: commit.Seq, Problem: err.Error()}
		}
	}
	state.Committed(commit.Seq, commit.Hash.String(), commit.At)
	return state.TakeFinished(), nil
}

// Commits yields the source's commits after from, checked and decoded.
func Commits(ctx context.Context, source journal.Source, from events.Head) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		// Decode reads ahead, and must not be left waiting on the source when its caller has had enough.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		for commit, err := range Decode(journal.NewChain(from).Commits(source.Messages(ctx, from.Seq))) {
			if !yield(commit, err) {
				cancel()
				return
			}
		}
	}
}

// DecodeOne decodes a commit's lines.
func DecodeOne(commit journal.Commit) (decoded Commit, err error) {
	decoded = Commit{commit, make([]events.Event, len(commit.Lines))}
	for i, line := range commit.Lines {
		decoded.Events[i], err = events.Decode(line)
		if err != nil {
			return Commit{}, fmt.Errorf("commit %d: %w", commit.Seq, err)
		}
	}
	return decoded, nil
}

// Decode yields the commits in order, decoding a bounded way ahead on every core. It stops at the first error.
func Decode(commits iter.Seq2[journal.Commit, error]) iter.Seq2[Commit, error] {
	return async.Map(commits, func(commit journal.Commit) (weight int) {
		for _, line := range commit.Lines {
			weight += 1 + len(line)/1024
		}
		return weight + 1
	}, DecodeOne)
}
