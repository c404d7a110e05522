package projections

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/async"
)

// Load reads the parts of a snapshot, joined.
func Load(r io.Reader) (*State, error) {
	loading := &loader{State: New(), scripts: map[events.Digest]*Script{}, plans: map[events.Digest]*Plan{}}
	number := 0
	for records, err := range async.Map(pagesOf(r), func(p page) int { return p.lines }, loading.decode) {
		if err != nil {
			return nil, err
		}
		for i := range records {
			number++
			if err := loading.take(&records[i]); err != nil {
				return nil, atLine(number, err)
			}
			if records[i].End {
				return loading.State, nil
			}
		}
	}
	return nil, fmt.Errorf("snapshot: %w", io.ErrUnexpectedEOF)
}

func atLine(number int, err error) error { return fmt.Errorf("snapshot line %d: %w", number, err) }

// page is some whole lines of a snapshot, and how many came before them.
type page struct {
	text          *bytes.Buffer
	before, lines int
}

const pageBytes = 256 << 10

// Most of a start goes on collecting garbage, so loading makes little.
var blankPages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func pagesOf(r io.Reader) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		buffered := bufio.NewReader(r)
		for before, ended := 0, false; !ended; {
			text := blankPages.Get().(*bytes.Buffer)
			text.Reset()
			_, err := io.CopyN(text, buffered, pageBytes)
			if err == nil {
				var rest []byte
				rest, err = buffered.ReadBytes('\n')
				text.Write(rest)
			}
			ended = errors.Is(err, io.EOF)
			if err != nil && !ended {
				yield(page{}, fmt.Errorf("snapshot: %w", err))
				return
			}
			next := page{text, before, bytes.Count(text.Bytes(), []byte("\n"))}
			before += next.lines
			if !yield(next, nil) {
				return
			}
		}
	}
}

type loader struct {
	*State
	scripts map[events.Digest]*Script
	plans   map[events.Digest]*Plan
	runs    []*Run
	// compacting guards the state's sharing from the goroutines that decode.
	compacting sync.Mutex
}

// decode runs on any core. Only the first line fills the state, and nothing is taken before it has.
func (l *loader) decode(p page) ([]record, error) {
	defer blankPages.Put(p.text)
	records := make([]record, 0, p.lines)
	var routine Routine
	var policy events.Policy
	for line := range bytes.Lines(p.text.Bytes()) {
		records = append(records, record{})
		rec, number := &records[len(records)-1], p.before+len(records)
		if number == 1 {
			rec.State = l.State
		} else if bytes.HasPrefix(line, []byte(`{"schedule":`)) {
			routine, policy = Routine{Policy: &policy}, events.Policy{}
			rec.Schedule = &Schedule{Routine: &routine}
		}
		err := events.Unmarshal(line, rec)
		if number == 1 && (rec.Format < 1 || rec.Format > SnapshotFormat) && (err == nil || rec.Format != 0) {
			err = fmt.Errorf("its format is %d, and this version of Belfry reads up to %d", rec.Format, SnapshotFormat)
		}
		if err != nil {
			return nil, atLine(number, err)
		}
		if rec.Schedule != nil {
			rec.Schedule.splitBounds()
			l.compacting.Lock()
			l.shared.compact(rec.Schedule)
			l.compacting.Unlock()
		}
	}
	return records, nil
}

func (l *loader) take(rec *record) error {
	switch {
	case rec.Schedule != nil:
		return with(l.Projects[rec.Schedule.Project], "project", rec.Schedule.Project, func(p *Project) { l.adoptSchedule(p, rec.Schedule) })
	case rec.Run != nil:
		l.runs = append(l.runs, rec.Run)
		return with(l.Projects[rec.Run.Project], "project", rec.Run.Project, func(p *Project) { rec.Run.project = p })
	case rec.Card != nil:
		return with(l.Projects[rec.Card.Project], "project", rec.Card.Project, func(p *Project) { l.adoptCard(p, rec.Card) })
	case rec.Script != nil && rec.DraftIn != "":
		return with(l.Projects[rec.DraftIn], "project", rec.DraftIn, func(p *Project) { p.setScript(rec.Script.Name, rec.Script) })
	case rec.Script != nil:
		l.scripts[rec.Script.Version] = rec.Script
	case rec.Plan != nil:
		l.plans[rec.Plan.Version] = rec.Plan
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
		if run.plan == nil {
			run.plan = l.planOf(run)
		}
		l.adoptRun(run)
	}
}

func (l *loader) planOf(run *Run) *Plan {
	if run.Target.Kind == events.TargetProfile {
		return profilePlan(run.Target)
	}
	return l.plans[run.Version]
}
