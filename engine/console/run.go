package console

import (
	"net/url"
	"slices"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func (v *visit) runID() events.RunID { return events.RunID(v.r.PathValue("run")) }

func (v *visit) runs() error {
	query := wire.RunQuery{Paging: v.paging("cursor"), Status: textOf[events.Status](v.form, "status"), Schedule: textOf[events.ScheduleName](v.form, "schedule")}
	if query.Schedule == "" {
		query.Host, query.HostSchedule = textOf[events.HostID](v.form, "host"), textOf[events.HostScheduleID](v.form, "host_schedule")
	}
	page, err := v.api.Runs(v.ctx, v.project, query)
	if wire.Is(err, events.NotFound) {
		// What was typed is no schedule's name, so it may be the start of a run's id.
		if run, notRun := v.api.Run(v.ctx, v.project, events.RunID(query.Schedule)); notRun == nil {
			page.Items = []wire.Run{run}
		}
	} else if err != nil {
		return err
	}
	return v.render("runs", "Runs", listingOf(v, "cursor", page))
}

type runPage struct {
	wire.Run
	Done       int
	Repeatable bool
	Graph      *graph
	Shown      []stepRow
	Attempts   []wire.Run
	Story      story
	// The panel shows LogStep's output, or every step's, from LogOffset on.
	LogStep   events.StepID
	LogOffset int64
}

type stepRow struct {
	wire.Step
	Remedy, OutputLink string
}

const (
	mostStepsShown = 100
	// outputShown is how much of the end of a run's output its page starts with.
	outputShown = 256 << 10
)

func (v *visit) run() error {
	run, err := v.api.Run(v.ctx, v.project, v.runID())
	if err != nil {
		return err
	}
	page := runPage{
		Run: run, Repeatable: run.Cause != events.CauseHostSchedule && run.Cause != events.CauseLaunch,
		Graph: v.runGraph(run), Shown: v.stepRows(run), Attempts: v.attempts(run), Story: v.storyOf(wire.WhyQuery{Name: string(run.ID)}),
	}
	page.Story.Unfolded = true
	if asked := textOf[events.StepID](v.form, "step"); slices.ContainsFunc(run.Steps, func(s wire.Step) bool { return s.ID == asked }) {
		page.LogStep = asked
	}
	for _, step := range run.Steps {
		if step.Phase == events.PhaseDone {
			page.Done++
		}
		if page.LogStep == "" || page.LogStep == step.ID || page.LogStep == step.Parent {
			page.LogOffset += step.LogBytes
		}
	}
	page.LogOffset = max(0, page.LogOffset-outputShown)
	return v.render("run", runName(run), page)
}

// stepRows puts failed and unfinished steps first if there are too many to show.
func (v *visit) stepRows(run wire.Run) (rows []stepRow) {
	steps := run.Steps
	if len(steps) > mostStepsShown && v.form.text("steps") != "all" {
		urgency := []tone{bad, lost, waiting, busy, idle, good}
		steps = slices.SortedStableFunc(slices.Values(steps), func(a, b wire.Step) int {
			return slices.Index(urgency, stepStanding(a).Tone) - slices.Index(urgency, stepStanding(b).Tone)
		})[:mostStepsShown]
	}
	for _, step := range steps {
		row := stepRow{Step: step, Remedy: remedyFor(step.Reason)}
		if len(run.Steps) == 1 && step.Message == run.Message {
			row.Message = "" // It heads the page.
		}
		if len(run.Steps) > 1 && step.Dispatch != "" {
			row.OutputLink = "runs/" + string(run.ID) + "?" + url.Values{"step": {string(step.ID)}}.Encode() + "#output-panel"
		}
		rows = append(rows, row)
	}
	return rows
}

func remedyFor(reason events.Reason) string { return wire.OrZero(projections.RuleFor(reason)).Remedy }

func (v *visit) runGraph(run wire.Run) *graph {
	var nodes []graphNode
	for _, step := range run.Steps {
		if step.Parent == "" {
			is := stepStanding(step)
			node := graphNode{ID: step.ID, Needs: step.Needs, Tone: is.Tone, Detail: is.Word, Link: v.Here + "#step-" + string(step.ID)}
			if step.Host != "" {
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

func (v *visit) output() error {
	query := wire.LogQuery{Step: textOf[events.StepID](v.form, "step"), Follow: v.form.checked("follow"), Offset: int64(v.form.number("offset"))}
	if v.form.err != nil {
		return v.form.err
	}
	return v.session.Stream(v.ctx, v.w, op.Call{Route: op.GetRunLogs.Route, Path: op.Path{Project: v.project, Run: v.runID()}, In: &query})
}

func (v *visit) driveRun() error {
	switch v.r.PathValue("verb") {
	case "cancel":
		return v.done(errorOf(v.api.CancelRun(v.ctx, v.project, v.runID())), "Cancelling the run", "")
	case "rerun":
		return v.started(v.api.Rerun(v.ctx, v.project, v.runID()))
	}
	return v.noPage()
}
