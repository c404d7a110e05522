package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// overwrite removes a message and writes over its bytes, on each replica. The message must not be the stream's last,
// since readers wait a long time for a missing end.
func (b Bulk) overwrite(ctx context.Context, seq uint64) error {
	var refusal error
	err := b.stream.manage(ctx, func(ctx context.Context, handle jetstream.Stream) error {
		refusal = handle.SecureDeleteMsg(ctx, seq)
		if !errors.Is(refusal, jetstream.ErrMsgDeleteUnsuccessful) {
			return refusal
		}
		return nil
	})
	if err != nil || refusal == nil {
		return err
	}
	// The refusal is the same for a message that another server removed first.
	found, err := b.stream.fetch(ctx, seq, 1)
	if err == nil && len(found) > 0 && found[0].seq == seq {
		return fmt.Errorf("erase message %d of %s: %w", seq, b.stream.name, refusal)
	}
	return err
}

// Erase removes the chosen dispatches' chunks from these records, and calls done after each record.
// The other chunks of a record are first stored again, as Moved.
func (o *Output) Erase(ctx context.Context, seqs []uint64, chosen func(events.DispatchID) bool, done func()) error {
	if len(seqs) == 0 {
		return nil
	}
	if _, err := o.Append(ctx, Record{}); err != nil {
		return err
	}
	for _, seq := range seqs {
		if err := o.eraseFrom(ctx, seq, chosen); err != nil && !errors.Is(err, ErrExpired) {
			return err
		}
		done()
	}
	return nil
}

func (o *Output) eraseFrom(ctx context.Context, seq uint64, chosen func(events.DispatchID) bool) error {
	r, err := o.Get(ctx, seq)
	had := len(r.Chunks)
	r.Chunks, r.Moved = slices.DeleteFunc(r.Chunks, func(c hostproto.LogChunk) bool { return chosen(c.Dispatch) }), true
	if err != nil || len(r.Chunks) == had {
		return err
	}
	if len(r.Chunks) > 0 {
		if _, err := o.Append(ctx, r); err != nil {
			return err
		}
	}
	return o.overwrite(ctx, seq)
}

// Find lists the chosen dispatches' chunks among those stored between two times. Unlike a step's result, it also
// finds those of an upload that broke off, and those that were stored twice.
func (f *Files) Find(ctx context.Context, from, to time.Time, chosen func(events.DispatchID) bool) (seqs []uint64, err error) {
	info, err := f.stream.info(ctx)
	if err != nil {
		return nil, err
	}
	bounds := []uint64{info.State.LastSeq, info.State.LastSeq}
	for i, t := range []time.Time{from, to} {
		first, err := f.stream.get(ctx, fmt.Sprintf(`"start_time":%q`, t.UTC().Format(time.RFC3339Nano)), 1)
		if err != nil {
			return nil, err
		}
		if len(first) > 0 {
			bounds[i] = first[0].seq - 1
		}
	}
	for m, err := range f.stream.between(ctx, bounds[0], bounds[1]) {
		if err != nil {
			return nil, err
		}
		if header, _, err := hostproto.DecodeChunk[fileChunkHeader](m.data); err == nil && chosen(header.Dispatch) {
			seqs = append(seqs, m.seq)
		}
	}
	return seqs, nil
}

// Erase removes chunks in the order given, and calls done after each.
func (f *Files) Erase(ctx context.Context, seqs []uint64, done func()) (err error) {
	if len(seqs) > 0 {
		_, err = f.Append(ctx, "", Chunk{})
	}
	for i := 0; i < len(seqs) && err == nil; i++ {
		err = f.overwrite(ctx, seqs[i])
		done()
	}
	return err
}
