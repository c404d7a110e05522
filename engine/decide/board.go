package decide

import (
	"cmp"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

func (e *Engine) answerWorker(h *projections.Host, d *projections.Dispatch, request *hostproto.CardRequest) hostproto.CardAnswer {
	answer := hostproto.CardAnswer{Ticket: request.Ticket}
	if d == nil || request.Member < 0 {
		answer.Problem = events.Problemf(events.Conflict, "", "the engine has no record of this worker, or has given up on it").Try("exit")
		return answer
	}
	var held *projections.HeldCard
	if at := slices.IndexFunc(d.Holding, func(c projections.HeldCard) bool { return c.Member == request.Member }); at >= 0 {
		held = new(d.Holding[at])
	}
	switch request.Action {
	case hostproto.ActionLeave:
		e.workerLeft(h, d, held, request)
	case hostproto.ActionClaim:
		e.workStarted(d, e.now)
		if held == nil && !d.Stopping {
			held = e.claimFor(h, d, request)
		}
		if held != nil {
			answer.Card = e.describeCard(held)
		}
	case hostproto.ActionDone, hostproto.ActionFail:
		answer.Problem = e.closeFor(h, held, request)
	default:
		answer.Problem = events.Problemf(events.Invalid, "action", "%.40q is not known to this server", request.Action).Try("upgrade the servers")
	}
	return answer
}

func (e *Engine) workerLeft(h *projections.Host, d *projections.Dispatch, held *projections.HeldCard, request *hostproto.CardRequest) {
	if left := e.contactWith(h).left; len(d.Cancelled) > 0 && !slices.Contains(left[d.ID], request.Member) {
		left[d.ID] = append(left[d.ID], request.Member)
	}
	switch {
	case held == nil:
	case request.Ended != nil:
		e.workerExited(*held, *request.Ended, nil)
	case h.Offer.Level >= events.CardLevel:
		e.releaseCard(held.Project, held.Card, failure(events.Cancelled, "its worker handed it back"), events.AttemptResult{})
	default:
		e.releaseCard(held.Project, held.Card, failure(events.CardAbandoned, "its worker exited without closing the card"), events.AttemptResult{})
	}
}

// claimFor prefers the worker's own step, then the next card in the projects that it works for.
func (e *Engine) claimFor(h *projections.Host, d *projections.Dispatch, request *hostproto.CardRequest) *projections.HeldCard {
	claimed := &events.CardClaimed{About: events.About{Host: h.ID, By: h.ID.Actor()}, Worker: events.Worker{Dispatch: d.ID, Member: request.Member}}
	if step := e.state.StepOf(d.ID); step != nil && !step.ClaimBy.IsZero() && step.Claim == nil && step.Run().CardID == "" {
		claimed.Project, claimed.Run, claimed.Card = d.Project, step.Run().ID, events.StepCardID(step.Run().ID, step.ID)
		e.emit(claimed)
	} else if card := e.nextCardFor(h, d, request.Profile); card != nil {
		claimed.Project, claimed.Run, claimed.Card, claimed.LogFrom = card.Project, e.runIn(card.Project, d.ID), card.ID, max(0, request.LogOffset)
		e.beginAttempt(claimed)
	} else {
		return nil
	}
	return &projections.HeldCard{Member: request.Member, Project: claimed.Project, Card: claimed.Card}
}

// nextCardFor compares projects by age alone, so that one project's priorities do not hold up another's cards.
func (e *Engine) nextCardFor(h *projections.Host, d *projections.Dispatch, profile events.ProfileName) (next *projections.Card) {
	offer, offered := h.Offered(events.WorkProfile, profile)
	if !offered || h.Drained != nil {
		return nil
	}
	fits := func(group projections.CardGroup) bool {
		return (group.Profile == "" || group.Profile == profile) && (group.Repo == "" || h.HasCheckout(group.Repo))
	}
	for _, name := range h.Projects {
		p := e.state.Projects[name]
		if d.HostSchedule == "" && name != d.Project || !h.Takes(name, offer) || p.Exhausted != nil {
			continue
		}
		if card := p.NextOpenCard(fits); card != nil && (next == nil || card.Order < next.Order) {
			next = card
		}
	}
	return next
}

func claimedCard(card *projections.Card) *hostproto.ClaimedCard {
	return &hostproto.ClaimedCard{ID: card.ID, Project: card.Project, CardSpec: card.CardSpec, Attempt: card.Claims}
}

func (e *Engine) describeCard(held *projections.HeldCard) *hostproto.ClaimedCard {
	step := e.state.StepOfCard(held.Card)
	if step == nil {
		return claimedCard(e.state.Projects[held.Project].Cards[held.Card])
	}
	claimed := claimedCard(step.Run().Card(step))
	claimed.Run, claimed.Step, claimed.Inputs, claimed.Attempt = step.Run().ID, step.ID, inputsOf(step), step.Attempt
	return claimed
}

func (e *Engine) closeFor(h *projections.Host, held *projections.HeldCard, request *hostproto.CardRequest) *events.Problem {
	if held == nil || request.Card != "" && request.Card != held.Card {
		return events.Problemf(events.Conflict, "", "this worker does not hold %s", cmp.Or(events.Clip(string(request.Card)), "a card")).
			Try("it was closed or returned meanwhile; claim another")
	}
	output, err := request.Output.Canonical(events.SmallOutputBytes)
	if err != nil {
		return events.Problemf(events.Invalid, "output", "%s", err)
	}
	closed := &events.CardClosed{
		About: e.aboutCard(held.Project, held.Card), Card: held.Card, Status: events.CardDone, Message: events.Clip(request.Message), Output: output,
		AttemptResult: events.AttemptResult{LogTo: logOffset(h, request.LogOffset), Worktree: request.Worktree.Bounded()},
	}
	closed.Host, closed.By = h.ID, h.ID.Actor()
	if request.Action == hostproto.ActionFail {
		closed.Status = events.CardFailed
	}
	e.closeCard(closed)
	return nil
}
