package history

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/belfry/belfry/events/journal"
)

// movedChunk is one that shared a record with an erased run's. It was stored again, after chunks that follow it.
type movedChunk struct {
	offset int64
	record uint64
}

// noteMoved gives each source the places of its chunks in these records.
func (l *runLog) noteMoved(ctx context.Context, seqs []uint64) error {
	for _, seq := range seqs {
		record, err := l.config.Output.Get(ctx, seq)
		if err != nil && !errors.Is(err, journal.ErrExpired) {
			return err
		}
		for _, chunk := range record.Chunks {
			if s := l.sources[chunk.Dispatch]; s != nil && s.Host == record.Host {
				s.moved = append(s.moved, movedChunk{chunk.Offset, seq})
			}
		}
	}
	for _, s := range l.sources {
		slices.SortFunc(s.moved, func(a, b movedChunk) int { return cmp.Compare(a.offset, b.offset) })
	}
	return nil
}

// writeMoved writes the moved chunks of a source, which may be nil, that start before an offset.
func (l *runLog) writeMoved(ctx context.Context, s *source, before int64) error {
	for ; s != nil && len(s.moved) > 0 && s.moved[0].offset < before; s.moved = s.moved[1:] {
		record, err := l.config.Output.Get(ctx, s.moved[0].record)
		for _, chunk := range record.Chunks {
			if err == nil && chunk.Dispatch == s.Dispatch && chunk.Offset == s.moved[0].offset {
				err = l.writeChunk(record.Host, chunk)
			}
		}
		if err != nil && !errors.Is(err, journal.ErrExpired) {
			return err
		}
	}
	return nil
}
