package projections

import (
	"cmp"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Obstacle is what a schedule lacks in order to run, apart from a host: its target, valid inputs, a secret, or a schedule to follow.
func (p *Project) Obstacle(s *Schedule) error {
	plan, err := p.Resolve(s.Target)
	if err != nil {
		return err
	}
	if _, err := plan.Inputs.Fill(s.Inputs); err != nil {
		return err
	}
	if followed := events.ScheduleName(s.Trigger.Schedule); followed != "" && p.Schedule(followed) == nil {
		return events.Problemf(events.NotFound, "", "there is no schedule %s for it to follow", followed).Try("create that schedule, or change this one")
	}
	var names []events.SecretName
	if name := cmp.Or(s.Trigger.Secret, s.Trigger.URLSecret); name != "" {
		names = append(names, events.SecretName(name))
	}
	for _, step := range plan.Steps {
		names = append(names, FillStep(step, &s.Policy.Execution).Secrets...)
	}
	if name := p.Secrets.Missing(names); name != "" {
		return events.NoSecret(p.Name, name)
	}
	return nil
}

// Halted says why none of a project's schedules fires. It is empty if they do.
func (s *State) Halted(p *Project) string {
	switch {
	case p.Paused != nil:
		return string(p.Paused.By) + " paused the project at " + words.Clock(p.Paused.At)
	case s.Hold != nil:
		return "firing has been held since " + words.Clock(s.Hold.Since)
	}
	return ""
}

// Halted says why a host fires none of its own schedules. It is empty if it may, as one that is only cut off does.
func (h *Host) Halted() string {
	switch {
	case h.Sandbox != nil && h.Sandbox.State == SandboxStopped, h.Offer == nil:
		return string(h.ID) + " " + h.Absence()
	case h.Left && !h.Online:
		return "the daemon of " + string(h.ID) + " was stopped at " + words.Clock(h.Since)
	}
	return ""
}
