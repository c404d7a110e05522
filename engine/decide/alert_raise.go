package decide

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// messageBytes keeps a full notice within the limit on inputs.
const messageBytes = 300

func clipMessage(message string) string {
	if len(message) > messageBytes {
		return strings.ToValidUTF8(message[:messageBytes], "") + "…"
	}
	return message
}

func alertOf(kind events.AlertKind, details events.AlertDetails, format string, args ...any) events.Alert {
	return events.Alert{Kind: kind, Message: fmt.Sprintf(format, args...), AlertDetails: details}
}

func labelsOf(s *projections.Schedule) events.Labels {
	if s == nil {
		return nil
	}
	return s.Policy.Labels
}

// raise records an alert, with the receivers that are to be told or the silence that keeps it from them.
func (e *Engine) raise(about events.About, alert events.Alert) {
	p := e.state.Projects[about.Project]
	labels := labelsOf(p.Schedule(alert.Schedule))
	raised := &events.AlertRaised{About: about, Kind: alert.Kind, Message: clipMessage(alert.Message), Details: &alert.AlertDetails}
	if silence := p.Alerts.SilenceOf(&alert, labels, e.now); silence != nil {
		raised.Silence = silence.ID
		e.emit(raised)
		return
	}
	for _, sink := range p.Settings.Alerts {
		if !sink.Wants(alert.Kind, labels) {
			continue
		}
		route := events.AlertRoute{Receiver: sink.Receiver(), GroupAt: e.groupAt(p.Alerts.Outbox(sink.Receiver()))}
		if !slices.Contains(raised.To, route) {
			raised.To, raised.GroupAt = append(raised.To, route), timing.Earliest(raised.GroupAt, route.GroupAt)
		}
	}
	e.emit(raised)
}

// groupAt is when an alert that is raised now goes into a notice.
func (e *Engine) groupAt(outbox *projections.Outbox) time.Time {
	switch {
	case !outbox.GroupAt.IsZero():
		return outbox.GroupAt
	case outbox.Streak == 0:
		return e.now.Add(groupDelay)
	}
	// GroupedAt is bounded by now, in case the clock has gone back.
	return timing.Later(e.now.Add(groupDelay), timing.Earliest(outbox.GroupedAt, e.now).Add(gap(outbox.Streak)))
}

// stepAtFault is the step that best explains a run: one that failed, was not placed or is at work, or else the last on a host.
// It is nil for a run with no steps.
func stepAtFault(run *projections.Run) *projections.Step {
	var best *projections.Step
	bestRank := -1
	for _, step := range run.Steps {
		rank := 0
		switch {
		case step.Expanded:
		case hasFailed(step) && step.Reason != events.RunEnded && !step.Excused() && run.Status == events.Failed:
			rank = 4
		case step.Unplaced():
			rank = 3
		case step.OnHost() || step.Wait != nil:
			rank = 2
		case step.Host != "":
			rank = 1
		}
		if rank > bestRank || rank == 1 && bestRank == 1 {
			best, bestRank = step, rank
		}
	}
	return best
}

func (e *Engine) runDetails(run *projections.Run) events.AlertDetails {
	return run.Details(stepAtFault(run), e.now)
}

// scheduleDetails are for an alert about a schedule that one of its runs gave rise to.
func (e *Engine) scheduleDetails(s *projections.Schedule, run *projections.Run) events.AlertDetails {
	details := e.runDetails(run)
	details.Subject, details.Schedule = s.Details().Subject, s.Name
	return details
}

// alertOnRun follows the last attempt of a schedule's run.
func (e *Engine) alertOnRun(s *projections.Schedule, run *projections.Run) {
	switch unplaced := slices.IndexFunc(run.Steps, (*projections.Step).Unplaced); {
	case unplaced >= 0:
		if step := run.Steps[unplaced]; !s.Alerted(events.AlertUnplaced) {
			e.raise(run.About(), alertOf(events.AlertUnplaced, e.scheduleDetails(s, run), "%s could not be placed (%s): %s", s.Name, step.Reason, step.Message))
		}
	case run.Cause == events.CauseBackfill && run.FailedByItself():
		// Each is told, and none stands: the success of another occurrence does not make up for it.
		details := e.runDetails(run)
		details.Subject, details.Once = "backfill/"+string(s.ID), true
		e.raise(run.About(), alertOf(events.AlertFailure, details, "the backfill of %s for %s failed: %s", s.Name, words.Clock(run.DueAt), run.Message))
	case run.CountsAsFailure() && !s.Alerted(events.AlertFailure):
		e.raise(run.About(), alertOf(events.AlertFailure, e.scheduleDetails(s, run), "%s failed on attempt %d: %s", s.Name, run.Attempt, run.Message))
	case run.Status == events.Succeeded && (s.Alerted(events.AlertFailure) || s.Alerted(events.AlertUnplaced) || s.Alerted(events.AlertOverdue)):
		e.raise(run.About(), alertOf(events.AlertRecovery, e.scheduleDetails(s, run), "%s has succeeded again", s.Name))
	}
}

// alertOnCall follows a run of an endpoint that no schedule started.
func (e *Engine) alertOnCall(p *projections.Project, run *projections.Run) {
	route := run.Target.Route()
	endpoint := p.Endpoint(route)
	raise := func(kind events.AlertKind, format string, args ...any) {
		details := e.runDetails(run)
		details.Subject, details.Endpoint, details.Once = "endpoint/"+route.String(), route.String(), endpoint == nil
		e.raise(run.About(), alertOf(kind, details, "endpoint %s %s", route, fmt.Sprintf(format, args...)))
	}
	var standing events.AlertKind
	if endpoint != nil && endpoint.Alert != nil {
		standing = endpoint.Alert.Kind
	}
	switch unplaced := slices.IndexFunc(run.Steps, (*projections.Step).Unplaced); {
	case run.Status == events.Succeeded && standing != "":
		raise(events.AlertRecovery, "has succeeded again")
	case run.Status == events.Succeeded || run.Cause != events.CauseEndpoint:
	case unplaced >= 0:
		if standing == "" {
			raise(events.AlertUnplaced, "could not be placed (%s): %s", run.Steps[unplaced].Reason, run.Steps[unplaced].Message)
		}
	case run.FailedByItself() && standing != events.AlertFailure:
		raise(events.AlertFailure, "failed: %s", run.Message)
	}
}

// alertOnCard follows a card's failure. Its run, if it has one, has yet to end.
func (e *Engine) alertOnCard(card *projections.Card, closed *events.CardClosed, claim *events.Claim) {
	var details events.AlertDetails
	if run := e.state.Runs[closed.Run]; run != nil {
		details = e.runDetails(run)
	}
	if claim != nil {
		details.Host, details.DurationMs = claim.Host, e.now.Sub(claim.At).Milliseconds()
	}
	details.Subject, details.Card, details.Once = "card/"+string(card.ID), card.ID, true
	e.raise(events.About{Project: card.Project}, alertOf(events.AlertCardFailed, details, "%s", card.Failure(closed.Message)))
}

// wakeRun tells of a run that is taking too long, or gives up on a monitored job.
func (e *Engine) wakeRun(run *projections.Run) {
	if !e.reached(run.SlowAt) {
		e.expireStart(run)
		return
	}
	details := e.runDetails(run)
	details.Once = true
	// One alert stands for a schedule, however many of its runs are slow together.
	if s := run.Owner(); s != nil && !s.Alerted(events.AlertSlow) {
		details = e.scheduleDetails(s, run)
	}
	expected := run.SlowAt.Sub(run.StartedAt()).Round(time.Second)
	e.raise(run.About(), alertOf(events.AlertSlow, details, "%s is still going after the %s that it is expected to take", run.Name(), words.Duration(expected)))
}
