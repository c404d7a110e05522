package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// The index has a small row for each finished run, so that filters and statistics decode no record.
// A project's rows are in blocks, each of which has those from its key's place up to the next block's, in no order.
// A commit appends to a block with Pebble's merge, so it adds two keys however many runs it finished.
//
// A block has two columns. Filters read only the tags, and the figures only where a tag matches.
const (
	figuresBytes = placeBytes + 8 + 4 + 4 // place, owner, duration, lateness
	tagsBytes    = 4 + 4 + 4 + 1 + 1      // owner, target and host as short hashes, cause, class
	// A block that would pass maxBlockRows is split into blocks of half that.
	maxBlockRows = 1024
)

// extraHost marks the rows after the first of a run that used several hosts.
const extraHost class = 128

// wasStopped shares a byte with the cause.
const wasStopped = 128

// Causes lists every cause of a run. The index stores positions in it, so only append to it.
var Causes = []events.Cause{
	events.CauseSchedule, events.CauseRetry, events.CauseManual, events.CauseRerun, events.CauseBackfill, events.CauseEndpoint, events.CauseWebhook,
	events.CauseNATS, events.CauseAfter, events.CausePing, events.CauseAlert, events.CauseLaunch, events.CauseCard, events.CauseHostSchedule,
}

type (
	row     [figuresBytes + tagsBytes]byte
	figures [figuresBytes]byte
	tags    [tagsBytes]byte
)

func (r *row) figures() *figures { return (*figures)(r[:figuresBytes]) }
func (r *row) tags() *tags       { return (*tags)(r[figuresBytes:]) }

func (f *figures) place() []byte    { return f[:placeBytes] }
func (f *figures) owner() uint64    { return binary.LittleEndian.Uint64(f[placeBytes:]) }
func (f *figures) duration() uint32 { return binary.LittleEndian.Uint32(f[placeBytes+8:]) }
func (f *figures) lateness() uint32 { return binary.LittleEndian.Uint32(f[placeBytes+12:]) }

func (t *tags) owner() uint32  { return binary.LittleEndian.Uint32(t[0:]) }
func (t *tags) target() uint32 { return binary.LittleEndian.Uint32(t[4:]) }
func (t *tags) host() uint32   { return binary.LittleEndian.Uint32(t[8:]) }
func (t *tags) cause() byte    { return t[12] &^ wasStopped }
func (t *tags) stopped() bool  { return t[12]&wasStopped != 0 }
func (t *tags) class() class   { return class(t[13]) }

// recordKey is where the row's run is.
func (r *row) recordKey(project events.ProjectName) key {
	return append(append(in(tableRun).text(string(project)), byte(r.tags().class()&^extraHost)), r.figures().place()...)
}

func hashOf[S ~string](text S) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}

func short(hash uint64) uint32 { return uint32(hash ^ hash>>32) }

// ownerOf is what statistics count a run under: its schedule, its host schedule, or else its target.
func ownerOf(run *projections.Run) uint64 {
	switch {
	case run.ScheduleID != "":
		return hashOf(run.ScheduleID)
	case run.HostSchedule != "":
		return hashOf(string(run.Host) + "/" + string(run.HostSchedule))
	}
	return hashOf(run.Target.String())
}

// targetName is a target without its kind or method.
func targetName(t events.Target) string { return cmp.Or(t.Name, t.Path, string(t.Kind)) }

// hostsOf lists where any attempt of any step of the run was sent.
func hostsOf(run *projections.Run, hosts []events.HostID) []events.HostID {
	hosts = append(hosts[:0], run.Host)
	for _, step := range run.Steps {
		hosts = append(hosts, step.Host)
		for _, try := range step.Earlier {
			hosts = append(hosts, try.Host)
		}
	}
	hosts = slices.DeleteFunc(hosts, func(host events.HostID) bool { return host == "" })
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// unmeasured stands for a duration or lateness that a run does not have.
const unmeasured = math.MaxUint32

func millis(d time.Duration, known bool) uint32 {
	if !known {
		return unmeasured
	}
	return uint32(min(max(d.Milliseconds(), 0), unmeasured-1))
}

// durationOf is known for a run whose work began, and for a monitored job that sent a start and an end.
func durationOf(run *projections.Run) (time.Duration, bool) {
	return run.EndedAt().Sub(run.StartedAt()), len(run.Pings) > 1 || !run.WorkStartedAt().IsZero()
}

func appendRows(rows []row, run *projections.Run, c class) []row {
	var r row
	b := binary.LittleEndian.AppendUint64(key(r[:0]).place(run.Cursor()), ownerOf(run))
	for _, n := range [...]uint32{millis(durationOf(run)), millis(run.Lateness()), short(r.figures().owner()), short(hashOf(targetName(run.Target)))} {
		b = binary.LittleEndian.AppendUint32(b, n)
	}
	hosts := hostsOf(run, make([]events.HostID, 0, 4))
	if len(hosts) == 0 {
		hosts = append(hosts, "")
	}
	cause := byte(slices.Index(Causes, run.Cause)) &^ wasStopped
	if run.WasStopped() {
		cause |= wasStopped
	}
	for _, host := range hosts {
		rows = append(rows, row(append(binary.LittleEndian.AppendUint32(b, short(hashOf(host))), cause, byte(c))))
		c |= extraHost
	}
	return rows
}

func byPlace(a, b row) int { return bytes.Compare(a[:placeBytes], b[:placeBytes]) }

// block is one of a project's. Its end is nil if it is the last.
type block struct {
	project    events.ProjectName
	start, end []byte
	rows       int
}

func (b *block) key(table byte) key { return append(in(table).text(string(b.project)), b.start...) }

func (b *block) covers(r *row) bool {
	place := r.figures().place()
	return bytes.Compare(place, b.start) >= 0 && (b.end == nil || bytes.Compare(place, b.end) < 0)
}

// lastBlocks has the block that each project last added to, which spares most commits a read.
type lastBlocks map[events.ProjectName]*block

func (last lastBlocks) addRuns(w *writes, runs []*projections.Run, classes []class) {
	byProject := map[events.ProjectName][]row{}
	for i, run := range runs {
		byProject[run.Project] = appendRows(byProject[run.Project], run, classes[i])
	}
	for project, rows := range byProject {
		// In order, each block is visited once, and so is never read after this batch has changed it.
		slices.SortFunc(rows, byPlace)
		for b := last[project]; len(rows) > 0 && w.err == nil; {
			if b == nil || !b.covers(&rows[0]) {
				b = w.findBlock(project, rows[0].figures().place())
			}
			n := 1
			for n < len(rows) && b.covers(&rows[n]) {
				n++
			}
			b = w.addToBlock(b, rows[:n])
			last[project], rows = b, rows[n:]
		}
	}
}

func (w *writes) findBlock(project events.ProjectName, place []byte) *block {
	b, prefix := &block{project: project, start: key(nil).place(projections.RunCursor{})}, in(tableTags).text(string(project))
	it, err := under(w.db, prefix)
	if err != nil {
		w.note(err)
		return b
	}
	after := prefix.with(place...).with(0)
	if it.SeekLT(after) {
		b.start, b.rows = slices.Clone(it.Key()[len(prefix):]), len(it.Value())/tagsBytes
	}
	if it.SeekGE(after) {
		b.end = slices.Clone(it.Key()[len(prefix):])
	}
	w.note(it.Close())
	return b
}

// addToBlock returns the block, or the last of those that it was split into.
func (w *writes) addToBlock(b *block, added []row) *block {
	if b.rows+len(added) <= maxBlockRows {
		b.rows += len(added)
		w.putRows(b, added, w.batch.Merge)
		return b
	}
	rows := append(w.readBlock(b), added...)
	slices.SortFunc(rows, byPlace)
	for {
		n := min(maxBlockRows/2, len(rows))
		for n < len(rows) && byPlace(rows[n-1], rows[n]) == 0 {
			n++
		}
		w.putRows(b, rows[:n], w.batch.Set)
		b.rows, rows = n, rows[n:]
		if len(rows) == 0 {
			return b
		}
		b.start = slices.Clone(rows[0].figures().place())
	}
}

func (w *writes) putRows(b *block, rows []row, put func(key, value []byte, _ *pebble.WriteOptions) error) {
	w.record = w.record[:0]
	for i := range rows {
		w.record = append(w.record, rows[i].figures()[:]...)
	}
	for i := range rows {
		w.record = append(w.record, rows[i].tags()[:]...)
	}
	w.note(put(b.key(tableFigures), w.record[:len(rows)*figuresBytes], nil))
	w.note(put(b.key(tableTags), w.record[len(rows)*figuresBytes:], nil))
}

func (w *writes) readBlock(b *block) (rows []row) {
	everything := func(*tags) bool { return true }
	w.note(scanBlocks(w.db, b.project, b.start, append(slices.Clone(b.start), 0), everything, func(found []row) (bool, error) {
		rows = found
		return false, nil
	}))
	return rows
}

// scanBlocks visits, newest first, the blocks that may have places from one bound up to another, with their rows whose tags match.
// Either bound may be nil. The rows are in no order, may be outside the bounds, and are overwritten by the next block's.
func scanBlocks(db pebble.Reader, project events.ProjectName, from, before []byte, matches func(*tags) bool, visit func([]row) (bool, error)) (err error) {
	prefix := in(tableTags).text(string(project)).with()
	tagged, err := under(db, prefix)
	if err != nil {
		return err
	}
	defer func() { err = closing(tagged, err) }()
	// A clone sees the store at the same moment.
	figuresKey := in(tableFigures).text(string(project))
	figured, err := tagged.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: figuresKey.with(), UpperBound: figuresKey.end()}})
	if err != nil {
		return err
	}
	defer func() { err = closing(figured, err) }()
	bound := prefix.end()
	if before != nil {
		bound = prefix.with(before...)
	}
	var rows []row
	// Both go backwards, in which direction Pebble joins a value's parts in linear time.
	for more := tagged.SeekLT(bound); more; more = tagged.Prev() {
		start, column := tagged.Key()[len(prefix):], tagged.Value()
		var other []byte
		rows = rows[:0]
		for i := range len(column) / tagsBytes {
			t := (*tags)(column[i*tagsBytes:])
			if !matches(t) {
				continue
			}
			if other == nil && figured.SeekLT(append(append(figuresKey, start...), 0)) {
				other = figured.Value()
			}
			if len(other)*tagsBytes != len(column)*figuresBytes {
				return fmt.Errorf("%w: the columns of a block of the index differ in length", errUnreadable)
			}
			rows = append(rows, row{})
			*rows[len(rows)-1].figures(), *rows[len(rows)-1].tags() = figures(other[i*figuresBytes:]), *t
		}
		if goOn, err := visit(rows); !goOn || err != nil || bytes.Compare(start, from) <= 0 {
			return err
		}
	}
	return nil
}
