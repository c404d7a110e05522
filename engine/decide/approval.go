package decide

import (
	"fmt"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

func (e *Engine) askApproval(step *projections.Step) {
	wait := events.Wait{Reason: events.WaitApproval, Message: fmt.Sprintf("waits for approval by %s", approvers[step.Approval.Role])}
	if step.Approval.Message != "" {
		wait.Message += ": " + step.Approval.Message
	}
	if secs := step.Approval.TimeoutSecs; secs > 0 {
		wait.GiveUpAt = e.now.Add(events.Seconds(secs))
	}
	e.emit(&events.CrewWaiting{About: step.Run().About(), Step: step.ID, Wait: wait})
	e.raise(step.Run().About(), step.ApprovalAlert())
}

var approvers = map[events.Role]string{events.RoleMember: "a member", events.RoleEditor: "an editor", events.RoleAdmin: "an admin"}

func (e *Engine) expireApproval(step *projections.Step) {
	if step.WaitsFor() == events.WaitApproval && e.reached(step.Wait.GiveUpAt) {
		e.giveUp(step, failure(events.Rejected, "nobody approved it within %s", words.Duration(events.Seconds(step.Approval.TimeoutSecs))), events.PassedOver{})
	}
}

// ReviewStep approves or rejects a step that waits for that, and answers with its run as it then stands.
// A run that has finished is not found, as the engine no longer holds it.
type ReviewStep struct {
	Project  events.ProjectName
	Run      events.RunID
	Step     events.StepID
	Approved bool
	Comment  string
	Caller   events.Role
}

func (c ReviewStep) decide(e *Engine) (*projections.Run, error) {
	run, err := e.liveRun(c.Project, c.Run)
	if err != nil {
		return nil, err
	}
	step := run.Step(c.Step)
	if step != nil {
		e.asSystem(func() { e.expireApproval(step) })
	}
	if err := CheckReview(run, c.Step, c.Caller); err != nil {
		return nil, err
	}
	if len(c.Comment) > events.MaxTextBytes {
		return nil, events.Problemf(events.Invalid, "comment", "has %d bytes, and the limit is %d", len(c.Comment), events.MaxTextBytes).Try("make it shorter")
	}
	reviewed := &events.StepReviewed{About: run.About(), Step: step.ID, Approved: c.Approved, Comment: c.Comment}
	reviewed.By = e.by
	e.emit(reviewed)
	ending := events.Ending{Status: events.Succeeded, Message: "approved by " + string(e.by)}
	if !c.Approved {
		ending = failure(events.Rejected, "rejected by %s", e.by)
	}
	if c.Comment != "" {
		ending.Message += ": " + c.Comment
	}
	e.asSystem(func() {
		e.giveUp(step, ending, events.PassedOver{})
		e.settle()
	})
	return run.Copy(), nil
}

// CheckReview says why a caller cannot approve or reject a step of a live or finished run.
func CheckReview(run *projections.Run, id events.StepID, caller events.Role) error {
	switch step := run.Step(id); {
	case step == nil && run.Queued != "":
		return events.Problemf(events.Conflict, "", "run %s has not begun", run.ID).Try("answer it when it shows in Needs you")
	case step == nil:
		return NotFound("step", id)
	case step.Approval == nil:
		return events.Problemf(events.Conflict, "", "step %s is not an approval", id).Try("see the run's steps")
	case !caller.Includes(step.Approval.Role):
		return events.Problemf(events.Forbidden, "", "step %s takes approval by %s", id, approvers[step.Approval.Role]).Try("use a token with that role")
	case step.Phase == events.PhaseDone:
		return events.Problemf(events.Conflict, "", "step %s has already ended: %s", id, step.Message).Try("read the run to see how it went on")
	case step.WaitsFor() != events.WaitApproval:
		return events.Problemf(events.Conflict, "", "step %s does not wait for approval yet", id).Try("answer it once the steps that it needs have ended")
	}
	return nil
}
