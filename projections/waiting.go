package projections

import (
	"iter"
	"maps"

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
	parked  map[WaitKey]*Line[*Step]
	forRoom map[ability]map[WaitKey]*Line[*Step]
}

func newWaiting() waiting {
	return waiting{map[WaitKey]*Line[*Step]{}, map[ability]map[WaitKey]*Line[*Step]{}}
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
		w.forRoom[needed] = map[WaitKey]*Line[*Step]{}
	}
	if setIn(w.forRoom[needed], key, step.Order, step, present); len(w.forRoom[needed]) == 0 {
		delete(w.forRoom, needed)
	}
}

// WaitLine returns the line in which a step stands, or nil.
func (s *State) WaitLine(step *Step) *Line[*Step] {
	switch key := (WaitKey{step.Demand(), step.WaitsFor()}); key.Reason {
	case "", events.WaitLock:
		return nil
	case events.WaitConcurrency, events.WaitHold:
		return &step.run.project.Deferred
	case events.DeferredCapacity:
		return s.waiting.forRoom[key.ability()][key]
	default:
		return s.waiting.parked[key]
	}
}

// ParkedLines yields the groups that wait for a machine, in no order.
func (s *State) ParkedLines() iter.Seq2[WaitKey, *Line[*Step]] { return maps.All(s.waiting.parked) }

// WaitLines yields every group that waits for a machine or for room, in no order.
func (s *State) WaitLines() iter.Seq2[WaitKey, *Line[*Step]] {
	all := maps.Clone(s.waiting.parked)
	for _, groups := range s.waiting.forRoom {
		maps.Copy(all, groups)
	}
	return maps.All(all)
}

// RoomLines yields the groups that wait for room and that this host might serve, in no order.
func (s *State) RoomLines(host *Host) iter.Seq[*Line[*Step]] {
	return func(yield func(*Line[*Step]) bool) {
		if len(s.waiting.forRoom) == 0 {
			return
		}
		for has := range host.abilities {
			for _, line := range s.waiting.forRoom[has] {
				if !yield(line) {
					return
				}
			}
		}
	}
}
