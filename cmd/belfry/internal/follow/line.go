package follow

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

type countingWriter struct {
	out     io.Writer
	written int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.out.Write(data)
	w.written += int64(n)
	return n, err
}

// longestLine bounds what is held back for want of a line break.
const longestLine = 64 << 10

// lineWriter emits whole lines, without their breaks.
type lineWriter struct {
	emit func([]byte) error
	// flush comes after each batch of lines.
	flush func() error
	held  []byte
}

// A format returns what writes one line of output to w.
type format func(w io.Writer) func(line []byte) error

// formatLines makes one write to out for all the lines that arrive together.
func formatLines(out io.Writer, format format) *lineWriter {
	var batch bytes.Buffer
	return &lineWriter{emit: format(&batch), flush: func() error {
		_, err := batch.WriteTo(out)
		return err
	}}
}

func (w *lineWriter) Write(data []byte) (int, error) {
	rest := append(w.held, data...)
	for {
		line, after, whole := bytes.Cut(rest, []byte("\n"))
		if !whole && len(rest) <= longestLine {
			w.held = append(w.held[:0], rest...)
			return len(data), w.flush()
		}
		if !whole {
			cut := longestLine
			for cut > longestLine-utf8.UTFMax && !utf8.RuneStart(rest[cut]) {
				cut--
			}
			line, after = rest[:cut], rest[cut:]
		}
		if err := w.emit(line); err != nil {
			return 0, err
		}
		rest = after
	}
}

func (w *lineWriter) Close() error {
	if len(w.held) == 0 {
		return nil
	}
	return errors.Join(w.emit(w.held), w.flush())
}

func asJSON(run wire.Run) format {
	return func(w io.Writer) func([]byte) error {
		encoder := json.NewEncoder(w)
		record := struct {
			Run      events.RunID        `json:"run_id"`
			Schedule events.ScheduleName `json:"schedule,omitempty"`
			Line     string              `json:"line"`
		}{Run: run.ID, Schedule: run.Schedule}
		return func(line []byte) error {
			record.Line = string(line)
			return encoder.Encode(&record)
		}
	}
}
