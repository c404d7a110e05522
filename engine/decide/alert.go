package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

const (
	// groupDelay lets a burst become one notice.
	groupDelay = 2 * time.Second
	// Both the gap between a receiver's notices and the wait before a delivery
	// is retried double from shortestGap to longestGap.
	shortestGap = 5 * time.Second
	longestGap  = 10 * time.Minute
	// noticeAttempts spreads a delivery over about an hour.
	noticeAttempts = 12
	// postTimeout outlasts a post, so that it is repeated only when its sender died.
	postTimeout = time.Minute
	// NoticeRunTimeoutSecs keeps a profile that hangs from holding up later notices for ever.
	NoticeRunTimeoutSecs = 3600
	// MaxRetryAfter bounds the wait that a receiver can ask for.
	MaxRetryAfter = 24 * time.Hour
	// maxQueuedNotices bounds what is kept for one receiver: eight hours of alerts that never let up.
	maxQueuedNotices = 50
)

func gap(times int) time.Duration { return min(shortestGap<<min(max(times-1, 0), 10), longestGap) }

func (e *Engine) deliver(p *projections.Project, notice *projections.PendingNotice) {
	attempted := &events.NoticeAttempted{About: events.About{Project: p.Name}, Notice: notice.ID, Attempt: notice.Attempts + 1}
	if len(sinksOf(p, notice.Sink.Receiver())) == 0 {
		e.answerNotice(p, notice, "a notice was dropped, as its sink was removed", time.Time{})
		return
	}
	if notice.Attempts >= noticeAttempts && notice.Error == "" {
		e.answerNotice(p, notice, "the last attempt got no answer", time.Time{})
		return
	}
	if notice.Sink.Profile == "" {
		attempted.RetryAt = e.now.Add(postTimeout)
		e.emit(attempted)
		e.batch.Posts = append(e.batch.Posts, Post{p.Name, notice.Notice})
		return
	}
	attempted.Run = freshID[events.RunID](e)
	e.emit(attempted)
	e.createLooseRun(attempted.About, events.CauseAlert, events.Target{Kind: events.TargetProfile, Name: string(notice.Sink.Profile)}, NoticeInputs(notice.Body),
		&events.Execution{TimeoutSecs: NoticeRunTimeoutSecs})
}

// NoticeInputs are what a profile is given to deliver.
func NoticeInputs(body events.NoticeBody) events.JSON {
	body.Text = body.FullText()
	inputs, _ := events.Marshal(body) // strings, times and numbers always encode
	return events.JSON(inputs)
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
