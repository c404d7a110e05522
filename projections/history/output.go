package history

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// gather is how long the index and the followers of a log let changes pile up.
const gather = 20 * time.Millisecond

func runOutputKey(run events.RunID) key { return in(tableOutputLog).id(string(run)) }

// outputKey includes the sender, so what a host says of another's work is filed where no reader looks.
func outputKey(dispatch events.DispatchID, host events.HostID) key {
	run, _ := dispatch.Parts()
	return runOutputKey(run).text(string(host)).text(string(dispatch[len(run):]))
}

// OutputSeq is the last record of the output stream that has been indexed.
func (h *History) OutputSeq() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.outputSeq
}

// watchOutput indexes records as they are stored. A signal that is lost costs nothing, because readers catch up first.
func (h *History) watchOutput() error {
	if h.config.Output == nil {
		return nil
	}
	var latest atomic.Uint64
	stored := make(chan struct{}, 1)
	stop, err := h.config.Output.Watch(func(seq uint64) {
		latest.Store(seq)
		select {
		case stored <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	h.background.Go(func() {
		defer stop()
		for err := h.indexAllOutput(h.life); h.life.Err() == nil; err = h.indexOutput(h.life, latest.Load()) {
			if err != nil {
				h.config.Log.Warn("output could not be indexed", "error", err)
			}
			timing.Sleep(h.life, gather)
			if h.await(h.life, stored) != nil {
				return
			}
		}
	})
	return nil
}

func (h *History) indexAllOutput(ctx context.Context) error {
	if h.config.Output == nil {
		return nil
	}
	last, err := h.config.Output.Last(ctx)
	if err != nil {
		return err
	}
	return h.indexOutput(ctx, last)
}

func (h *History) indexOutput(ctx context.Context, last uint64) error {
	h.indexing.Lock()
	defer h.indexing.Unlock()
	if h.OutputSeq() >= last {
		return nil
	}
	var keys []outputEntry
	for record, err := range h.config.Output.Summaries(ctx, h.OutputSeq(), last) {
		if err != nil {
			return err
		}
		for _, dispatch := range record.Dispatches {
			keys = append(keys, outputEntry{outputKey(dispatch, record.Host).number(record.Seq), record.Moved})
		}
		if len(keys) >= 1000 {
			if err := h.addOutput(keys, record.Seq); err != nil {
				return err
			}
			keys = keys[:0]
		}
	}
	return h.addOutput(keys, last)
}

type outputEntry struct {
	key
	moved bool
}

func (h *History) addOutput(keys []outputEntry, seq uint64) error {
	return h.use(func(db *pebble.DB) error {
		err := write(db, func(w *writes) {
			for _, k := range keys {
				var value []byte
				if k.moved {
					value = []byte{1}
				}
				w.set(k.key, value)
			}
			setRecord(w, outputSeqKey, &seq)
		})
		if err == nil {
			h.advance(func() { h.outputSeq = seq })
		}
		return err
	})
}

// listRecords adds to two lists the records that a source's host has sent since the last call: those in order, and those that were moved.
func (s *source) listRecords(db *pebble.DB, seqs, moved *[]uint64) error {
	prefix := outputKey(s.Dispatch, s.Host)
	it, err := under(db, prefix)
	if err != nil {
		return err
	}
	for more := it.SeekGE(prefix.with().number(s.record + 1)); more; more = it.Next() {
		// A dispatch id with a zero in it could make a longer key.
		if rest := it.Key()[len(prefix):]; len(rest) == 8 {
			list := seqs
			if len(it.Value()) > 0 {
				list = moved
			}
			s.record = binary.BigEndian.Uint64(rest)
			*list = append(*list, s.record)
		}
	}
	return closing(it, nil)
}
