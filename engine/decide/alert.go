package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

func init() { register(AnswerNotice{}) }

const (
	// alertsGather lets a burst become one notice.
	alertsGather = 2 * time.Second
	// Both the gap between a project's notices and the wait before a delivery
	// is retried double from shortestGap to longestGap.
	shortestGap = 5 * time.Second
	longestGap  = 10 * time.Minute
	// noticeAttempts spreads a delivery over about an hour.
	noticeAttempts = 12
	// postPatience outlasts a post, so that it is repeated only when its sender died.
	postPatience = time.Minute
	// exampleBytes keeps a full notice within the limit on inputs.
	exampleBytes = 300
)

func gap(times int) time.Duration { return min(shortestGap<<min(max(times-1, 0), 10), longestGap) }

func (e *Engine) raise(about events.About, kind events.AlertKind, format string, args ...any) {
	p := e.state.Projects[about.Project]
	message := fmt.Sprintf(format, args...)
	if len(message) > exampleBytes {
		message = strings.ToValidUTF8(message[:exampleBytes], "") + "…"
	}
	raised := &events.AlertRaised{About: about, Kind: kind, Message: message}
	if slices.ContainsFunc(p.Settings.Alerts, func(sink events.AlertSink) bool { return sink.Wants(kind) }) {
		// GroupedAt is bounded by now, in case the clock has gone back.
		rested := timing.Earliest(p.Alerts.GroupedAt, e.now).Add(gap(p.Alerts.Streak))
		if raised.GroupAt = p.Alerts.GroupAt; raised.GroupAt.IsZero() {
			if raised.GroupAt = e.now.Add(alertsGather); p.Alerts.Streak > 0 {
				raised.GroupAt = timing.Later(raised.GroupAt, rested)
			}
		}
	}
	e.emit(raised)
}

func (e *Engine) wakeAlerts(p *projections.Project) {
	if e.reached(p.Alerts.GroupAt) {
		grouped := &events.AlertsGrouped{About: events.About{Project: p.Name}}
		for _, sink := range p.Settings.Alerts {
			if body := compose(p, sink); len(body.Alerts) > 0 {
				grouped.Notices = append(grouped.Notices, events.Notice{ID: freshID[events.NoticeID](e), Sink: sink, Body: body})
			}
		}
		e.emit(grouped)
	}
	for _, notice := range slices.Clone(p.Alerts.Notices) {
		if e.reached(notice.NextAt) {
			e.deliver(p, notice)
		}
	}
}

// slackText keeps users' text from becoming a mention or a link in Slack.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func compose(p *projections.Project, sink events.AlertSink) events.NoticeBody {
	body := events.NoticeBody{Project: p.Name}
	var lines []string
	for _, kind := range events.AlertKinds {
		at := slices.IndexFunc(p.Alerts.Raised, func(g events.AlertGroup) bool { return g.Kind == kind })
		if at < 0 || !sink.Wants(kind) {
			continue
		}
		group := p.Alerts.Raised[at]
		body.Alerts = append(body.Alerts, group)
		for _, example := range group.Examples {
			lines = append(lines, fmt.Sprintf("[%s] %s: %s", p.Name, kind, example))
		}
		if more := group.Count - len(group.Examples); more > 0 {
			lines = append(lines, fmt.Sprintf("[%s] %s: and %d more", p.Name, kind, more))
		}
	}
	if body.Text = strings.Join(lines, "\n"); sink.Webhook != "" {
		body.Text = slackText.Replace(body.Text)
	}
	return body
}

func (e *Engine) deliver(p *projections.Project, notice *projections.PendingNotice) {
	attempted := &events.NoticeAttempted{About: events.About{Project: p.Name}, Notice: notice.ID, Attempt: notice.Attempts + 1}
	if notice.Attempts >= noticeAttempts {
		e.answerNotice(p, notice, "the last attempt got no answer", true)
		return
	}
	if notice.Sink.Webhook != "" {
		attempted.RetryAt = e.now.Add(postPatience)
		e.emit(attempted)
		e.batch.Posts = append(e.batch.Posts, Post{p.Name, notice.Notice})
		return
	}
	attempted.Run = freshID[events.RunID](e)
	e.emit(attempted)
	inputs, _ := events.Marshal(notice.Body) // strings and numbers always encode
	e.createLooseRun(attempted.About, events.CauseAlert, events.Target{Kind: events.TargetProfile, Name: string(notice.Sink.Profile)}, events.JSON(inputs), nil)
}

func (e *Engine) noticeRan(p *projections.Project, run *projections.Run) {
	for _, notice := range p.Alerts.Notices {
		if notice.Run == run.ID {
			problem := ""
			if run.Status != events.Succeeded {
				problem = fmt.Sprintf("%s %s: %s", run.Target, run.Status, cmp.Or(run.Message, string(run.Reason)))
			}
			e.answerNotice(p, notice, problem, run.Reason == events.Cancelled)
			return
		}
	}
}

func (e *Engine) answerNotice(p *projections.Project, notice *projections.PendingNotice, problem string, final bool) {
	answered := &events.NoticeAnswered{About: events.About{Project: p.Name}, Notice: notice.ID, Error: events.Clip(problem)}
	if problem != "" && !final && notice.Attempts < noticeAttempts {
		answered.RetryAt = e.now.Add(gap(notice.Attempts))
	}
	e.emit(answered)
}

// AnswerNotice says how a Post went. Error is empty if it was delivered, and must not hold the address.
type AnswerNotice struct {
	Project events.ProjectName
	Notice  events.NoticeID
	Error   string
}

func (c AnswerNotice) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		if notice := p.Alerts.Notice(c.Notice); notice != nil {
			e.answerNotice(p, notice, c.Error, false)
		}
		return Done{}, nil
	})
}
