package history

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// WriteCardLog writes each attempt's part of its worker's output. When that is more than one attempt, a heading
// comes before each. Following goes on until the card has closed, or the one attempt has ended.
func (v View) WriteCardLog(ctx context.Context, w io.Writer, project events.ProjectName, id events.CardID, options LogOptions) error {
	h := v.History
	log := runLog{History: h, w: w, origin: options.Origin}
	for written := 0; ; {
		changed := h.Changed()
		card, err := v.Card(ctx, project, id)
		if err != nil {
			return err
		}
		if card.Run != "" {
			options.Step = card.Step
			return v.WriteLog(ctx, w, project, card.Run, options)
		}
		attempts, over := card.Attempts, !card.ClosedAt.IsZero()
		if options.Attempt > 0 {
			at := slices.IndexFunc(attempts, func(a events.CardAttempt) bool { return a.Number == options.Attempt })
			if at < 0 {
				return events.Problemf(events.NotFound, "attempt", "card %s has no attempt %d on record", id, options.Attempt).Try("leave it out to see every attempt")
			}
			attempts, over = attempts[at:at+1], attempts[at].Status != events.Running
		}
		if err := h.indexAllOutput(ctx); err != nil {
			return err
		}
		log.headings = len(attempts) > 1
		for _, attempt := range attempts {
			if attempt.Number <= written {
				continue
			}
			if err := v.writeAttempt(ctx, &log, project, attempt); err != nil {
				return err
			}
			if attempt.Status != events.Running {
				written, log.sources = attempt.Number, nil
			}
		}
		if over || !options.Follow {
			return nil
		}
		timing.Sleep(h.life, gather)
		if err := h.await(ctx, changed); err != nil {
			return err
		}
	}
}

func (v View) writeAttempt(ctx context.Context, log *runLog, project events.ProjectName, attempt events.CardAttempt) error {
	dispatch := attempt.Worker.Dispatch
	if dispatch == "" {
		return nil
	}
	if log.sources == nil {
		run, err := v.FindRun(ctx, attempt.Run)
		// A host schedule's worker serves several projects, and with no end to this part, the next could be another's.
		if err != nil || attempt.LogTo == nil && (run == nil || run.Project != project) {
			return err
		}
		if run != nil && run.Erased != nil {
			return log.note(erasedNote(run.Erased))
		}
		log.sources = map[events.DispatchID]*source{dispatch: {
			Try: events.Try{Host: attempt.Host, Dispatch: dispatch}, heading: fmt.Sprintf("attempt %d on %s", attempt.Number, attempt.Host), offset: attempt.LogFrom,
		}}
	}
	log.sources[dispatch].attempt = &attempt
	if err := log.writeSources(ctx, true); err != nil || attempt.Status == events.Running {
		return err
	}
	if attempt.LogTo != nil {
		log.sources[dispatch].LogBytes = *attempt.LogTo
	}
	return log.finish()
}
