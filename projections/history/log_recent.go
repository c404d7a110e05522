package history

import (
	"context"

	"github.com/belfry/belfry/events/journal"
)

const (
	mostRecentBytes = 4 << 20
	// chunkOverhead is about what a chunk takes beside its data.
	chunkOverhead = 256
)

// recentRecords keeps what one search has read. Runs that printed at the same time share
// records, and without it each of them would fetch and decode the output of all.
type recentRecords struct {
	records map[uint64]journal.Record
	bytes   int
}

// get keeps nothing if r is nil.
func (r *recentRecords) get(ctx context.Context, h *History, seq uint64) (journal.Record, error) {
	if r == nil {
		return h.config.Output.Get(ctx, seq)
	}
	if record, kept := r.records[seq]; kept {
		return record, nil
	}
	record, err := h.config.Output.Get(ctx, seq)
	if err != nil || len(record.Chunks) < 2 {
		return record, err
	}
	if r.bytes > mostRecentBytes {
		clear(r.records)
		r.bytes = 0
	}
	r.records[seq] = record
	for _, chunk := range record.Chunks {
		r.bytes += chunkOverhead + len(chunk.Data)
	}
	return record, nil
}
