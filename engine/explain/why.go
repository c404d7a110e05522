package explain

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Why explains a schedule's occurrence, a host schedule's tick or a run. It reads indexes
// and the few commits that they point to, so its time does not grow with the journal.
func (x Explainer) Why(ctx context.Context, project events.ProjectName, q wire.WhyQuery) (wire.Story, error) {
	t, err := x.newTeller(ctx, project)
	if err != nil {
		return wire.Story{}, err
	}
	name := strings.TrimSpace(q.Name)
	if run := t.run(events.RunID(name)); run != nil {
		t.tellAttempts(run)
		return t.story, t.err
	}
	told := t.tellSchedule(events.ScheduleName(strings.ToLower(name)), q.At) || t.tellHostSchedule(name, q.At)
	if !told && t.err == nil {
		// The start of a run's id comes last, since it could be a name.
		run, err := t.view.Run(ctx, project, events.RunID(name))
		if wire.Is(err, events.NotFound) {
			err = events.Problemf(events.NotFound, "", "project %s has no schedule, host schedule or run called %.100q", project, name).
				Try("give a schedule's name, a run's id, or HOST/PROFILE for a host schedule")
		}
		if t.fail(err); run != nil {
			t.tellAttempts(run)
		}
	}
	if t.story.Run == "" {
		slices.SortStableFunc(t.story.Lines, func(a, b wire.StoryLine) int { return a.At.Compare(b.At) })
	}
	return t.story, t.err
}

// teller writes one story. It keeps its first error, and after one every lookup finds nothing.
type teller struct {
	ctx     context.Context
	view    history.View
	project events.ProjectName
	now     time.Time
	story   wire.Story
	err     error
}

func (x Explainer) newTeller(ctx context.Context, project events.ProjectName) (*teller, error) {
	t := &teller{ctx: ctx, view: x.view, project: project, story: wire.Story{Lines: []wire.StoryLine{}}}
	t.look(func(s *projections.State, _ *projections.Project) {
		// A commit's time can be ahead of this server's clock.
		if t.now = x.now().UTC(); s.Position.At.After(t.now) {
			t.now = s.Position.At
		}
	})
	return t, t.err
}

func (t *teller) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *teller) look(read func(*projections.State, *projections.Project)) {
	if t.err != nil {
		return
	}
	t.fail(t.view.Look(t.ctx, func(s *projections.State) {
		if p := s.Projects[t.project]; p != nil {
			read(s, p)
		} else {
			t.fail(NoProject(t.project))
		}
	}))
}

func (t *teller) trail(q history.TrailQuery) []events.Entry {
	if t.err != nil {
		return nil
	}
	entries, err := t.view.History.Trail(t.ctx, q)
	t.fail(err)
	return entries
}

// last returns a subject's latest entry of these types, up to and including a commit, or nil.
func (t *teller) last(subject history.Subject, seq uint64, types ...events.Type) *events.Entry {
	return only(t.trail(history.TrailQuery{Subject: subject, Types: types, Before: seq + 1, Limit: 1}))
}

// next returns a subject's first entry of these types after a commit, or nil.
func (t *teller) next(subject history.Subject, seq uint64, types ...events.Type) *events.Entry {
	return only(t.following(subject, seq, 1, types...))
}

func (t *teller) following(subject history.Subject, seq uint64, most int, types ...events.Type) []events.Entry {
	return t.trail(history.TrailQuery{Subject: subject, Types: types, After: seq, Limit: most, Oldest: true})
}

func only[T any](found []T) *T {
	if len(found) == 0 {
		return nil
	}
	return &found[0]
}

// first returns the first entry whose event is an E that fits, with that event, or two nils.
func first[E events.Event](entries []events.Entry, fits func(E) bool) (entry *events.Entry, event E) {
	at := slices.IndexFunc(entries, func(e events.Entry) bool { event, is := e.Event.(E); return is && fits(event) })
	if at < 0 {
		return nil, event
	}
	return &entries[at], entries[at].Event.(E)
}

// lastBy is the last commit made by a time, and its own time.
func (t *teller) lastBy(when time.Time) (uint64, time.Time) {
	seq, at, err := t.view.History.LastBy(t.ctx, when)
	t.fail(err)
	return seq, at
}

func (t *teller) seqAt(when time.Time) uint64 {
	seq, _ := t.lastBy(when)
	return seq
}

// run returns nil for a run of another project too.
func (t *teller) run(id events.RunID) *projections.Run {
	run, err := t.view.FindRun(t.ctx, id)
	if t.fail(err); run == nil || run.Project != t.project {
		return nil
	}
	return run
}

// latestRun returns the last run that a query matches and that began by a time, or nil.
func (t *teller) latestRun(q history.RunQuery, by time.Time) *projections.Run {
	q.Project, q.Before, q.Limit = t.project, projections.RunCursor{CreatedAt: by.Add(1)}, 1
	runs, _, err := t.view.Runs(t.ctx, q)
	t.fail(err)
	return wire.OrZero(only(runs))
}

// line adds to the story. What it returns is good until the next line.
func (t *teller) line(when time.Time, commit uint64, text string) *wire.StoryLine {
	t.story.Lines = append(t.story.Lines, wire.StoryLine{At: when, Commit: commit, Text: text})
	return &t.story.Lines[len(t.story.Lines)-1]
}

// quote adds an event to the story, if there is one.
func (t *teller) quote(entry *events.Entry) {
	if entry != nil {
		t.line(entry.At, entry.Commit, Sentence(entry.Event))
	}
}

// mention adds a run in one line, if there is one.
func (t *teller) mention(run *projections.Run) {
	if run != nil {
		t.line(run.CreatedAt, wire.OrZero(only(run.Commits)), t.verdict(run)).Run = run.ID
	}
}

// conclude adds a sentence to the summary.
func (t *teller) conclude(format string, args ...any) {
	t.story.Summary = strings.TrimSpace(t.story.Summary + " " + say(format, args...))
}

func (t *teller) atPresent(format string, args ...any) {
	t.story.Now = append(t.story.Now, say(format, args...))
}
