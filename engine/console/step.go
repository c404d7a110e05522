package console

import (
	"cmp"
	"net/url"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// A run's page shows this many steps, and this many items or hosts of one. The page of its steps has the rest.
const (
	mostStepsShown    = 100
	mostChildrenShown = 25
)

type stepRow struct {
	wire.Step
	Run    events.RunID
	Remedy string
	// OutputLink leads to the output of all of its attempts.
	OutputLink string
	Failures   []failedAttempt
	MayReview  bool
}

type failedAttempt struct {
	events.Try
	Number int
}

func (v *visit) stepRows(run wire.Run, steps []wire.Step) (rows []stepRow) {
	for _, step := range steps {
		row := stepRow{Step: step, Run: run.ID, Remedy: words.InProject(projections.Remedy(step.Reason, step.Hosts), v.project)}
		if run.Erased != nil {
			row.Files = nil
		}
		if run.StepCount == 1 && step.Message == run.Message {
			row.Message = "" // It heads the page.
		}
		if run.StepCount > 1 && (step.Dispatch != "" || step.Expanded) || len(step.Earlier) > 0 {
			row.OutputLink = "runs/" + string(run.ID) + "?" + url.Values{"step": {string(step.ID)}}.Encode() + "#output-panel"
		}
		for i, try := range step.Earlier {
			row.Failures = append(row.Failures, failedAttempt{try, i + 1})
		}
		rows = append(rows, row)
	}
	return rows
}

func (v *visit) listSteps(query wire.StepQuery) (wire.Page[wire.Step], error) {
	return client.Do(v.ctx, v.api, op.ListRunSteps, op.Path{Project: v.project, Run: v.runID()}, query)
}

type stepsPage struct {
	Run  wire.Run
	Rows listing[stepRow]
}

func (v *visit) steps() error {
	run, noRun := v.api.Run(v.ctx, v.project, v.runID())
	status := textOf[statusFilter](v.form, "status")
	page, err := sift(status, v.paging("cursor"), func(paging wire.Paging) (wire.Page[wire.Step], error) {
		return v.listSteps(wire.StepQuery{Paging: paging, Step: textOf[events.StepID](v.form, "step"), Status: status.status()})
	}, func(step wire.Step) events.Reason { return step.Reason })
	if err = cmp.Or(noRun, err); err != nil {
		return err
	}
	rows := wire.Page[stepRow]{Items: v.stepRows(run, page.Items), Next: page.Next}
	return v.render("steps", "Steps of "+runName(run), stepsPage{run, listingOf(v, "cursor", rows)})
}

func (v *visit) stepPath() op.Path {
	return op.Path{Project: v.project, Run: v.runID(), Step: events.StepID(v.r.PathValue("step"))}
}

func (v *visit) stepFiles() error {
	return v.session.Stream(v.ctx, v.w, op.Call{Route: op.DownloadStepFiles.Route, Path: v.stepPath(), In: &wire.DownloadQuery{Path: v.Query.Get("path")}})
}

type filesPage struct {
	Run   wire.Run
	Files listing[wire.RunFile]
}

func (v *visit) runFiles() error {
	run, noRun := v.api.Run(v.ctx, v.project, v.runID())
	files, err := v.api.RunFiles(v.ctx, v.project, v.runID(), wire.FilesQuery{Paging: v.paging("cursor"), Step: textOf[events.StepID](v.form, "step")})
	if err = cmp.Or(noRun, err); err != nil {
		return err
	}
	return v.render("files", "Files of "+runName(run), filesPage{run, listingOf(v, "cursor", files)})
}

func (v *visit) reviewStep() error {
	path := v.stepPath()
	review := wire.Review{Comment: v.form.text("comment")}
	switch v.r.PathValue("verb") {
	case "approve":
		return v.done(errorOf(client.Do(v.ctx, v.api, op.ApproveStep, path, review)), "Approved "+string(path.Step), "")
	case "reject":
		return v.done(errorOf(client.Do(v.ctx, v.api, op.RejectStep, path, review)), "Rejected "+string(path.Step), "")
	}
	return v.noPage()
}
