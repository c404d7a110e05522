package history

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func nameKey(id events.ScheduleID) key { return in(tableName).id(string(id)) }

// rename copies a schedule's trail to its new name, in place of what a deleted schedule left there during its life.
func (w *writes) rename(e *events.ScheduleRenamed) {
	w.set(nameKey(e.ID), []byte(e.Schedule))
	from, to := OfSchedule(e.Project, e.From), OfSchedule(e.Project, e.Schedule)
	var created []byte
	w.note(descend(w.batch, []key{trailKey(from, "schedule.created")}, nil, func(k key, _ []byte) (bool, error) {
		created = k[len(k)-lineBytes:].with()
		return false, nil
	}))
	// An iterator does not see what is added to its batch after it was opened.
	sinceCreation := func(subject Subject, visit func(k key, typeAndLine, value []byte)) {
		prefix := in(tableTrail).text(string(subject))
		w.note(scan(w.batch, prefix, func(k key, value []byte) (bool, error) {
			if bytes.Compare(k[len(k)-lineBytes:], created) >= 0 {
				visit(k, k[len(prefix):], value)
			}
			return true, nil
		}))
	}
	sinceCreation(to, func(k key, _, _ []byte) { w.delete(k) })
	sinceCreation(from, func(_ key, typeAndLine, value []byte) {
		w.set(append(in(tableTrail).text(string(to)), typeAndLine...), value)
	})
}

// takeLatestNames gives finished runs the names that their schedules have now.
func takeLatestNames(db pebble.Reader, runs ...*projections.Run) error {
	for _, run := range runs {
		if run == nil || run.ScheduleID == "" {
			continue
		}
		_, err := get(db, nameKey(run.ScheduleID), func(name []byte) error {
			run.Schedule = events.ScheduleName(name)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
