package display

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// Progress is a bar that only a terminal sees, and only if the work lasts. It is safe for concurrent use.
type Progress struct {
	mu       sync.Mutex
	out      io.Writer
	label    string
	nextDraw time.Time
	drawn    bool
}

const (
	barColumns  = 30
	redrawEvery = 100 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// Progress starts a bar. Call Done before printing anything else.
func (p *Printer) Progress(label string) *Progress {
	bar := &Progress{label: label, nextDraw: time.Now().Add(2 * redrawEvery)}
	if IsTerminal(p.Err) {
		bar.out = p.Err
	}
	return bar
}

// Set says how far the work has come. With a total of zero, it shows only the count.
func (b *Progress) Set(done, total int) {
	if b.out == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Before(b.nextDraw) {
		return
	}
	b.nextDraw, b.drawn = now.Add(redrawEvery), true
	if total <= 0 {
		fmt.Fprintf(b.out, "%s%s %d", eraseLine, b.label, done)
		return
	}
	filled := min(max(done, 0), total) * barColumns / total
	fmt.Fprintf(b.out, "%s%s [%-*s] %d/%d", eraseLine, b.label, barColumns, strings.Repeat("=", filled), done, total)
}

// Done erases the bar.
func (b *Progress) Done() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.drawn {
		fmt.Fprint(b.out, eraseLine)
	}
	b.drawn = false
}
