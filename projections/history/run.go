package history

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// class sorts records by what lists filter on: a run's status, and how its cards were closed.
type class byte

var (
	statusClass = map[events.Status]class{events.Succeeded: classSucceeded, events.Failed: classFailed, events.Skipped: classSkipped}
	cardClass   = map[events.CardStatus]class{events.CardDone: 8, events.CardFailed: 16, events.CardDropped: 32, events.CardCancelled: 64}
)

const (
	classSucceeded, classFailed, classSkipped class = 1, 2, 4

	anyStatus       = classSucceeded | classFailed | classSkipped
	anyCard   class = 8 | 16 | 32 | 64
)

// overlaps is the filter for classes that share a bit with c.
func (c class) overlaps(other class) bool { return c&other != 0 }

func classOf(run *projections.Run) class {
	c := statusClass[run.Status]
	for _, step := range run.Steps {
		c |= cardClass[run.CardStatus(step)]
	}
	return c
}

// owner appends what a run is listed under besides its project, and reports whether there is any.
func (k key) owner(schedule events.ScheduleID, host events.HostID, hostSchedule events.HostScheduleID) (key, bool) {
	if schedule != "" {
		return k.id(string(schedule)), true
	}
	return k.text(string(host)).id(string(hostSchedule)), hostSchedule != ""
}

// runKeys are the three keys of a run. The owner's is empty for a run with no schedule.
type runKeys struct{ record, id, owner key }

func (k *runKeys) of(run *projections.Run) {
	c, place := byte(classOf(run)), run.Cursor()
	k.record = append(append(k.record[:0], tableRun).text(string(run.Project)), c).place(place)
	k.id = append(k.id[:0], tableRunID).id(string(run.ID))
	owner, owned := append(k.owner[:0], tableOwner).owner(run.ScheduleID, run.Host, run.HostSchedule)
	k.owner = append(owner, c).place(place)
	if !owned {
		k.owner = k.owner[:0]
	}
}

// addRuns returns the runs' classes, which are costly to work out again.
func (w *writes) addRuns(runs []*projections.Run) []class {
	classes := make([]class, 0, len(runs))
	var keys runKeys
	for _, run := range runs {
		keys.of(run)
		classes = append(classes, classIn(keys.record))
		setRecord(w, keys.record, run)
		w.set(keys.id, keys.record[1:])
		if run.RerunOf != "" {
			w.set(rerunsKey(run.RerunOf).place(run.Cursor()), []byte(run.ID))
		}
		if len(keys.owner) > 0 {
			w.set(keys.owner, keys.record[1:1+len(run.Project)])
		}
	}
	return classes
}

func classIn(record key) class { return class(record[len(record)-placeBytes-1]) }

// finishedRun returns the run with this id, or nil.
func (h *History) finishedRun(ctx context.Context, id events.RunID) (run *projections.Run, err error) {
	err = h.read(ctx, func(db *pebble.DB) (err error) {
		run, err = loadByID[projections.Run](db, in(tableRunID).id(string(id)), tableRun)
		return cmp.Or(err, takeLatestNames(db, run))
	})
	return run, err
}

// finishedStarting returns up to two ids of finished runs that start with prefix, in a project or in any.
func (h *History) finishedStarting(ctx context.Context, project events.ProjectName, prefix string) (ids []events.RunID, err error) {
	digits := strings.ReplaceAll(prefix, "-", "")
	packed, badHex := hex.DecodeString(digits[:len(digits)&^1])
	if badHex != nil {
		return nil, nil //nolint:nilerr // Text that is not hexadecimal starts no id.
	}
	err = h.read(ctx, func(db *pebble.DB) error {
		return scan(db, in(tableRunID).with(packedID).with(packed...), func(k key, rest []byte) (bool, error) {
			id := uuid.UUID(k[2:]).String()
			if owner, _, _ := strings.Cut(string(rest), "\x00"); strings.HasPrefix(id, prefix) && (project == "" || owner == string(project)) {
				ids = append(ids, events.RunID(id))
			}
			return len(ids) < 2, nil
		})
	})
	return ids, err
}

// finishedRuns returns the newest runs that the query matches, one more than a page holds.
func (h *History) finishedRuns(ctx context.Context, q RunQuery) (runs []*projections.Run, err error) {
	if q.needsIndex() {
		return h.indexedRuns(ctx, q)
	}
	wanted := cmp.Or(statusClass[q.Status], anyStatus)
	from, before := q.bounds(q.Before)
	prefix, owned := in(tableOwner).owner(q.Schedule, q.Host, q.HostSchedule)
	if !owned {
		prefix = in(tableRun).text(string(q.Project))
	}
	err = h.read(ctx, func(db *pebble.DB) error {
		lanes, err := classes(db, prefix, wanted.overlaps)
		if err != nil {
			return err
		}
		room := pageRoom{q.Limit, maxPageSteps}
		return descend(db, lanes, before, func(k key, value []byte) (_ bool, err error) {
			var run *projections.Run
			switch {
			case !within(k[len(k)-placeBytes:], from, nil):
				return false, nil
			case !owned:
				run, err = decode[projections.Run](value)
			case q.Project == "" || string(value) == string(q.Project):
				run, err = load[projections.Run](db, in(tableRun).text(string(value)).with(k[len(prefix):]...))
			}
			if run == nil || !q.isBefore(run) {
				return true, err
			}
			runs = append(runs, run)
			return room.take(sizeOf(run)), takeLatestNames(db, run)
		})
	})
	return runs, err
}

// sizeOf counts a run's steps, and one more for each KiB that they hold.
func sizeOf(run *projections.Run) int {
	bytes := 0
	for _, step := range run.Steps {
		bytes += len(step.Inline) + len(step.Inputs) + len(step.ForEach) + len(step.Item) + len(step.Output)
	}
	return len(run.Steps) + bytes>>10
}

// below is the bound for descend that a cursor sets.
func below(cursor projections.RunCursor) []byte {
	if cursor.CreatedAt.IsZero() {
		return nil
	}
	return key(nil).place(cursor)
}

// FormatCursor writes a place in a list of runs as text that is safe in a URL.
func FormatCursor(cursor projections.RunCursor) string {
	return base64.RawURLEncoding.EncodeToString(key(nil).place(cursor))
}

// ParseCursor reads what FormatCursor wrote. Empty text is the start of the list.
func ParseCursor(text string) (projections.RunCursor, error) {
	raw, err := parseCursor(text, placeBytes)
	if raw == nil {
		return projections.RunCursor{}, err
	}
	return readPlace(raw), nil
}

func readPlace(raw []byte) projections.RunCursor {
	return projections.RunCursor{CreatedAt: readTime(raw), Order: projections.Order(binary.BigEndian.Uint64(raw[timeBytes:]))}
}

func parseCursor(text string, size int) ([]byte, error) {
	if text == "" {
		return nil, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != size {
		return nil, events.Problemf(events.Invalid, "cursor", "%.60q is not a cursor of this list", text).Try("pass the one that came with the last page, or none")
	}
	return raw, nil
}

// newestRuns joins live and finished runs. A run that finished between the two reads is in both.
func newestRuns(live, finished []*projections.Run, limit int) (runs []*projections.Run, more bool) {
	runs = slices.Concat(finished, live)
	slices.SortStableFunc(runs, func(a, b *projections.Run) int { return b.Cursor().Compare(a.Cursor()) })
	runs = slices.CompactFunc(runs, func(a, b *projections.Run) bool { return a.ID == b.ID })
	room := pageRoom{limit, maxPageSteps}
	if end := slices.IndexFunc(runs, func(run *projections.Run) bool { return !room.take(sizeOf(run)) }); end >= 0 {
		return runs[:end], true
	}
	return runs, false
}
