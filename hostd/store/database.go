package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	json "github.com/goccy/go-json"
)

// ErrFailed means that the store takes no more writes. Only opening it again shows what reached the disk.
var ErrFailed = errors.New("the ledger cannot be written")

var errFull = errors.New("the ledger's disk is full")

// The first byte of a key says what it holds.
const (
	logKey     = 'l' // and a commit's number: its records
	entryKey   = 'e' // and a Unix time and a dispatch's id: the archived entry that was last active then
	idKey      = 'i' // and a dispatch's id: the time in its entryKey
	summaryKey = 's'
)

func numberedKey(kind byte, n int64) []byte {
	return binary.BigEndian.AppendUint64([]byte{kind}, uint64(max(0, n)))
}

func numberIn(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[1:])) }

// database is Pebble, which panics when a write fails, made to return errors and to outlast a full disk.
type database struct {
	*pebble.DB
	dir     string
	log     *slog.Logger
	writing chan struct{} // closed when the write in progress is over; nil if there is none
	full    chan struct{}
	fatal   chan error
	failure error
}

func openDatabase(dir string, log *slog.Logger) (*database, error) {
	d := &database{dir: dir, log: log, full: make(chan struct{}), fatal: make(chan error, 1)}
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Ids are random, so each compaction rewrites the level below. Fewer and larger ones cost less.
		L0CompactionThreshold: 16,
		LBaseMaxBytes:         16 << 20,
		L0StopWritesThreshold: 64,
		DisableTableStats:     true,
		FS:                    vfs.OnDiskFull(vfs.Default, d.awaitRoom),
		Logger:                d,
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { log.Error("the ledger is damaged", "file", info.Path) },
			BackgroundError: func(err error) { log.Debug("the ledger could not be compacted", "error", err) },
		},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	return d, d.write(func() (err error) {
		d.DB, err = pebble.Open(dir, options)
		return err
	})
}

func (d *database) Infof(string, ...any) {}

func (d *database) Errorf(format string, args ...any) {
	d.log.Warn("ledger: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return, and may be called on any of Pebble's goroutines.
func (d *database) Fatalf(format string, args ...any) {
	d.fatal <- fmt.Errorf(format, args...)
	select {}
}

// awaitRoom holds Pebble's writes back while the disk is full, and tells whoever waits for one.
func (d *database) awaitRoom() {
	const enough = 8 << 20
	for {
		if usage, err := vfs.Default.GetDiskUsage(d.dir); err != nil || usage.AvailBytes > enough {
			return
		}
		select {
		case d.full <- struct{}{}:
		case <-time.After(time.Second):
		}
	}
}

// write runs f, which may begin only after wait has succeeded. After errFull, f goes on once there is room.
func (d *database) write(f func() error) error {
	done := make(chan struct{})
	d.writing = done
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				d.fatal <- fmt.Errorf("%v", cause)
			}
		}()
		if err := f(); err != nil {
			d.fatal <- err
		} else {
			close(done)
		}
	}()
	return d.wait()
}

// wait returns nil once every write so far is complete.
func (d *database) wait() error {
	if d.writing == nil || d.failure != nil {
		return d.failure
	}
	select {
	case <-d.writing:
		d.writing = nil
	case <-d.full:
		return errFull
	case err := <-d.fatal:
		d.failure = fmt.Errorf("%w: %w", ErrFailed, err)
	}
	return d.failure
}

// get decodes the value at key, or returns pebble.ErrNotFound.
func (d *database) get(key []byte, into any) error {
	value, closer, err := d.Get(key)
	if err != nil {
		return err
	}
	defer closer.Close()
	return json.Unmarshal(value, into)
}

// scan visits the keys of one kind from a number on, until visit returns false or an error.
func (d *database) scan(kind byte, from int64, visit func(key, value []byte) (more bool, err error)) error {
	keys, err := d.NewIter(&pebble.IterOptions{LowerBound: numberedKey(kind, from), UpperBound: []byte{kind + 1}})
	if err != nil {
		return err
	}
	for more := keys.First(); more && err == nil; more = more && keys.Next() {
		more, err = visit(keys.Key(), keys.Value())
	}
	return errors.Join(err, keys.Close())
}

// put adds a value to a batch as JSON, and returns its size.
func put(batch *pebble.Batch, key []byte, value any) (int64, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	return int64(len(encoded)), batch.Set(key, encoded, nil)
}
