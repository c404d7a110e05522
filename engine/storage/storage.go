// Package storage looks after what a server has stored, off the fire path: it measures the disk, sheds
// output, files and the feed before the journal lacks room, archives and trims the journal, and checks it for damage.
package storage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections/history"
)

// Config describes a server's storage.
type Config struct {
	Dir string
	// Quota bounds Dir. Zero leaves that to its disk.
	Quota doctor.Size
	// Retain is how long commits are kept. Zero is for ever, or with an archive, a recent window.
	Retain time.Duration
	// Archive may be nil.
	Archive *archive.Archive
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
	// Retention is asked before each trim, and each copy to the archive.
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
	archiver     atomic.Pointer[archive.Archiver]
	// growth is nil while there is no reason to expect the disk to fill.
	growth   atomic.Pointer[growth]
	trimming sync.Mutex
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
	if s.config.Archive != nil {
		s.archiver.Store(archive.NewArchiver(archive.Config{
			Journal: archive.Joined{Journal: parts.Journal, Archive: s.config.Archive}, Dir: s.config.Dir, Log: s.config.Log, Now: s.config.Now,
			Standing: func(ctx context.Context) (uint64, bool, error) {
				standing, err := parts.Retention(ctx)
				return standing.Applied, standing.LastLeader, err
			},
		}))
	}
	close(s.running)
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() { s.keepShedding(ctx) })
	workers.Go(func() { s.keepChecking(ctx) })
	workers.Go(func() { s.keepForecasting(ctx) })
	if archiver := s.Archiver(); archiver != nil {
		workers.Go(func() { archiver.Run(ctx) })
	}
	if s.retain() > 0 {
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

// Archiver is nil without an archive, and until Run has begun.
func (s *Storage) Archiver() *archive.Archiver { return s.archiver.Load() }

// Checks say whether the stored journal is sound, how the archive stands, how long the disk will last and what was shed lately.
func (s *Storage) Checks() []doctor.Check {
	checks := []doctor.Check{*s.journalCheck.Load()}
	if archiver := s.Archiver(); archiver != nil {
		checks = append(checks, archiver.Check())
	}
	return slices.Concat(checks, s.growthChecks(), s.shed.checks(s.config.Now()))
}

// What a server's storage can need of a person.
const (
	NeedArchive     events.NeedKind = "archive_failing"
	NeedDiskFilling events.NeedKind = "disk_filling"
)

// Needs are those of the Checks that call for a person, about the archive or the disk's future.
func (s *Storage) Needs(server events.NodeName) (needs []events.Need) {
	for _, check := range s.Checks() {
		need := events.Need{Remedy: check.Remedy}
		switch {
		case check.Verdict != doctor.Warning && check.Verdict != doctor.Failed:
			continue
		case check.Topic == archive.Topic:
			need.Kind, need.Message = NeedArchive, fmt.Sprintf("on server %s, the archive %s", server, check.Detail)
		case check.Topic == growthTopic:
			need.Kind, need.Message = NeedDiskFilling, fmt.Sprintf("on server %s, %s", server, check.Detail)
		default:
			continue
		}
		needs = append(needs, need)
	}
	return needs
}
