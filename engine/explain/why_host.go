package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// hostSchedule is a host schedule, and what matters of its host.
type hostSchedule struct {
	projections.HostSchedule
	timezone        string
	online          bool
	absence, halted string
}

func (s *hostSchedule) name() string { return string(s.Host) + "/" + string(s.Spec.Profile) }

// zone is UTC if the host has named none that is known here.
func (s *hostSchedule) zone() *time.Location {
	zone, _ := trigger.Zone(s.timezone)
	return cmp.Or(zone, time.UTC)
}

// eachHostSchedule visits the project's host schedules, deleted ones too. It copies a few hosts' at a time.
func (t *inquiry) eachHostSchedule(visit func(hostSchedule)) {
	for last, more := events.HostID(""), true; more && t.err == nil; {
		var copied []hostSchedule
		t.look(func(state *projections.State, _ *projections.Project) {
			seen := 0
			for _, h := range state.Fleet {
				more = seen >= itemsPerLook
				if more {
					return
				}
				if h.ID <= last || len(h.Schedules) == 0 {
					continue
				}
				last, seen = h.ID, seen+len(h.Schedules)
				absence, halted := h.Absence(), h.Halted()
				for _, s := range h.Schedules {
					if h.ProjectOf(s.Spec.Profile) == t.project {
						copied = append(copied, hostSchedule{*s, wire.OrZero(h.Offer).Timezone, h.Online, absence, halted})
					}
				}
			}
			more = false
		})
		slices.SortFunc(copied, func(a, b hostSchedule) int { return cmp.Compare(a.Order, b.Order) })
		for _, s := range copied {
			visit(s)
		}
	}
}

// findHostSchedule takes an id or its start, or a profile, each with or without HOST/ in front. It returns nil if none fits.
func (t *inquiry) findHostSchedule(name string) *hostSchedule {
	var live, deleted []hostSchedule
	t.eachHostSchedule(func(s hostSchedule) {
		rest, id := strings.TrimPrefix(name, string(s.Host)+"/"), string(s.Spec.ID)
		switch fits := rest == id || rest == string(s.Spec.Profile) || len(rest) >= 6 && strings.HasPrefix(id, rest); {
		case fits && s.Spec.Deleted:
			deleted = append(deleted, s)
		case fits:
			live = append(live, s)
		}
	})
	if live == nil {
		live = deleted
	}
	if len(live) > 1 {
		var names []string
		for _, s := range live {
			names = append(names, string(s.Host)+"/"+string(s.Spec.ID))
		}
		t.fail(events.Problemf(events.Invalid, "name", "%.100q fits %d host schedules", name, len(live)).Try("name one of %s", list(names)))
		return nil
	}
	return only(live)
}

// tellHostSchedule reports whether the name is a host schedule's.
func (t *inquiry) tellHostSchedule(name string, asked time.Time) bool {
	s := t.findHostSchedule(name)
	if s == nil {
		return false
	}
	defer t.tellHostStanding(s)
	when := cmp.Or(asked, t.now)
	subject, runs := history.OfHostSchedule(s.Host, s.Spec.ID), history.RunQuery{Host: s.Host, HostSchedule: s.Spec.ID}
	saved := t.last(subject, t.seqAt(when), "host_schedule.saved")
	latest := t.latestRun(runs, when.Add(time.Minute))
	spec, since := s.Spec, s.UpdatedAt
	if saved != nil {
		spec, since = saved.Event.(*events.HostScheduleSaved).Spec, saved.At
	}
	var previous, next time.Time
	calendar, badCron := trigger.CompileIn(spec.Cron, s.zone())
	if badCron == nil && !since.After(when) {
		previous, next = around(calendar, calendar.Next(since, time.Time{}), time.Time{}, when)
	}
	tick := previous
	if !asked.IsZero() {
		tick = meant(previous, next, asked, 0)
	}
	// What the host did counts above any reckoning: it may have had another definition, or another zone.
	run := t.run(events.HostRunID(s.Host, s.Spec.ID, tick, ""))
	if latest != nil && (asked.IsZero() && !latest.DueAt.Before(tick) || run == nil && latest.DueAt.Sub(asked).Abs() < time.Minute) {
		run = latest
	}
	switch stopped := spec.Deleted || !spec.Enabled; {
	case run != nil && (!stopped || run.CreatedAt.After(since) || !asked.IsZero()):
		if stopped && run.CreatedAt.After(since) && run.Status != events.Skipped {
			t.quote(saved)
			t.line(since, commitOf(saved), say("Host %s had not heard of that, and went on firing", s.Host))
		}
		t.tellAttempts(run)
		return true
	case since.After(when):
		t.conclude("The server knew of no schedule %s at %s", s.name(), words.Clock(when))
		t.quote(t.next(subject, 0, "host_schedule.saved"))
		return true
	case stopped:
		how := map[bool]string{true: "deleted", false: "switched off"}[spec.Deleted]
		if heard := t.next(subject, max(commitOf(saved), 1)-1, "host_schedule.heard"); !s.Heard && heard == nil {
			t.conclude("Schedule %s was %s at %s, but its host has not heard that, and goes on firing it if it is running", s.name(), how, words.Clock(since))
		} else {
			t.conclude("Schedule %s did not fire%s: it had been %s at %s", s.name(), at(" at ", asked), how, words.Clock(since))
		}
	case badCron != nil:
		t.conclude("Schedule %s cannot fire: %v", s.name(), badCron)
	case tick.IsZero() && asked.IsZero():
		t.conclude("Schedule %s has had no tick since %s", s.name(), words.Clock(since))
	case tick.IsZero():
		t.conclude("Nothing was due at %s: the cron of %s was %s, in %s", words.Clock(asked), s.name(), spec.Cron, s.zone())
		t.tellNeighbours(calendar, previous, next, asked)
	default:
		t.tellUnreported(s, tick, saved)
		return true
	}
	t.mention(latest)
	t.quote(saved)
	return true
}

// tellUnreported is for a tick that has no run.
func (t *inquiry) tellUnreported(s *hostSchedule, tick time.Time, saved *events.Entry) {
	subject, before := history.OfHostSchedule(s.Host, s.Spec.ID), t.seqAt(tick.Add(-1))
	occurrence := "The tick of " + s.name() + " at " + words.Clock(tick)
	missed, _ := first(t.following(subject, before, 100, "host_schedule.missed"), func(e *events.HostScheduleMissed) bool { return !tick.Before(e.From) && !tick.After(e.To) })
	heard := t.next(subject, max(commitOf(saved), 1)-1, "host_schedule.heard")
	link := t.last(history.OfHost(s.Host), before, "host.online", "host.offline")
	if link != nil && events.TypeOf(link.Event) == "host.online" {
		link = t.next(history.OfHost(s.Host), before, "host.offline")
		if link != nil && link.Event.(*events.HostOffline).LastSeen.After(tick) {
			link = nil
		}
	}
	t.quote(link)
	if link != nil {
		t.quote(t.next(history.OfHost(s.Host), link.Commit, "host.online"))
	}
	switch shed := t.next(history.OfHost(s.Host), before, "host.shed"); {
	case missed != nil:
		t.conclude("%s was missed: the daemon was not running, or the machine was asleep, and a host never fires late", occurrence)
		t.quote(missed)
	case tick.After(t.now):
		t.conclude("%s is still %s away", occurrence, span(tick.Sub(t.now)))
	case saved != nil && (heard == nil || heard.At.After(tick)) && saved.Event.Concerns().By != s.Host.Actor():
		t.conclude("%s did not fire: the host had not heard of the definition saved at %s", occurrence, words.Clock(saved.At))
		t.quote(saved)
		t.quote(heard)
	case !s.online && s.LastTick.Before(tick):
		t.conclude("%s has not been reported: %s %s. If it is running it fires by itself, and reports when it is back", occurrence, s.Host, s.absence)
	case shed != nil && shed.Event.(*events.HostShed).Results > 0:
		t.conclude("%s has no record, which the host may have dropped from a full outbox", occurrence)
		t.quote(shed)
	default:
		t.conclude("%s has not been reported by the host", occurrence)
	}
}

func (t *inquiry) tellHostStanding(s *hostSchedule) {
	switch {
	case s.Spec.Deleted:
		t.atPresent("It is deleted")
	case !s.Spec.Enabled:
		t.atPresent("It is switched off")
	case s.halted != "":
		t.atPresent("It does not fire for now: %s", s.halted)
	case !s.NextRunAt.IsZero() && s.Heard:
		t.atPresent("The host last said that it next fires at %s", words.Clock(s.NextRunAt))
	}
	if !s.Heard {
		t.atPresent("Host %s has not heard of the change made at %s, and goes by what it had before", s.Host, words.Clock(s.UpdatedAt))
	}
	if !s.online {
		t.atPresent("Host %s %s", s.Host, s.absence)
	}
	const missesTold = 3
	for _, entry := range slices.Backward(t.trail(history.TrailQuery{Subject: history.OfHostSchedule(s.Host, s.Spec.ID), Types: []events.Type{"host_schedule.missed"}, Before: endOfJournal, Limit: missesTold})) {
		if miss := entry.Event.(*events.HostScheduleMissed); miss.Count == 1 {
			t.atPresent("It missed the tick at %s", words.Clock(miss.From))
		} else {
			t.atPresent("It missed %d ticks, from %s to %s", miss.Count, words.Clock(miss.From), words.Clock(miss.To))
		}
	}
}
