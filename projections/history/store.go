package history

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing"
)

// Format is the version of the keys and records on disk. Format 1 had no index, which is added in place.
const Format = 2

const (
	// The format is outside the store, so that it can be read even when the store's own layout is newer.
	formatFile = "format"
	storeDir   = "store"
)

var (
	headKey      = in(tableMeta).text("head").with()
	outputSeqKey = in(tableMeta).text("output").with()
)

// errUnreadable is a record that passed the store's checksums and still makes no sense.
var errUnreadable = errors.New("a record in the history is unreadable")

func isDamage(err error) bool { return pebble.IsCorruptionError(err) || errors.Is(err, errUnreadable) }

// checkFormat refuses a later version's view, and reports whether the directory holds one that this version can go on with.
func checkFormat(dir string) (usable bool, err error) {
	text, _ := os.ReadFile(filepath.Join(dir, formatFile)) // A view that cannot be read is made anew.
	found, _ := strconv.Atoi(string(text))
	if found > Format {
		return false, fmt.Errorf("%w, or delete %s and it is made anew", &journal.NewerFormatError{What: "history", Found: found, Known: Format}, dir)
	}
	if found == 1 {
		return true, writeFormat(dir) // The earlier release would add runs and not their rows.
	}
	return found == Format, nil
}

func writeFormat(dir string) error {
	return fsutil.WriteFile(filepath.Join(dir, formatFile), []byte(strconv.Itoa(Format)))
}

func (h *History) wipe() error {
	if err := errors.Join(os.RemoveAll(h.config.Dir), os.MkdirAll(h.config.Dir, 0o700)); err != nil {
		return err
	}
	return writeFormat(h.config.Dir)
}

func (h *History) openStore() (*pebble.DB, error) {
	options := &pebble.Options{
		// The journal is the log: what a crash takes from here is read from it again.
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Both are ceilings. A memtable starts at 256 KiB, and only reads fill the cache.
		MemTableSize: 8 << 20,
		CacheSize:    48 << 20,
		// Ids are random, so each compaction rewrites the level below. Fewer and larger ones cost less.
		L0CompactionThreshold: 16,
		LBaseMaxBytes:         16 << 20,
		L0StopWritesThreshold: 64,
		DisableTableStats:     true,
		FS:                    vfs.OnDiskFull(vfs.Default, h.awaitRoom),
		Logger:                storeLog{h.config.Log},
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { h.damaged(info.Details) },
			BackgroundError: func(err error) { h.config.Log.Debug("history could not write", "error", err) },
		},
	}
	options.Levels[0].BlockSize, options.Levels[0].FilterPolicy = 16<<10, bloom.FilterPolicy(10)
	return pebble.Open(filepath.Join(h.config.Dir, storeDir), options)
}

// awaitRoom holds a write back while the disk is full. The store would otherwise spin, or end the process.
func (h *History) awaitRoom() {
	const enough = 16 << 20
	h.config.Log.Warn("history waits for room on the disk", "dir", h.config.Dir)
	for h.life.Err() == nil {
		if usage, err := vfs.Default.GetDiskUsage(h.config.Dir); err != nil || usage.AvailBytes > enough {
			return
		}
		timing.Sleep(h.life, time.Second)
	}
}

type storeLog struct{ log *slog.Logger }

func (storeLog) Infof(string, ...any) {}

func (l storeLog) Errorf(format string, args ...any) {
	l.log.Warn("history: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return.
func (storeLog) Fatalf(format string, args ...any) { panic("history: " + fmt.Sprintf(format, args...)) }

// get passes use the value at k, which is good only during the call.
func get(db pebble.Reader, k key, use func(value []byte) error) (found bool, err error) {
	value, closer, err := db.Get(k)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer closer.Close()
	return true, use(value)
}

func decode[T any](value []byte) (*T, error) {
	record := new(T)
	if err := events.Unmarshal(value, record); err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return record, nil
}

// load returns the record at k, or nil.
func load[T any](db pebble.Reader, k key) (record *T, err error) {
	_, err = get(db, k, func(value []byte) (err error) {
		record, err = decode[T](value)
		return err
	})
	return record, err
}

// loadByID follows an id's entry to its record in table, or returns nil.
func loadByID[T any](db pebble.Reader, id key, table byte) (record *T, err error) {
	_, err = get(db, id, func(rest []byte) (err error) {
		record, err = load[T](db, append(in(table), rest...))
		return err
	})
	return record, err
}

// writes is a batch that remembers its first error.
type writes struct {
	db     *pebble.DB
	batch  *pebble.Batch
	record []byte // reused, as the batch copies it
	err    error
}

func (w *writes) note(err error) {
	if w.err == nil {
		w.err = err
	}
}

// makeReadable lets the batch be read as the store with its writes so far. That makes each later write slower.
func (w *writes) makeReadable() {
	if plain := w.batch; !plain.Indexed() {
		w.batch = w.db.NewIndexedBatch()
		w.note(errors.Join(w.batch.Apply(plain, nil), plain.Close()))
	}
}

func (w *writes) set(k key, value []byte) { w.note(w.batch.Set(k, value, nil)) }

func (w *writes) delete(k key) { w.note(w.batch.Delete(k, nil)) }

func (w *writes) deleteRange(from, to key) { w.note(w.batch.DeleteRange(from, to, nil)) }

func setRecord[T any](w *writes, k key, record *T) {
	var err error
	w.record, err = events.Append(w.record[:0], record)
	w.note(err)
	w.set(k, w.record)
}

// write stores all that fill writes, or none of it.
func write(db *pebble.DB, fill func(*writes)) error {
	w := writes{db: db, batch: db.NewBatch()}
	defer func() { w.batch.Close() }()
	fill(&w)
	if w.err != nil {
		return w.err
	}
	return w.batch.Commit(pebble.NoSync)
}
