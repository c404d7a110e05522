package history

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"

	"github.com/belfry/belfry/projections"
)

// A key starts with its table. A finished run costs three keys. Its class comes
// before its place, so that a filter reads only what it returns.
const (
	tableMeta      = 'm' // name → format, head or output position
	tableTime      = 'w' // time → the last commit made by then
	tableRun       = 'r' // project, class, place → run
	tableRunID     = 'i' // id → the rest of its tableRun key
	tableOwner     = 's' // schedule or host schedule, class, place → project
	tableRerun     = 'u' // original run, place → id of its rerun
	tableTags      = 'f' // project, first place → a block's tags; see index.go
	tableFigures   = 'g' // project, first place → that block's figures
	tableCard      = 'c' // project, class, place → card
	tableCardID    = 'k' // id → the rest of its tableCard key
	tableTrail     = 't' // subject, event type, commit, line → time and event
	tableName      = 'n' // id of a renamed schedule → its latest name
	tableErased    = 'x' // id of an erased run → a byte, once this server has removed its bytes
	tableDropped   = 'd' // id of a dropped run → nothing
	tableDroppedAt = 'e' // time to forget it, id → nothing
	tableOutputLog = 'o' // run, dispatch, host, record → a byte if the record was moved
)

// key is built by appending, so a key that others are made from must be clipped.
type key []byte

func in(table byte) key { return append(make(key, 0, 96), table) }

// text is ended with a zero, which no name holds, so that no name is the start of another.
func (k key) text(s string) key { return append(append(k, s...), 0) }

// packedID marks the 16 bytes of a UUID. No text starts with it.
const packedID = 1

func (k key) id(s string) key {
	if id, err := uuid.Parse(s); err == nil && len(s) == 36 {
		return append(append(k, packedID), id[:]...)
	}
	return k.text(s)
}

func (k key) number(n uint64) key { return binary.BigEndian.AppendUint64(k, n) }

// time sorts for any year, which UnixNano does not.
func (k key) time(t time.Time) key {
	return binary.BigEndian.AppendUint32(k.number(uint64(t.Unix())^1<<63), uint32(t.Nanosecond()))
}

const (
	timeBytes  = 12
	placeBytes = timeBytes + 8
)

func readTime(b []byte) time.Time {
	return time.Unix(int64(binary.BigEndian.Uint64(b)^1<<63), int64(binary.BigEndian.Uint32(b[8:]))).UTC()
}

func (k key) place(c projections.RunCursor) key { return k.time(c.CreatedAt).number(uint64(c.Order)) }

// with returns a new key, leaving k as it is.
func (k key) with(rest ...byte) key { return slices.Concat(k, rest) }

// end is the first key past all that start with k.
func (k key) end() key {
	end := slices.Clone(k)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// under opens an iterator over the keys that start with prefix.
func under(db pebble.Reader, prefix key) (*pebble.Iterator, error) {
	return db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefix.end()})
}

// scan visits the keys that start with prefix, in order, until visit returns false or an error.
func scan(db pebble.Reader, prefix key, visit func(k key, value []byte) (bool, error)) error {
	it, err := under(db, prefix)
	if err != nil {
		return err
	}
	more := it.First()
	for more && err == nil {
		more, err = visit(it.Key(), it.Value())
		if more {
			more = it.Next()
		}
	}
	return closing(it, err)
}

func closing(it *pebble.Iterator, err error) error {
	if failed := it.Close(); failed != nil {
		return failed
	}
	return err
}

// descend merges several ranges whose keys end alike, and visits them by that
// ending, highest first. Unless before is nil, it starts below that ending.
func descend(db pebble.Reader, prefixes []key, before []byte, visit func(k key, value []byte) (bool, error)) (err error) {
	type lane struct {
		*pebble.Iterator
		prefix int
	}
	var lanes []lane
	defer func() {
		for _, l := range lanes {
			err = closing(l.Iterator, err)
		}
	}()
	for _, prefix := range prefixes {
		bound := prefix.end()
		if before != nil {
			bound = prefix.with(before...)
		}
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: bound})
		if err != nil {
			return err
		}
		it.Last()
		lanes = append(lanes, lane{it, len(prefix)})
	}
	for {
		var top *lane
		for i := range lanes {
			if l := &lanes[i]; l.Valid() && (top == nil || bytes.Compare(l.Key()[l.prefix:], top.Key()[top.prefix:]) > 0) {
				top = l
			}
		}
		if top == nil {
			return nil
		}
		if more, err := visit(top.Key(), top.Value()); !more || err != nil {
			return err
		}
		top.Prev()
	}
}

// classes returns prefix followed by each class that is in use there and wanted.
func classes(db pebble.Reader, prefix key, wanted func(class) bool) ([]key, error) {
	it, err := under(db, prefix)
	if err != nil {
		return nil, err
	}
	var found []key
	for more := it.First(); more; {
		c := it.Key()[len(prefix)]
		if wanted(class(c)) {
			found = append(found, prefix.with(c))
		}
		more = it.SeekGE(prefix.with(c + 1))
	}
	return found, closing(it, nil)
}
