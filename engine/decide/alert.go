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

const (
	// groupDelay lets a burst become one notice.
	groupDelay = 2 * time.Second
	// Both the gap between a project's notices and the wait before a delivery
	// is retried double from shortestGap to longestGap.
	shortestGap = 5 * time.Second
	longestGap  = 10 * time.Minute
	// noticeAttempts spreads a delivery over about an hour.
	noticeAttempts = 12
	// postTimeout outlasts a post, so that it is repeated only when its sender died.
	postTimeout = time.Minute
	// noticeRunTimeoutSecs keeps a profile that hangs from holding up later notices for ever.
	noticeRunTimeoutSecs = 3600
	// MaxRetryAfter bounds the wait that a receiver can ask for.
	MaxRetryAfter = 24 * time.Hour
	// maxQueuedNotices bounds what is kept for one receiver: eight hours of alerts that never let up.
	maxQueuedNotices = 50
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
		raised.GroupAt = e.groupAt(&p.Alerts)
	}
	e.emit(raised)
}

// groupAt is when an alert that is raised now goes into a notice.
func (e *Engine) groupAt(alerts *projections.Alerts) time.Time {
	switch {
	case !alerts.GroupAt.IsZero():
		return alerts.GroupAt
	case alerts.Streak == 0:
		return e.now.Add(groupDelay)
	}
	// GroupedAt is bounded by now, in case the clock has gone back.
	return timing.Later(e.now.Add(groupDelay), timing.Earliest(alerts.GroupedAt, e.now).Add(gap(alerts.Streak)))
}

func (e *Engine) wakeAlerts(p *projections.Project) {
	if e.reached(p.Alerts.GroupAt) {
		e.groupAlerts(p)
	}
	for _, notice := range p.Alerts.Heads() {
		if e.reached(notice.NextAt) {
			e.deliver(p, notice)
		}
	}
}

// groupAlerts makes one notice for each receiver, however many sinks name it.
func (e *Engine) groupAlerts(p *projections.Project) {
	grouped := &events.AlertsGrouped{About: events.About{Project: p.Name}}
	for i, sink := range p.Settings.Alerts {
		if slices.ContainsFunc(p.Settings.Alerts[:i], sink.SameReceiver) {
			continue
		}
		if body := compose(p, sink); len(body.Alerts) > 0 {
			grouped.Notices = append(grouped.Notices, events.Notice{ID: freshID[events.NoticeID](e), Sink: sink, Body: body})
		}
	}
	e.emit(grouped)
	for _, added := range grouped.Notices {
		queue := slices.DeleteFunc(slices.Clone(p.Alerts.Notices), func(n *projections.PendingNotice) bool { return !n.Sink.SameReceiver(added.Sink) })
		if len(queue) > maxQueuedNotices {
			// The first may be on its way.
			e.answerNotice(p, queue[1], fmt.Sprintf("a notice was dropped, as %d were waiting for its sink", maxQueuedNotices), time.Time{})
		}
	}
}

// slackText keeps users' text from becoming a mention or a link in Slack.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func compose(p *projections.Project, sink events.AlertSink) events.NoticeBody {
	body := events.NoticeBody{Project: p.Name}
	var text strings.Builder
	line := func(kind events.AlertKind, message string) {
		fmt.Fprintf(&text, "[%s] %s: %s\n", p.Name, kind, message)
	}
	wanted := func(kind events.AlertKind) bool {
		return slices.ContainsFunc(p.Settings.Alerts, func(s events.AlertSink) bool { return s.SameReceiver(sink) && s.Wants(kind) })
	}
	for _, group := range p.Alerts.Raised {
		if !wanted(group.Kind) {
			continue
		}
		for _, example := range group.Examples {
			line(group.Kind, example)
		}
		group.Examples = append([]string{}, group.Examples...)
		for _, quoted := range p.Alerts.Quoted {
			if quoted.Kind == group.Kind {
				group.Examples = append(group.Examples, quoted.Message)
			}
		}
		if earlier := group.Count - len(group.Examples); earlier > 0 {
			line(group.Kind, fmt.Sprintf("%d earlier, not shown", earlier))
		}
		body.Alerts = append(body.Alerts, group)
	}
	for _, quoted := range p.Alerts.Quoted {
		if wanted(quoted.Kind) {
			line(quoted.Kind, quoted.Message)
		}
	}
	body.Text = strings.TrimSuffix(text.String(), "\n")
	if sink.Webhook != "" {
		body.Text = slackText.Replace(body.Text)
	}
	return body
}

func (e *Engine) deliver(p *projections.Project, notice *projections.PendingNotice) {
	attempted := &events.NoticeAttempted{About: events.About{Project: p.Name}, Notice: notice.ID, Attempt: notice.Attempts + 1}
	if !slices.ContainsFunc(p.Settings.Alerts, notice.Sink.SameReceiver) {
		e.answerNotice(p, notice, "a notice was dropped, as its sink was removed", time.Time{})
		return
	}
	if notice.Attempts >= noticeAttempts && notice.Error == "" {
		e.answerNotice(p, notice, "the last attempt got no answer", time.Time{})
		return
	}
	if notice.Sink.Webhook != "" {
		attempted.RetryAt = e.now.Add(postTimeout)
		e.emit(attempted)
		e.batch.Posts = append(e.batch.Posts, Post{p.Name, notice.Notice})
		return
	}
	attempted.Run = freshID[events.RunID](e)
	e.emit(attempted)
	inputs, _ := events.Marshal(notice.Body) // strings and numbers always encode
	e.createLooseRun(attempted.About, events.CauseAlert, events.Target{Kind: events.TargetProfile, Name: string(notice.Sink.Profile)}, events.JSON(inputs),
		&events.Execution{TimeoutSecs: noticeRunTimeoutSecs})
}

func (e *Engine) noticeRan(p *projections.Project, run *projections.Run) {
	i := slices.IndexFunc(p.Alerts.Notices, func(n *projections.PendingNotice) bool { return n.Run == run.ID })
	if i < 0 {
		return
	}
	notice, problem, retryAt := p.Alerts.Notices[i], "", time.Time{}
	if run.Status != events.Succeeded {
		problem = fmt.Sprintf("%s %s: %s", run.Target, run.Status, cmp.Or(run.Message, string(run.Reason)))
		if run.Reason != events.Cancelled {
			retryAt = e.noticeRetryAt(notice, 0)
		}
	}
	e.answerNotice(p, notice, problem, retryAt)
}

// noticeRetryAt is zero once the attempts are used up, unless the receiver has asked for another after a wait.
func (e *Engine) noticeRetryAt(notice *projections.PendingNotice, retryAfter time.Duration) time.Time {
	if notice.Attempts >= noticeAttempts && retryAfter <= 0 {
		return time.Time{}
	}
	return e.now.Add(max(gap(notice.Attempts), min(retryAfter, MaxRetryAfter)))
}

// answerNotice settles the notice if retryAt is zero.
func (e *Engine) answerNotice(p *projections.Project, notice *projections.PendingNotice, problem string, retryAt time.Time) {
	e.emit(&events.NoticeAnswered{About: events.About{Project: p.Name}, Notice: notice.ID, Error: events.Clip(problem), RetryAt: retryAt})
}

// AnswerNotice says how a Post went. Error is empty if it was delivered, and must not hold the address.
type AnswerNotice struct {
	Project events.ProjectName
	Notice  events.NoticeID
	Error   string
	// RetryAfter is the wait that a refusal asked for.
	RetryAfter time.Duration `json:",omitzero"`
}

func (c AnswerNotice) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		switch notice := p.Alerts.Notice(c.Notice); {
		case notice == nil:
		case c.Error == "":
			e.answerNotice(p, notice, "", time.Time{})
		default:
			e.answerNotice(p, notice, c.Error, e.noticeRetryAt(notice, c.RetryAfter))
		}
		return Done{}, nil
	})
}
