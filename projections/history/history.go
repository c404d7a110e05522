// Package history is the on-disk view of what has left memory: finished runs,
// closed cards, the trail of changes to each schedule and host, and where each
// run's output is. All of it comes from the journal, and is made anew from the
// journal whenever it is missing, damaged or from before a restore.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// Journal is a journal that can be read in order and at random.
type Journal interface {
	journal.Source
	Commit(ctx context.Context, seq uint64) (journal.Commit, error)
}

// Config says where a History is kept and what it is made from.
type Config struct {
	Dir     string
	Journal Journal
	// Output may be nil, and then no run has a log.
	Output *journal.Output
	Log    *slog.Logger
}

// ErrClosed is the answer of a History that has been closed.
var ErrClosed = errors.New("the history is closed")

// History is safe for concurrent use.
type History struct {
	config Config
	// life ends at Close, and background is what runs until then.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	damage     chan error

	// writing is held to add commits, and indexing to add output.
	writing, indexing sync.Mutex
	// blocks is guarded by writing. indexed is closed once every stored run is in the index.
	blocks  lastBlocks
	indexed chan struct{}
	// inUse is held for reading around any use of db, and for writing to replace it.
	inUse sync.RWMutex
	db    *pebble.DB
	// unreclaimed counts the bytes dropped since the last compaction, and reclaimed says that there has been one.
	unreclaimed atomic.Uint64
	reclaimed   atomic.Bool

	mu        sync.Mutex
	head      position
	outputSeq uint64
	// reached is the furthest that head has been. Readers wait for it during a rebuild.
	reached uint64
	// changed is closed at the next write, if anything waits.
	changed chan struct{}
}

// position is the last commit that the view holds.
type position struct {
	events.Head
	At time.Time `json:"at"`
}

// Open opens the view, and empties it unless it is sound and the journal holds its last commit.
func Open(ctx context.Context, config Config) (*History, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	h := &History{config: config, damage: make(chan error, 1), blocks: lastBlocks{}, indexed: make(chan struct{})}
	h.life, h.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := h.open(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the history: %w", err), h.Close())
	}
	h.completeIndex()
	h.background.Go(h.repair)
	return h, nil
}

func (h *History) open(ctx context.Context) error {
	usable, err := checkFormat(h.config.Dir)
	if err != nil {
		return err
	}
	if usable {
		if err = h.resume(ctx); ctx.Err() != nil {
			return ctx.Err()
		}
		usable = err == nil
		if !usable {
			h.config.Log.Warn("the history will be made anew from the journal", "reason", err)
		}
	}
	if !usable {
		if err := h.empty(); err != nil {
			return err
		}
	}
	h.reached = h.head.Seq
	return h.watchOutput()
}

func (h *History) resume(ctx context.Context) (err error) {
	h.db, err = h.openStore()
	if err != nil {
		return err
	}
	head, badHead := load[position](h.db, headKey)
	outputSeq, badSeq := load[uint64](h.db, outputSeqKey)
	if err := errors.Join(badHead, badSeq); err != nil {
		return err
	}
	h.head, h.outputSeq = *cmp.Or(head, new(position)), *cmp.Or(outputSeq, new(uint64))
	if head == nil {
		return nil
	}
	commit, err := h.config.Journal.Commit(ctx, head.Seq)
	if err == nil && commit.Head != head.Head {
		err = fmt.Errorf("commit %d is not the one that it was made from", head.Seq)
	}
	return err
}

// empty replaces the store with a new one.
func (h *History) empty() (err error) {
	h.inUse.Lock()
	defer h.inUse.Unlock()
	if h.life.Err() != nil {
		return ErrClosed
	}
	if h.db != nil {
		h.db.Close() // Whatever is wrong with it goes with its files.
	}
	select {
	case <-h.damage:
	default:
	}
	h.advance(func() { h.db, h.head, h.outputSeq = nil, position{}, 0 })
	if err = h.wipe(); err == nil {
		h.db, err = h.openStore()
	}
	if err != nil {
		return err
	}
	clear(h.blocks)
	return h.db.Set(indexedKey, nil, pebble.NoSync)
}

// use runs do with the store, and has the view rebuilt if that finds damage.
func (h *History) use(do func(*pebble.DB) error) error {
	h.inUse.RLock()
	defer h.inUse.RUnlock()
	if h.db == nil {
		return ErrClosed
	}
	err := do(h.db)
	if isDamage(err) {
		h.damaged(err)
	}
	return err
}

// read is use for readers, who never see a view that is half rebuilt.
func (h *History) read(ctx context.Context, do func(*pebble.DB) error) error {
	for {
		var behind uint64
		err := h.use(func(db *pebble.DB) error {
			h.mu.Lock()
			if h.head.Seq < h.reached {
				behind = h.reached
			}
			h.mu.Unlock()
			if behind > 0 {
				return nil
			}
			return do(db)
		})
		if isDamage(err) {
			return fmt.Errorf("the history was damaged and is being made anew from the journal; try again shortly: %w", err)
		}
		if behind == 0 {
			return err
		}
		if err := h.Wait(ctx, behind); err != nil {
			return err
		}
	}
}

// advance changes the positions, and wakes whoever waits for them.
func (h *History) advance(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	h.reached = max(h.reached, h.head.Seq)
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// Changed is closed once another commit or more output has been added.
func (h *History) Changed() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil {
		h.changed = make(chan struct{})
	}
	return h.changed
}

func (h *History) position() position {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.head
}

// Head is the last commit that has been added.
func (h *History) Head() events.Head { return h.position().Head }

// Journal is what the history is made from.
func (h *History) Journal() Journal { return h.config.Journal }

const (
	// waitTimeout is how long a read waits for a history that is behind.
	waitTimeout = 15 * time.Second
	// Behind is the kind of a Problem that says so. It is the API's for a request that can be repeated.
	Behind events.ProblemKind = "unavailable"
)

// Wait returns once the commit at seq has been added, or after waitTimeout with a Problem that says how far the history has come.
func (h *History) Wait(ctx context.Context, seq uint64) error {
	if h.Head().Seq >= seq {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for changed := h.Changed(); h.Head().Seq < seq; changed = h.Changed() {
		err := h.await(limited, changed)
		if limited.Err() != nil && ctx.Err() == nil {
			return events.Problemf(Behind, "", "this server's history of finished runs is behind: it has %d of %d commits", h.Head().Seq, seq).
				Try("firing goes on meanwhile; try again shortly, or on another server")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *History) await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-h.life.Done():
		return ErrClosed
	}
}

// Close saves the view if the disk lets it, and ends every wait.
func (h *History) Close() error {
	ctx, cancel := context.WithTimeout(h.life, 10*time.Second)
	defer cancel()
	_ = h.Sync(ctx) // What is not saved is read from the journal again.
	h.end()
	h.background.Wait()
	h.inUse.Lock()
	defer h.inUse.Unlock()
	db := h.db
	h.db = nil
	if db == nil {
		return nil
	}
	return db.Close()
}
