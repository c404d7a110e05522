package console

import (
	"fmt"
	"slices"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func (v *visit) runID() events.RunID { return events.RunID(v.r.PathValue("run")) }

type runPage struct {
	wire.Run
	Done int
	// Repeatable runs can be run again, and Partial ones have a success to carry over and something left to do.
	Repeatable, Partial bool
	MayErase            bool
	Graph               *graph
	Shown, Approvals    []stepRow
	Attempts            []wire.Run
	Story               story
	Timeline            *stepTimeline
	Output              outputPanel
}

func (v *visit) run() error {
	run, err := v.api.Run(v.ctx, v.project, v.runID())
	if err != nil {
		return err
	}
	page := runPage{
		Run: run, Repeatable: run.Cause != events.CauseHostSchedule && run.Cause != events.CauseLaunch && run.Card == "" && run.Target.Kind != events.TargetPing,
		Graph: v.runGraph(run), Attempts: v.attempts(run), Story: v.storyOf(wire.WhyQuery{Name: string(run.ID)}),
		Output: outputPanel{LogQuery: v.logShown(run), Page: "runs/" + string(run.ID), File: string(run.ID), Find: v.Query.Get("find")},
		Shown:  v.stepRows(run, wire.MostUrgent(run.Outline(mostChildrenShown), mostStepsShown)),
	}
	page.Story.Unfolded, page.Timeline = true, timelineOf(run, page.Shown, v.Now)
	page.MayErase = run.Status != events.Running && run.Erased == nil && (run.Began() || run.Pings != nil) && v.session.Has(v.project, events.RoleAdmin)
	if run.Erased != nil {
		page.Output.Version, page.Output.Offset = "erased", 0
	}
	var succeeded, unfinished bool
	for _, step := range run.Steps {
		if step.Parent == "" && step.Phase == events.PhaseDone {
			page.Done++
		}
		page.Done += wire.OrZero(step.Children).Done()
		succeeded = succeeded || step.Status == events.Succeeded || wire.OrZero(step.Children).Succeeded > 0
		unfinished = unfinished || step.Status != events.Succeeded && step.Reason != events.Condition
		if step.AwaitsApproval() && len(page.Approvals) < mostStepsShown {
			page.Approvals = append(page.Approvals, stepRow{Step: step, MayReview: v.session.May(v.project, step.Approval.Role) == nil})
		}
	}
	page.Partial = succeeded && unfinished
	return v.render("run", runName(run), page)
}

// logShown is the end of the output of the step and attempt that the address names, or of every step.
func (v *visit) logShown(run wire.Run) (log wire.LogQuery) {
	steps := run.Steps
	if asked := textOf[events.StepID](v.form, "step"); asked != "" {
		if found, err := v.listSteps(wire.StepQuery{Step: asked, Paging: wire.Paging{Limit: 1}}); err == nil {
			steps, log.Step = found.Items, asked
			log.Attempt = min(max(0, v.form.number("attempt")), steps[0].Attempt)
		}
	}
	for _, step := range steps {
		if step.Parent != "" && log.Step == "" {
			continue
		}
		log.Offset += wire.OrZero(step.Children).LogBytes
		for i, try := range append(slices.Clip(step.Earlier), step.Try) {
			if log.Attempt == 0 || log.Attempt == i+1 {
				log.Offset += try.LogBytes
			}
		}
	}
	log.Offset = max(0, log.Offset-outputShown)
	return log
}

func (v *visit) runGraph(run wire.Run) *graph {
	var nodes []graphNode
	for _, step := range run.Steps {
		if step.Parent == "" {
			is := stepStanding(step)
			node := graphNode{ID: step.ID, Needs: step.Needs, Tone: is.Tone, Detail: is.Word, Link: v.Here + "#step-" + string(step.ID)}
			switch items := step.Children; {
			case items != nil && items.Failed > items.Stopped:
				node.Detail = fmt.Sprintf("%d/%d done · %d failed", items.Done(), items.Total, items.Failed-items.Stopped)
			case items != nil:
				node.Detail += fmt.Sprintf(" · %d/%d", items.Done(), items.Total)
			case step.Attempt > 1:
				node.Detail += fmt.Sprintf(" · attempt %d", step.Attempt)
			case step.Host != "":
				node.Detail += " · " + string(step.Host)
			}
			nodes = append(nodes, node)
		}
	}
	return layOut(nodes)
}

// attempts lists the runs of one request, if there are several. Each retry's id derives from the first's.
func (v *visit) attempts(run wire.Run) (all []wire.Run) {
	for attempt := 1; run.Cause.Automatic(); attempt++ {
		id := run.Request
		if attempt > 1 {
			id = events.RetryID(run.Request, attempt)
		}
		if found, err := v.api.Run(v.ctx, v.project, id); err == nil {
			all = append(all, found)
		} else if attempt > run.Attempt {
			break
		}
	}
	if len(all) < 2 {
		return nil
	}
	return all
}

func (v *visit) driveRun() error {
	path := op.Path{Project: v.project, Run: v.runID()}
	switch verb := v.r.PathValue("verb"); verb {
	case "cancel":
		// A second click, or a second viewer, must not stop the cleanup unawares.
		run, err := client.Do(v.ctx, v.api, op.CancelRun, path, wire.CancelOptions{KeepCleanup: true})
		if run.CleaningUp {
			return v.done(err, "Cancelling the run. Its failure and always steps still run", "")
		}
		return v.done(err, "Cancelling the run", "")
	case "stop-cleanup":
		return v.done(errorOf(v.api.CancelRun(v.ctx, v.project, path.Run)), "Stopping the cleanup", "")
	case "erase":
		return v.done(errorOf(v.api.EraseRun(v.ctx, v.project, path.Run, wire.Erase{Reason: v.form.text("reason")}, nil)), "Erased its output and files", "")
	case "rerun", "rerun-failed":
		return v.started(client.Do(v.ctx, v.api, op.Rerun, path, wire.RerunOptions{FailedOnly: verb == "rerun-failed"}))
	}
	return v.noPage()
}
