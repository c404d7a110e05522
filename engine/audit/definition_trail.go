package audit

import (
	"context"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// fromTrail spares a replay for the definitions that change most, when the history has the edits that made them so.
// whole says that the journal was never trimmed, so that what has no trail did not exist.
func (a *Auditor) fromTrail(ctx context.Context, project events.ProjectName, key events.ItemKey, seq uint64, whole bool) (past wire.PastDefinition, known bool) {
	if a.server == nil || key.Kind != events.ItemScript && key.Kind != events.ItemWorkflow && key.Kind != events.ItemSchedule {
		return past, false
	}
	edits := &trail{ctx: ctx, history: a.view.History, subject: history.OfTarget(project, key.Target()), whole: whole}
	text := edits.source
	if key.Kind == events.ItemSchedule {
		edits.subject, text = history.OfSchedule(project, events.ScheduleName(key.Name)), edits.schedule
	}
	commit, err := a.live.Commit(ctx, seq)
	past = wire.PastDefinition{Moment: wire.Moment{Seq: commit.Seq, At: commit.At}, Before: text(key.Name, seq-1), After: text(key.Name, seq)}
	if err != nil || commit.Seq != seq || edits.unsure {
		return wire.PastDefinition{}, false
	}
	return past, true
}

// trail reads the edits of one definition. Once it is unsure, for an error or a gap, its answers mean nothing.
type trail struct {
	ctx           context.Context
	history       *history.History
	subject       history.Subject
	whole, unsure bool
}

// last is the zero entry if there is none up to and including the commit.
func (t *trail) last(seq uint64, types ...events.Type) events.Entry {
	found, err := t.history.Trail(t.ctx, history.TrailQuery{Subject: t.subject, Types: types, Before: seq + 1, Limit: 1})
	t.unsure = t.unsure || err != nil || len(found) == 0 && !t.whole
	if len(found) == 0 {
		return events.Entry{}
	}
	return found[0]
}

func (t *trail) written(text string, err error) string {
	t.unsure = t.unsure || err != nil
	return text
}

func (t *trail) source(_ string, seq uint64) string {
	switch saved := t.last(seq); e := saved.Event.(type) {
	case *events.ScriptSaved:
		return e.Source
	case *events.WorkflowSaved:
		workflow := &projections.Workflow{WorkflowSpec: e.WorkflowSpec, Version: projections.WorkflowVersion(e.WorkflowSpec)}
		// A save with no text keeps the one before.
		for isSave := true; isSave && workflow.Text == ""; e, isSave = saved.Event.(*events.WorkflowSaved) {
			workflow.Text, saved = e.Text, t.last(saved.Commit-1)
		}
		return t.written(view.WorkflowText(workflow))
	}
	return ""
}

func (t *trail) schedule(name string, seq uint64) string {
	var spec events.ScheduleSpec
	switch e := t.last(seq, "schedule.created", "schedule.updated", "schedule.deleted", "schedule.renamed").Event.(type) {
	case *events.ScheduleCreated:
		spec = e.Spec
	case *events.ScheduleUpdated:
		spec = e.Spec
	case nil:
		return ""
	case *events.ScheduleDeleted:
		t.unsure = t.unsure || string(e.Schedule) != name
		return ""
	}
	// A rename brings another name's trail along, and a once is switched off by firing.
	t.unsure = t.unsure || string(spec.Name) != name || spec.Trigger.Kind == trigger.Once
	switch t.last(seq, "schedule.created", "schedule.updated", "schedule.paused", "schedule.resumed").Event.(type) {
	case *events.SchedulePaused:
		spec.Enabled = false
	case *events.ScheduleResumed:
		spec.Enabled = true
	}
	return t.written(yamlOf(spec.Draft()))
}
