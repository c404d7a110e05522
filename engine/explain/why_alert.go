package explain

import (
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections/history"
)

// deliveries says what became of an alert.
func (t *inquiry) deliveries(raised events.Entry, e *events.AlertRaised) (details []string) {
	subject := history.OfProject(e.Project)
	if e.Silence != "" {
		return []string{t.silenced(subject, raised, e.Silence)}
	}
	if e.GroupAt.IsZero() {
		return []string{"Nobody was told: the project's settings send no such alert anywhere."}
	}
	groupings := slices.DeleteFunc(t.following(subject, raised.Commit-1, 300, "alert.grouped"), func(g events.Entry) bool { return g.Compare(raised) < 0 })
	routes := e.To
	if len(routes) == 0 {
		routes = []events.AlertRoute{{GroupAt: e.GroupAt}} // An earlier release grouped for all receivers at once.
	}
	for _, route := range routes {
		entry, grouped := first(groupings, func(g *events.AlertsGrouped) bool { return g.Receiver == route.Receiver })
		switch {
		case entry != nil:
			for _, notice := range grouped.Notices {
				if route.Receiver != "" || notice.Sink.Wants(e.Kind, nil) {
					details = append(details, t.delivery(subject, entry.Commit, notice))
				}
			}
		case t.now.Sub(route.GroupAt) > time.Minute:
			details = append(details, say("No notice was made of it%s", after(" for ", spoken(route.Receiver))))
		case len(routes) > 1:
			details = append(details, say("It goes out to %s at %s", spoken(route.Receiver), words.Clock(route.GroupAt)))
		default:
			details = append(details, say("It goes out at %s, with any others", words.Clock(route.GroupAt)))
		}
	}
	return details
}

func spoken(receiver events.Receiver) string { return strings.Replace(string(receiver), ":", " ", 1) }

func (t *inquiry) delivery(subject history.Subject, grouped uint64, notice events.Notice) string {
	answers, sink := t.following(subject, grouped-1, 300, "alert.answered"), spoken(notice.Sink.Receiver())
	slices.Reverse(answers)
	entry, answer := first(answers, func(a *events.NoticeAnswered) bool { return a.Notice == notice.ID })
	switch {
	case entry == nil:
		return say("It is on its way to %s", sink)
	case answer.Error == "":
		return say("It reached %s at %s", sink, words.Clock(entry.At))
	}
	return say("It has not reached %s: %s%s", sink, answer.Error, at("; the next try is at ", answer.RetryAt))
}

func (t *inquiry) silenced(subject history.Subject, raised events.Entry, id events.SilenceID) string {
	for before, looked := raised.Commit, 0; looked < events.MaxSilences; looked++ {
		entry := t.last(subject, before, "alert.silenced")
		if entry == nil {
			break
		}
		if s := entry.Event.(*events.AlertsSilenced).Silence; s.ID == id {
			return say("Nobody was told then: %s had silenced %s until %s (%s)", s.CreatedBy, s.Words(), words.Clock(s.Until), s.Reason)
		}
		before = entry.Commit - 1
	}
	return say("Nobody was told then: silence %s covered it", id)
}
