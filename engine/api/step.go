package api

import (
	"cmp"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListRunSteps, listRunSteps)
	handle(op.ApproveStep, reviewStep(true))
	handle(op.RejectStep, reviewStep(false))
}

// isOrIsIn is true of the step with this id and of its children. With no id it is true of all.
func isOrIsIn(step *projections.Step, id events.StepID) bool {
	return id == "" || step.ID == id || step.Parent == id
}

// listRunSteps has a step's position in the run as its cursor, which holds while steps change status.
func listRunSteps(c *call, query wire.StepQuery) (page wire.Page[wire.Step], _ error) {
	run, err := c.findRun()
	if err = cmp.Or(checkFilter("status", query.Status, events.Running, events.Succeeded, events.Failed, events.Skipped), err); err != nil {
		return page, err
	}
	if query.Step != "" && run.Step(query.Step) == nil {
		return page, events.Problemf(events.NotFound, "step", "run %s has no step %.80q", run.ID, query.Step).Try("leave it out to see every step")
	}
	found, err := pageWhere(run.Steps, query.Paging, func(step *projections.Step) bool {
		return isOrIsIn(step, query.Step) && (query.Status == "" || view.StepStatus(step) == query.Status)
	})
	return wire.Page[wire.Step]{Items: view.Steps(run, found.Items), Next: found.Next}, err
}

func reviewStep(approved bool) func(*call, wire.Review) (wire.Run, error) {
	return func(c *call, review wire.Review) (wire.Run, error) {
		run, err := c.findRun()
		if err != nil {
			return wire.Run{}, err
		}
		run, err = submit(c, decide.ReviewStep{Project: c.Project, Run: run.ID, Step: c.Step, Approved: approved, Comment: review.Comment, Caller: c.RoleIn(c.Project)})
		if wire.Is(err, events.NotFound) {
			// The engine does not hold finished runs, but the history can say how the step ended.
			if finished, unread := c.findRun(); unread == nil {
				err = cmp.Or(decide.CheckReview(finished, c.Step, c.RoleIn(c.Project)), err)
			}
		}
		return viewed(view.Run)(run, err)
	}
}
