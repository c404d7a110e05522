// Package storage looks after what a server has stored, off the fire path: it measures the disk, sheds
// output, files and the feed before the journal lacks room, applies retention, and checks the journal for damage.
package storage

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections/history"
)

// Config describes a server's storage.
type Config struct {
	Dir string
	// Quota bounds Dir. Zero leaves that to its disk.
	Quota doctor.Size
	// Retain is how long commits are kept. Zero is for ever.
	Retain time.Duration
	// ExternalNATS says that the streams are not in Dir.
	ExternalNATS bool
	Log          *slog.Logger
	Now          func() time.Time
}

// Parts are what Run works on.
type Parts struct {
	Journal *journal.Journal
	Output  *journal.Output
	Files   *journal.Files
	History *history.History
	// OnDisk is called after each measurement.
	OnDisk func(doctor.Disk)
	// Retention is asked before each trim.
	Retention func(context.Context) (Standing, error)
}

// Storage is safe for concurrent use.
type Storage struct {
	config Config
	// parts is set before running is closed.
	parts   Parts
	running chan struct{}

	space atomic.Pointer[space]
	// admitted counts the bytes of output and files taken since the last measurement.
	admitted     atomic.Int64
	shed         shedLog
	journalCheck atomic.Pointer[doctor.Check]
}

// Open measures the disk.
func Open(config Config) (*Storage, error) {
	s := &Storage{config: config, running: make(chan struct{})}
	s.shed.load(config.Dir)
	s.journalCheck.Store(new(doctor.Note(doctor.Journal, "the first check of the stored commits is under way")))
	return s, s.measure()
}

// Run works until ctx ends, or the disk cannot be measured.
func (s *Storage) Run(ctx context.Context, parts Parts) error {
	s.parts = parts
	close(s.running)
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() { s.keepShedding(ctx) })
	workers.Go(func() { s.keepChecking(ctx) })
	if s.config.Retain > 0 {
		workers.Go(func() { s.keepTrimmed(ctx) })
	}
	for timing.Sleep(ctx, time.Second) {
		if err := s.measure(); err != nil {
			return err
		}
		parts.OnDisk(s.Disk())
	}
	return nil
}

// Checks say whether the stored journal is sound, and what was shed lately.
func (s *Storage) Checks() []doctor.Check {
	return append([]doctor.Check{*s.journalCheck.Load()}, s.shed.checks(s.config.Now())...)
}
