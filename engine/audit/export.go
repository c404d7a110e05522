package audit

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
)

// Export checks the query, and returns what writes the export. With no filter
// that is the journal itself, which only a caller who sees everything may have.
func (a *Auditor) Export(ctx context.Context, access Access, q wire.ExportQuery) (func(io.Writer) error, error) {
	if q.Format != "" && q.Format != wire.JSONLines && q.Format != wire.CSV {
		return nil, events.Problemf(events.Invalid, "format", "%.40q is not a format", q.Format).Try("use jsonl or csv")
	}
	if q.Whole() && !access.Everything {
		return nil, events.Problemf(events.Forbidden, "", "the whole journal holds every project, so it takes a server admin's token").
			Try("export your own project, with --project")
	}
	if q.Whole() {
		return func(w io.Writer) error { return buffered(w, func(w io.Writer) error { return a.exportWhole(ctx, w) }) }, nil
	}
	f, err := a.newFilter(ctx, access, q.EventFilter)
	if err != nil {
		return nil, err
	}
	s, err := a.stretchOf(ctx, f)
	write := a.writeLines
	if q.Format == wire.CSV {
		write = a.writeCSV
	}
	return func(w io.Writer) error { return write(ctx, w, s, f) }, err
}

func buffered(w io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	return cmp.Or(write(buffer), buffer.Flush())
}

func (a *Auditor) writeLines(ctx context.Context, w io.Writer, s stretch, f *filter) error {
	return buffered(w, func(w io.Writer) error {
		return a.stream(ctx, s, f, func(entry events.Entry) error {
			line, err := entry.MarshalJSON()
			if err == nil {
				_, err = w.Write(append(line, '\n'))
			}
			return err
		})
	})
}

func (a *Auditor) writeCSV(ctx context.Context, w io.Writer, s stretch, f *filter) error {
	rows := csv.NewWriter(w)
	_ = rows.Write([]string{"commit", "time", "type", "project", "schedule", "run_id", "host", "actor", "sentence", "event"}) // Error reports it.
	var line []byte
	err := a.stream(ctx, s, f, func(entry events.Entry) (err error) {
		line, err = events.AppendLine(line[:0], entry.Event)
		if err != nil {
			return err
		}
		about := entry.Event.Concerns()
		return rows.Write([]string{
			strconv.FormatUint(entry.Commit, 10), entry.At.UTC().Format(time.RFC3339Nano), string(events.TypeOf(entry.Event)),
			cell(about.Project), cell(about.Schedule), cell(about.Run), cell(about.Host), cell(about.By), cell(explain.Sentence(entry.Event)), cell(string(line[:min(len(line), mostCellBytes+1)])),
		})
	})
	rows.Flush()
	return cmp.Or(err, rows.Error())
}

// mostCellBytes is under the 32,767 characters that Excel allows a cell. It would spill the rest into cells that nothing has guarded.
const mostCellBytes = 32000

// cell keeps a spreadsheet from taking text for a formula.
func cell[S ~string](value S) string {
	text := string(value)
	if len(text) > mostCellBytes {
		text = strings.ToValidUTF8(text[:mostCellBytes], "") + "… (cut short: export JSON Lines for all of it)"
	}
	if first, _ := utf8.DecodeRuneInString(text); strings.ContainsRune(" \t\r\n=+-@＝＋－＠", first) {
		return "'" + text
	}
	return text
}
