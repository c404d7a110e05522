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
func Load(r io.Reader) (*State, error) { return LoadWithout(r, nil) }

// TextDropper takes from scripts and cards the text that a reader of a snapshot has no use for.
type TextDropper interface {
	DropScript(*Script)
	DropCard(*Card)
}

// LoadWithout is Load, and passes each script and card to drop as it is read, so that their text is never all in memory.
func LoadWithout(r io.Reader, drop TextDropper) (*State, error) {
	loading := &loader{State: New(), drop: drop, scripts: map[events.Digest]*Script{}, plans: map[events.Digest]*Plan{}}
	number := 0
	for records, err := range async.Map(pagesOf(r), page.weight, loading.decode) {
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

// weight counts bytes too, or a snapshot of a few long lines would all be read ahead.
func (p page) weight() int { return p.lines + p.text.Len()>>9 }

// Most of a start goes on collecting garbage, so loading makes little.
var blankPages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func pagesOf(r io.Reader) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		buffered := bufio.NewReader(r)
		for before, ended := 0, false; !ended; {
			text := blankPages.Get().(*bytes.Buffer)
			text.Reset()
			_, err := io.CopyN(text, buffered, pageBytes)
			for more := err == nil; more; more = errors.Is(err, bufio.ErrBufferFull) {
				var rest []byte
				rest, err = buffered.ReadSlice('\n')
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
	drop    TextDropper
	scripts map[events.Digest]*Script
	plans   map[events.Digest]*Plan
	runs    []*Run
	// compacting guards the state's sharing from the goroutines that decode.
	compacting sync.Mutex
}

// decode runs on any core. Only the first line fills the state, and nothing is taken before it has.
func (l *loader) decode(p page) ([]record, error) {
	if p.text.Cap() <= 4*pageBytes {
		defer blankPages.Put(p.text)
	}
	records := make([]record, 0, p.lines)
	var routine Routine
	for line := range bytes.Lines(p.text.Bytes()) {
		records = append(records, record{})
		rec, number := &records[len(records)-1], p.before+len(records)
		var err error
		switch {
		case number == 1:
			err = l.decodeState(line, rec)
		case bytes.HasPrefix(line, []byte(`{"schedule":`)):
			routine = Routine{}
			rec.Schedule = &Schedule{Routine: &routine}
			err = l.decodeSchedule(line, rec.Schedule)
		default:
			err = events.Unmarshal(line, rec)
		}
		if err != nil {
			return nil, atLine(number, err)
		}
		if l.drop != nil && rec.Script != nil {
			l.drop.DropScript(rec.Script)
		}
		if l.drop != nil && rec.Card != nil {
			l.drop.DropCard(rec.Card)
		}
	}
	return records, nil
}

func (l *loader) decodeState(line []byte, rec *record) error {
	rec.State = l.State
	err := events.Unmarshal(line, rec)
	if (rec.Format < 1 || rec.Format > SnapshotFormat) && (err == nil || rec.Format != 0) {
		return fmt.Errorf("its format is %d, and this version of Belfry reads up to %d", rec.Format, SnapshotFormat)
	}
	return err
}

// decodeSchedule decodes only a policy that it has not met, since the shared ones are found by their text.
func (l *loader) decodeSchedule(line []byte, schedule *Schedule) error {
	var rec struct {
		Schedule struct {
			*Schedule
			Policy events.JSON `json:"policy"`
		} `json:"schedule"`
	}
	rec.Schedule.Schedule = schedule
	if err := events.Unmarshal(line, &rec); err != nil {
		return err
	}
	l.compacting.Lock()
	schedule.Policy = l.shared.policies[string(rec.Schedule.Policy)]
	l.compacting.Unlock()
	if schedule.Policy == nil {
		schedule.Policy = new(events.Policy)
		if err := events.Unmarshal([]byte(rec.Schedule.Policy), schedule.Policy); err != nil {
			return err
		}
		schedule.splitBounds()
	}
	l.compacting.Lock()
	defer l.compacting.Unlock()
	l.shared.compact(schedule)
	return nil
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
