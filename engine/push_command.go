package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { register(Push{}) }

// Push makes all of its changes in one commit, or refuses with the first that cannot be made.
type Push struct {
	Project events.ProjectName
	Changes []events.Change
}

func (c Push) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		// What is already due runs wholly as it was, not as half of the push leaves it.
		for _, change := range c.Changes {
			if s := p.Schedule(events.ScheduleName(change.Name)); s != nil && change.Kind == events.ItemSchedule {
				e.catchUpWith(s)
			}
		}
		t := tryPush(p, c.Changes, e.config.DefaultZone, e.now)
		if len(t.refusals) > 0 {
			first := t.refusals[0]
			return Done{}, events.Problemf(first.Problem.Kind, "changes", "%s: %s", first.Item, &first.Problem).Try("none of the push was applied")
		}
		for _, save := range t.saves {
			e.saveItem(p, save)
		}
		for _, key := range slices.Backward(t.deletes) {
			if key.Kind == events.ItemSchedule {
				e.deleteSchedule(p.Schedule(events.ScheduleName(key.Name)))
			} else {
				e.emit(e.deletion(p, key.Target()))
			}
		}
		return Done{}, nil
	})
}

func (e *Engine) saveItem(p *projections.Project, save checkedSave) {
	switch save.key.Kind {
	case events.ItemSettings:
		e.saveSettings(p, *save.Settings)
	case events.ItemScript:
		e.saveScript(p, save.Script.Name, events.PlainScript(save.Script.Source))
	case events.ItemWorkflow:
		e.saveWorkflow(p, save.Workflow.Name, save.Workflow.WorkflowSpec)
	case events.ItemEndpoint:
		if e.saveEndpoint(p, save.Endpoint.EndpointSpec); save.publishes {
			e.broken = cmp.Or(e.publish(p, p.Endpoint(save.Endpoint.Route)), e.broken)
		}
	case events.ItemSchedule:
		e.saveSchedule(p, *save.spec)
	}
}

// pushTrial is a push tried out on a copy of a project's definitions.
type pushTrial struct {
	project *projections.Project
	// after has the scripts, workflows and endpoints as the push leaves them, and nothing else.
	after    *projections.Project
	saves    []checkedSave
	deletes  []events.ItemKey
	refusals []events.ItemRefusal
}

type checkedSave struct {
	key events.ItemKey
	events.Item
	spec      *events.ScheduleSpec
	publishes bool
}

func tryPush(p *projections.Project, changes []events.Change, defaultZone string, now time.Time) *pushTrial {
	t := &pushTrial{project: p, after: &projections.Project{
		Name: p.Name, Scripts: maps.Clone(p.Scripts), Workflows: maps.Clone(p.Workflows), Endpoints: maps.Clone(p.Endpoints),
	}}
	// In this order, all that an item can name is settled before the item is checked.
	changes = slices.SortedStableFunc(slices.Values(changes), func(a, b events.Change) int { return a.Compare(b.ItemKey) })
	for i, change := range changes {
		err := t.checkUnedited(change)
		switch {
		case i > 0 && changes[i-1].ItemKey == change.ItemKey:
			err = events.Problemf(events.Invalid, "", "is changed twice").Try("give one change for each item")
		case err == nil && change.Save == nil:
			err = t.tryDelete(change)
		case err == nil:
			err = t.trySave(change, defaultZone, now)
		}
		t.refuse(change.ItemKey, err)
	}
	t.checkNothingIsStranded()
	return t
}

func (t *pushTrial) refuse(key events.ItemKey, err error) {
	if err != nil {
		problem, _ := errors.AsType[*events.Problem](err)
		t.refusals = append(t.refusals, events.ItemRefusal{Item: key, Problem: *cmp.Or(problem, events.Problemf(events.Invalid, "", "%v", err))})
	}
}

func (t *pushTrial) checkUnedited(change events.Change) error {
	var happened string
	switch current, exists := t.project.Item(change.ItemKey); {
	case !exists && change.Was == "", exists && current.Item.Version() == change.Was:
		return nil
	case !exists:
		happened = "deleted"
	case change.Was == "":
		happened = "created"
	default:
		happened = "changed"
	}
	return events.Problemf(events.Conflict, "", "it was %s on the server after the plan was made", happened).Try("plan again to see the difference")
}

func (t *pushTrial) tryDelete(change events.Change) error {
	if change.Was == "" || change.Kind == events.ItemSettings {
		return events.Problemf(events.Invalid, "save", "is required, as there is nothing here that can be deleted").Try("give the definition")
	}
	switch change.Kind {
	case events.ItemScript:
		delete(t.after.Scripts, events.SourceName(change.Name))
	case events.ItemWorkflow:
		delete(t.after.Workflows, events.SourceName(change.Name))
	case events.ItemEndpoint:
		delete(t.after.Endpoints, change.Name)
	}
	t.deletes = append(t.deletes, change.ItemKey)
	return nil
}

func (t *pushTrial) trySave(change events.Change, defaultZone string, now time.Time) (err error) {
	save := checkedSave{key: change.ItemKey, Item: *change.Save}
	if save.Key().Kind == events.ItemSchedule {
		save.spec = new(events.ScheduleSpec)
		*save.spec, err = save.Schedule.Spec(defaultZone, now)
	} else {
		save.Item, err = save.Normalize(defaultZone, now)
	}
	if err != nil {
		return err
	}
	if save.Key() != save.key {
		return events.Problemf(events.Invalid, "save", "holds %s", save.Key()).Try("make it match the change's kind and name")
	}
	// Recorded even if a reference fails below, so that one fault is not reported again for each user of the item.
	switch save.key.Kind {
	case events.ItemScript:
		t.after.Scripts[save.Script.Name] = &projections.Script{Name: save.Script.Name}
	case events.ItemWorkflow:
		t.after.Workflows[save.Workflow.Name] = &projections.Workflow{WorkflowSpec: save.Workflow.WorkflowSpec}
	case events.ItemEndpoint:
		save.publishes = t.tryEndpoint(save.Endpoint, change.Publish)
	}
	for _, ref := range save.References() {
		if _, err := t.after.Resolve(ref.To.Target()); err != nil {
			problem, _ := errors.AsType[*events.Problem](err)
			problem.Field = ref.Field
			return problem.Try("check its name, or add it to the push%s", publishHint(ref.To))
		}
	}
	t.saves = append(t.saves, save)
	return nil
}

func publishHint(key events.ItemKey) string {
	if key.Kind == events.ItemEndpoint {
		return " with published: true"
	}
	return ""
}

func (t *pushTrial) tryEndpoint(item *events.EndpointItem, again bool) (publishes bool) {
	endpoint := &projections.Endpoint{Spec: item.EndpointSpec}
	if old := t.after.Endpoint(item.Route); old != nil {
		endpoint.Published = old.Published
	}
	if publishes = again || item.Published && endpoint.Published == nil; publishes {
		plan, _ := t.after.Resolve(item.Target)
		endpoint.Published = &projections.Publication{Plan: cmp.Or(plan, &projections.Plan{})}
	}
	t.after.Endpoints[item.String()] = endpoint
	return publishes
}

// checkNothingIsStranded refuses to delete what an item outside the push still names.
func (t *pushTrial) checkNothingIsStranded() {
	if len(t.deletes) == 0 || len(t.refusals) > 0 {
		return
	}
	isDeleted := map[events.ItemKey]bool{}
	for _, save := range t.saves {
		isDeleted[save.key] = false
	}
	for _, key := range t.deletes {
		isDeleted[key] = true
	}
	for _, item := range t.project.Items() {
		if _, inPush := isDeleted[item.Key()]; inPush {
			continue
		}
		for _, ref := range item.References() {
			if isDeleted[ref.To] {
				t.refuse(ref.To, events.Problemf(events.Conflict, "", "cannot be deleted while %s uses it", item.Key()).Try("keep it, or change or delete that too"))
			}
		}
	}
}
