package explain

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// definition is a schedule as it stood at some commit, with the entries that made it so.
type definition struct {
	id   events.ScheduleID
	spec events.ScheduleSpec
	events.Arming
	// Each is nil if there is no such entry. Of a trimmed journal, defined and armed can be. deleted may be a rename to another name.
	defined, armed, paused, deleted *events.Entry
	// trueFrom is set when the definition is taken from the present state, and was last changed then.
	trueFrom time.Time
}

var editTypes = []events.Type{"schedule.created", "schedule.updated", "schedule.deleted", "schedule.paused", "schedule.resumed", "schedule.reset", "schedule.renamed"}

// endOfJournal is past every commit.
const endOfJournal = math.MaxInt64

// definitionAt is nil if no schedule had had the name by then.
func (t *inquiry) definitionAt(name events.ScheduleName, seq uint64) *definition {
	if name.Check() != nil {
		return nil
	}
	subject := history.OfSchedule(t.project, name)
	entries := t.trail(history.TrailQuery{Subject: subject, Types: editTypes, Before: seq + 1, Limit: 50})
	if len(entries) == 50 {
		for _, kind := range editTypes[:2] {
			entries = append(entries, t.trail(history.TrailQuery{Subject: subject, Types: []events.Type{kind}, Before: entries[0].Commit + 1, Limit: 1})...)
		}
		slices.SortFunc(entries, events.Entry.Compare)
	}
	var def *definition
	if created, _ := first(entries, func(*events.ScheduleCreated) bool { return true }); created == nil {
		def = t.definitionFromState(name, seq)
	}
	for i := range entries {
		if e, creates := entries[i].Event.(*events.ScheduleCreated); creates {
			def = &definition{id: e.ID}
		}
		if def != nil {
			def.apply(name, &entries[i])
		}
	}
	return def
}

// definitionFromState stands in for a creation that was trimmed from the journal.
func (t *inquiry) definitionFromState(name events.ScheduleName, seq uint64) (def *definition) {
	var s *projections.Schedule
	t.look(func(_ *projections.State, p *projections.Project) {
		s = p.Schedule(name)
		if s != nil {
			s = s.Copy()
		}
	})
	if s == nil || t.next(history.OfSchedule(t.project, name), seq, "schedule.created") != nil {
		return nil
	}
	def = &definition{id: s.ID, spec: s.Spec(), Arming: s.Arming, trueFrom: s.UpdatedAt}
	if calendar, err := s.Trigger.Compile(); err == nil {
		def.NextDue = cmp.Or(s.Trigger.At, calendar.Next(s.UpdatedAt, cmp.Or(s.NextDue, s.LastDue)))
	}
	if p := s.Paused; p != nil && t.seqAt(p.At) <= seq {
		def.paused = &events.Entry{At: p.At, Event: &events.SchedulePaused{About: events.About{By: p.By}, Reason: p.Reason, Message: p.Message}}
	}
	return def
}

func (d *definition) isMonitor() bool { return d.spec.Target.Kind == events.TargetPing }

// delay is how long after its due time an occurrence is decided: a monitor's grace, or else the jitter.
func (d *definition) delay() time.Duration {
	return events.Seconds(d.spec.Target.GraceSecs) + d.spec.Jitter(d.id)
}

// armedAfter reports whether it is a once that was saved or resumed after an instant.
func (d *definition) armedAfter(instant time.Time) bool {
	return d != nil && d.spec.Trigger.Kind == trigger.Once && d.armed != nil && d.armed.At.After(instant)
}

func (d *definition) apply(name events.ScheduleName, entry *events.Entry) {
	define := func(spec events.ScheduleSpec, arming events.Arming) {
		d.spec, d.Arming, d.defined, d.armed, d.paused = spec, arming, entry, entry, cmp.Or(d.paused, entry)
		if spec.Enabled {
			d.paused = nil
		}
	}
	switch e := entry.Event.(type) {
	case *events.ScheduleCreated:
		define(e.Spec, e.Arming)
	case *events.ScheduleUpdated:
		define(e.Spec, e.Arming)
	case *events.SchedulePaused:
		d.paused = entry
	case *events.ScheduleResumed:
		d.Arming, d.armed, d.paused = e.Arming, entry, nil
	case *events.ScheduleReset:
		d.Arming, d.armed = e.Arming, entry
	case *events.ScheduleDeleted:
		d.deleted = entry
	case *events.ScheduleRenamed:
		if e.From == name {
			d.deleted = entry
		} else if e.Schedule == name {
			d.deleted = nil
		}
	}
}
