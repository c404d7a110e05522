package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// mostEditsRead bounds the search for a pause, or for its end.
const mostEditsRead = 50

// endOfPause is the entry that made a paused or deleted schedule fire again, or nil.
func (t *inquiry) endOfPause(name events.ScheduleName, stopped *events.Entry) *events.Entry {
	for _, entry := range t.following(history.OfSchedule(t.project, name), stopped.Commit, mostEditsRead, "schedule.resumed", "schedule.updated", "schedule.created") {
		if e, edits := entry.Event.(*events.ScheduleUpdated); !edits || e.Spec.Enabled {
			return &entry
		}
	}
	return nil
}

// pauseSpan says who paused a schedule, when, and until when.
func pauseSpan(paused, ended *events.Entry) string {
	text := "paused by " + string(cmp.Or(paused.Event.Concerns().By, "Belfry")) + " at " + words.Clock(paused.At)
	if ended != nil {
		text += ", until " + words.Clock(ended.At)
	}
	return text
}

// tellPauseInMinute is for a time that was given to the minute, since a pause may have begun after its first second.
func (t *inquiry) tellPauseInMinute(name events.ScheduleName, minute time.Time, seq uint64) {
	for _, entry := range t.following(history.OfSchedule(t.project, name), seq, mostEditsRead, "schedule.paused", "schedule.updated") {
		if entry.At.Sub(minute) >= time.Minute {
			return
		}
		if e, edits := entry.Event.(*events.ScheduleUpdated); !edits || !e.Spec.Enabled {
			t.conclude("Later in that minute it was %s", pauseSpan(&entry, t.endOfPause(name, &entry)))
			return
		}
	}
}

// tellPausedThrough reports whether a schedule that has not run had an occurrence in a pause that is over.
func (t *inquiry) tellPausedThrough(name events.ScheduleName, def *definition) bool {
	for range mostEditsRead {
		if commitOf(def.armed) == 0 {
			return false
		}
		earlier := t.definitionAt(name, def.armed.Commit-1)
		if earlier == nil || earlier.id != def.id {
			return false
		}
		if earlier.paused != nil && !earlier.NextDue.IsZero() && !earlier.NextDue.After(def.armed.At) {
			ended := t.endOfPause(name, earlier.paused)
			t.conclude("Schedule %s has not run: it was first due at %s, but was %s", name, words.Clock(earlier.NextDue), pauseSpan(earlier.paused, ended))
			t.quote(earlier.paused)
			t.quote(ended)
			return true
		}
		def = earlier
	}
	return false
}

// comesNext reports whether a schedule's next occurrence is among the fires to come.
func comesNext(s *projections.Schedule) bool {
	return slices.ContainsFunc(decide.ComingFires(s, len(s.Watched().Retries)+1), func(fire events.ComingFire) bool { return fire.DueAt.Equal(s.NextDue) })
}
