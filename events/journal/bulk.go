package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
)

// Bulk is a stream that the journal does not depend on, so that a project's oldest messages can be shed for room.
//
// Its subjects are PREFIX.PROJECT.LAST. Where LAST is a number it is the message's rounded size, so
// that JetStream's count of each subject tells what a project takes, without a message being read.
type Bulk struct {
	stream stream
	prefix string
	// unsorted, if set, is the one subject on which an earlier release stored every project's messages.
	unsorted string
	// unsized says that no subject gives a size, so that all messages are taken to be of the average one.
	unsized bool
	// limit stands in for the stream's own limit on bytes, if it has none.
	limit int64
}

// Usage is what a Bulk stream holds.
type Usage struct {
	Bytes int64
	// Limit is the most that it may hold. At its own, JetStream drops the oldest messages, whatever their project. It is not positive if there is none.
	Limit int64
	// Projects are estimates of each project's bytes. Messages of no known project are under
	// events.FleetToken, and unsorted ones under the empty name.
	Projects map[events.ProjectName]int64
}

// recordOverhead is what JetStream's store adds to a message and its subject.
const recordOverhead = 30

// subject is where to store size bytes for a project.
func (b Bulk) subject(project events.ProjectName, size int) string {
	project = cmp.Or(project, events.FleetToken)
	size += len(b.prefix) + len(project) + recordOverhead
	// Four significant bits are within 7%, and keep the subjects few.
	step := 1 << max(bits.Len(uint(size))-4, 0)
	return fmt.Sprintf("%s.%s.%d", b.prefix, project, (size+step/2)/step*step)
}

// append stores a message, perhaps more than once, and returns the sequence of one copy.
func (b Bulk) append(ctx context.Context, project events.ProjectName, header nats.Header, message []byte) (seq uint64, err error) {
	m := &nats.Msg{Header: header, Data: pack(message)}
	m.Subject = b.subject(project, m.Size())
	// A repeat that came early would add to the load that delayed the answer.
	err = retryFrom(ctx, bulkTimeout, func(ctx context.Context) error {
		ack, err := b.stream.js.PublishMsg(ctx, m, jetstream.WithRetryAttempts(0))
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	return seq, err
}

// Name is that of the stream.
func (b Bulk) Name() string { return b.stream.name }

// Size is Usage without the projects, which costs less.
func (b Bulk) Size(ctx context.Context) (Usage, error) {
	info, err := b.stream.info(ctx)
	if err != nil {
		return Usage{}, err
	}
	return b.usageOf(info), nil
}

func (b Bulk) usageOf(info *jetstream.StreamInfo) Usage {
	return Usage{int64(info.State.Bytes), cmp.Or(max(info.Config.MaxBytes, 0), b.limit), map[events.ProjectName]int64{}}
}

func (b Bulk) countSubjects(ctx context.Context, filter string) (info *jetstream.StreamInfo, err error) {
	err = b.stream.manage(ctx, func(ctx context.Context, handle jetstream.Stream) (err error) {
		info, err = handle.Info(ctx, jetstream.WithSubjectFilter(filter))
		return err
	})
	return info, err
}

// Usage measures the stream by project.
func (b Bulk) Usage(ctx context.Context) (Usage, error) {
	info, err := b.countSubjects(ctx, ">")
	if err != nil {
		return Usage{}, err
	}
	usage := b.usageOf(info)
	unsized := map[events.ProjectName]uint64{}
	restBytes, restCount := usage.Bytes, uint64(0)
	for subject, count := range info.State.Subjects {
		var project, last string
		if subject != b.unsorted {
			project, last, _ = strings.Cut(strings.TrimPrefix(subject, b.prefix+"."), ".")
		}
		if size, err := strconv.ParseInt(last, 10, 64); err == nil {
			usage.Projects[events.ProjectName(project)] += size * int64(count)
			restBytes -= size * int64(count)
		} else {
			unsized[events.ProjectName(project)] += count
			restCount += count
		}
	}
	// Messages whose subjects give no size share the remaining bytes equally.
	for project, count := range unsized {
		usage.Projects[project] += int64(float64(max(restBytes, 0)) * float64(count) / float64(restCount))
	}
	return usage, nil
}

// Shed drops a project's oldest messages, until size bytes or one batch of large ones are gone. It returns the bytes dropped.
// The stream's last message stays, since readers wait a long time for a missing end.
func (b Bulk) Shed(ctx context.Context, project events.ProjectName, size int64) (int64, error) {
	filter := b.unsorted
	if project != "" {
		filter = b.prefix + "." + string(project) + ".>"
	}
	info, err := b.countSubjects(ctx, filter)
	if err != nil || len(info.State.Subjects) == 0 {
		return 0, err
	}
	if b.unsized {
		return b.shedByCount(ctx, filter, size, info.State)
	}
	old, err := b.oldest(ctx, filter, size, info.State.LastSeq)
	switch {
	case err != nil || len(old.seqs) == 0:
		return 0, err
	case old.areLarge() && !info.Config.DenyDelete:
		return old.bytes, b.Delete(ctx, old.seqs)
	}
	return old.bytes, b.keepLatest(ctx, filter, old.later, old.seqs[len(old.seqs)-1]+1)
}

// shedByCount reads no message, which would cost about as much as storing it did.
func (b Bulk) shedByCount(ctx context.Context, filter string, size int64, state jetstream.StreamState) (int64, error) {
	var held uint64
	for _, count := range state.Subjects {
		held += count
	}
	average := state.Bytes / state.Msgs
	count := min(held-1, (uint64(size)+average-1)/average)
	return int64(count * average), b.keepLatest(ctx, filter, held-count, state.LastSeq)
}

// keepLatest drops all but so many of the messages that match the filter. To keep none, it drops those before end.
func (b Bulk) keepLatest(ctx context.Context, filter string, count, end uint64) error {
	if count == 0 {
		return b.stream.purge(ctx, end, jetstream.WithPurgeSubject(filter))
	}
	// Given a sequence, NATS would load every later block that has the subject too. Given a count it stops
	// at the last message to go, though one more goes for each that has arrived since they were counted.
	return b.stream.manage(ctx, func(ctx context.Context, handle jetstream.Stream) error {
		return handle.Purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeKeep(count))
	})
}

// Delete drops messages one by one.
func (b Bulk) Delete(ctx context.Context, seqs []uint64) error {
	return b.stream.manage(ctx, func(ctx context.Context, handle jetstream.Stream) error {
		for ; len(seqs) > 0; seqs = seqs[1:] {
			// Another server may have shed it first.
			if err := handle.DeleteMsg(ctx, seqs[0]); err != nil && !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
				return err
			}
		}
		return nil
	})
}

// oldMessages are the first that match a filter. later counts the others that do.
type oldMessages struct {
	seqs  []uint64
	bytes int64
	later uint64
}

// areLarge reports whether they are shed one by one.
func (o oldMessages) areLarge() bool { return o.bytes >= int64(len(o.seqs))*(8<<10) }

// oldest lists the first messages that match the filter and come before end, until they take size bytes.
// Large ones come a batch at a time, since NATS loads every block to read a subject from anywhere but its start.
func (b Bulk) oldest(ctx context.Context, filter string, size int64, end uint64) (old oldMessages, _ error) {
	from := b.stream
	from.batchBytes = 4 * smallBatchBytes
	for next := uint64(1); ; next = old.seqs[len(old.seqs)-1] + 1 {
		batch, err := from.get(ctx, fmt.Sprintf(`"seq":%d,"next_by_subj":%q`, next, filter), readBatchMessages)
		if err != nil || len(batch) == 0 {
			return old, err
		}
		for _, m := range batch {
			if old.bytes >= size || m.seq >= end {
				return old, nil
			}
			old = oldMessages{append(old.seqs, m.seq), old.bytes + int64(len(m.data)+len(filter)+recordOverhead), m.later}
		}
		if old.areLarge() {
			return old, nil
		}
	}
}

// DropBefore drops the messages stored before a time.
func (b Bulk) DropBefore(ctx context.Context, cutoff time.Time) error {
	batch, err := b.stream.get(ctx, fmt.Sprintf(`"start_time":%q`, cutoff.UTC().Format(time.RFC3339Nano)), 1)
	if err != nil {
		return err
	}
	if len(batch) > 0 {
		return b.stream.purge(ctx, batch[0].seq)
	}
	info, err := b.stream.info(ctx)
	if err != nil || info.State.Msgs == 0 || info.State.LastTime.After(cutoff) {
		return err
	}
	return b.stream.purge(ctx, info.State.LastSeq+1)
}
