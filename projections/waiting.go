package projections

import (
	"iter"
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
)

// WaitKey groups steps that any host treats alike, so that a change in the
// fleet costs a look at each group and not at each step.
type WaitKey struct {
	Demand
	Reason events.Reason
}

// ability is what lets a host serve a group: its id for pinned work, else a thing it offers.
type ability struct {
	host events.HostID
	kind events.WorkKind
	name events.ProfileName
}

type waiting struct {
	parked  map[WaitKey]*Queue[*Step]
	forRoom map[ability]map[WaitKey]*Queue[*Step]
}

func newWaiting() waiting {
	return waiting{map[WaitKey]*Queue[*Step]{}, map[ability]map[WaitKey]*Queue[*Step]{}}
}

func (d Demand) ability() ability {
	if host, pinned := d.RunOn.Host(); pinned && d.Fallback != events.FallbackAny {
		return ability{host: host}
	}
	return ability{kind: d.Kind, name: d.Name}
}

func (w waiting) set(step *Step, present bool) {
	key := WaitKey{step.Demand(), step.Wait.Reason}
	if key.Reason != events.DeferredCapacity {
		setIn(w.parked, key, step.Order, step, present)
		return
	}
	needed := key.ability()
	if w.forRoom[needed] == nil {
		w.forRoom[needed] = map[WaitKey]*Queue[*Step]{}
	}
	setIn(w.forRoom[needed], key, step.Order, step, present)
	if len(w.forRoom[needed]) == 0 {
		delete(w.forRoom, needed)
	}
}

// WaitQueue returns the queue in which a step waits for a machine or for room, or nil.
func (s *State) WaitQueue(step *Step) *Queue[*Step] {
	if step.Phase != events.PhaseWaiting {
		return nil
	}
	switch key := (WaitKey{step.Demand(), step.Wait.Reason}); key.Reason {
	case events.DeferredCapacity:
		return s.waiting.forRoom[key.ability()][key]
	default:
		return s.waiting.parked[key]
	}
}

// WaitQueues yields every group that waits for a machine or for room, in no order.
func (s *State) WaitQueues() iter.Seq2[WaitKey, *Queue[*Step]] {
	return func(yield func(WaitKey, *Queue[*Step]) bool) {
		for _, groups := range slices.AppendSeq([]map[WaitKey]*Queue[*Step]{s.waiting.parked}, maps.Values(s.waiting.forRoom)) {
			for key, queue := range groups {
				if !yield(key, queue) {
					return
				}
			}
		}
	}
}

// RoomQueues yields the groups that wait for room and that this host might serve, in no order.
func (s *State) RoomQueues(host *Host) iter.Seq[*Queue[*Step]] {
	return func(yield func(*Queue[*Step]) bool) {
		if len(s.waiting.forRoom) == 0 {
			return
		}
		for has := range host.abilities {
			for _, queue := range s.waiting.forRoom[has] {
				if !yield(queue) {
					return
				}
			}
		}
	}
}
