package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"time"

	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/internal/fsutil"
)

const (
	// The oldest shelves go when the archive outgrows maxArchiveBytes, some three million runs.
	maxArchiveBytes = 1 << 30
	// recentShelves are searched for an id whose due time is not known.
	recentShelves = 16
	maxOpen       = 64
	shelfName     = "archive.%d_%d_%d_%d_%d"
	slotSize      = 16
)

// shelf is one file of settled entries: slots sorted by the hash of the id, then an entry on each line.
// Its name holds the other fields.
type shelf struct {
	generation, count int
	// Unix times: the range of the entries' due times, and their latest activity.
	firstDue, lastDue, lastActive int64

	path string
	size int64
}

type slot struct {
	hash           uint64
	offset, length uint32
}

func hashOf(id events.DispatchID) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return hash.Sum64()
}

// writeShelf returns nil if there is nothing to write.
func writeShelf(dir string, generation int, entries []*ledger.Entry) (*shelf, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	s := &shelf{generation: generation, count: len(entries), firstDue: math.MaxInt64}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	slots := make([]slot, len(entries))
	for i, entry := range entries {
		start := lines.Len()
		if err := encoder.Encode(entry); err != nil {
			return nil, err
		}
		slots[i] = slot{hashOf(entry.ID), uint32(start), uint32(lines.Len() - start)}
		if s.lastActive = max(s.lastActive, entry.LastActive().Unix()); !entry.Due.IsZero() {
			s.firstDue, s.lastDue = min(s.firstDue, entry.Due.Unix()), max(s.lastDue, entry.Due.Unix())
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.hash, b.hash) })
	index := make([]byte, 0, slotSize*len(slots))
	for _, slot := range slots {
		index = binary.BigEndian.AppendUint64(index, slot.hash)
		index = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(index, slot.offset), slot.length)
	}
	s.path, s.size = filepath.Join(dir, s.name()), int64(len(index)+lines.Len())
	return s, fsutil.Replace(s.path, func(f io.Writer) error {
		_, err := io.Copy(f, io.MultiReader(bytes.NewReader(index), &lines))
		return err
	})
}

func (s *shelf) name() string {
	return fmt.Sprintf(shelfName, s.generation, s.count, s.firstDue, s.lastDue, s.lastActive)
}

func (s *shelf) find(f *os.File, id events.DispatchID) (*ledger.Entry, error) {
	var failure error
	var raw [slotSize]byte
	hashAt := func(i int) uint64 {
		if _, err := f.ReadAt(raw[:], int64(i)*slotSize); err != nil {
			failure = err
		}
		return binary.BigEndian.Uint64(raw[:])
	}
	want := hashOf(id)
	for i := sort.Search(s.count, func(i int) bool { return hashAt(i) >= want }); i < s.count && hashAt(i) == want && failure == nil; i++ {
		offset, length := binary.BigEndian.Uint32(raw[8:]), binary.BigEndian.Uint32(raw[12:])
		entry := new(ledger.Entry)
		err := json.NewDecoder(io.NewSectionReader(f, int64(s.count)*slotSize+int64(offset), int64(length))).Decode(entry)
		if err != nil || entry.ID == id {
			return entry, err
		}
	}
	return nil, failure
}

type archive struct {
	shelves []*shelf // oldest first
	lastDue int64
	open    map[*shelf]*os.File
	err     error
}

func openArchive(dir string) (*archive, error) {
	entries, err := os.ReadDir(dir)
	var shelves []*shelf
	for _, entry := range entries {
		s := &shelf{path: filepath.Join(dir, entry.Name())}
		_, _ = fmt.Sscanf(entry.Name(), shelfName, &s.generation, &s.count, &s.firstDue, &s.lastDue, &s.lastActive)
		if info, err := entry.Info(); err == nil && s.name() == entry.Name() {
			s.size, shelves = info.Size(), append(shelves, s)
		}
	}
	slices.SortFunc(shelves, func(a, b *shelf) int { return cmp.Compare(a.generation, b.generation) })
	a := &archive{open: map[*shelf]*os.File{}}
	a.add(shelves...)
	return a, err
}

func (a *archive) add(shelves ...*shelf) {
	for _, s := range shelves {
		if s != nil {
			a.shelves, a.lastDue = append(a.shelves, s), max(a.lastDue, s.lastDue)
		}
	}
	var size int64
	for i, s := range slices.Backward(a.shelves) {
		if size += s.size; size > maxArchiveBytes {
			a.close()
			for _, old := range a.shelves[:i+1] {
				os.Remove(old.path)
			}
			a.shelves = slices.Delete(a.shelves, 0, i+1)
			return
		}
	}
}

// find costs nothing for a new dispatch, which is due later than anything archived.
func (a *archive) find(id events.DispatchID, due time.Time) *ledger.Entry {
	at := due.Unix()
	if at > a.lastDue {
		return nil
	}
	for i, s := range slices.Backward(a.shelves) {
		if at >= s.firstDue && at <= s.lastDue || due.IsZero() && i >= len(a.shelves)-recentShelves {
			entry, err := a.search(s, id)
			if err != nil {
				a.err = fmt.Errorf("read %s: %w", s.path, err)
				return unreadable(id, due, a.err)
			} else if entry != nil {
				return entry
			}
		}
	}
	return nil
}

func (a *archive) search(s *shelf, id events.DispatchID) (*ledger.Entry, error) {
	if a.open[s] == nil {
		if len(a.open) >= maxOpen {
			a.close()
		}
		f, err := os.Open(s.path)
		if errors.Is(err, os.ErrNotExist) {
			return nil, nil // Someone has chosen to forget it.
		} else if err != nil {
			return nil, err
		}
		a.open[s] = f
	}
	return s.find(a.open[s], id)
}

// unreadable stands for an entry that may exist. Failing the attempt is safe; starting it is not.
func unreadable(id events.DispatchID, due time.Time, cause error) *ledger.Entry {
	return &ledger.Entry{ID: id, Due: due, Final: &hostproto.Report{Dispatch: id, Ended: &hostproto.WorkEnded{Ending: events.Ending{
		Status: events.Failed, Reason: events.Interrupted,
		Message: fmt.Sprintf("the host cannot tell whether it has run this before: %v; delete that file to go on without it", cause),
	}}}}
}

func (a *archive) close() {
	for _, f := range a.open {
		f.Close()
	}
	clear(a.open)
}

// Recall yields a report of all the engine's work that is going on or was active since then. It reads the archive
// as it goes.
func (s *Store) Recall(since time.Time) iter.Seq2[*hostproto.Report, error] {
	inMemory, shelves := slices.Collect(s.Entries()), slices.Clone(s.archive.shelves)
	return func(yield func(*hostproto.Report, error) bool) {
		offer := func(entry *ledger.Entry) bool {
			report := entry.Recalled(since)
			return report == nil || yield(report, nil)
		}
		for _, entry := range inMemory {
			if !offer(entry) {
				return
			}
		}
		for _, shelf := range shelves {
			if shelf.lastActive < since.Unix() {
				continue
			}
			more, err := shelf.each(offer)
			if !more || err != nil && !yield(nil, fmt.Errorf("read %s: %w", shelf.path, err)) {
				return
			}
		}
	}
}

func (s *shelf) each(visit func(*ledger.Entry) bool) (more bool, err error) {
	f, err := os.Open(s.path)
	if err != nil {
		return true, err
	}
	defer f.Close()
	lines := bufio.NewReader(io.NewSectionReader(f, int64(s.count)*slotSize, s.size))
	for range s.count {
		line, err := lines.ReadBytes('\n')
		entry := new(ledger.Entry)
		if err = cmp.Or(err, json.Unmarshal(line, entry)); err != nil {
			return true, err
		}
		if !visit(entry) {
			return false, nil
		}
	}
	return true, nil
}
