package explain

import (
	"cmp"
	"context"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// ScheduleHistory returns a page of a schedule's edits, newest first, with those of the target that
// it had at the time. It covers every schedule that has had the name, deleted ones too.
func (x Explainer) ScheduleHistory(ctx context.Context, project events.ProjectName, name events.ScheduleName, paging wire.Paging) (page wire.Page[wire.Edit], err error) {
	before, err := ParseCursor(paging.Cursor)
	if err != nil {
		return page, err
	}
	limit := min(ListLimit(paging.Limit), maxEdits)
	return inquire(ctx, x, project, lookups, func(t *inquiry) wire.Page[wire.Edit] {
		page := t.edits(name, before, limit)
		t.err = cmp.Or(t.unread, t.err)
		return page
	})
}

// maxEdits bounds a page, since each edit is read with a whole script or workflow.
const maxEdits = 50

func (t *inquiry) edits(name events.ScheduleName, before events.Entry, limit int) (page wire.Page[wire.Edit]) {
	project := t.project
	if t.definitionAt(name, endOfJournal) == nil {
		t.fail(events.Problemf(events.NotFound, "", "project %s has never had a schedule %.100q", project, name).Try("check it against the list of schedules"))
	}
	// earlier returns a subject's newest entries before a place, after a commit.
	earlier := func(subject history.Subject, types []events.Type, after uint64, before events.Entry, most int) []events.Entry {
		entries := t.trail(history.TrailQuery{Subject: subject, Types: types, After: after, Before: before.Commit, Limit: most})
		alongside := t.trail(history.TrailQuery{Subject: subject, Types: types, After: max(after, max(before.Commit, 1)-1), Before: before.Commit + 1})
		entries = append(entries, slices.DeleteFunc(alongside, func(e events.Entry) bool { return e.Compare(before) >= 0 })...)
		slices.Reverse(entries)
		return entries[:min(len(entries), most)]
	}
	subject := history.OfSchedule(project, name)
	var entries []events.Entry
	for _, edit := range earlier(subject, editTypes, 0, before, limit+1) {
		if len(entries) > limit {
			break
		}
		if def := t.definitionAt(name, edit.Commit); def != nil && def.deleted == nil {
			entries = append(entries, earlier(history.OfTarget(project, def.spec.Target), nil, edit.Commit, before, limit+1)...)
		}
		entries, before = append(entries, edit), edit
	}
	if len(entries) > limit {
		entries, page.Next = entries[:limit], Cursor(entries[limit-1])
	}
	page.Items = make([]wire.Edit, len(entries))
	for i, entry := range entries {
		edit := &page.Items[i]
		*edit = wire.Edit{Commit: entry.Commit, At: entry.At, By: entry.Event.Concerns().By, Type: events.TypeOf(entry.Event), Text: Sentence(entry.Event)}
		// was returns the event that this one replaced, or nil.
		was := func(subject history.Subject, types ...events.Type) events.Event {
			return wire.OrZero(only(earlier(subject, types, 0, entry, 1))).Event
		}
		var old events.Event
		switch e := entry.Event.(type) {
		case *events.ScheduleUpdated:
			old = was(subject, "schedule.created", "schedule.updated")
			if spec := specOf(old); spec != nil {
				spec.Name = e.Spec.Name // A rename is an edit of its own.
			}
			if def := t.definitionAt(name, entry.Commit-1); def != nil && specOf(old) != nil && commitOf(def.defined) != 0 {
				specOf(old).Enabled = def.paused == nil
			}
		case *events.ScriptSaved:
			old = was(history.OfTarget(project, events.Target{Kind: events.TargetScript, Name: string(e.Name)}), edit.Type)
		case *events.WorkflowSaved:
			old = was(history.OfTarget(project, events.Target{Kind: events.TargetWorkflow, Name: string(e.Name)}), edit.Type)
		}
		if old != nil {
			edit.Fields, edit.Diff = events.DiffItems(itemOf(old), itemOf(entry.Event))
		}
	}
	return page
}

func specOf(event events.Event) *events.ScheduleSpec {
	switch e := event.(type) {
	case *events.ScheduleCreated:
		return &e.Spec
	case *events.ScheduleUpdated:
		return &e.Spec
	}
	return nil
}

// itemOf is the definition that an event saved.
func itemOf(event events.Event) events.Item {
	switch e := event.(type) {
	case *events.ScriptSaved:
		return events.Item{Script: &events.ScriptItem{Name: e.Name, Source: e.Source}}
	case *events.WorkflowSaved:
		return events.Item{Workflow: &events.WorkflowItem{Name: e.Name, WorkflowSpec: e.WorkflowSpec}}
	}
	return events.Item{Schedule: new(specOf(event).Draft())}
}
