package journal

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/belfry/belfry/events"
)

// Chain checks that messages follow one another and joins them into commits.
type Chain struct {
	head     events.Head
	anchored bool
	open     Commit // the commit whose last message has not come yet
	parts    int
}

// NewChain starts a chain that must continue from head.
func NewChain(head events.Head) *Chain { return &Chain{head: head, anchored: true} }

// NewChainAfter starts a chain in the middle of a journal, taking the first message's word for what came before.
func NewChainAfter(seq uint64) *Chain { return &Chain{head: events.Head{Seq: seq}, anchored: seq == 0} }

// Head is the last message added, which is where the next one must be appended.
func (c *Chain) Head() events.Head { return c.head }

// Add takes the next stored message. If that completes a commit, it returns the commit and true.
// The messages of a commit that its writer never finished stay in the chain and yield nothing.
func (c *Chain) Add(raw []byte) (Commit, bool, error) {
	want := c.head.Seq + 1
	m, err := ParseMessage(raw)
	if _, newer := errors.AsType[*NewerFormatError](err); newer {
		return Commit{}, false, err
	}
	switch {
	case err != nil:
		return Commit{}, false, damaged(want, "%v", err)
	case m.Seq > want:
		return Commit{}, false, damaged(want, "it is missing; commit %d comes in its place", m.Seq)
	case m.Seq < want:
		return Commit{}, false, damaged(want, "commit %d comes again in its place", m.Seq)
	case c.anchored && m.Prev != c.head.Hash:
		return Commit{}, false, damaged(want, "it does not follow from the hash of commit %d", c.head.Seq)
	case c.anchored && m.Before != c.head.Events:
		return Commit{}, false, damaged(want, "it counts %d earlier events, and there are %d", m.Before, c.head.Events)
	case c.anchored && m.Part != 0 && m.Part != c.parts:
		return Commit{}, false, damaged(want, "it continues a change that never began")
	}
	c.head = events.Head{Seq: m.Seq, Hash: m.Hash, Events: m.Before}
	switch m.Part {
	case 0:
		c.open = Commit{First: m.Seq, At: m.At, Writer: m.Writer, Lines: m.Lines}
	case c.parts:
		c.open.Lines = append(c.open.Lines, m.Lines...)
	default: // Reading began inside this commit, so it is passed over.
		return Commit{}, false, nil
	}
	c.anchored, c.parts = true, m.Part+1
	if m.More {
		return Commit{}, false, nil
	}
	c.head.Events += uint64(len(c.open.Lines))
	commit := c.open
	commit.Head, c.open, c.parts = c.head, Commit{}, 0
	return commit, true, nil
}

// Messages yields stored messages in order. An error is the last thing it yields.
// The bytes are the receiver's to keep.
type Messages = iter.Seq2[[]byte, error]

// Commits checks messages against the chain and yields each whole commit. It stops at the first error.
func (c *Chain) Commits(messages Messages) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		for raw, err := range messages {
			var commit Commit
			var whole bool
			if err == nil {
				commit, whole, err = c.Add(raw)
			}
			if err != nil {
				yield(Commit{}, err)
				return
			}
			if whole && !yield(commit, nil) {
				return
			}
		}
	}
}

// Source is a journal that can be read: a live one, or the copy in a backup.
type Source interface {
	// Base opens the snapshot that a trimmed journal starts from. It returns ErrNoSnapshot if the journal is whole.
	Base(ctx context.Context) (*Snapshot, error)
	// Messages yields what is stored after a sequence, up to the end.
	Messages(ctx context.Context, after uint64) Messages
}

// BaseHead is the commit after which a trimmed journal starts. It is zero for a whole one.
func BaseHead(ctx context.Context, j Source) (events.Head, error) {
	header, err := BaseHeader(ctx, j)
	return header.Head, err
}

// BaseHeader is BaseHead with that commit's time.
func BaseHeader(ctx context.Context, j Source) (SnapshotHeader, error) {
	base, err := j.Base(ctx)
	if errors.Is(err, ErrNoSnapshot) {
		return SnapshotHeader{}, nil
	}
	if err != nil {
		return SnapshotHeader{}, fmt.Errorf("open the base snapshot: %w", err)
	}
	return base.SnapshotHeader, base.Close()
}

// maxLineBytes is NATS's own ceiling on a message.
const maxLineBytes = 64 << 20

var headerStart = []byte(`{"journal":`)

// ScanMessages splits JSON Lines, as made by writing stored messages one after another, back into messages.
// It forgives what an editor or a transfer adds: a byte order mark, CRLF, blank lines, no last line end.
func ScanMessages(r io.Reader) Messages {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 256<<10), maxLineBytes)
		var message []byte
		for lines.Scan() {
			line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
			if len(line) == 0 {
				continue
			}
			if len(message) > 0 && bytes.HasPrefix(line, headerStart) {
				if !yield(bytes.Clone(message), nil) {
					return
				}
				message = message[:0]
			}
			message = append(append(message, line...), '\n')
		}
		if err := lines.Err(); err != nil {
			yield(nil, err)
		} else if len(message) > 0 {
			yield(message, nil)
		}
	}
}
