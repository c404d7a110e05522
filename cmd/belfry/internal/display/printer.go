// Package display writes what commands have to say: text for people, or JSON for scripts.
package display

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/belfry/belfry/events"
)

// Printer puts results on Out and everything else on Err. All that it formats is safe on a terminal.
type Printer struct {
	Out, Err io.Writer
	// JSON makes Result print JSON, and silences hints.
	JSON bool
	// Now is what times are told from.
	Now time.Time

	colour bool
}

// New returns a printer that uses colour if out is a terminal that wants it.
func New(out, err io.Writer, asJSON bool) *Printer {
	colour := IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return &Printer{Out: out, Err: err, JSON: asJSON, Now: time.Now(), colour: colour}
}

// IsTerminal reports whether a person is at the other end of a reader or writer.
func IsTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// Result prints value if JSON was asked for, and otherwise calls forPeople.
func (p *Printer) Result(value any, forPeople func()) error {
	if !p.JSON {
		forPeople()
		return nil
	}
	encoder := json.NewEncoder(p.Out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Line prints one line of the result.
func (p *Printer) Line(format string, args ...any) { fmt.Fprintln(p.Out, line(format, args...)) }

// Text prints text that may have several lines, each after the indent.
func (p *Printer) Text(indent, text string) {
	for each := range strings.Lines(text) {
		p.Line("%s%s", indent, strings.TrimRight(each, "\r\n"))
	}
}

// Heading starts a section after a blank line.
func (p *Printer) Heading(format string, args ...any) {
	fmt.Fprintf(p.Out, "\n%s\n", p.paint(bold, line(format, args...)))
}

// Note says something that is not part of the result, and that a script's log should have too.
func (p *Printer) Note(format string, args ...any) { fmt.Fprintln(p.Err, line(format, args...)) }

// Hint suggests what to type next.
func (p *Printer) Hint(format string, args ...any) {
	if !p.JSON {
		fmt.Fprintln(p.Err, p.paint(faint, line(format, args...)))
	}
}

func line(format string, args ...any) string { return events.Printable(fmt.Sprintf(format, args...)) }

// Lines is events.Printable for text that keeps its line breaks.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = events.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}

// style is the parameter of an SGR escape sequence.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

func (p *Printer) paint(s style, text string) string {
	if !p.colour || s == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// State is a cell that says in a word how something stands, and is coloured to match.
type State string

func (s State) style() style {
	switch s {
	case "succeeded", "online", "ready", "active", "done", "worked", "ok":
		return green
	case "failed", "offline", "worker_failed", "error":
		return red
	case "waiting", "queued", "unknown", "paused", "skipped", "draining", "launching", "stopped", "full", "retrying":
		return yellow
	}
	return ""
}
