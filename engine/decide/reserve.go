package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// reserveAfter is how long a crew lets younger steps take the workers that are too few for it.
const reserveAfter = time.Minute

// reservations are the hosts that save up room for a waiting crew, which smaller steps would otherwise starve.
// They are not events: a crew is looked at before younger steps whenever room frees, so any leader makes them again.
type reservations map[*projections.Host]*projections.Step

// against returns the test for hosts whose room is not for this step, or nil if there are none.
func (r reservations) against(step *projections.Step) func(*projections.Host) bool {
	if !step.Run().Limited() {
		return nil
	}
	return r.before(step.Order)
}

// before is against for work of this order.
func (r reservations) before(order projections.Order) func(*projections.Host) bool {
	if len(r) == 0 {
		return nil
	}
	return func(h *projections.Host) bool {
		crew := r[h]
		return crew != nil && crew.Order < order && waitsForRoom(crew)
	}
}

func waitsForRoom(step *projections.Step) bool {
	return step.WaitsFor() == events.DeferredCapacity && !step.Stopped()
}

// reserve sets aside the host that is nearest to having room for a crew. As that host's
// work may never end, another joins it at each re-check.
func (e *Engine) reserve(crew *projections.Step, survey *projections.Survey) {
	waited := e.now.Sub(crew.ReasonSince)
	if kind, _ := crew.Work(); kind != events.WorkCrew || !waitsForRoom(crew) || waited < reserveAfter || e.state.WaitQueue(crew).First() != crew {
		return
	}
	wanted := 1 + int(waited/projections.RuleFor(events.DeferredCapacity).Recheck)
	for _, holder := range e.surveys.reserved {
		if holder == crew {
			wanted--
		}
	}
	if wanted <= 0 {
		return
	}
	taken := e.surveys.reserved.against(crew)
	candidates := slices.DeleteFunc(slices.Clone(survey.Standings[:survey.Able]), func(st projections.Standing) bool {
		return st.Workers() == 1 || e.surveys.reserved[st.Host] == crew || taken != nil && taken(st.Host)
	})
	lacks := func(st projections.Standing) int { return st.Host.Used + st.Workers() - st.Host.Offer.MaxWorkers }
	slices.SortStableFunc(candidates, func(a, b projections.Standing) int { return cmp.Compare(lacks(a), lacks(b)) })
	for _, st := range candidates[:min(wanted, len(candidates))] {
		if e.surveys.reserved == nil {
			e.surveys.reserved = reservations{}
		}
		if holder := e.surveys.reserved[st.Host]; holder != nil && !waitsForRoom(holder) {
			// Steps that are older than this crew may have the room that the last one kept.
			e.offerRoom(st.Host)
		}
		e.surveys.reserved[st.Host] = crew
	}
}

// endReservations offers the room that was saved for crews that no longer wait.
func (e *Engine) endReservations() {
	for h, crew := range e.surveys.reserved {
		if !waitsForRoom(crew) {
			delete(e.surveys.reserved, h)
			e.offerRoom(h)
		}
	}
}

// amend corrects an explanation for the hosts that have room, but not for the step that it is about.
func (r reservations) amend(why explanation, able int) explanation {
	if len(r) == 0 {
		return why
	}
	why.Hosts = slices.Clone(why.Hosts)
	for i, v := range why.Hosts {
		if v.Reason == events.OnlineNoWorkers {
			v.Reason, v.State, v.Sentence = events.DeferredCapacity, events.Full, fmt.Sprintf("%s keeps its free workers for an older crew", v.Host)
			why.Hosts[i] = v
			if able == 1 {
				why.summary = v.Sentence
			}
		}
	}
	return why
}
