package decide

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// refusalPause keeps a host that refuses for some other reason than room from being asked in a tight loop.
const refusalPause = 10 * time.Second

func (e *Engine) takeReport(h *projections.Host, report *hostproto.Report, answers []hostproto.CardAnswer) []hostproto.CardAnswer {
	// A host's word counts only for work that this ledger was given.
	d := h.Work[report.Dispatch]
	if d != nil && d.Ledger != h.Ledger {
		d = nil
	}
	if !storable(report) {
		return answers
	}
	about, fresh := events.About{Host: h.ID}, report.Number > h.LastReport
	switch {
	case report.Card != nil:
		return append(answers, e.answerWorker(h, d, report.Card))
	case report.Holds != nil:
		e.mergeHostSchedule(h, report.Holds)
	case report.Fired != nil && fresh:
		e.recordHostFire(h, report.Number, *report.Fired)
	case report.Missed != nil && fresh && report.Missed.ID.Check() == nil:
		about.Project = h.HomeProject()
		e.emit(&events.HostScheduleMissed{About: about, Report: report.Number, HostMiss: *report.Missed})
	case report.Shed != nil && fresh:
		e.emit(&events.HostShed{About: about, Report: report.Number, Shed: *report.Shed})
	case report.Reconciled != "" && report.Reconciled == e.state.Epoch.ID && h.Epoch != report.Reconciled:
		e.emit(&events.HostReconciled{About: about, Epoch: report.Reconciled})
	case d == nil:
		if report.Recalled && report.Refused == nil {
			e.recall(h, report.Dispatch)
		}
	case report.Ended != nil:
		e.workEnded(h, d, *report.Ended)
	case report.Refused != nil && !d.Started:
		e.workRefused(h, d, *report.Refused, report.Refused.Refusal == events.RefusedUnable)
	case report.Accepted:
		e.contactWith(h).accepted[d.ID] = true
	case !report.Started.IsZero():
		e.workStarted(d, report.Started)
	}
	return answers
}

// storable reports whether each time in the report can be written in UTC and read back.
func storable(report *hostproto.Report) bool {
	times := append(make([]time.Time, 0, 10), report.Started)
	if ended := report.Ended; ended != nil {
		times = append(times, ended.StartedAt, ended.FinishedAt)
	}
	if fired := report.Fired; fired != nil {
		times = append(times, fired.DueAt, fired.FiredAt, fired.NextRunAt)
	}
	if missed := report.Missed; missed != nil {
		times = append(times, missed.From, missed.To, missed.NextRunAt)
	}
	if held := report.Holds; held != nil {
		times = append(times, held.NextRunAt)
	}
	return !slices.ContainsFunc(times, func(t time.Time) bool { return events.CheckInstant("", t) != nil })
}

func (e *Engine) recall(h *projections.Host, id events.DispatchID) {
	run, step := id.Parts()
	_, known := e.state.Epoch.Recalled[run][step]
	if !known && h.Epoch != e.state.Epoch.ID && uuid.Validate(string(run)) == nil && len(id) < smallBytes {
		e.emit(&events.DispatchRecalled{OfDispatch: events.OfDispatch{About: events.About{Run: run, Host: h.ID}, Step: step, Dispatch: id}})
	}
}

func (e *Engine) workStarted(d *projections.Dispatch, at time.Time) {
	// The fire of a host schedule is never sent, so it counts as Started before its work begins.
	if step := e.state.StepOf(d.ID); step != nil && (!d.Started || d.HostSchedule != "" && step.StartedAt.IsZero()) {
		e.emit(&events.StepStarted{OfDispatch: step.OfDispatch(), StartedAt: at.UTC()})
	}
}

func (e *Engine) workRefused(h *projections.Host, d *projections.Dispatch, refused hostproto.Refused, workOnly bool) {
	step := e.state.StepOf(d.ID)
	e.releaseCards(d, noRoom(fmt.Sprintf("host %s did not take it: %s", h.ID, events.Clip(cmp.Or(refused.Message, string(refused.Refusal))))))
	switch {
	case step == nil:
		e.endOrphan(h, d, hostproto.WorkEnded{Ending: failure(events.Cancelled, "it never started")})
	case step.Stopped():
		e.offerRoom(h)
		e.endStep(step, &events.StepFinished{OfDispatch: step.OfDispatch(), Ending: overtaken(step.Run())})
	default:
		event := &events.StepRefused{OfDispatch: step.OfDispatch(), Refusal: events.Refusal(events.Clip(string(refused.Refusal))), Message: events.Clip(refused.Message), WorkOnly: workOnly}
		switch {
		case refused.Refusal == events.RefusedCap:
			event.AskAgainAt = e.now.Add(projections.RuleFor(events.DeferredCapacity).Recheck)
		case refused.Refusal != events.RefusedLate || !e.reached(d.PlacedAt.Add(hostproto.DispatchDeadline)):
			event.AskAgainAt = e.now.Add(refusalPause)
		}
		e.emit(event)
		e.offerRoom(h)
		e.placeAgain(step)
	}
}

// tidyReason keeps a host from giving a reason that only placement has.
func tidyReason(reason events.Reason) events.Reason {
	if projections.RuleFor(reason) != nil {
		return events.StartFailed
	}
	return events.Reason(events.Clip(string(reason)))
}

// tidy bounds what a host says before it enters the journal.
func tidy(id events.DispatchID, ended hostproto.WorkEnded) hostproto.WorkEnded {
	if ended.Status != events.Succeeded {
		ended.Status = events.Failed
	}
	ended.Reason = tidyReason(ended.Reason)
	ended.Message, ended.Signal, ended.Outcome = events.Clip(ended.Message), events.Clip(ended.Signal), events.Outcome(events.Clip(string(ended.Outcome)))
	ended.StartedAt, ended.FinishedAt = ended.StartedAt.UTC(), ended.FinishedAt.UTC()
	ended.Worktree = ended.Worktree.Bounded()
	var bad error
	ended.Output, bad = ended.Output.Canonical(events.MaxStepOutputBytes)
	if bad != nil {
		ended.Output, ended.Ending = "", failure(events.BadOutput, "its output %s", bad)
	}
	if files := ended.Files; files != nil {
		// Or a host could name the files of another project's run.
		ended.Files = &events.Files{Dispatch: id, Seq: files.Seq, Count: max(0, files.Count), Bytes: min(max(0, files.Bytes), events.MaxRunFilesBytes+1), SHA256: files.SHA256[:min(len(files.SHA256), 2*sha256.Size)]}
	}
	return ended
}

func (e *Engine) workEnded(h *projections.Host, d *projections.Dispatch, ended hostproto.WorkEnded) {
	ended = tidy(d.ID, ended)
	step := e.state.StepOf(d.ID)
	if d.HostSchedule != "" {
		defer e.watchHostSchedule(h, d.HostSchedule, d.ID, ended.Message)()
	}
	e.reportWorkCost(d, step, &ended)
	if step == nil {
		e.endOrphan(h, d, ended)
		return
	}
	e.endCards(h, d, step, ended)
	if !step.Stopped() && onlyCardsCancelled(d, ended) {
		ended.Ending = events.Ending{Status: events.Succeeded, Message: "a worker was stopped, as its card was cancelled"}
	}
	switch board, stopping := !step.ClaimBy.IsZero(), step.Stopped(); {
	case stopping && (board || ended.Reason == events.Cancelled):
		ended.Ending = overtaken(step.Run())
	case board && step.Closed != nil:
		ended = withOwnCard(ended, step.Closed)
	case board && (ended.Reason != events.Timeout && leftForRoom(ended.ExitCode) || ended.Status == events.Succeeded && step.Run().CardID != ""):
		e.workRefused(h, d, hostproto.Refused{Refusal: events.RefusedCap, Message: "its worker left the card for lack of room"}, true)
		return
	case board && ended.Status == events.Succeeded && !d.Claimed && (d.TookLastSlot || h.Used >= h.Offer.MaxWorkers):
		e.workRefused(h, d, hostproto.Refused{Refusal: events.RefusedCap, Message: "its worker found the host full, and left the card"}, true)
		return
	case board && ended.Status == events.Succeeded:
		// The card is still open, and the claim's deadline decides the attempt.
		e.workStarted(d, cmp.Or(ended.StartedAt, e.now))
		if step.Phase == events.PhaseUnknown {
			e.emit(&events.StepFound{OfDispatch: step.OfDispatch()})
		}
		e.endOrphan(h, d, ended)
		return
	}
	e.offerRoom(h)
	e.endAttempt(step, &events.StepFinished{OfDispatch: step.OfDispatch(), Ending: ended.Ending, Result: ended.Result})
}

// endOrphan ends a dispatch whose end is not its step's.
func (e *Engine) endOrphan(h *projections.Host, d *projections.Dispatch, ended hostproto.WorkEnded) {
	e.endCards(h, d, nil, ended)
	e.emit(&events.DispatchEnded{OfDispatch: ofDispatch(h, d), Ending: ended.Ending, Result: ended.Result})
	e.offerRoom(h)
}

// ofDispatch heads an event about a dispatch whose step may be gone.
func ofDispatch(h *projections.Host, d *projections.Dispatch) events.OfDispatch {
	run, step := d.ID.Parts()
	return events.OfDispatch{About: events.About{Project: d.Project, Run: run, Host: h.ID}, Step: step, Dispatch: d.ID}
}
