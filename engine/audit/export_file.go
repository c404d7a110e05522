package audit

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// ExportFormat is the version of a whole export's layout.
const ExportFormat = 1

// A whole export is JSON Lines: an opening, then for a trimmed journal its base
// snapshot in parts, then the journal's messages exactly as they are stored.
type opening struct {
	Format int `json:"export"`
	// Head is where the export ends, so that one that was cut short can be told.
	Head events.Head `json:"head"`
}

type basePart struct {
	Data []byte `json:"base"`
}

// WriteLine writes a value as a line of JSON.
func WriteLine[T any](w io.Writer, value T) error {
	line, err := events.Marshal(value)
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

type baseWriter struct{ io.Writer }

func (w baseWriter) Write(data []byte) (int, error) {
	return len(data), WriteLine(w.Writer, basePart{data})
}

func (a *Auditor) exportWhole(ctx context.Context, w io.Writer) error {
	head, err := a.head(ctx)
	if err != nil {
		return err
	}
	var from events.Head
	base, err := a.journal.Base(ctx)
	if err == nil {
		defer base.Close()
		from = base.Head
		if head.Seq != 0 && from.Seq > head.Seq {
			head = from
		}
	} else if !errors.Is(err, journal.ErrNoSnapshot) {
		return err
	}
	err = WriteLine(w, opening{ExportFormat, head})
	if err == nil && base != nil {
		err = base.Copy(baseWriter{w})
	}
	if err != nil || head.Seq != 0 && from.Seq == head.Seq {
		return err
	}
	seq := from.Seq
	for raw, err := range a.journal.Messages(ctx, from.Seq) {
		if err == nil {
			_, err = w.Write(raw)
		}
		seq++
		if err != nil || seq == head.Seq {
			return err
		}
		a.report(seq, head.Seq)
	}
	return nil
}

// export reads a whole export. Reading its base and then its messages takes one pass, so that much works on a stream.
type export struct {
	opening
	open func() (io.ReadCloser, error)
	file io.ReadCloser
	// lines is nil unless it stands just after the opening or the base.
	lines    *bufio.Reader
	pastBase bool
}

var errNotExport = errors.New("it is neither a whole export nor a whole backup; make one with `belfry audit export` and no filter, or with `belfry backup`")

func openExport(open func() (io.ReadCloser, error)) (*export, error) {
	e := &export{open: open}
	if err := e.start(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *export) Close() error {
	file := e.file
	e.file, e.lines = nil, nil
	if file == nil {
		return nil
	}
	return file.Close()
}

func startsWith(lines *bufio.Reader, field string) bool {
	for {
		// What an editor or a transfer may add.
		r, _, err := lines.ReadRune()
		if err != nil {
			return false
		}
		if r != '\ufeff' && r != '\r' && r != '\n' {
			_ = lines.UnreadRune() // It was just read.
			break
		}
	}
	start, _ := lines.Peek(len(field) + len(`{"":`))
	return string(start) == `{"`+field+`":`
}

func (e *export) start() (err error) {
	e.Close()
	e.file, err = e.open()
	if err != nil {
		return err
	}
	e.lines, e.pastBase = bufio.NewReaderSize(e.file, 256<<10), false
	if startsWith(e.lines, "journal") {
		return nil // The messages alone, as a backup holds them.
	}
	if !startsWith(e.lines, "export") {
		return errNotExport
	}
	line, _ := e.lines.ReadSlice('\n')
	err = events.Unmarshal(line, &e.opening)
	switch {
	case e.Format > ExportFormat:
		return &journal.NewerFormatError{What: "export", Found: e.Format, Known: ExportFormat}
	case err != nil || e.Format < 1:
		return errNotExport
	}
	return nil
}

// baseReader joins the parts of the base snapshot.
type baseReader struct {
	lines *bufio.Reader
	part  bytes.Reader
}

func (r *baseReader) Read(p []byte) (int, error) {
	for r.part.Len() == 0 {
		if !startsWith(r.lines, "base") {
			return 0, io.EOF
		}
		var part basePart
		line, _ := r.lines.ReadBytes('\n') // A line that was cut short does not decode.
		if err := events.Unmarshal(line, &part); err != nil {
			return 0, fmt.Errorf("the export's base snapshot is unreadable: %w", err)
		}
		r.part.Reset(part.Data)
	}
	return r.part.Read(p)
}

func (e *export) Base(context.Context) (*journal.Snapshot, error) {
	if e.lines == nil || e.pastBase {
		if err := e.start(); err != nil {
			return nil, err
		}
	}
	if !startsWith(e.lines, "base") {
		return nil, journal.ErrNoSnapshot
	}
	e.pastBase = true
	return journal.OpenSnapshot(io.NopCloser(&baseReader{lines: e.lines}))
}

// Messages must be asked for all that follow the base.
func (e *export) Messages(ctx context.Context, after uint64) journal.Messages {
	return func(yield func([]byte, error) bool) {
		var err error
		if e.lines == nil {
			err = e.start()
		}
		if err == nil {
			_, err = io.Copy(io.Discard, &baseReader{lines: e.lines})
		}
		if err != nil {
			yield(nil, err)
			return
		}
		// This pass takes the file over, so that another can begin meanwhile.
		file, lines := e.file, e.lines
		e.file, e.lines = nil, nil
		defer file.Close()
		for raw, err := range journal.ScanMessages(lines) {
			if err == nil {
				err = ctx.Err()
			}
			after++
			if !yield(raw, err) || err != nil {
				return
			}
		}
		if after < e.Head.Seq {
			yield(nil, &journal.DamageError{Seq: after + 1, Problem: fmt.Sprintf("it is missing; the export was cut short, and should reach commit %d", e.Head.Seq)})
		}
	}
}

// FromStream returns an Auditor that can do one thing with a whole export, as it arrives: Verify it.
func FromStream(r io.Reader) (*Auditor, error) {
	used := false
	source, err := openExport(func() (io.ReadCloser, error) {
		if used {
			return nil, errors.New("a stream can be read only once; save it to a file")
		}
		used = true
		return io.NopCloser(r), nil
	})
	if err != nil {
		return nil, err
	}
	return &Auditor{journal: &forward{Source: source}, file: &file{end: source.Head, closer: source}}, nil
}
