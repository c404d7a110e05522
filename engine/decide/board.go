package decide

import (
	"cmp"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

const allMembers = -1

func aboutCard(project events.ProjectName, id events.CardID) events.About {
	about := events.About{Project: project}
	if run, _, opened := id.Step(); opened {
		about.Run = run
	}
	return about
}

func (e *Engine) returnCard(project events.ProjectName, id events.CardID, why string) {
	e.emit(&events.CardReturned{About: aboutCard(project, id), Card: id, Message: why})
}

func (e *Engine) returnCards(d *projections.Dispatch, member int, why string) {
	for _, held := range slices.Clone(d.Holding) {
		if member == allMembers || member == held.Member {
			e.returnCard(held.Project, held.Card, why)
		}
	}
}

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
		e.returnCards(d, request.Member, "its worker exited")
	case hostproto.ActionClaim:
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

// claimFor prefers the worker's own step, then the oldest card in the projects that it works for.
func (e *Engine) claimFor(h *projections.Host, d *projections.Dispatch, request *hostproto.CardRequest) *projections.HeldCard {
	e.workStarted(d, e.now)
	held := &projections.HeldCard{Member: request.Member, Project: d.Project}
	if step := e.state.StepOf(d.ID); step != nil && !step.ClaimBy.IsZero() && step.Claim == nil {
		held.Card = events.StepCardID(step.Run().ID, step.ID)
	} else if card := e.oldestCardFor(h, d, request.Profile); card != nil {
		held.Project, held.Card = card.Project, card.ID
	} else {
		return nil
	}
	about := aboutCard(held.Project, held.Card)
	about.Host, about.By = h.ID, h.ID.Actor()
	e.emit(&events.CardClaimed{About: about, Card: held.Card, Worker: events.Worker{Dispatch: d.ID, Member: request.Member}})
	return held
}

func (e *Engine) oldestCardFor(h *projections.Host, d *projections.Dispatch, profile events.ProfileName) (oldest *projections.Card) {
	offer, offered := h.Offered(events.WorkProfile, profile)
	if !offered || h.Drained != nil || h.Unassigned(offer) {
		return nil
	}
	fits := func(wanted events.ProfileName, repo events.RepoName) bool {
		return (wanted == "" || wanted == profile) && (repo == "" || h.HasCheckout(repo))
	}
	for _, project := range h.Projects {
		if d.HostSchedule == "" && project != d.Project || !offer.Allows(project) {
			continue
		}
		if card := e.state.Projects[project].OldestOpenCard(fits); card != nil && (oldest == nil || card.Order < oldest.Order) {
			oldest = card
		}
	}
	return oldest
}

func (e *Engine) describeCard(held *projections.HeldCard) *hostproto.ClaimedCard {
	claimed := &hostproto.ClaimedCard{ID: held.Card, Project: held.Project}
	if step := e.state.StepOfCard(held.Card); step != nil {
		run := step.Run()
		claimed.CardSpec, claimed.Run, claimed.Step, claimed.Inputs = run.Card(step).CardSpec, run.ID, step.ID, inputsOf(step)
	} else {
		claimed.CardSpec = e.state.Projects[held.Project].Cards[held.Card].CardSpec
	}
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
	closed := &events.CardClosed{About: aboutCard(held.Project, held.Card), Card: held.Card, Status: events.CardDone, Message: events.Clip(request.Message), Output: output}
	closed.Host, closed.By = h.ID, h.ID.Actor()
	ending := events.Ending{Status: events.Succeeded, Message: closed.Message}
	if request.Action == hostproto.ActionFail {
		closed.Status, ending = events.CardFailed, failure(events.CardWasFailed, "%s", cmp.Or(closed.Message, "its worker failed the card"))
	}
	e.emit(closed)
	if step := e.state.StepOfCard(held.Card); step != nil {
		// The worker lives on to drain the board, so its dispatch does too.
		e.endAttempt(step, &events.StepFinished{OfDispatch: step.Of(), Ending: ending, Result: events.Result{Output: output}})
	}
	return nil
}
