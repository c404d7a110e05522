package process

import (
	"bytes"
	"fmt"

	"github.com/belfry/belfry/hostd/secret"
)

// maxTail is how much of the end of an overlong output is kept, since that is where the error is.
const maxTail = 64 << 10

// Capture masks one run's output and caps it, leaving a visible mark where it cut.
type Capture struct {
	masked  secret.Stream
	limit   int64
	room    int64
	tail    []byte
	omitted int64 // beyond the limit, including tail
}

// NewCapture passes on the first limit bytes as they come.
func NewCapture(masker secret.Masker, limit int64) *Capture {
	return &Capture{masked: masker.Stream(), limit: limit, room: limit}
}

// Next returns what to report for piece, in memory of its own.
func (c *Capture) Next(piece []byte) []byte { return c.capped(c.masked.Next(piece)) }

// End returns the rest.
func (c *Capture) End() []byte {
	rest := c.capped(c.masked.End())
	if c.omitted == 0 {
		return rest
	}
	tail := c.tail[max(0, len(c.tail)-c.tailSize()):]
	rest = fmt.Appendf(rest, "[belfry: %d bytes left out]\n", c.omitted-int64(len(tail)))
	return append(rest, tail...)
}

func (c *Capture) tailSize() int { return int(min(maxTail, c.limit/4)) }

func (c *Capture) capped(text []byte) []byte {
	fits := min(c.room, int64(len(text)))
	c.room -= fits
	shown, over := bytes.Clone(text[:fits]), text[fits:]
	if len(over) == 0 {
		return shown
	}
	if c.omitted == 0 {
		shown = fmt.Appendf(shown, "\n[belfry: output truncated at %d bytes (max_output); its end follows when the run ends]\n", c.limit)
	}
	c.omitted += int64(len(over))
	c.tail = append(c.tail, over...)
	if len(c.tail) > 4*maxTail {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-maxTail:]...)
	}
	return shown
}
