package projections

import (
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Demand is what starting a card of the group asks of a host.
func (g CardGroup) Demand(project events.ProjectName) Demand {
	return Demand{Project: project, Kind: events.WorkProfile, Name: g.Profile, Repo: g.Repo, Card: true}
}

// StartsHeld says why none of the project's cards can start, whatever the hosts can do. It is nil if they can.
func (s *State) StartsHeld(p *Project) *events.Wait {
	switch {
	case p.Exhausted != nil:
		return p.budgetWait()
	case s.Hold != nil:
		return &events.Wait{Reason: events.WaitHold, Message: "firing is held: " + s.Hold.Detail}
	case p.Paused != nil:
		return &events.Wait{Reason: events.SkipProjectPaused, Message: "the project is paused"}
	case !p.HasSlot():
		return &events.Wait{Reason: events.WaitConcurrency, Message: fmt.Sprintf("the project is at its concurrency of %d", p.Settings.Autonomy.Concurrency)}
	}
	return nil
}

func (p *Project) budgetWait() *events.Wait {
	return &events.Wait{Reason: events.OverBudget, Message: p.Exhausted.Message, RetryAt: p.Exhausted.Until}
}

// CardWait says what the open cards of a group wait for.
func (s *State) CardWait(p *Project, group CardGroup, now time.Time) *events.Wait {
	switch held := s.StartsHeld(p); {
	case p.Exhausted != nil || group.Start && held != nil:
		return held
	case !group.Start:
		return s.workerWait(p, group)
	}
	if card := p.placingCards[group].First(); card != nil {
		if step := s.startedStep(card); step != nil && step.Wait != nil {
			return step.Wait
		}
	}
	survey := s.Survey(group.Demand(p.Name))
	chosen, reason := survey.Choose(now, 0)
	if chosen != nil {
		return &events.Wait{Reason: events.DeferredCapacity, Message: "it starts after the work that is ahead of it"}
	}
	return &events.Wait{Reason: reason, Message: survey.Summary(now), PassedOver: survey.Explain(now, events.MaxListedHosts)}
}

// Takes reports whether the host's workers of this profile may claim a project's cards, as far as the host's file goes.
func (h *Host) Takes(project events.ProjectName, offer events.ProfileOffer) bool {
	return h.Serves(project) && offer.Allows(project) && !h.Unassigned(offer)
}

// workerWait describes the host that is closest to claiming a card of the group.
func (s *State) workerWait(p *Project, group CardGroup) *events.Wait {
	const noProfile, noCheckout, offline, drained, idle, working = 0, 1, 2, 3, 4, 5
	closest, wait := noProfile, events.Wait{Reason: events.NoBoardProfile, Message: "no host that serves the project has a board profile, so no worker will claim it"}
	if group.Profile != "" {
		wait.Message = fmt.Sprintf("no host that serves the project has %s as a board profile, so no worker will claim it", group.Profile)
	}
	note := func(rank int, reason events.Reason, format string, args ...any) {
		if rank > closest {
			closest, wait = rank, events.Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}
		}
	}
	for _, h := range s.Fleet {
		if h.Offer == nil {
			continue
		}
		fits := func(offer events.ProfileOffer) bool {
			return offer.Board && (group.Profile == "" || group.Profile == offer.Name) && h.Takes(p.Name, offer)
		}
		switch at := slices.IndexFunc(h.Offer.Profiles, fits); {
		case at < 0:
		case group.Repo != "" && !h.HasCheckout(group.Repo):
			note(noCheckout, events.RepoNotCloned, "%s has board profile %s, but no checkout of %s", h.ID, h.Offer.Profiles[at].Name, group.Repo)
		case !h.Online:
			note(offline, events.HostIsOffline, "%s has board profile %s, but %s", h.ID, h.Offer.Profiles[at].Name, h.Absence())
		case h.Drained != nil:
			note(drained, events.Draining, "%s has board profile %s, but is drained", h.ID, h.Offer.Profiles[at].Name)
		case s.hasWorker(h, p, fits):
			note(working, events.WaitWorker, "board workers are at work on %s, and take cards by priority, then oldest first", h.ID)
		default:
			note(idle, events.NoWorker, "no worker is running; %s can run board profile %s, once a schedule or a run starts it", h.ID, h.Offer.Profiles[at].Name)
		}
	}
	return &wait
}

// hasWorker counts any board crew, as a host does not say who its members are.
func (s *State) hasWorker(h *Host, p *Project, fits func(events.ProfileOffer) bool) bool {
	for _, d := range h.Work {
		if step := s.StepOf(d.ID); step != nil && !d.Stopping && (d.Project == p.Name || d.HostSchedule != "") {
			if offer, _ := h.Offered(step.Work()); fits(offer) || step.Crew != "" && offer.Board {
				return true
			}
		}
	}
	return false
}

// CardRemedy says what a person can do about a card's wait.
func CardRemedy(reason events.Reason) string {
	switch reason {
	case events.OverBudget:
		return BudgetRemedy
	case events.NoBoardProfile:
		return "set board: true on a profile in a host's file, or add the card with --start and --profile"
	case events.NoWorker:
		return "schedule the profile, run it once with `belfry run start --profile NAME`, or add cards with --start"
	}
	if rule := RuleFor(reason); rule != nil {
		return rule.Remedy
	}
	return ""
}

// FailedCard is a card that failed lately and has not been retried.
type FailedCard struct {
	Card    events.CardID `json:"card_id"`
	Message string        `json:"message"`
	At      time.Time     `json:"at"`
}

// failedCardShown is short, since nothing but a retry takes a failed card off the list.
const failedCardShown = 24 * time.Hour

func (s *State) boardNeeds(p *Project, now time.Time) (needs []events.Need) {
	about := events.About{Project: p.Name}
	if over := p.Exhausted; over != nil {
		needs = append(needs, events.Need{Kind: NeedBudget, About: about, Reason: events.OverBudget, Since: over.Since, Message: over.Message, Remedy: BudgetRemedy})
	}
	for _, failed := range slices.Backward(p.FailedCards) {
		if now.Sub(failed.At) < failedCardShown {
			needs = append(needs, events.Need{
				Kind: NeedCardFailed, About: about, Since: failed.At, Message: failed.Message,
				Remedy: fmt.Sprintf("read `belfry card logs %[1]s --project %[2]s`, then `belfry card retry %[1]s --project %[2]s`", failed.Card, p.Name),
			})
		}
	}
	for _, card := range p.NextToStart() {
		wait := s.CardWait(p, card.Group(), now)
		if RuleFor(wait.Reason) != nil && !endsUnaided(wait) {
			needs = append(needs, events.Need{
				Kind: NeedCardWaiting, About: about, Reason: wait.Reason, Since: card.PlacedAt(), Remedy: Remedy(wait.Reason, wait.Hosts),
				Message: fmt.Sprintf("%s to start profile %s: %s", words.Counted(p.cardsToStart[card.Group()].Len(), "card waits", "cards wait"), card.Profile, wait.Message),
			})
		}
	}
	return needs
}
