package projections

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// indexTrigger follows a change to a schedule's trigger.
func (s *State) indexTrigger(schedule *Schedule, present bool) {
	p := schedule.project
	if schedule.IsMonitor() {
		s.indexMonitor(schedule, present)
	}
	switch schedule.Trigger.Kind {
	case trigger.Webhook:
		setIn(p.webhooks, events.SecretName(schedule.Trigger.Secret), schedule.Order, schedule, present)
	case trigger.NATS:
		p.Consumers.set(schedule.Order, schedule, present)
	case trigger.After:
		followed := events.ScheduleName(schedule.Trigger.Schedule)
		setIn(p.followers, followed, schedule.Order, schedule, present)
		if present {
			p.follows[schedule.Name] = followed
		} else {
			delete(p.follows, schedule.Name)
		}
	}
}

func (s *State) indexMonitor(schedule *Schedule, present bool) {
	if s.monitors == nil {
		s.monitors = btree.NewBTreeGOptions(func(a, b *Schedule) bool { return a.ID < b.ID }, btree.Options{NoLocks: true})
	}
	if present {
		s.monitors.Set(schedule)
	} else {
		s.monitors.Delete(schedule)
	}
}

// MonitorsStarting returns the monitors, of any project, whose ids start with prefix.
func (s *State) MonitorsStarting(prefix string) (found []*Schedule) {
	if s.monitors != nil {
		s.monitors.Ascend(&Schedule{ID: events.ScheduleID(prefix)}, func(monitor *Schedule) bool {
			matches := strings.HasPrefix(string(monitor.ID), prefix)
			if matches {
				found = append(found, monitor)
			}
			return matches
		})
	}
	return found
}

// Followers returns the schedules that follow this one, oldest first.
func (p *Project) Followers(of events.ScheduleName) []*Schedule { return p.followers[of].Members() }

// Follows maps each schedule that follows another to that one. It must not be changed.
func (p *Project) Follows() map[events.ScheduleName]events.ScheduleName { return p.follows }

// NeedFollowsNothing is for an after trigger whose schedule does not exist.
const NeedFollowsNothing events.NeedKind = "follows_nothing"

// NeedWebhookSecret is for a webhook trigger whose secret is not set.
const NeedWebhookSecret events.NeedKind = "webhook_secret"

// firstMissing returns the first few names, in order, that triggers use and that do not exist.
func firstMissing[Name ~string, T any](used map[Name]T, exists func(Name) bool) []Name {
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(used)), exists)
	slices.Sort(missing)
	return missing[:min(len(missing), needsListed)]
}

func (p *Project) webhookNeeds() (needs []events.Need) {
	for _, name := range firstMissing(p.webhooks, func(name events.SecretName) bool { _, set := p.Secrets.Names[name]; return set }) {
		hook := p.webhooks[name].First()
		needs = append(needs, events.Need{
			Kind: NeedWebhookSecret, About: events.About{Project: p.Name, Schedule: hook.Name}, Since: hook.UpdatedAt,
			Message: fmt.Sprintf("%s refuses every webhook, as secret %s is not set", hook.Name, name), Remedy: fmt.Sprintf("set it with `belfry secret set %s`", name),
		})
	}
	return needs
}

// followerNeeds lists the event triggers that cannot fire as they are.
func (p *Project) followerNeeds() []events.Need {
	needs := p.webhookNeeds()
	for _, followed := range firstMissing(p.followers, func(name events.ScheduleName) bool { return p.Schedule(name) != nil }) {
		follower := p.followers[followed].First()
		needs = append(needs, events.Need{
			Kind: NeedFollowsNothing, About: events.About{Project: p.Name, Schedule: follower.Name}, Since: follower.UpdatedAt,
			Message: fmt.Sprintf("%s runs after %s, and there is no such schedule", follower.Name, followed), Remedy: "create that schedule, or change or delete this one",
		})
	}
	return needs
}

// Output is what a schedule that follows the run is given: the output of its only step, or else an object by step id.
func (r *Run) Output() events.JSON {
	outputs := map[events.StepID]events.JSON{}
	for _, step := range r.Steps {
		if step.Output != "" && step.Parent == "" {
			outputs[step.ID] = step.Output
		}
	}
	if len(outputs) == 0 || len(r.Steps) == 1 && r.Steps[0].ID == events.MainStep {
		return outputs[events.MainStep]
	}
	return events.ObjectOf(outputs)
}
