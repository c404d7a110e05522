package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// stepTimeline shows when each step waited, and when each of its attempts worked.
type stepTimeline struct {
	Lanes []stepLane
	Ticks []tick
}

type stepLane struct {
	ID    events.StepID
	Spans []stepSpan
}

type stepSpan struct {
	from, to  time.Time
	Tone      tone
	Title     string
	At, Width percent
}

// timelineOf is nil unless there are two spans to compare.
func timelineOf(run wire.Run, steps []stepRow, now time.Time) *stepTimeline {
	var chart stepTimeline
	whole, spans := axis{run.CreatedAt, run.CreatedAt.Add(time.Millisecond)}, 0
	for _, step := range steps {
		if step.Review != nil || step.AwaitsApproval() || step.Reason == events.Rejected {
			step.WaitingSince = readyAt(run, step.Step)
		}
		lane := stepLane{step.ID, spansOf(step.Step, now)}
		for _, s := range lane.Spans {
			// A host's clock may be ahead or behind.
			whole = axis{timing.Earliest(whole.from, s.from), timing.Later(whole.to, s.to)}
		}
		if len(lane.Spans) > 0 {
			chart.Lanes, spans = append(chart.Lanes, lane), spans+len(lane.Spans)
		}
	}
	if spans < 2 {
		return nil
	}
	for _, lane := range chart.Lanes {
		for i := range lane.Spans {
			s := &lane.Spans[i]
			s.At, s.Width = whole.at(s.from), max(whole.at(s.to)-whole.at(s.from), 0.3)
		}
	}
	const gaps = 4
	for n := range time.Duration(gaps + 1) {
		since := whole.to.Sub(whole.from) / gaps * n
		chart.Ticks = append(chart.Ticks, tick{At: whole.at(whole.from.Add(since)), Label: words.Duration(since), Minor: n%2 == 1})
	}
	return &chart
}

// spansOf is empty for a step that took no time of this run's: one that is yet to begin, was carried over, or only gathers others.
func spansOf(step wire.Step, now time.Time) (spans []stepSpan) {
	if step.CarriedFrom != "" || step.Expanded {
		return nil
	}
	add := func(is standing, from, to time.Time) {
		if !from.IsZero() {
			to = timing.Later(from, cmp.Or(to, now))
			spans = append(spans, stepSpan{from: from, to: to, Tone: is.Tone, Title: is.Word + ", " + words.Duration(to.Sub(from))})
		}
	}
	add(standing{waiting, "Waited"}, step.WaitingSince, cmp.Or(step.DispatchedAt, step.FinishedAt))
	for i, try := range append(slices.Clip(step.Earlier), step.Try) {
		is := stepStanding(step)
		if i < len(step.Earlier) {
			is = endingStanding(try.Ending)
		}
		if try.Dispatch != "" {
			add(standing{is.Tone, fmt.Sprintf("Attempt %d on %s: %s", i+1, try.Host, is.Word)}, cmp.Or(try.StartedAt, try.DispatchedAt), try.FinishedAt)
		}
	}
	return spans
}

// readyAt is when the last of a step's needs ended. A run has no other record of when an approval was asked for.
func readyAt(run wire.Run, step wire.Step) time.Time {
	ready := run.CreatedAt
	for _, need := range run.Steps {
		if slices.Contains(step.Needs, need.ID) {
			ready = timing.Later(ready, need.FinishedAt)
		}
	}
	return ready
}
