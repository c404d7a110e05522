package journal

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
)

// FeedStream is the name of the public feed's stream.
const FeedStream = "BELFRY_EVENTS"

const (
	feedMaxAge   = 7 * 24 * time.Hour
	feedMaxBytes = 1 << 30
	feedTimeout  = 3 * time.Second
	// feedWindow bounds the events awaiting acknowledgement, and so how long the feed can keep a core from a fire.
	feedWindow = 512
)

// Feed copies committed events to the public feed, one a message.
//
// An event's sequence in the feed is its number in the journal, and each publish is fenced by it.
// So the feed needs no cursor, and neither a crash nor two servers feeding at once can repeat,
// drop or reorder an event.
type Feed struct {
	journal *Journal
	stream  stream
	subject func(line []byte) string

	chain   *Chain // nil until the feed has found its place
	fed     uint64 // the number of the last event that was sent
	unacked int
	message nats.Msg // held back, in case it is the one to ask an acknowledgement for
}

// FeedBulk is the feed's stream, which exists once a leader has opened the feed.
func (j *Journal) FeedBulk() Bulk {
	return Bulk{stream: j.stream.sibling(FeedStream), prefix: "belfry.events", unsized: true}
}

// OpenFeed finds or creates the feed on subjects. The subject of each event comes from subject.
func (j *Journal) OpenFeed(ctx context.Context, subjects string, subject func(line []byte) string) (*Feed, error) {
	limit, err := j.feedLimit(ctx)
	if err != nil {
		return nil, err
	}
	f := &Feed{journal: j, stream: j.FeedBulk().stream.existing(), subject: subject}
	f.message.Header = nats.Header{jetstream.ExpectedLastSeqHeader: {""}}
	return f, f.stream.ensure(ctx, jetstream.StreamConfig{
		Description: "Belfry's public feed: each committed event, for a week",
		Subjects:    []string{subjects},
		PersistMode: withoutFsync(j.stream.replicas),
		MaxAge:      feedMaxAge,
		MaxBytes:    limit,
	})
}

// Position is the last commit that the feed has taken in.
func (f *Feed) Position() events.Head {
	if f.chain == nil {
		return events.Head{}
	}
	return f.chain.Head()
}

// Advance publishes the events up to commit last. Between windows it calls yield, which
// may block while more urgent work runs. After an error it may be called again.
//
// The recent commits, which must be in order, are not read from the journal again.
func (f *Feed) Advance(ctx context.Context, last uint64, yield func(), recent ...Commit) (err error) {
	defer func() {
		if err != nil {
			f.chain, f.unacked = nil, 0
		}
	}()
	if f.chain == nil {
		if err := f.findPlace(ctx); err != nil {
			return err
		}
	}
	for _, commit := range recent {
		if commit.Seq <= f.chain.Head().Seq {
			continue
		}
		if err := f.publishStored(ctx, commit.First-1, yield); err != nil {
			return err
		}
		if err := f.publish(ctx, commit, yield); err != nil {
			return err
		}
		f.chain = NewChain(commit.Head)
	}
	if err := f.publishStored(ctx, last, yield); err != nil {
		return err
	}
	return f.flush(ctx)
}

func (f *Feed) publishStored(ctx context.Context, last uint64, yield func()) error {
	for commit, err := range f.chain.Commits(f.journal.Between(ctx, f.chain.Head().Seq, last)) {
		if err == nil {
			err = f.publish(ctx, commit, yield)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Feed) findPlace(ctx context.Context) error {
	info, err := f.stream.info(ctx)
	if err != nil {
		return err
	}
	f.fed = info.State.LastSeq
	after, err := f.journal.Search(ctx, func(h Header) bool { return h.Before > f.fed })
	if err != nil {
		return err
	}
	kept, err := f.journal.Info(ctx)
	if err != nil {
		return err
	}
	// The commit that ends at that sequence holds the next event, if any does.
	if after >= max(kept.First, 1) {
		m, err := f.journal.Message(ctx, after)
		if err != nil {
			return err
		}
		after = max(after-uint64(m.Part), kept.First) - 1
	}
	f.chain = NewChainAfter(after)
	return nil
}

func (f *Feed) publish(ctx context.Context, commit Commit, yield func()) error {
	before := commit.Events - uint64(len(commit.Lines))
	if before > f.fed { // The events between were trimmed before they could be published.
		if err := errors.Join(f.flush(ctx), f.stream.purge(ctx, before+1)); err != nil {
			return err
		}
		f.fed = before
	}
	if commit.Events <= f.fed {
		return nil
	}
	// An event has no time of its own, so each is given its commit's.
	ending := fmt.Appendf(nil, `,"commit":%d,"committed_at":%q}`, commit.Seq, commit.At.Format(time.RFC3339Nano))
	for _, line := range commit.Lines[f.fed-before:] {
		if f.unacked == feedWindow {
			if err := f.flush(ctx); err != nil {
				return err
			}
			yield()
		}
		if f.unacked > 0 {
			if err := f.stream.js.Conn().PublishMsg(&f.message); err != nil {
				return err
			}
		}
		line = events.PublicLine(line)
		f.message.Subject = f.subject(line)
		f.message.Data = append(append(f.message.Data[:0], line[:len(line)-1]...), ending...)
		f.message.Header[jetstream.ExpectedLastSeqHeader][0] = strconv.FormatUint(f.fed, 10)
		f.fed++
		f.unacked++
	}
	return nil
}

// flush sends the message held back. Its fence holds only if all before it were stored.
func (f *Feed) flush(ctx context.Context) error {
	if f.unacked == 0 {
		return nil
	}
	f.unacked = 0
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	_, err := f.stream.js.PublishMsg(ctx, &f.message, jetstream.WithRetryAttempts(0))
	return err
}
