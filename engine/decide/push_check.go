package decide

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// CheckedPush is changes that have each been checked alone. That is most of the work, and needs no state.
type CheckedPush struct {
	// changes are in the order of saving, so all that an item can name is settled before it.
	changes []checkedChange
	now     time.Time
}

type checkedChange struct {
	events.Change
	events.Item
	spec      *events.ScheduleSpec
	publishes bool
	fault     error
}

// CheckPush keeps what it finds wrong for the preview or the push to report.
func CheckPush(changes []events.Change, defaultZone string, now time.Time) CheckedPush {
	push := CheckedPush{make([]checkedChange, len(changes)), now}
	for i, change := range slices.SortedStableFunc(slices.Values(changes), func(a, b events.Change) int { return a.Compare(b.ItemKey) }) {
		c := &push.changes[i]
		switch c.Change = change; {
		case i > 0 && push.changes[i-1].ItemKey == change.ItemKey:
			c.fault = events.Problemf(events.Invalid, "", "is changed twice").Try("give one change for each item")
		case change.Save != nil:
			c.fault = c.checkSave(defaultZone, now)
		case change.Was == "" || change.Kind == events.ItemSettings:
			c.fault = events.Problemf(events.Invalid, "save", "is required, as there is nothing here that can be deleted").Try("give the definition")
		}
	}
	return push
}

func (c *checkedChange) checkSave(defaultZone string, now time.Time) (err error) {
	if c.Item = *c.Save; c.Key().Kind == events.ItemSchedule {
		c.spec = new(events.ScheduleSpec)
		*c.spec, err = c.Schedule.Spec(defaultZone, now)
	} else {
		c.Item, err = c.Normalize(defaultZone, now)
	}
	if err == nil && c.Key() != c.ItemKey {
		return events.Problemf(events.Invalid, "save", "holds %s", c.Key()).Try("make it match the change's kind and name")
	}
	return err
}

// pushTrial is a push tried out on a copy of a project's definitions.
type pushTrial struct {
	project *projections.Project
	// after has the scripts, workflows and endpoints as the push leaves them, and nothing else.
	after    *projections.Project
	saves    []checkedChange
	deletes  []events.ItemKey
	refusals []events.ItemRefusal
}

func (push CheckedPush) try(p *projections.Project) *pushTrial {
	t := &pushTrial{project: p, after: &projections.Project{
		Name: p.Name, Scripts: maps.Clone(p.Scripts), Workflows: maps.Clone(p.Workflows), Endpoints: maps.Clone(p.Endpoints),
	}}
	for _, change := range push.changes {
		err := cmp.Or(change.fault, t.checkUnedited(change.Change))
		if err == nil && change.Save == nil {
			t.tryDelete(change.ItemKey)
		} else if err == nil {
			err = t.trySave(change)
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

func (t *pushTrial) tryDelete(key events.ItemKey) {
	switch key.Kind {
	case events.ItemScript:
		delete(t.after.Scripts, events.SourceName(key.Name))
	case events.ItemWorkflow:
		delete(t.after.Workflows, events.SourceName(key.Name))
	case events.ItemEndpoint:
		delete(t.after.Endpoints, key.Name)
	}
	t.deletes = append(t.deletes, key)
}

func (t *pushTrial) trySave(save checkedChange) error {
	// Recorded even if a reference fails below, so that one fault is not reported again for each user of the item.
	switch save.Kind {
	case events.ItemScript:
		t.after.Scripts[save.Script.Name] = &projections.Script{Name: save.Script.Name}
	case events.ItemWorkflow:
		t.after.Workflows[save.Workflow.Name] = &projections.Workflow{WorkflowSpec: save.Workflow.WorkflowSpec}
	case events.ItemEndpoint:
		save.publishes = t.tryEndpoint(save.Endpoint, save.Publish)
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
		isDeleted[save.ItemKey] = false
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
