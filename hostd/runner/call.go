package runner

import (
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/call"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/process"
)

// natsTimeout applies where nothing sets one: NATS never says that a responder has died.
const natsTimeout = 10 * time.Minute

type callBody struct {
	hostproto.Work
	Card *hostproto.ClaimedCard `json:"card,omitempty"`
}

// answer is a call that has gone out or is over, and not yet on record.
type answer struct {
	member *member
	result *call.Result // nil for one that has gone out
	at     time.Time
}

// Answered yields when TakeAnswers may have something to do.
func (r *Runner) Answered() <-chan struct{} { return r.answers.Ready() }

// TakeAnswers records the calls that have gone out or are over.
func (r *Runner) TakeAnswers() {
	for _, a := range r.answers.Take() {
		if a.result == nil {
			r.noteStart(a.member.run, a.at, callStartDelay)
			continue
		}
		if a.member.deadline != nil {
			a.member.deadline.Stop()
		}
		r.endCall(a.member, *a.result, a.at)
	}
}

// startCall calls release once the call no longer holds its body.
func (r *Runner) startCall(m *member, task *catalogue.Task, work *hostproto.Work, release func()) {
	w := m.run
	body, err := events.Marshal(&callBody{*work, w.job.Card})
	if err != nil {
		release()
		r.endMember(m, endedBy(err))
		return
	}
	m.call = &call.Call{Key: m.idempotencyKey(), Body: body, Done: func(result call.Result) {
		release()
		r.calls.Add(-1)
		r.answers.Put(answer{m, &result, time.Now().UTC()})
	}}
	m.call.Sent = func(at time.Time) { r.answers.Put(answer{m, nil, at}) }
	timeout := w.timeout(task)
	if timeout == 0 && task.NATS != nil {
		timeout = natsTimeout
	}
	if timeout > 0 {
		m.deadline = time.AfterFunc(timeout, func() { m.call.Abort(errTimeout) })
	}
	r.calls.Add(1)
	task.Target.Start(m.call)
}

// idempotencyKey is the dispatch's id without its placement.
func (m *member) idempotencyKey() string {
	id := string(m.run.id)
	key := strings.Map(func(r rune) rune { return max(r, '!') }, id[:max(0, strings.LastIndexByte(id, '/'))]) // It goes in a header.
	if len(m.run.members) > 1 {
		key += "/" + strconv.Itoa(m.index+1)
	}
	return key
}

func (r *Runner) endCall(m *member, result call.Result, finished time.Time) {
	w := m.run
	ended := &hostproto.WorkEnded{
		Ending: events.Ending{Status: events.Succeeded},
		Result: events.Result{FinishedAt: finished, HTTPStatus: result.HTTPStatus},
	}
	if result.Err != nil {
		ended.Ending = failed(reasonFor(result.Err, events.CallFailed), result.Err.Error())
	}
	if len(result.Reply) > 0 {
		capture := process.NewCapture(w.masker, int64(w.job.Catalogue.MaxOutput))
		if shown := capture.Next(result.Reply); result.Cut {
			r.log(m, append(shown, "\n[belfry: output truncated; the rest of the answer was not read]\n"...))
		} else {
			r.log(m, append(shown, capture.End()...))
		}
		// An answer that is not JSON, or is too large, is only logged.
		most := events.SmallOutputBytes
		if w.job.LargeAnswer {
			most = events.MaxStepOutputBytes
		}
		if result.Err == nil && len(result.Reply) <= layoutFactor*most {
			ended.Output, _ = w.outputOf(result.Reply, most)
			ended.Cost = ended.Output.ReportedCost()
		}
	}
	r.endMember(m, ended)
}
