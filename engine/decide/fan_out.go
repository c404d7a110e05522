package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

const (
	// mostOpenItems bounds a project's memory. Past it, a for_each waits, itemsRecheck at a time, for earlier ones to end.
	mostOpenItems = 30_000
	itemsRecheck  = 5 * time.Second
)

// expandOnHosts gives the step a child on each host that has what it needs, the
// closest to working first. With no such host it is placed like any step.
func (e *Engine) expandOnHosts(step *projections.Step, survey *projections.Survey) bool {
	var hosts []events.HostID
	for i, st := range survey.Standings {
		if i < survey.Able || st.Offered && projections.RuleFor(st.Reason).Recheck > 0 {
			hosts = append(hosts, st.Host.ID)
		}
	}
	if len(hosts) == 0 {
		return false
	}
	e.emit(&events.StepExpanded{About: step.Run().About(), Step: step.ID, Hosts: hosts})
	for _, child := range step.Children()[:atATime(step)] {
		e.consider(child)
	}
	return true
}

// expandOnItems gives the step a child for each item. All of them ask the same of a host, so each waits to be considered until the one before it has moved.
func (e *Engine) expandOnItems(p *projections.Project, step *projections.Step) {
	run := step.Run()
	if p.OpenItems >= mostOpenItems {
		e.emit(&events.CrewWaiting{About: run.About(), Step: step.ID, Wait: events.Wait{
			Reason: events.WaitItems, Message: fmt.Sprintf("the project has %d items to finish first", p.OpenItems), RetryAt: e.now.Add(itemsRecheck),
		}})
		return
	}
	list, err := e.listOf(step)
	var items []events.JSON
	if err == nil {
		items, err = list.Items()
	}
	if err == nil && len(run.Steps)+len(items) > events.MaxRunSteps {
		err = fmt.Errorf("the run would have more than %d steps and items", events.MaxRunSteps)
	}
	if err != nil {
		e.giveUp(step, failure(events.BadExpression, "for_each: %s", events.Clip(err.Error())), events.PassedOver{})
		return
	}
	e.emit(&events.StepExpanded{About: run.About(), Step: step.ID, Items: list})
	e.agenda.charge(p.Name, len(items)/4)
	if len(items) == 0 {
		e.endChildren(step)
	} else {
		e.consider(step.Children()[0])
	}
}

// considerNextItem follows a step's dispatch or its end.
func (e *Engine) considerNextItem(step *projections.Step) {
	if !step.IsItem() {
		return
	}
	if siblings, next := step.Definition().Children(), step.Position()+1; next < len(siblings) && siblings[next].Phase == events.PhasePending {
		e.consider(siblings[next])
	}
}

// followsUnplaced reports whether the item before this one found no host. This one then gives up too, or 10,000 would each wait their full time in turn.
func followsUnplaced(step *projections.Step) bool {
	return step.IsItem() && step.Position() > 0 && step.Definition().Children()[step.Position()-1].Unplaced()
}

// hasTurn is false for a child that max_parallel still holds back.
func hasTurn(step *projections.Step) bool {
	return step.Parent == "" || step.Position() < turns(step.Definition())
}

// turns counts the children that max_parallel has let go.
func turns(parent *projections.Step) int {
	return atATime(parent) + len(parent.Children()) - parent.OpenChildren()
}

func atATime(parent *projections.Step) int {
	all, limit := len(parent.Children()), parent.MaxParallel
	if parent.EachHost != nil {
		limit = parent.EachHost.MaxParallel
	}
	return min(all, cmp.Or(limit, all))
}

// childEnded gives every host or item its turn, whatever happened to the others.
func (e *Engine) childEnded(child *projections.Step) {
	parent := child.Definition()
	if parent.OpenChildren() == 0 {
		e.endChildren(parent)
		return
	}
	e.considerNextItem(child)
	if next := turns(parent) - 1; next < len(parent.Children()) {
		e.consider(parent.Children()[next])
	}
}

func (e *Engine) endChildren(parent *projections.Step) {
	name := func(child *projections.Step) string {
		if child.IsItem() {
			return fmt.Sprintf("item %d (%.80s)", child.Position(), cmp.Or(child.Item, "null"))
		}
		return string(child.RunOn)
	}
	ending := sumUp(parent.Children(), name, func(*projections.Step) bool { return false })
	e.endStep(parent, &events.StepFinished{OfDispatch: parent.Of(), Ending: ending})
}
