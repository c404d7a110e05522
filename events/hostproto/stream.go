package hostproto

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// A stream carries messages of any size in order, as segments that a Window paces. It shares its subject with plain
// JSON, such as heartbeats and small orders, which so waits for no more than a window.
//
// NATS keeps order but may drop. A sender that hears nothing asks where the receiver is with an empty segment, and
// sends again only what is known to be lost. A receiver can be replaced at any time, as by a new leader: the next one
// starts from the oldest message that has no receipt.

const (
	// MaxStreamedBytes bounds a message in a stream.
	MaxStreamedBytes = 1 << 20
	maxSegmentBytes  = 512 << 10

	// What goes unanswered is followed up after firstRetry, and ever less often up to lastRetry.
	firstRetry, lastRetry = 250 * time.Millisecond, time.Second

	// These start a frame. Anything else on a host's subjects is JSON.
	segmentMark, receiptMark = 'S', 'R'
)

// Backoff is the wait that follows the last one, or the first if that is zero.
func Backoff(last time.Duration) time.Duration { return min(max(firstRetry, last*5/4), lastRetry) }

// Position is a place in a stream. Messages count from 1.
type Position struct {
	Message uint64 `json:"n"`
	At      int    `json:"at,omitempty"`
}

func (p Position) after(q Position) bool {
	return cmp.Or(cmp.Compare(p.Message, q.Message), cmp.Compare(p.At, q.At)) > 0
}

// Segment is part of a message.
type Segment struct {
	Stream uint32 `json:"stream"`
	// Try counts the times that the sender has gone back.
	Try int `json:"try,omitempty"`
	// Oldest is the first message that the sender still has.
	Oldest uint64 `json:"oldest"`
	Position
	Last bool `json:"last,omitempty"`
	// Now is the engine's clock, in a segment of an order.
	Now  time.Time `json:"now,omitzero"`
	Data []byte    `json:"-"`
}

// Receipt says that all before Position has arrived.
type Receipt struct {
	Stream uint32 `json:"stream"`
	Try    int    `json:"try,omitempty"`
	Position
	// Gap says that the segment did not start at Position, and was dropped.
	Gap bool `json:"gap,omitempty"`
}

func frame[Header any](mark byte, header Header, data []byte) []byte {
	line, _ := events.Append([]byte{mark}, header) // Numbers and a clock's time always encode.
	return slices.Concat(line, []byte("\n"), data)
}

// Encode returns the segment as a frame.
func (s *Segment) Encode() []byte { return frame(segmentMark, s, s.Data) }

// Encode returns the receipt as a frame.
func (r *Receipt) Encode() []byte { return frame(receiptMark, r, nil) }

// DecodeFrame returns a segment or a receipt, or neither if data is a whole message.
func DecodeFrame(data []byte) (*Segment, *Receipt, error) {
	switch {
	case bytes.HasPrefix(data, []byte{segmentMark}):
		segment, rest, err := DecodeChunk[Segment](data[1:])
		segment.Data = rest
		return &segment, nil, err
	case bytes.HasPrefix(data, []byte{receiptMark}):
		receipt, _, err := DecodeChunk[Receipt](data[1:])
		return nil, &receipt, err
	}
	return nil, nil, nil
}

// Outgoing is the sending end of a stream. It reads no clock and is not safe for concurrent use.
type Outgoing struct {
	Window Window

	id       uint32
	try      int
	messages [][]byte // that have no receipt; the first has the number oldest
	oldest   uint64
	next     Position
	flight   []sentSegment
	probeAt  time.Time
	backoff  time.Duration
}

type sentSegment struct {
	Sent
	end Position
}

// NewOutgoing begins a stream.
func NewOutgoing() *Outgoing {
	return &Outgoing{id: rand.Uint32(), oldest: 1, next: Position{Message: 1}}
}

func (o *Outgoing) end() Position { return Position{Message: o.oldest + uint64(len(o.messages))} }

// Push queues a message, which must not be empty, and returns its number.
func (o *Outgoing) Push(message []byte) uint64 {
	o.messages = append(o.messages, message)
	return o.end().Message - 1
}

// Holds reports whether the message of that number has yet to arrive.
func (o *Outgoing) Holds(number uint64) bool { return number >= o.oldest }

// Idle reports whether every message has arrived.
func (o *Outgoing) Idle() bool { return len(o.messages) == 0 }

// HasRoom reports whether a message that is pushed now would start at once.
func (o *Outgoing) HasRoom() bool { return o.next == o.end() && o.Window.Open() }

// Next returns a segment that is due, or nil.
func (o *Outgoing) Next(now time.Time) *Segment {
	if o.next == o.end() || !o.Window.Open() {
		if o.Idle() || now.Before(o.probeAt) {
			return nil
		}
		o.probeLater(now)
		return o.emptySegment()
	}
	if len(o.flight) == 0 {
		o.probeLater(now)
	}
	segment, rest := o.emptySegment(), o.messages[o.next.Message-o.oldest][o.next.At:]
	segment.Data = rest[:min(o.Window.Cut(len(rest)), maxSegmentBytes)]
	segment.Last = len(segment.Data) == len(rest)
	o.next.At += len(segment.Data)
	if segment.Last {
		o.next = Position{Message: o.next.Message + 1}
	}
	o.flight = append(o.flight, sentSegment{o.Window.Send(len(segment.Data), now), o.next})
	return segment
}

func (o *Outgoing) emptySegment() *Segment {
	return &Segment{Stream: o.id, Try: o.try, Oldest: o.oldest, Position: o.next}
}

func (o *Outgoing) probeLater(now time.Time) {
	o.backoff = Backoff(o.backoff)
	o.probeAt = now.Add(o.backoff + o.Window.base)
}

// Wake is when Next has something though nothing else has happened, or zero.
func (o *Outgoing) Wake() time.Time {
	if o.Idle() {
		return time.Time{}
	}
	return o.probeAt
}

// Reconnected asks at once what was lost, and measures the link anew.
func (o *Outgoing) Reconnected() {
	o.Window.Reset()
	o.probeAt, o.backoff = time.Time{}, 0
}

// Heard takes a receipt. It ignores one that is for another stream, or for a place that this one does not have.
func (o *Outgoing) Heard(r *Receipt, now time.Time) {
	if r.Stream != o.id || r.Message < o.oldest || r.after(o.end()) || r.At < 0 || r.At > 0 && r.At >= len(o.messages[r.Message-o.oldest]) {
		return
	}
	if !r.Gap {
		o.Arrived(r.Position, now)
		return
	}
	if r.Try != o.try {
		return
	}
	o.try++
	o.Window, o.flight, o.next = Window{}, nil, r.Position
	o.Arrived(r.Position, now)
}

// Arrived takes the news, from a receipt or from an answer to a message, that all before a position has arrived.
func (o *Outgoing) Arrived(before Position, now time.Time) {
	for len(o.flight) > 0 && !o.flight[0].end.after(before) {
		o.Window.Answered(o.flight[0].Sent, now)
		o.flight, o.backoff = o.flight[1:], 0
		o.probeLater(now)
	}
	if before.after(o.next) { // An earlier try got further than the present one.
		o.next = before
	}
	for ; o.oldest < before.Message; o.oldest++ {
		o.messages[0], o.messages = nil, o.messages[1:]
	}
}

// Incoming is the receiving end of a stream. The zero value is ready to use.
type Incoming struct {
	stream  uint32
	next    uint64
	partial []byte
}

var errTooLong = errors.New("a message is over 1 MiB")

// Take returns the receipt for a segment, and the message that it completes, if any.
func (in *Incoming) Take(s *Segment) (*Receipt, []byte, error) {
	if s.Stream != in.stream || s.Oldest > in.next {
		*in = Incoming{stream: s.Stream, next: s.Oldest}
	}
	gap := s.Position != Position{in.next, len(in.partial)}
	var message []byte
	switch {
	case gap:
	case len(in.partial)+len(s.Data) > MaxStreamedBytes:
		return nil, nil, errTooLong
	case !s.Last:
		in.partial = append(in.partial, s.Data...)
	case len(in.partial) == 0:
		message = s.Data
	default:
		message = append(in.partial, s.Data...)
	}
	if !gap && s.Last {
		in.next, in.partial = in.next+1, nil
	}
	return &Receipt{s.Stream, s.Try, Position{in.next, len(in.partial)}, gap}, message, nil
}
