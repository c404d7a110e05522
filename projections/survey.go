package projections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// Survey is every host's standing for a demand. It holds until State.FleetVersion changes.
type Survey struct {
	Demand Demand
	// Standings are closest to working first, then by id.
	Standings []Standing
	// The first Able standings can take the work when they have room; the first ready of those need no clone.
	Able, ready int
}

// Survey is the one judgement behind placing a step and explaining why not.
func (s *State) Survey(d Demand) *Survey {
	survey := &Survey{Demand: d}
	hosts := s.Fleet
	if id, pinned := d.RunOn.Host(); pinned {
		at, found := s.fleetIndex(id)
		hosts = nil
		if found {
			hosts = s.Fleet[at : at+1]
		}
	}
	byDistance := make([][]Standing, 4*len(Rules))
	for _, h := range hosts {
		if d.Project == "" || h.Serves(d.Project) {
			st := h.stand(d)
			byDistance[st.distance] = append(byDistance[st.distance], st)
		}
	}
	survey.Standings = slices.Concat(byDistance...)
	survey.ready = len(byDistance[0])
	survey.Able = survey.ready + len(byDistance[1])
	if survey.Able == 0 && d.Fallback == events.FallbackAny && cmp.Or(d.RunOn, events.RunOnAny) != events.RunOnAny {
		d.RunOn = events.RunOnAny
		return s.Survey(d)
	}
	return survey
}

// Choose returns the least loaded host with room, or else the reason to wait.
// turn spreads work over hosts that are equally loaded.
func (sv *Survey) Choose(now time.Time, turn uint64) (*Standing, events.Reason) {
	return sv.ChooseExcept(now, turn, nil)
}

// ChooseExcept counts as full the hosts that barred picks out, unless it is nil.
func (sv *Survey) ChooseExcept(now time.Time, turn uint64, barred func(*Host) bool) (*Standing, events.Reason) {
	for _, able := range [][]Standing{sv.Standings[:sv.ready], sv.Standings[sv.ready:sv.Able]} {
		if best := leastLoaded(able, now, turn, barred); best != nil {
			return best, events.OnlineNoWorkers
		}
	}
	switch {
	case sv.Able > 0:
		return nil, events.DeferredCapacity
	case len(sv.Standings) > 0:
		return nil, sv.Standings[0].Reason
	}
	return nil, events.NoMachine
}

// hostsCompared keeps the choice cheap in a large fleet, and spreads load nearly as well as comparing all.
const hostsCompared = 16

func leastLoaded(able []Standing, now time.Time, turn uint64, barred func(*Host) bool) (best *Standing) {
	if len(able) == 0 {
		return nil
	}
	compared := 0
	start := int(turn * 0x9E3779B97F4A7C15 >> 32 % uint64(len(able)))
	for _, part := range [][]Standing{able[start:], able[:start]} {
		for i := range part {
			st := &part[i]
			if !st.HasRoom(now) || barred != nil && barred(st.Host) {
				continue
			}
			if best == nil || st.Host.Used*best.Host.Offer.MaxWorkers < best.Host.Used*st.Host.Offer.MaxWorkers {
				best = st
			}
			compared++
			if best.Host.Used == 0 || compared == hostsCompared {
				return best
			}
		}
	}
	return best
}

// Explain gives a verdict on each of the closest hosts.
func (sv *Survey) Explain(now time.Time, most int) events.PassedOver {
	explained := events.PassedOver{HostsTotal: len(sv.Standings)}
	for i := range min(most, len(sv.Standings)) {
		explained.Hosts = append(explained.Hosts, sv.Standings[i].verdict(sv.Demand, now))
	}
	slices.SortStableFunc(explained.Hosts[:min(sv.Able, len(explained.Hosts))], func(a, b events.HostVerdict) int {
		return cmp.Compare(ruleIndex(a.Reason), ruleIndex(b.Reason))
	})
	return explained
}

// Summary says in a sentence why no host takes the work.
func (sv *Survey) Summary(now time.Time) string {
	d := sv.Demand
	if len(sv.Standings) == 0 || sv.Standings[0].Reason == events.NoMachine {
		return fmt.Sprintf("no machine that serves project %s can run %s (runOn %s)", d.Project, d.Work(), cmp.Or(d.RunOn, events.RunOnAny))
	}
	if sv.Able > 1 {
		return fmt.Sprintf("all %d hosts that can run %s are full", sv.Able, d.Work())
	}
	return sv.Standings[0].verdict(d, now).Sentence
}
