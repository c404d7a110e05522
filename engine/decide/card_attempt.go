package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// aboutCard names the run whose step opened the card, or else the run of its project that is working on it.
func (e *Engine) aboutCard(project events.ProjectName, id events.CardID) events.About {
	about := events.About{Project: project}
	if run, _, opened := id.Step(); opened {
		about.Run = run
	} else if card := e.state.Projects[project].Cards[id]; card != nil && card.Claim != nil {
		about.Run = e.runIn(project, card.Claim.Worker.Dispatch)
	}
	return about
}

// runIn is empty for a run of another project, as that of a host schedule may be.
func (e *Engine) runIn(project events.ProjectName, dispatch events.DispatchID) events.RunID {
	if id, _ := dispatch.Parts(); e.state.Runs[id] != nil && e.state.Runs[id].Project == project {
		return id
	}
	return ""
}

// beginAttempt records a claim of one of people's cards.
func (e *Engine) beginAttempt(claimed *events.CardClaimed) {
	p := e.state.Projects[claimed.Project]
	claimed.DayEnds = e.budgetDayEnds(p)
	e.emit(claimed)
	e.checkBudget(p)
}

// closeCard records the end of a card of either kind, with its cost and its alert.
func (e *Engine) closeCard(closed *events.CardClosed) {
	p := e.state.Projects[closed.Project]
	card := p.Cards[closed.Card]
	e.reportCost(&events.CostReported{About: closed.About, Card: closed.Card}, closed.Output.ReportedCost(), &closed.Message)
	e.recordClose(card, closed)
}

// recordClose is closeCard for a cost that has been counted. The card is nil if it is a step's.
func (e *Engine) recordClose(card *projections.Card, closed *events.CardClosed) {
	if closed.Status == events.CardFailed {
		closed.Reason = cmp.Or(closed.Reason, events.CardWasFailed)
	}
	if card == nil {
		e.emit(closed)
		return
	}
	claim := card.Claim
	e.emit(closed)
	e.closedCards.add(card.ID, e.state.Position.Seq)
	if closed.Status == events.CardFailed {
		e.alertOnCard(card, closed, claim)
	}
}

// spends reports whether an attempt that ended for this reason counts toward max_attempts.
func spends(reason events.Reason) bool {
	return !slices.Contains([]events.Reason{events.Cancelled, events.Replaced, events.RunEnded, events.DeferredCapacity}, reason)
}

// releaseCard ends an attempt whose holder did not close the card.
func (e *Engine) releaseCard(project events.ProjectName, id events.CardID, why events.Ending, result events.AttemptResult) {
	p := e.state.Projects[project]
	card, about, spent := p.Cards[id], e.aboutCard(project, id), spends(why.Reason)
	freeFetch := card != nil && why.Reason == events.FetchFailed && card.FailedFetches < events.MaxFreeFetches
	spent = spent && !freeFetch
	closed := &events.CardClosed{About: about, Card: id, Status: events.CardFailed, Reason: why.Reason, Message: why.Message, AttemptResult: result}
	switch {
	case card == nil && spent && why.Reason != events.HostLost:
		e.recordClose(nil, closed)
	case card != nil && card.CancelledBy != "":
		closed.Status, closed.Reason, closed.Message = events.CardCancelled, events.Cancelled, "cancelled by "+string(card.CancelledBy)
		e.recordClose(card, closed)
	case card != nil && spent && card.Failures+1 >= card.AttemptLimit():
		closed.Message = fmt.Sprintf("attempt %d of %d failed: %s", card.Failures+1, card.AttemptLimit(), why.Message)
		e.recordClose(card, closed)
	default:
		returned := &events.CardReturned{About: about, Card: id, Reason: why.Reason, Message: why.Message, Spent: spent && card != nil, AttemptResult: result}
		if returned.Spent || freeFetch {
			if delay := card.RetryDelay(card.Failures+card.FailedFetches+1, why.Reason); delay > 0 {
				returned.RetryAt = e.now.Add(delay)
			}
		}
		e.emit(returned)
		e.checkBudget(p)
	}
}

// releaseCards is for workers of which nothing more will be heard.
func (e *Engine) releaseCards(d *projections.Dispatch, why events.Ending) {
	for _, held := range slices.Clone(d.Holding) {
		e.releaseCard(held.Project, held.Card, why, events.AttemptResult{})
	}
}

func noRoom(message string) events.Ending { return failure(events.DeferredCapacity, "%s", message) }

func leftForRoom(exitCode *int) bool { return exitCode != nil && *exitCode == hostproto.NoRoomExitCode }

// workerExited releases the card that a board worker still held.
func (e *Engine) workerExited(held projections.HeldCard, worker hostproto.WorkerEnded, logTo *int64) {
	why := failure(cmp.Or(tidyReason(worker.Reason), events.ExitCode), "its worker failed: %s", cmp.Or(events.Clip(worker.Message), "no reason was given"))
	switch {
	case worker.Reason == events.Cancelled:
		why.Message = "its worker was stopped"
	case worker.FetchFailed:
		why.Reason = events.FetchFailed
	case worker.Reason != events.Timeout && leftForRoom(worker.ExitCode):
		why = noRoom("its worker left it for lack of room")
	case worker.Status == events.Succeeded:
		why = failure(events.CardAbandoned, "its worker exited without closing the card")
	}
	e.releaseCard(held.Project, held.Card, why, events.AttemptResult{LogTo: logTo, ExitCode: worker.ExitCode, Worktree: worker.Worktree.Bounded()})
}

// logOffset is nil for a host that does not mark its output.
func logOffset(h *projections.Host, offset int64) *int64 {
	if h.Offer == nil || h.Offer.Level < events.CardLevel {
		return nil
	}
	return new(max(0, offset))
}

// endCards settles the cards that a dispatch still held at its end. Its step may be nil.
func (e *Engine) endCards(h *projections.Host, d *projections.Dispatch, step *projections.Step, ended hostproto.WorkEnded) {
	for _, held := range slices.Clone(d.Holding) {
		if step != nil && step.Run().CardID == held.Card && step.ClaimBy.IsZero() {
			e.commandExited(step.Run(), held, ended)
			continue
		}
		worker := hostproto.WorkerEnded{Ending: ended.Ending, ExitCode: ended.ExitCode, FetchFailed: ended.FetchFailed}
		if at := slices.IndexFunc(ended.Workers, func(w hostproto.WorkerEnded) bool { return w.Member == held.Member }); at >= 0 {
			worker = ended.Workers[at]
		}
		if step != nil && step.Stopped() && worker.Status == events.Succeeded {
			worker.Ending = events.Ending{Status: events.Failed, Reason: events.Cancelled}
		}
		e.workerExited(held, worker, logOffset(h, ended.LogBytes))
	}
}

// wakeCard ends a backoff or a lease.
func (e *Engine) wakeCard(card *projections.Card) {
	if card.Claim == nil {
		e.emit(&events.CardReady{About: events.About{Project: card.Project}, Card: card.ID})
		return
	}
	if step := e.state.StepOf(card.Claim.Worker.Dispatch); step != nil && card.StartedRun != "" {
		e.lose(step, "was silent until the card's lease ran out")
		return
	}
	e.releaseCard(card.Project, card.ID, failure(events.LeaseLost, "the lease of %s ran out", card.Claim.By), events.AttemptResult{})
}

// stopWorker asks a host to end the work on a cancelled card.
func (e *Engine) stopWorker(card *projections.Card) {
	h := e.state.Hosts[card.Claim.Host]
	d := h.Work[card.Claim.Worker.Dispatch]
	switch {
	case h.Offer.Level >= events.CardLevel:
		e.sendWorkerStops(h, d)
	case !d.Stopping:
		// An older host can only stop all the workers of a dispatch.
		e.emit(&events.DispatchStopping{OfDispatch: ofDispatch(h, d)})
		e.sendStop(h, d.ID)
	}
}

func (e *Engine) sendWorkerStops(h *projections.Host, d *projections.Dispatch) {
	for _, held := range d.Cancelled {
		if !slices.Contains(e.contactWith(h).left[d.ID], held.Member) {
			order := e.orderTo(h, smallBytes)
			order.WorkerStops = append(order.WorkerStops, hostproto.WorkerStop{Worker: events.Worker{Dispatch: d.ID, Member: held.Member}, Card: held.Card})
		}
	}
}

// onlyCardsCancelled reports whether the only workers that failed were stopped because their cards were cancelled.
func onlyCardsCancelled(d *projections.Dispatch, ended hostproto.WorkEnded) bool {
	return ended.Reason == events.Cancelled && len(ended.Workers) > 0 && !slices.ContainsFunc(ended.Workers, func(w hostproto.WorkerEnded) bool {
		cancelled := slices.ContainsFunc(d.Cancelled, func(held projections.HeldCard) bool { return held.Member == w.Member })
		return w.Status != events.Succeeded && (!cancelled || w.Reason != events.Cancelled)
	})
}

// withOwnCard adds to the end of a step's workers how its own card ended.
func withOwnCard(ended hostproto.WorkEnded, closed *projections.ClosedCard) hostproto.WorkEnded {
	if ended.Status == events.Succeeded || ended.Reason == events.ExitCode && leftForRoom(ended.ExitCode) {
		ended.Ending = events.Ending{Status: events.Succeeded, Message: cmp.Or(closed.Message, ended.Message)}
		if closed.Status != events.CardDone {
			ended.Ending = failure(events.CardWasFailed, "%s", cmp.Or(closed.Message, "its worker failed the card"))
		}
	}
	ended.Output, ended.Worktree = cmp.Or(closed.Output, ended.Output), cmp.Or(closed.Worktree, ended.Worktree)
	return ended
}
