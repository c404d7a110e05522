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
	if try.Dispatch == "" {
		return nil, nil
	}
	h := v.History
	if err := h.indexAllOutput(ctx); err != nil {
		return nil, err
	}
	var seqs []uint64
	if err := h.read(ctx, func(db *pebble.DB) (err error) {
		seqs, err = recordsAfter(db, try.Dispatch, try.Host, 0)
		return err
	}); err != nil {
		return nil, err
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
