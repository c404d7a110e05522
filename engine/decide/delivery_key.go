package decide

import (
	"errors"

	"github.com/belfry/belfry/events"
)

// Key makes a request idempotent. The engine knows the live runs and those that finished lately; the sender looks for the rest in the history.
type Key struct {
	// Run is an events.KeyedRunID.
	Run events.RunID
	// Searched is the last commit that the history had, and Found says that it held the run.
	Searched uint64
	Found    bool
}

// Keyable is a command that starts a run, and can be made idempotent.
type Keyable interface {
	WithKey(*Key) Command[events.RunID]
}

// WithKey implements Keyable.
func (c TriggerSchedule) WithKey(key *Key) Command[events.RunID] {
	c.Key = key
	return c
}

// WithKey implements Keyable.
func (c RunTarget) WithKey(key *Key) Command[events.RunID] {
	c.Key = key
	return c
}

// staleKey is the field of the refusal for a Key whose search is too old.
const staleKey = "searched"

// IsStaleKey reports whether a command must be sent again after a search of a history that has caught up.
func IsStaleKey(err error) bool {
	problem, is := errors.AsType[*events.Problem](err)
	return is && problem.Kind == events.Busy && problem.Field == staleKey
}

// recentKeys are the keyed runs that finished after commit since.
type recentKeys struct {
	newer, older      map[events.RunID]struct{}
	since, newerSince uint64
}

// keysPerHalf lasts ten seconds at full speed, far more than the history usually lags.
const keysPerHalf = 100_000

func (e *Engine) rememberKey(run events.RunID) {
	keys := &e.keys
	if keys.newer == nil || len(keys.newer) >= keysPerHalf {
		if keys.older != nil {
			keys.since = keys.newerSince
		}
		// Some of the round in hand is in the older half.
		keys.older, keys.newer, keys.newerSince = keys.newer, map[events.RunID]struct{}{}, e.state.Position.Seq+1
	}
	keys.newer[run] = struct{}{}
}

// isRepeat reports whether the key, which may be nil, already has its run.
func (e *Engine) isRepeat(key *Key) (bool, error) {
	if key == nil {
		return false, nil
	}
	_, newer := e.keys.newer[key.Run]
	_, older := e.keys.older[key.Run]
	if key.Found || newer || older || e.state.Runs[key.Run] != nil {
		return true, nil
	}
	if key.Searched < e.keys.since {
		return false, events.Problemf(events.Busy, staleKey, "the history is too far behind to tell whether this is a repeat").Try("try again in a moment")
	}
	return false, nil
}

// nameRun gives a run that someone asked for its id.
func (e *Engine) nameRun(created *events.RunCreated, key *Key) {
	if key != nil {
		created.Run, created.Keyed = key.Run, true
	} else {
		created.Run = freshID[events.RunID](e)
	}
}
