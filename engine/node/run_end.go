package node

import (
	"context"
	"sync"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// RunEnd is the end of a run that someone waits for.
type RunEnd struct {
	Done chan struct{}
	// Run is set before Done is closed, and is read-only. It is nil if this node did not see the run end; the history then has it.
	Run *projections.Run
}

// WatchRun returns the end of a run that this node has read or started. It has come already unless the run is live.
func (n *Node) WatchRun(ctx context.Context, id events.RunID) (*RunEnd, error) {
	end := &RunEnd{Done: make(chan struct{})}
	err := n.ReadLocal(ctx, func(state *projections.State) {
		if state.Runs[id] == nil {
			close(end.Done)
			return
		}
		shared, _ := n.replica.ends.LoadOrStore(id, end)
		end = shared.(*RunEnd)
	})
	return end, err
}

// runEnds has a *RunEnd for each live run that has been watched, so that a commit wakes only those whose runs it ended.
type runEnds struct{ sync.Map }

func (all *runEnds) end(id events.RunID, run *projections.Run) {
	if watched, found := all.LoadAndDelete(id); found {
		end := watched.(*RunEnd)
		end.Run = run
		close(end.Done)
	}
}

// endMissing is for a state loaded from a snapshot, which does not say what ended before it.
func (all *runEnds) endMissing(state *projections.State) {
	for watched := range all.Range {
		if id := watched.(events.RunID); state.Runs[id] == nil {
			all.end(id, nil)
		}
	}
}
