package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// action is something that a simulated host will do.
type action struct {
	at     time.Time
	number int
	do     func()
}

func (a action) before(b action) bool { return cmp.Or(a.at.Compare(b.at), a.number-b.number) < 0 }

func (f *forecaster) plan(at time.Time, do func()) {
	f.planned++
	f.actions.Set(action{at, f.planned, do})
}

// send is a message from a host. One that is offline stays so.
func (f *forecaster) send(h *projections.Host, reports ...hostproto.Report) {
	if h.Online {
		f.sent++
		f.engine.Hear(h.ID, &hostproto.HostMessage{Protocol: hostproto.Version, Ledger: h.Ledger, Boot: h.Boot, Batch: f.sent, Reports: reports})
	}
}

// work has a host report a step's start, and its success once it has taken as long as it usually does.
func (f *forecaster) work(h *projections.Host, id events.DispatchID) {
	began, takes := f.now, unknownLength
	if step := f.state.StepOf(id); step != nil {
		began, takes = cmp.Or(step.StartedAt, began), f.lengthOf(step)
	}
	// As on a real host, the start of short work is reported with its end.
	if takes > hostproto.HeartbeatEvery {
		f.plan(f.now, func() { f.send(h, hostproto.Report{Dispatch: id, Started: began}) })
	}
	f.plan(began.Add(takes), func() { f.end(h, id, events.Ending{Status: events.Succeeded}) })
}

func (f *forecaster) end(h *projections.Host, id events.DispatchID, ending events.Ending) {
	f.send(h, hostproto.Report{Dispatch: id, Ended: &hostproto.WorkEnded{Ending: ending, Result: events.Result{FinishedAt: f.now}}})
}

var stopped = events.Ending{Status: events.Failed, Reason: events.Cancelled}

// startHosts takes over the work that hosts have, and plans the first tick of each host schedule.
func (f *forecaster) startHosts() {
	for _, h := range f.state.Fleet {
		if h.Offer != nil {
			// A board's workers are taken to claim their cards at once, which makes them like any other.
			offer := *h.Offer
			offer.Profiles, offer.Crews = withoutBoards(offer.Profiles), withoutBoards(offer.Crews)
			f.fail(f.state.Apply(f.now, &events.HostOffered{About: events.About{Host: h.ID}, Offer: offer}))
		}
		for _, d := range h.Dispatches() {
			f.work(h, d.ID)
			if d.Stopping {
				f.plan(f.now, func() { f.end(h, d.ID, stopped) })
			}
		}
	}
	var ticks []*hostTicks
	f.eachHostSchedule(func(s hostSchedule) {
		calendar, err := trigger.CompileIn(s.Spec.Cron, s.zone())
		if h := f.state.Hosts[s.Host]; err == nil && s.Spec.Enabled && !s.Spec.Deleted && h != nil && h.Offer != nil {
			if first := calendar.Next(f.From, time.Time{}); !first.IsZero() && !first.After(f.To) {
				ticks = append(ticks, &hostTicks{s, h, calendar, first})
			}
		}
		if len(ticks) > 2*maxSchedules {
			ticks = keepSoonest(f, ticks, (*hostTicks).wakeAt)
		}
	})
	for _, t := range keepSoonest(f, ticks, (*hostTicks).wakeAt) {
		f.plan(t.next, func() { f.tick(t) })
	}
}

func withoutBoards(offers []events.ProfileOffer) []events.ProfileOffer {
	offers = slices.Clone(offers)
	for i := range offers {
		offers[i].Board = false
	}
	return offers
}

// hostTicks is a host schedule that will fire.
type hostTicks struct {
	hostSchedule
	host     *projections.Host
	calendar *trigger.Calendar
	next     time.Time
}

func (t *hostTicks) wakeAt() time.Time { return t.next }

// tick does what a host does by itself, whether or not the server can reach it.
func (f *forecaster) tick(t *hostTicks) {
	h, profile, due := t.host, t.Spec.Profile, t.next
	t.next = t.calendar.Next(due, time.Time{})
	if !t.next.IsZero() {
		f.plan(t.next, func() { f.tick(t) })
	}
	demand := projections.Demand{Kind: events.WorkProfile, Name: profile, RunOn: events.RunOnHost(h.ID)}
	_, offered := h.Offered(demand.Kind, profile)
	s := f.source(string(t.Spec.ID), t.name(), history.RunQuery{Project: f.project, Host: h.ID, HostSchedule: t.Spec.ID}, func() []wire.Placement {
		placement := Placement(f.state.Survey(demand), f.now)
		if offered {
			placement.Able = 1
		}
		return []wire.Placement{placement}
	})
	fire, working := f.fire(s), f.ownWork[h.ID]
	switch {
	case !offered:
		f.skip(fire, noHost)
		f.warn(fire, "no_host", describeWork(demand), "As things stand no host can run %s, which %s needs", describeWork(demand), s.Name)
	case slices.Contains(working, profile):
		f.skip(fire, events.SkipOverlap)
		f.warn(fire, "overlap", s.Name, skippedForOverlap, s.Name)
	case max(h.Used, len(working)) >= h.Offer.MaxWorkers:
		f.skip(fire, events.Reason(events.OutcomeRefusedCap))
		f.warn(fire, "max_workers", s.Name, "Host %s is at its max_workers of %d, and refuses %s", h.ID, h.Offer.MaxWorkers, s.Name)
	default:
		f.ownWork[h.ID] = append(working, profile)
		f.send(h, hostproto.Report{Number: h.LastReport + 1, Fired: &events.HostFire{ID: t.Spec.ID, Profile: profile, DueAt: due, FiredAt: due, Outcome: events.OutcomeStarted}})
		f.plan(due.Add(cmp.Or(s.past.takes[events.MainStep], unknownLength)), func() {
			f.ownWork[h.ID] = slices.DeleteFunc(f.ownWork[h.ID], func(p events.ProfileName) bool { return p == profile })
			f.end(h, events.HostFireDispatch(events.HostRunID(h.ID, t.Spec.ID, due, "")), events.Ending{Status: events.Succeeded})
		})
	}
}
