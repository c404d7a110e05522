package hostproto

import (
	"cmp"
	"time"
)

const (
	// MaxWindowBytes is the most that a Window grows to.
	MaxWindowBytes = 2 << 20

	firstWindowBytes, minWindowBytes = 16 << 10, 8 << 10
	maxPieceBytes                    = 256 << 10
	// queueTarget is how much a Window lets bulk data delay everything else on the link.
	queueTarget = 250 * time.Millisecond
)

// Window bounds the bytes that are sent and not yet answered. It follows the round-trip time, so that a link is kept
// full and its queue short. TCP would fill every buffer on the way, and heartbeats would wait behind all of it.
// The zero value is ready to use.
type Window struct {
	size, unanswered int
	// base is the round trip with no queue.
	base time.Duration
}

// Sent is some data in a Window.
type Sent struct {
	bytes int
	// unanswered is what the window held once this was added.
	unanswered int
	at         time.Time
}

// Size is the present bound.
func (w *Window) Size() int { return cmp.Or(w.size, firstWindowBytes) }

// Open reports whether more may be sent.
func (w *Window) Open() bool { return w.unanswered < w.Size() }

// Piece is how much of a long run of data to send at a time.
func (w *Window) Piece() int { return min(w.Size()/4, maxPieceBytes) }

// Cut is how many of so many bytes to send at a time.
func (w *Window) Cut(bytes int) int {
	if bytes <= w.Size() {
		return bytes
	}
	return w.Piece()
}

// RoundTrip is about how long an answer takes while the window is full.
func (w *Window) RoundTrip() time.Duration { return w.base + max(queueTarget, w.base/2) }

// Send counts bytes until they are passed to Answered or Release.
func (w *Window) Send(bytes int, now time.Time) Sent {
	w.unanswered += bytes
	return Sent{bytes, w.unanswered, now}
}

// Release is for data that may not have arrived.
func (w *Window) Release(sent Sent) { w.unanswered -= sent.bytes }

// Answered moves the size toward what the link carries in RoundTrip. It at most doubles in one round trip.
func (w *Window) Answered(sent Sent, now time.Time) {
	w.Release(sent)
	size, took := w.Size(), max(now.Sub(sent.at), time.Microsecond)
	// A delay that outlasts the smallest window is the route's, or that of other traffic.
	if w.base == 0 || took < w.base || size == minWindowBytes {
		w.base = took
	}
	carried := int(min(float64(sent.unanswered)*float64(w.RoundTrip())/float64(took), MaxWindowBytes))
	switch {
	case took > w.RoundTrip():
		w.size = max(min(carried, size), size-sent.bytes, minWindowBytes)
	case sent.unanswered >= size/2: // Less says nothing of what the link can carry.
		w.size = max(size, min(carried, size+sent.bytes))
	}
}

// Reset forgets what was measured, for a link that may have changed.
func (w *Window) Reset() { w.size, w.base = 0, 0 }
