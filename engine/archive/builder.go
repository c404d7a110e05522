package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"iter"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Record is a commit, and the stored messages since the commit before it.
type Record struct {
	history.Commit
	Messages [][]byte
}

// records checks messages against the chain. It decodes no event, and leaves out the messages of a last commit that is not whole.
func records(after events.Head, messages journal.Messages) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		chain := journal.NewChain(after)
		var r Record
		for raw, err := range messages {
			var whole bool
			if err == nil {
				r.Commit.Commit, whole, err = chain.Add(raw)
			}
			if err != nil {
				yield(Record{}, err)
				return
			}
			r.Messages = append(r.Messages, raw)
			if !whole {
				continue
			}
			if !yield(r, nil) {
				return
			}
			r = Record{}
		}
	}
}

const (
	// Reading an old run replays from the snapshot before it. Between two there are at least this many events,
	snapshotEvents = 20_000
	// and this many for each schedule, run and card in the state, which keeps snapshots a small share of the archive.
	snapshotEventsPerItem = 8
)

func eventsPerSnapshot(state *projections.State) uint64 {
	items := len(state.Runs) + len(state.Hosts) + len(state.Tokens)
	for _, p := range state.Projects {
		items += p.ScheduleCount() + len(p.Cards)
	}
	return max(snapshotEvents, snapshotEventsPerItem*uint64(items))
}

// builder makes one segment, in memory.
type builder struct {
	contents
	// state is that at the last commit added. It is nil for a log, which has no snapshot or index.
	state *projections.State
	// snapshotted counts the events before the latest snapshot.
	snapshotted uint64

	encoder     blockEncoder
	open        *block
	ids, trails []entry
	parts       []*pendingPart
	// packing compresses on other cores, if its limit allows any.
	packing errgroup.Group
	// bytes is the size of the messages in the blocks that are closed.
	bytes int
}

type pendingPart struct {
	*part
	packed []byte
}

func newBuilder(after events.Head, state *projections.State, snapshotted uint64) *builder {
	b := &builder{contents: contents{Format: Format, After: after}, state: state, snapshotted: snapshotted}
	b.packing.SetLimit(0)
	return b
}

func (b *builder) isEmpty() bool { return b.open == nil && len(b.Blocks) == 0 }

// add needs the record's events decoded, unless the segment is a log.
func (b *builder) add(r Record) error {
	if b.open == nil {
		b.open = new(block)
	}
	b.encoder.add(r.Commit.Commit, r.Messages)
	b.open.Head, b.open.At, b.open.Earliest = r.Head, r.At, timing.Earliest(b.open.Earliest, r.At)
	if b.state != nil {
		finished, err := history.Fold(b.state, r.Commit)
		if err != nil {
			return err
		}
		b.index(r.Events, finished)
	}
	if b.encoder.bytes < blockBytes {
		return nil
	}
	return b.closeBlock()
}

func (b *builder) index(committed []events.Event, finished projections.Finished) {
	block := len(b.Blocks)
	for _, event := range committed {
		for _, subject := range subjectsOf(event) {
			b.trails = append(b.trails, entry{trailKey(subject, events.TypeOf(event)), block})
		}
	}
	for _, run := range finished.Runs {
		b.ids = append(b.ids, entry{idKeys(string(run.ID)).from, block})
		if run.ScheduleID != "" || run.HostSchedule != "" {
			b.ids = append(b.ids, entry{ownerKey(run.ScheduleID, run.HostSchedule), block})
		}
		if run.RerunOf != "" {
			b.trails = append(b.trails, entry{rerunKey(run.RerunOf), block})
		}
	}
	for _, card := range finished.Cards {
		b.ids = append(b.ids, entry{idKeys(string(card.ID)).from, block})
	}
}

func (b *builder) addPart(p *part, data []byte) {
	pending := &pendingPart{part: p}
	b.parts = append(b.parts, pending)
	pack := func() error {
		pending.packed = compressor().EncodeAll(data, nil)
		return nil
	}
	if !b.packing.TryGo(pack) {
		_ = pack() // It does not fail.
	}
}

func (b *builder) closeBlock() error {
	closed := b.open
	if closed == nil {
		return nil
	}
	closed.Bytes, b.bytes = b.encoder.bytes, b.bytes+b.encoder.bytes
	b.addPart(&closed.part, b.encoder.take())
	b.Blocks, b.open = append(b.Blocks, closed), nil
	if b.state == nil || closed.Head.Events < b.snapshotted+eventsPerSnapshot(b.state) {
		return nil
	}
	return b.addSnapshot(b.state)
}

// addSnapshot takes the state at the end of the last block.
func (b *builder) addSnapshot(state *projections.State) error {
	var packed bytes.Buffer
	w, err := zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10))
	if err != nil {
		return err
	}
	if err := history.WriteState(w, state); err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	last := b.Blocks[len(b.Blocks)-1]
	last.Snapshot, b.snapshotted = new(part), last.Head.Events
	b.parts = append(b.parts, &pendingPart{last.Snapshot, packed.Bytes()})
	return nil
}

func (b *builder) finish() ([]byte, error) {
	if err := b.closeBlock(); err != nil {
		return nil, err
	}
	b.IDs, b.Trails = b.addPages(b.ids), b.addPages(b.trails)
	_ = b.packing.Wait() // Packing does not fail.
	size := tailBytes
	for _, p := range b.parts {
		size += len(p.packed)
	}
	data := make([]byte, 0, size)
	for _, p := range b.parts {
		*p.part = part{int64(len(data)), int64(len(p.packed)), sha256.Sum256(p.packed)}
		data = append(data, p.packed...)
	}
	text, err := events.Marshal(&b.contents)
	packed := compressor().EncodeAll(text, nil)
	sum := sha256.Sum256(packed)
	return binary.BigEndian.AppendUint32(append(append(data, packed...), sum[:]...), uint32(len(packed))), err
}

// save stores what was built. A log never replaces another; a merged segment replaces one with the same commits.
func (a *Archive) save(ctx context.Context, b *builder, level int) (object, error) {
	data, err := b.finish()
	if err != nil {
		return object{}, err
	}
	o := object{logName(b.After.Seq + 1), int64(len(data))}
	if level != logLevel {
		o.name = mergedName(b.After.Seq+1, b.head().Seq, level)
	}
	return o, a.store.put(ctx, segmentsDir+"/"+o.name, data, level != logLevel)
}

// Import makes a new archive, already merged, of a whole journal. It uses more than one core.
func (a *Archive) Import(ctx context.Context, all iter.Seq[Record]) error {
	if err := a.begin(ctx, events.Head{}); err != nil {
		return err
	}
	b := newBuilder(events.Head{}, projections.New(), 0)
	b.packing.SetLimit(2)
	for r := range all {
		if err := b.add(r); err != nil {
			return err
		}
		if b.bytes < finalBytes {
			continue
		}
		if _, err := a.save(ctx, b, finalLevel); err != nil {
			return err
		}
		b = newBuilder(b.head(), b.state, b.snapshotted)
		b.packing.SetLimit(2)
	}
	if b.isEmpty() {
		return nil
	}
	_, err := a.save(ctx, b, finalLevel)
	return err
}
