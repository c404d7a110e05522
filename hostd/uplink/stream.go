package uplink

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// takenOutput pairs a message in the stream with the spool's mark once it was filled.
type takenOutput struct{ message, mark uint64 }

// Frames returns what is due to be published, in order. The ledger must have been committed. With hold set it begins
// no batch and takes no output.
func (l *Link) Frames(now time.Time, hold bool) (frames [][]byte, err error) {
	switch message := l.Next(now, hold); {
	case message == nil:
	case message.Batch == 0:
		heartbeat, err := message.Encode()
		if err != nil {
			return nil, err
		}
		frames = append(frames, heartbeat)
	default:
		f := l.flight
		f.lastCopy, f.bytes, err = l.push(message)
		f.firstCopy, f.message.Logs = cmp.Or(f.firstCopy, f.lastCopy), nil
	}
	for {
		if !hold && l.outputIsDue() {
			l.pushOutput()
		}
		segment := l.stream.Next(now)
		if segment == nil {
			return frames, err
		}
		frames = append(frames, segment.Encode())
	}
}

func (l *Link) push(message *hostproto.HostMessage) (number uint64, bytes int, _ error) {
	data, err := message.Encode()
	if err != nil {
		return 0, 0, err
	}
	number = l.stream.Push(data)
	if len(message.Logs) > 0 {
		l.output = append(l.output, takenOutput{number, l.spool.Mark()})
	}
	return number, len(data), nil
}

// outputIsDue lets a little output gather while some is on its way.
func (l *Link) outputIsDue() bool {
	waiting := l.spool.Waiting()
	return l.stream.HasRoom() && waiting > 0 && (len(l.output) == 0 || waiting >= l.stream.Window.Piece())
}

// pushOutput sends one piece. Dispatches take turns, and every other piece starts with the one that is nearest to
// freeing its result.
func (l *Link) pushOutput() {
	var message hostproto.HostMessage
	room := l.stream.Window.Piece()
	take := func(id events.DispatchID) {
		chunks, size := l.spool.Take(id, room)
		message.Logs, room = append(message.Logs, chunks...), room-size
	}
	l.pieces++
	if len(l.held) > 0 && l.pieces%2 == 0 {
		take(slices.MinFunc(l.held, func(a, b *hostproto.Report) int {
			return cmp.Compare(uint(l.spool.Backlog(a.Dispatch)-1), uint(l.spool.Backlog(b.Dispatch)-1)) // None comes last.
		}).Dispatch)
	}
	for room > 0 && l.spool.Waiting() > 0 {
		take(l.spool.NextTurn())
	}
	if len(message.Logs) > 0 {
		_, _, _ = l.push(&message) // Output always encodes.
	}
}

// Receipt takes the engine's word on how much of the stream has arrived.
func (l *Link) Receipt(receipt *hostproto.Receipt, now time.Time) {
	carried := l.carrying()
	l.stream.Heard(receipt, now)
	l.releaseOutput()
	if f := l.flight; carried && !l.carrying() && !l.resendAt.IsZero() {
		// The engine needs time to decide it, and a repeat costs the more the longer it takes to send.
		window := &l.stream.Window
		l.resendAt = now.Add(l.backoff + window.RoundTrip()*time.Duration(f.bytes)/time.Duration(window.Size()))
	}
}

// carrying reports whether the batch in flight has yet to arrive.
func (l *Link) carrying() bool { return l.flight != nil && l.stream.Holds(l.flight.lastCopy) }

func (l *Link) releaseOutput() {
	for len(l.output) > 0 && !l.stream.Holds(l.output[0].message) {
		l.spool.Delivered(l.output[0].mark, false)
		l.output = l.output[1:]
	}
}

// Tidy deletes the spool's files if the engine has everything.
func (l *Link) Tidy() {
	if l.Idle() {
		l.spool.Delivered(l.spool.Mark(), true)
	}
}
