package view

import (
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Steps copies some of a run's steps.
func Steps(r *projections.Run, steps []*projections.Step) (shown []wire.Step) {
	tallies := tallyChildren(r)
	shown = slices.Grow(shown, len(steps))
	for _, s := range steps {
		step := stepOf(s)
		if s.Expanded {
			step.Children = new(tallies[s.ID])
		}
		shown = append(shown, step)
	}
	return shown
}

// StepStatus is running from a step's first wait or dispatch to its end, and empty before.
func StepStatus(s *projections.Step) events.Status {
	if s.Phase != events.PhaseDone && s.Phase != events.PhasePending {
		return events.Running
	}
	return s.Status
}

func stepOf(s *projections.Step) wire.Step {
	shown := wire.Step{
		Step: s.Step, Phase: s.Phase, Attempt: s.Attempt, Try: s.Try, Earlier: s.Earlier, ScriptVersion: s.ScriptVersion,
		Expanded: s.Expanded, Parent: s.Parent, WaitingSince: s.WaitingSince, PassedOver: s.PassedOver,
		Item: s.Item, Review: s.Review, CarriedFrom: s.CarriedFrom,
	}
	shown.Status, shown.Inline = StepStatus(s), events.Clip(s.Inline)
	shown.Reason, shown.Message = s.Why()
	if s.ForEach.Expression() == "" {
		shown.ForEach = ""
	}
	if s.Wait != nil {
		shown.RetryAt, shown.GiveUpAt, shown.PassedOver = s.Wait.RetryAt, s.Wait.GiveUpAt, s.Wait.PassedOver
	}
	return shown
}

func tallyChildren(r *projections.Run) map[events.StepID]wire.Tally {
	tallies := map[events.StepID]wire.Tally{}
	for _, step := range r.Steps {
		if step.Parent == "" {
			continue
		}
		tally := tallies[step.Parent]
		tally.Total++
		tally.LogBytes += step.LogBytes
		for _, try := range step.Earlier {
			tally.LogBytes += try.LogBytes
		}
		switch StepStatus(step) {
		case events.Running:
			tally.Running++
		case events.Succeeded:
			tally.Succeeded++
		case events.Failed:
			tally.Failed++
			if step.WasStopped() {
				tally.Stopped++
			}
		case events.Skipped:
			tally.Skipped++
		}
		tallies[step.Parent] = tally
	}
	return tallies
}

// withFewItems keeps the items that say most about the run, if there are too many.
func withFewItems(steps []*projections.Step) (kept []*projections.Step) {
	if len(steps) <= wire.MaxItemsShown {
		return steps
	}
	hasItems, byStatus := map[events.StepID]bool{}, map[events.Status][]*projections.Step{}
	for _, step := range steps {
		switch {
		case hasItems[step.Parent]:
			byStatus[StepStatus(step)] = append(byStatus[StepStatus(step)], step)
			continue
		case step.ForEach != "":
			hasItems[step.ID] = true
		}
		kept = append(kept, step)
	}
	if len(steps)-len(kept) <= wire.MaxItemsShown {
		return steps
	}
	var items []*projections.Step
	for _, status := range wire.Urgency {
		items = append(items, byStatus[status]...)
	}
	return append(kept, items[:wire.MaxItemsShown]...)
}
