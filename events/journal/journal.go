package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
)

const (
	// Stream is the name of the journal's stream.
	Stream = "BELFRY_JOURNAL"

	appendSubject = "belfry.journal.append"
	// A subscriber to appendSubject would also see the writes that the fence refused.
	storedSubject = "belfry.journal.stored"
)

var (
	// ErrFenced means that another writer appended first. The commit is not in the journal.
	ErrFenced = errors.New("another server wrote to the journal first")
	// ErrTooLarge means that nothing was appended.
	ErrTooLarge = errors.New("an event is too large to record")
	// ErrTrimmed means that the commits asked for are older than the journal's retention.
	ErrTrimmed = errors.New("that part of the journal has been trimmed")
)

// Journal is the live journal. Its methods wait for JetStream through elections and outages, until their context ends.
type Journal struct {
	stream   stream
	restored uint64
}

// Open finds the journal, and creates it with that many replicas if there is none.
func Open(ctx context.Context, conn *nats.Conn, replicas int) (*Journal, error) {
	j, err := attach(conn, replicas)
	if err != nil {
		return nil, err
	}
	if err := j.stream.ensure(ctx, j.config()); err != nil {
		return nil, err
	}
	j.stream = j.stream.existing()
	return j, j.awaitRestore(ctx)
}

func attach(conn *nats.Conn, replicas int) (*Journal, error) {
	js, err := jetstream.New(conn)
	return &Journal{stream: stream{js: js, name: Stream, replicas: replicas}}, err
}

func (j *Journal) config() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Description: "Belfry's journal: the only record of what happened",
		Subjects:    []string{appendSubject},
		RePublish:   &jetstream.RePublish{Source: appendSubject, Destination: storedSubject},
		Discard:     jetstream.DiscardNew,
		DenyDelete:  true,
	}
}

// Info describes the journal as the leader of its stream has it.
type Info struct {
	First    uint64   `json:"first"` // the oldest sequence kept; above 1 once trimmed
	Last     uint64   `json:"last"`
	Bytes    uint64   `json:"bytes"`
	Replicas int      `json:"replicas"`
	Leader   string   `json:"leader,omitempty"`
	Behind   []string `json:"behind,omitempty"` // the replicas that are not current
}

// Info's Last is at or past every commit acknowledged before the call.
func (j *Journal) Info(ctx context.Context) (Info, error) { return j.stream.describe(ctx) }

// Lagging names the replicas that are not current, of the streams beside the journal that runs wait for.
// NATS elects each stream's leader apart, and a replica that is still empty does not count toward its quorum.
func (j *Journal) Lagging(ctx context.Context) (replicas []string) {
	for _, name := range []string{OutputStream, FilesStream} {
		info, err := j.stream.sibling(name).existing().describe(ctx)
		if err != nil {
			replicas = append(replicas, "most of "+name)
		}
		for _, replica := range info.Behind {
			replicas = append(replicas, replica+" for "+name)
		}
	}
	return replicas
}

func (s stream) describe(ctx context.Context) (Info, error) {
	raw, err := s.info(ctx)
	if err != nil {
		return Info{}, err
	}
	info := Info{First: raw.State.FirstSeq, Last: raw.State.LastSeq, Bytes: raw.State.Bytes, Replicas: raw.Config.Replicas}
	if raw.Cluster != nil {
		info.Leader = raw.Cluster.Leader
		for _, peer := range raw.Cluster.Replicas {
			if !peer.Current || peer.Offline || peer.Active >= QuorumWindow {
				info.Behind = append(info.Behind, peer.Name)
			}
		}
	}
	return info, nil
}

// Append commits lines after head, and returns once they are durable. Only one Append may be in flight.
// After an error other than ErrFenced or ErrTooLarge, the commit may or may not be in the journal; reading it tells.
func (j *Journal) Append(ctx context.Context, head events.Head, at time.Time, writer string, lines [][]byte) (Commit, error) {
	// The public feed must be able to carry each event too, uncompressed.
	limit := int(j.stream.js.Conn().MaxPayload()) - headroom
	if at := slices.IndexFunc(lines, func(line []byte) bool { return len(line) > limit }); at >= 0 {
		return Commit{}, fmt.Errorf("%w: it has %d bytes, and NATS takes %d", ErrTooLarge, len(lines[at]), limit)
	}
	commit, messages := Seal(head, at, writer, lines)
	for _, m := range messages {
		if err := retry(ctx, func(ctx context.Context) error { return j.put(ctx, m) }); err != nil {
			return Commit{}, fmt.Errorf("append commit %d: %w", m.Seq, err)
		}
	}
	return commit, nil
}

func (j *Journal) put(ctx context.Context, m Message) error {
	_, err := j.stream.js.Publish(ctx, appendSubject, pack(m.Raw), jetstream.WithExpectLastSequence(m.Seq-1), jetstream.WithRetryAttempts(0))
	if !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return err
	}
	// The sequence is taken, perhaps by an earlier copy of this very message.
	found, err := j.stream.fetch(ctx, m.Seq, 1)
	switch {
	case err != nil:
		return err
	case len(found) > 0 && bytes.Equal(Unpack(found[0].data), m.Raw):
		return nil
	case len(found) > 0:
		return ErrFenced
	}
	return cmp.Or(j.Reaches(ctx, m.Seq-1), errNotCurrent)
}

func lostEnd(last, seen uint64) error {
	return damaged(last+1, "the journal ends before it, though it once reached commit %d", seen)
}

// Reaches returns a DamageError if the journal ends before a message that it once had.
func (j *Journal) Reaches(ctx context.Context, seq uint64) error {
	_, err := j.lastFrom(ctx, seq)
	return err
}

func (j *Journal) lastFrom(ctx context.Context, seq uint64) (uint64, error) {
	info, err := j.stream.infoReaching(ctx, seq)
	if err != nil {
		return 0, err
	}
	if last := info.State.LastSeq; last < seq {
		return 0, lostEnd(last, seq)
	}
	return info.State.LastSeq, nil
}

// Messages yields what is stored after a sequence, at least up to every commit acknowledged before the call.
func (j *Journal) Messages(ctx context.Context, after uint64) Messages {
	return func(yield func([]byte, error) bool) {
		if last, err := j.lastFrom(ctx, after); err != nil {
			yield(nil, err)
		} else {
			j.between(ctx, j.stream, after, last)(yield)
		}
	}
}

// Between yields the messages after one sequence, up to and including another that is known to be stored.
// It reads little ahead.
func (j *Journal) Between(ctx context.Context, after, last uint64) Messages {
	from := j.stream
	from.batchBytes = smallBatchBytes
	return j.between(ctx, from, after, last)
}

func (j *Journal) between(ctx context.Context, from stream, after, last uint64) Messages {
	return func(yield func([]byte, error) bool) {
		next := after + 1
		for m, err := range from.between(ctx, after, last) {
			if err != nil {
				yield(nil, err)
				return
			}
			if m.seq != next {
				break
			}
			next++
			if !yield(m.data, nil) {
				return
			}
		}
		if next <= last {
			yield(nil, j.explainGap(ctx, next))
		}
	}
}

// explainGap tells trimming, which always leaves a snapshot past the gap, from loss.
func (j *Journal) explainGap(ctx context.Context, seq uint64) error {
	base, err := j.Base(ctx)
	if errors.Is(err, ErrNoSnapshot) {
		return damaged(seq, "it is missing")
	}
	if err != nil {
		return err
	}
	defer base.Close()
	if base.Head.Seq < seq {
		return damaged(seq, "it is missing")
	}
	return fmt.Errorf("commit %d: %w; it now starts after commit %d", seq, ErrTrimmed, base.Head.Seq)
}

// Commits yields every commit after from, up to the present end. It halts on a gap or a broken hash.
func (j *Journal) Commits(ctx context.Context, from events.Head) iter.Seq2[Commit, error] {
	return NewChain(from).Commits(j.Messages(ctx, from.Seq))
}

// Message returns one message that is known to have been stored.
func (j *Journal) Message(ctx context.Context, seq uint64) (Message, error) {
	for raw, err := range j.Between(ctx, seq-1, seq) {
		if err != nil {
			return Message{}, err
		}
		m, err := ParseMessage(raw)
		if _, newer := errors.AsType[*NewerFormatError](err); err != nil && !newer {
			err = damaged(seq, "%v", err)
		}
		return m, err
	}
	return Message{}, fmt.Errorf("there is no commit %d", seq)
}

// Commit returns the commit whose Seq is seq.
func (j *Journal) Commit(ctx context.Context, seq uint64) (Commit, error) {
	m, err := j.Message(ctx, seq)
	if err != nil {
		return Commit{}, err
	}
	if m.Part == 0 && !m.More {
		return Commit{events.Head{Seq: seq, Hash: m.Hash, Events: m.Before + uint64(m.Count)}, seq, m.At, m.Writer, m.Lines}, nil
	}
	before := seq - uint64(m.Part) - 1
	for commit, err := range NewChainAfter(before).Commits(j.Between(ctx, before, seq)) {
		return commit, err
	}
	return Commit{}, fmt.Errorf("message %d is not the end of a commit", seq)
}

// Search bisects the journal for the first commit whose header satisfies past, which must
// also hold for all later ones. It returns the sequence just before that commit, or the
// journal's last if there is none: either way, the place to read on from.
func (j *Journal) Search(ctx context.Context, past func(Header) bool) (uint64, error) {
	info, err := j.Info(ctx)
	if err != nil || info.Last == 0 {
		return 0, err
	}
	skipped := sort.Search(int(info.Last-info.First+1), func(i int) bool {
		if err != nil {
			return true
		}
		var m Message
		m, err = j.Message(ctx, info.First+uint64(i))
		return err != nil || past(m.Header)
	})
	return info.First + uint64(skipped) - 1, err
}

// Watch calls stored with each message as JetStream stores it. Delivery is at most once,
// so a follower reads whatever it finds that it has missed.
func (j *Journal) Watch(stored func(seq uint64, raw []byte)) (stop func(), err error) {
	return j.stream.watch(storedSubject, func(seq uint64, m *nats.Msg) { stored(seq, Unpack(m.Data)) })
}
