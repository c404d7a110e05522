package projections

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/parallel"
)

// Load reads the parts of a snapshot, joined.
func Load(r io.Reader) (*State, error) {
	loading := loader{State: New(), scripts: map[events.Digest]*Script{}}
	for rec, err := range parallel.Map(linesOf(r), func(storedLine) int { return 1 }, loading.decode) {
		if err != nil {
			return nil, err
		}
		if err := loading.take(&rec.record); err != nil {
			return nil, rec.line.fault(err)
		}
		if rec.End {
			return loading.State, nil
		}
	}
	return nil, fmt.Errorf("snapshot: %w", io.ErrUnexpectedEOF)
}

type lineNumber int

func (n lineNumber) fault(err error) error { return fmt.Errorf("snapshot line %d: %w", n, err) }

type storedLine struct {
	number lineNumber
	text   []byte
}

type numberedRecord struct {
	record
	line lineNumber
}

func linesOf(r io.Reader) iter.Seq2[storedLine, error] {
	return func(yield func(storedLine, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 1<<16), math.MaxInt)
		number := lineNumber(1)
		for ; lines.Scan(); number++ {
			if !yield(storedLine{number, bytes.Clone(lines.Bytes())}, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(storedLine{}, number.fault(err))
		}
	}
}

// decode runs on any core. Only the first line touches the state, and nothing is taken before it is done.
func (l *loader) decode(line storedLine) (numberedRecord, error) {
	rec := numberedRecord{line: line.number}
	if line.number == 1 {
		rec.State = l.State
	}
	err := events.Unmarshal(line.text, &rec.record)
	if line.number == 1 && rec.Format != SnapshotFormat && (err == nil || rec.Format != 0) {
		err = fmt.Errorf("its format is %d, and this version of Belfry reads %d", rec.Format, SnapshotFormat)
	}
	if err == nil && rec.Schedule != nil && (rec.Schedule.Routine == nil || rec.Schedule.Policy == nil) {
		err = errors.New("a schedule lacks its definition")
	}
	if err != nil {
		return rec, line.number.fault(err)
	}
	return rec, nil
}

type loader struct {
	*State
	scripts map[events.Digest]*Script
	runs    []*Run
}

func (l *loader) take(rec *record) error {
	switch {
	case rec.Schedule != nil:
		return with(l.Projects[rec.Schedule.Project], "project", rec.Schedule.Project, func(p *Project) { l.adoptSchedule(p, rec.Schedule) })
	case rec.Run != nil:
		l.runs = append(l.runs, rec.Run)
		return with(l.Projects[rec.Run.Project], "project", rec.Run.Project, func(p *Project) { rec.Run.project = p })
	case rec.Script != nil:
		l.scripts[rec.Script.Version] = rec.Script
	case rec.State != nil:
		for _, p := range l.Projects {
			l.adoptProject(p)
		}
		for _, h := range l.Hosts {
			l.adoptHost(h)
		}
	case rec.End:
		l.adoptRuns()
	}
	return nil
}

// adoptRuns comes last, because a run may be written before its schedule.
func (l *loader) adoptRuns() {
	for _, run := range l.runs {
		if schedule := run.project.Schedule(run.Schedule); schedule != nil && schedule.ID == run.ScheduleID {
			run.schedule = schedule
		}
		for _, step := range run.Steps {
			step.script = l.scripts[step.ScriptVersion]
		}
		l.adoptRun(run)
	}
}
