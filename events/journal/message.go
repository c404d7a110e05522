// Package journal stores Belfry's events in NATS JetStream: the hash-chained
// journal itself, and the snapshots, public feed, output and backups made from it.
//
// It handles events as lines of JSON and does not look inside them.
package journal

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/goccy/go-json"

	"github.com/belfry/belfry/events"
)

// Format is the version of the message format that this build writes, and the newest it reads.
const Format = 1

// Header is the first line of a stored message.
type Header struct {
	Format int         `json:"journal"`
	Seq    uint64      `json:"seq"`
	At     time.Time   `json:"at"`
	Writer string      `json:"writer"`
	Before uint64      `json:"before"`         // events in all earlier commits
	Count  int         `json:"count"`          // event lines in this message
	Part   int         `json:"part,omitempty"` // messages of the same commit before this one
	More   bool        `json:"more,omitempty"` // the commit goes on in the next message
	Prev   events.Hash `json:"prev"`
	Digest events.Hash `json:"digest"` // of the event lines; the chain covers them only through this
}

// Message is one stored message: a header line, then one event a line.
type Message struct {
	Header
	Hash  events.Hash
	Lines [][]byte // without their line ends; they point into Raw
	Raw   []byte
}

// Commit is one atomic change. It is one message unless it was too large for one.
type Commit struct {
	events.Head        // the journal's head once this commit is in it
	First       uint64 // the sequence of its first message
	At          time.Time
	Writer      string
	Lines       [][]byte
}

// DamageError reports the first message that cannot be trusted. A server reads nothing past it.
type DamageError struct {
	Seq     uint64
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the journal is damaged at commit %d: %s", e.Seq, e.Problem)
}

// IsDamage reports whether err is a DamageError.
func IsDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

func damaged(seq uint64, format string, args ...any) error {
	return &DamageError{Seq: seq, Problem: fmt.Sprintf(format, args...)}
}

// NewerFormatError reports data written by a later version of Belfry.
type NewerFormatError struct {
	What         string
	Found, Known int
}

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("the %s has format %d, and this version of belfry reads up to format %d: upgrade belfry", e.What, e.Found, e.Known)
}

var lineEnd = []byte{'\n'}

func parseHeader(line []byte) (Header, error) {
	var h Header
	err := json.Unmarshal(line, &h)
	switch {
	case h.Format > Format:
		return h, &NewerFormatError{What: "journal", Found: h.Format, Known: Format}
	case err != nil:
		return h, fmt.Errorf("its header is unreadable: %w", err)
	case h.Format < 1 || h.Seq == 0 || h.Count < 0 || h.Part < 0:
		return h, fmt.Errorf("its first line is not a commit header")
	}
	return h, nil
}

// ParseMessage decodes a stored message and checks its events against its header.
func ParseMessage(raw []byte) (Message, error) {
	line, body, whole := bytes.Cut(raw, lineEnd)
	header, err := parseHeader(line)
	if err != nil {
		return Message{}, err
	}
	if found := bytes.Count(body, lineEnd); !whole || found != header.Count || !bytes.HasSuffix(raw, lineEnd) {
		return Message{}, fmt.Errorf("it holds %d whole events, and its header says %d", found, header.Count)
	}
	if sha256.Sum256(body) != header.Digest {
		return Message{}, fmt.Errorf("its events do not match the hash in its header")
	}
	m := Message{Header: header, Hash: sha256.Sum256(line), Lines: make([][]byte, 0, header.Count), Raw: raw}
	for event := range bytes.Lines(body) {
		m.Lines = append(m.Lines, event[:len(event)-1])
	}
	return m, nil
}

const (
	// headroom is for a message's header line and NATS's headers.
	headroom = 4096
	// partBytes keeps a message within NATS's default of 1 MiB.
	partBytes = 1<<20 - headroom
)

// Seal makes the messages that append lines to a journal ending at head.
// An event larger than a message's usual size gets a message of its own.
func Seal(head events.Head, at time.Time, writer string, lines [][]byte) (Commit, []Message) {
	commit := Commit{Head: head, First: head.Seq + 1, At: at.UTC(), Writer: writer, Lines: lines}
	commit.Events += uint64(len(lines))
	var messages []Message
	for more := true; more; {
		count, size := 0, 0
		for count < len(lines) && (count == 0 || size+len(lines[count]) < partBytes) {
			size += len(lines[count]) + 1
			count++
		}
		more = count < len(lines)
		m := seal(Header{
			Format: Format, Seq: commit.Seq + 1, At: commit.At, Writer: writer, Before: head.Events,
			Count: count, Part: len(messages), More: more, Prev: commit.Hash,
		}, lines[:count], size)
		messages, lines = append(messages, m), lines[count:]
		commit.Seq, commit.Hash = m.Seq, m.Hash
	}
	return commit, messages
}

func seal(header Header, lines [][]byte, size int) Message {
	// The header depends on the events, so they are laid down first, behind room for it.
	room := 384 + 6*len(header.Writer)
	buf := make([]byte, room, room+size)
	for _, line := range lines {
		buf = append(append(buf, line...), '\n')
	}
	header.Digest = sha256.Sum256(buf[room:])
	line, err := json.Marshal(&header)
	if err != nil {
		panic(fmt.Sprintf("journal: encode a header: %v", err))
	}
	raw := buf[room-len(line)-1:]
	raw[copy(raw, line)] = '\n'
	return Message{Header: header, Hash: sha256.Sum256(line), Lines: lines, Raw: raw}
}
