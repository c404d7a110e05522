package display

import (
	"bytes"
	"io"
	"unicode/utf8"

	"github.com/belfry/belfry/events"
)

// Output returns a writer for what a job wrote, or a script's source. A pipe or file gets the
// exact bytes. A terminal gets text and colours, but no sequence that commands it. Close it at the end.
func (p *Printer) Output() io.WriteCloser { return p.OutputVia(p.Out) }

// OutputVia is Output for text that reaches Out by way of another writer. It can be used again after Close.
func (p *Printer) OutputVia(w io.Writer) io.WriteCloser {
	return &jobOutput{out: w, sanitize: IsTerminal(p.Out)}
}

type jobOutput struct {
	out      io.Writer
	sanitize bool
	// held is the start of a character or colour that the next write may complete.
	held              []byte
	coloured, midLine bool
}

const longestColour = 64

func (o *jobOutput) Write(data []byte) (int, error) {
	if !o.sanitize {
		return o.out.Write(data)
	}
	var safe bytes.Buffer
	rest := append(o.held, data...)
	for len(rest) > 0 && utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		colour, unfinished := colourAt(rest)
		if unfinished {
			break
		}
		switch {
		case colour > 0:
			size, o.coloured = colour, true
			safe.Write(rest[:size])
		case r == '\n' || r == '\r' || r >= ' ' && r <= '~':
			safe.WriteRune(r)
		default:
			safe.WriteString(events.Printable(string(r)))
		}
		o.midLine = r != '\n' && (colour == 0 || o.midLine)
		rest = rest[size:]
	}
	o.held = bytes.Clone(rest)
	_, err := o.out.Write(safe.Bytes())
	return len(data), err
}

// colourAt measures the SGR sequence that data starts with, if it does.
func colourAt(data []byte) (size int, unfinished bool) {
	if data[0] != '\x1b' {
		return 0, false
	}
	parameters, opened := bytes.CutPrefix(data, []byte("\x1b["))
	after := bytes.TrimLeft(parameters, "0123456789;:")
	switch {
	case !opened:
		return 0, len(data) == 1
	case len(after) == 0:
		return 0, len(data) < longestColour
	case after[0] == 'm':
		return len(data) - len(after) + 1, false
	}
	return 0, false
}

// Close leaves a terminal at the start of a line, in its own colours.
func (o *jobOutput) Close() error {
	ending := events.Printable(string(o.held))
	if o.coloured {
		ending += "\x1b[0m"
	}
	if o.midLine || len(o.held) > 0 {
		ending += "\n"
	}
	o.held, o.coloured, o.midLine = nil, false, false
	_, err := io.WriteString(o.out, ending)
	return err
}
