package follow

import (
	"bytes"
	"encoding/json"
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
	held []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	rest := append(w.held, data...)
	for {
		line, after, whole := bytes.Cut(rest, []byte("\n"))
		if !whole && len(rest) <= longestLine {
			w.held = append(w.held[:0], rest...)
			return len(data), nil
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
	return w.emit(w.held)
}

func writeJSON(out io.Writer, run wire.Run, line []byte) error {
	return json.NewEncoder(out).Encode(struct {
		Run      events.RunID        `json:"run_id"`
		Schedule events.ScheduleName `json:"schedule,omitempty"`
		Line     string              `json:"line"`
	}{run.ID, run.Schedule, string(line)})
}
