package history

import (
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// Tail returns at most so many bytes from the end of a step's last attempt, or of a monitored job's last ping that had a body.
// It reads only the records that hold them.
func (v View) Tail(ctx context.Context, project events.ProjectName, id events.RunID, step events.StepID, most int) (tail []byte, _ error) {
	run, err := v.Run(ctx, project, id)
	if err != nil {
		return nil, err
	}
	var try events.Try
	if found := run.Step(step); found != nil {
		try = found.Try
	} else if len(run.Steps) == 1 {
		try = run.Steps[0].Try
	}
	for _, ping := range run.Pings {
		if ping.Output != "" {
			try.Dispatch = ping.Output
		}
	}
	if try.Dispatch == "" || run.Erased != nil {
		return nil, nil
	}
	h := v.History
	if err := h.indexAllOutput(ctx); err != nil {
		return nil, err
	}
	var seqs, moved []uint64
	if err := h.read(ctx, func(db *pebble.DB) error { return (&source{Try: try}).listRecords(db, &seqs, &moved) }); err != nil {
		return nil, err
	}
	if len(moved) > 0 {
		// Its records are out of order, so all of them are read.
		end := &lastBytes{most: most}
		log := runLog{History: h, w: end, sources: map[events.DispatchID]*source{try.Dispatch: {Try: try}}}
		err := log.writeSources(ctx, true)
		return end.kept, err
	}
	var start int64
	for i := len(seqs) - 1; i >= 0 && len(tail) < most; i-- {
		record, err := h.config.Output.Get(ctx, seqs[i])
		if errors.Is(err, journal.ErrExpired) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, chunk := range slices.Backward(record.Chunks) {
			// A host may send a chunk twice.
			switch end := chunk.Offset + int64(len(chunk.Data)); {
			case chunk.Dispatch != try.Dispatch || chunk.Offset < 0:
			case len(tail) == 0:
				tail, start = chunk.Data, chunk.Offset
			case chunk.Offset < start && start <= end:
				tail, start = slices.Concat(chunk.Data[:start-chunk.Offset], tail), chunk.Offset
			}
		}
	}
	return tail[max(0, len(tail)-most):], nil
}

// lastBytes keeps the end of what is written to it.
type lastBytes struct {
	kept []byte
	most int
}

func (l *lastBytes) Write(p []byte) (int, error) {
	l.kept = append(l.kept, p...)
	l.kept = l.kept[max(0, len(l.kept)-l.most):]
	return len(p), nil
}
