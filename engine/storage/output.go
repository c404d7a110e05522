package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
)

// ErrNoRoom means that output or a chunk was not stored, and should be sent again later.
var ErrNoRoom = errors.New("the disk has no room yet")

// roomTimeout is how long output waits for shedding to make room. After that it is dropped, since a run's result waits behind it.
const roomTimeout = 10 * time.Second

// StoreOutput stores what a host sent, as one record for each project. Runs that are not in projects share a record.
func (s *Storage) StoreOutput(ctx context.Context, host events.HostID, chunks []hostproto.LogChunk, projects map[events.RunID]events.ProjectName) error {
	byProject := map[events.ProjectName][]hostproto.LogChunk{}
	for _, chunk := range chunks {
		run, _ := chunk.Dispatch.Parts()
		byProject[projects[run]] = append(byProject[projects[run]], chunk)
	}
	for project, chunks := range byProject {
		var size int64
		for _, chunk := range chunks {
			size += int64(len(chunk.Data))
		}
		admitted, err := s.admit(ctx, size)
		if admitted {
			_, err = s.parts.Output.Append(ctx, journal.Record{Host: host, Project: project, Chunks: chunks})
		} else if err == nil {
			s.shed.add(Shed{KindOutput, project, size, s.config.Now()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ErrNoRoomForFiles means that shedding has not made room for an archive.
var ErrNoRoomForFiles = errors.New("the server's disk has no room for them")

// StoreChunk stores part of an archive. It refuses the last chunk of one whose first was shed meanwhile.
func (s *Storage) StoreChunk(ctx context.Context, project events.ProjectName, chunk journal.Chunk) (uint64, error) {
	admitted, err := s.admit(ctx, int64(len(chunk.Data)))
	if !admitted {
		return 0, cmp.Or(err, ErrNoRoomForFiles)
	}
	if len(chunk.Earlier) > 0 {
		_, err := s.parts.Files.Get(ctx, hostproto.FileChunk{Of: chunk.Dispatch, Seq: slices.Min(chunk.Earlier)})
		if errors.Is(err, journal.ErrFilesGone) {
			return 0, ErrNoRoomForFiles
		} else if err != nil {
			return 0, err
		}
	}
	return s.parts.Files.Append(ctx, project, chunk)
}

// admit waits until size bytes fit on the disk. It returns false if shedding has not made room for them.
func (s *Storage) admit(ctx context.Context, size int64) (bool, error) {
	select {
	case <-s.running:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	for {
		space := s.space.Load()
		if space.Full() {
			return false, ErrNoRoom
		}
		if s.admitted.Add(size) <= int64(space.room()) || s.config.ExternalNATS {
			return true, nil
		}
		s.admitted.Add(-size)
		if time.Since(space.roomAt) > roomTimeout {
			return false, nil
		}
		if !timing.Sleep(ctx, 100*time.Millisecond) {
			return false, ErrNoRoom
		}
	}
}
