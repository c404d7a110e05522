package decide

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// checkedChange has been checked by itself. That is most of a push's work, and needs no state.
type checkedChange struct {
	events.Change
	events.Item
	spec      *events.ScheduleSpec
	publishes bool
	fault     error
}

// checkChanges returns the changes in the order of saving, so all that an item can name is settled before it.
func checkChanges(changes []events.Change, defaultZone string, now time.Time) ([]checkedChange, error) {
	blackouts := 0
	for _, change := range changes {
		if change.Save != nil && change.Save.Schedule != nil {
			blackouts += len(change.Save.Schedule.Blackouts)
		}
	}
	if len(changes) > events.MaxPushChanges || blackouts > events.MaxPushBlackouts {
		return nil, events.Problemf(events.Invalid, "changes", "there are %d with %d blackouts, and the limit of one push is %d with %d",
			len(changes), blackouts, events.MaxPushChanges, events.MaxPushBlackouts).Try("push some of them first")
	}
	checked := make([]checkedChange, len(changes))
	for i, change := range slices.SortedStableFunc(slices.Values(changes), func(a, b events.Change) int { return a.Compare(b.ItemKey) }) {
		c := &checked[i]
		c.Change = change
		switch {
		case i > 0 && checked[i-1].ItemKey == change.ItemKey:
			c.fault = events.Problemf(events.Invalid, "", "is changed twice").Try("give one change for each item")
		case change.Save != nil:
			c.fault = c.checkSave(defaultZone, now)
		case change.Was == "" || change.Kind == events.ItemSettings:
			c.fault = events.Problemf(events.Invalid, "save", "is required, as there is nothing here that can be deleted").Try("give the definition")
		}
	}
	return checked, nil
}

// storedSchedule is the schedule that the change concerns, or nil.
func (c *checkedChange) storedSchedule(p *projections.Project) *projections.Schedule {
	if c.Kind != events.ItemSchedule {
		return nil
	}
	return p.Schedule(events.ScheduleName(c.Stored().Name))
}

func (c *checkedChange) checkSave(defaultZone string, now time.Time) (err error) {
	c.Item = *c.Save
	if c.Key().Kind == events.ItemSchedule {
		c.spec = new(events.ScheduleSpec)
		*c.spec, err = c.Schedule.Spec(defaultZone, now)
		err = cmp.Or(err, CheckTrigger(c.spec.Trigger))
	} else {
		c.Item, err = c.Normalize(defaultZone, now)
	}
	if err == nil && c.Workflow != nil {
		err = CheckExpressions(c.Workflow.WorkflowSpec)
	}
	if err == nil && c.Key() != c.ItemKey {
		return events.Problemf(events.Invalid, "save", "holds %s", c.Key()).Try("make it match the change's kind and name")
	}
	return err
}

// pushTrial is a push tried out on a copy of a project's definitions.
type pushTrial struct {
	project *projections.Project
	// after has the scripts, workflows and endpoints as the push leaves them, and no schedules.
	after    *projections.Project
	saves    []checkedChange
	deletes  []events.ItemKey
	refusals []events.ItemRefusal
	// renamed has the new name of each schedule that gets one.
	renamed map[events.ScheduleName]events.ScheduleName
	// plans caches resolve. An entry stays true because nothing is resolved before all that it can name is settled.
	plans map[events.Target]*projections.Plan
	// storedBytes is the size of the stored definitions that were compared or published.
	storedBytes int
}

// stepBytes is what one published step counts for in storedBytes.
const stepBytes = 100

func tryPush(p *projections.Project, changes []checkedChange) *pushTrial {
	t := &pushTrial{project: p, after: p.CopyWith(), saves: make([]checkedChange, 0, len(changes)), plans: map[events.Target]*projections.Plan{}}
	t.renamed = map[events.ScheduleName]events.ScheduleName{}
	taken := map[events.ItemKey]bool{}
	if slices.ContainsFunc(changes, func(c checkedChange) bool { return c.RenamedFrom != "" }) {
		for i := range changes {
			taken[changes[i].ItemKey] = true
		}
	}
	for _, change := range changes {
		err := cmp.Or(change.fault, t.checkUnedited(change.Change))
		if err == nil && change.RenamedFrom != "" {
			err = t.checkRename(change.Change, taken)
		}
		if err == nil && change.Save == nil {
			t.tryDelete(change.ItemKey)
		} else if err == nil {
			err = t.trySave(change)
		}
		t.refuse(change.ItemKey, err)
		if t.storedBytes > events.MaxPushBytes {
			t.refuse(change.ItemKey, events.Problemf(events.Invalid, "", "with it, what the push replaces or publishes is over the limit of %d MiB", events.MaxPushBytes>>20).Try("push some of the changes first"))
			break
		}
	}
	t.checkDeletedAreUnused()
	t.checkChains()
	return t
}

func (t *pushTrial) resolve(target events.Target) (plan *projections.Plan, err error) {
	plan = t.plans[target]
	if plan == nil {
		plan, err = t.after.Resolve(target)
		t.plans[target] = plan
	}
	return plan, err
}

func (t *pushTrial) refuse(key events.ItemKey, err error) {
	if err != nil {
		problem, _ := errors.AsType[*events.Problem](err)
		t.refusals = append(t.refusals, events.ItemRefusal{Item: key, Problem: *cmp.Or(problem, events.Problemf(events.Invalid, "", "%v", err))})
	}
}

func (t *pushTrial) checkUnedited(change events.Change) error {
	var happened string
	switch current, exists := t.project.Item(change.Stored()); {
	case !exists && change.Was == "", exists && t.version(current.Item) == change.Was:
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

func (t *pushTrial) version(stored events.Item) events.Digest {
	encoded, _ := events.Marshal(stored) // A stored item always encodes.
	t.storedBytes += len(encoded)
	return events.DigestOf(encoded)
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
	case events.ItemSchedule:
		if err := checkDialects(save.storedSchedule(t.project), save.spec); err != nil {
			return err
		}
	}
	for _, ref := range save.References() {
		plan, err := t.resolve(ref.To.Target())
		if err != nil {
			problem, _ := errors.AsType[*events.Problem](err)
			problem.Field = ref.Field
			return problem.Try("check its name, or add it to the push%s", publishHint(ref.To))
		}
		if save.spec != nil {
			if _, err := plan.Inputs.Fill(save.spec.Inputs); err != nil {
				return err
			}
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
	publishes = again || item.Published && endpoint.Published == nil
	if publishes {
		plan, _ := t.resolve(item.Target)
		endpoint.Published = &projections.Publication{Plan: cmp.Or(plan, &projections.Plan{})}
		t.storedBytes += stepBytes * len(endpoint.Published.Plan.Steps)
	}
	t.after.Endpoints[item.String()] = endpoint
	return publishes
}

// checkDeletedAreUnused refuses to delete what an item outside the push still names.
func (t *pushTrial) checkDeletedAreUnused() {
	deleted := deletedTargets(t.deletes)
	if len(deleted) == 0 || len(t.refusals) > 0 {
		return
	}
	inPush := map[events.ItemKey]bool{}
	for _, save := range t.saves {
		inPush[save.Stored()] = true
	}
	for _, key := range t.deletes {
		inPush[key] = true
	}
	check := func(user events.ItemKey, used events.Target) {
		if deleted[used] && !inPush[user] {
			key, _ := used.Key()
			t.refuse(key, events.Problemf(events.Conflict, "", "cannot be deleted while %s uses it", user).Try("keep it, or change or delete that too"))
			delete(deleted, used)
		}
	}
	for _, key := range t.project.KeysOfDrafts() {
		item, _ := t.project.Item(key)
		for _, ref := range item.References() {
			check(key, ref.To.Target())
		}
	}
	for s := range t.project.Schedules("") {
		check(events.ItemKey{Kind: events.ItemSchedule, Name: string(s.Name)}, s.Target)
	}
}

// deletedTargets leaves out schedules, which nothing can name.
func deletedTargets(deletes []events.ItemKey) map[events.Target]bool {
	targets := map[events.Target]bool{}
	for _, key := range deletes {
		if key.Kind != events.ItemSchedule {
			targets[key.Target()] = true
		}
	}
	return targets
}
