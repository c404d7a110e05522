package explain

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// Why explains a schedule's occurrence, a host schedule's tick, a run or a card. It reads indexes
// and the few commits that they point to, so its time does not grow with the journal.
func (x Explainer) Why(ctx context.Context, project events.ProjectName, q wire.WhyQuery) (wire.Story, error) {
	return inquire(ctx, x, project, lookups, func(t *inquiry) wire.Story {
		t.story.Lines = []wire.StoryLine{}
		t.tell(strings.TrimSpace(q.Name), q.At)
		for i, line := range t.story.Now {
			t.story.Now[i] = words.InProject(line, project)
		}
		t.admitUnread()
		return t.story
	})
}

func (t *inquiry) tell(name string, asked time.Time) {
	if run := t.run(events.RunID(name)); run != nil {
		t.tellAttempts(run)
		return
	}
	told := t.tellSchedule(events.ScheduleName(strings.ToLower(name)), asked) || t.tellHostSchedule(name, asked) || t.tellCard(name)
	if !told && t.err == nil {
		// The start of a run's id comes last, since it could be a name.
		run, err := t.runStarting(strings.ToLower(name))
		if wire.Is(err, events.NotFound) {
			err = events.Problemf(events.NotFound, "", "project %s has no schedule, host schedule, run or card called %.100q", t.project, name).
				Try("give a schedule's name, a run's id, a card's id or key, or HOST/PROFILE for a host schedule")
		}
		t.fail(err)
		if run != nil {
			t.tellAttempts(run)
		}
	}
	if t.story.Run == "" {
		slices.SortStableFunc(t.story.Lines, func(a, b wire.StoryLine) int { return a.At.Compare(b.At) })
	}
}

// line adds to the story. What it returns is good until the next line.
func (t *inquiry) line(when time.Time, commit uint64, text string) *wire.StoryLine {
	t.story.Lines = append(t.story.Lines, wire.StoryLine{At: when, Commit: commit, Text: text})
	return &t.story.Lines[len(t.story.Lines)-1]
}

// quote adds an event to the story, if there is one.
func (t *inquiry) quote(entry *events.Entry) {
	if entry != nil {
		t.line(entry.At, entry.Commit, Sentence(entry.Event))
	}
}

// mention adds a run in one line, if there is one.
func (t *inquiry) mention(run *projections.Run) {
	if run != nil {
		t.line(run.CreatedAt, wire.OrZero(only(run.Commits)), t.verdict(run)).Run = run.ID
	}
}

// conclude adds a sentence to the summary.
func (t *inquiry) conclude(format string, args ...any) {
	t.story.Summary = strings.TrimSpace(t.story.Summary + " " + say(format, args...))
}

func (t *inquiry) atPresent(format string, args ...any) {
	t.story.Now = append(t.story.Now, say(format, args...))
}
