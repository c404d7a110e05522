package projections

import (
	"cmp"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// Upstream returns the steps that a live one needs, directly or not, each after those that it needs itself.
func (s *Step) Upstream() (found []*Step) {
	seen := map[*Step]bool{}
	var visit func(*Step)
	visit = func(step *Step) {
		for _, need := range step.needs {
			if !seen[need] {
				seen[need] = true
				visit(need)
				found = append(found, need)
			}
		}
	}
	visit(s.Definition())
	return found
}

// FirstUpstream returns the first step of Upstream that did not succeed and that passes the test, or nil.
func (s *Step) FirstUpstream(test func(*Step) bool) *Step {
	if s.run.unsuccessful == 0 {
		return nil
	}
	for _, step := range s.Upstream() {
		if step.Status != events.Succeeded && test(step) {
			return step
		}
	}
	return nil
}

// Excused reports whether a run may go on, and succeed, though this step did not. A skip that
// came from upstream is never excused, or the steps below would run without what they need.
func (s *Step) Excused() bool {
	switch s.Reason {
	case events.Condition:
		return true
	case events.NeedsSkipped, events.NeedsFailed, events.RunEnded, events.Cancelled, events.Replaced:
		return false
	}
	return s.Optional || s.Crew != "" && s.Status == events.Skipped
}

// UpstreamOutputs is an object with the output of each upstream step, by id, up to a size for one. A step that ran
// on each host gives those of its children, and a for_each its list. It is empty if there are none.
func (s *Step) UpstreamOutputs(mostBytes int) events.JSON {
	if s.run.outputs == 0 {
		return ""
	}
	outputs := map[events.StepID]events.JSON{}
	for _, step := range s.Upstream() {
		sources := []*Step{step}
		if step.ForEach == "" {
			sources = append(sources, step.children...)
		}
		for _, step := range sources {
			if step.Output != "" && len(step.Output) <= mostBytes {
				outputs[step.ID] = step.Output
			}
		}
	}
	if len(outputs) == 0 {
		return ""
	}
	return events.ObjectOf(outputs)
}

// UpstreamFiles lists the files that upstream steps, and their children, have left, and a large body of the run's event.
func (s *Step) UpstreamFiles() (files []hostproto.StepFiles) {
	if event := s.run.Event; event != nil && event.BodyFile != nil {
		files = append(files, hostproto.StepFiles{Step: events.BodyStep, Files: *event.BodyFile})
	}
	if s.run.files == 0 {
		return files
	}
	for _, step := range s.Upstream() {
		for _, step := range append([]*Step{step}, step.children...) {
			if step.Files != nil {
				files = append(files, hostproto.StepFiles{Step: step.ID, Files: *step.Files})
			}
		}
	}
	return files
}

// Achieved lists what a rerun of this finished run's failures can carry over: each step,
// item or host that succeeded, apart from the failure and always steps.
func (r *Run) Achieved() (carried []events.Carried) {
	for _, step := range r.Steps {
		if step.Status == events.Succeeded && !step.Expanded && !step.Final() {
			carried = append(carried, events.Carried{
				Step: step.ID, From: cmp.Or(step.CarriedFrom, r.ID), RanOn: step.Host, Item: step.ItemDigest(),
				Output: step.Output, Files: step.Files, Review: step.Review,
			})
		}
	}
	return carried
}

// ItemDigest is empty for a step with no item.
func (s *Step) ItemDigest() events.Digest {
	if s.Item == "" {
		return ""
	}
	return events.DigestOf([]byte(s.Item))
}
