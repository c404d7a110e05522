package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// item is something in a project that a diff can list.
type item struct{ kind, name string }

var kindOrder = []string{"fleet", "project", "script", "workflow", "endpoint", "schedule", "host", "host_schedule", "run", "card"}

// facts give each item as JSON, without what changes at every fire. They encode on demand, because schedules share most of their bytes.
type facts map[item]func() []byte

func note[Name ~string, T any](all facts, kind string, name Name, fact T) {
	all[item{kind, string(name)}] = func() []byte {
		encoded, _ := events.Marshal(fact) // What a snapshot can hold always encodes.
		return encoded
	}
}

func factsOf(s *projections.State, project events.ProjectName, prefix string) facts {
	all := facts{}
	note(all, "fleet", "", struct {
		Leader events.NodeName `json:"leader"`
		Hold   *events.Hold    `json:"hold,omitempty"`
	}{s.Leader.Node, s.Hold})
	p := s.Projects[project]
	if p == nil {
		return all
	}
	note(all, "project", project, struct {
		events.Settings
		Paused     *events.Pause                            `json:"paused,omitempty"`
		Secrets    map[events.SecretName]projections.Secret `json:"secrets,omitempty"`
		OverBudget string                                   `json:"over_budget,omitempty"`
	}{p.Settings, p.Paused, p.Secrets.Names, wire.OrZero(p.Exhausted).Message})
	type versioned struct {
		Version events.Digest `json:"version"`
		By      events.Actor  `json:"saved_by"`
	}
	for name, script := range p.Scripts {
		note(all, "script", name, versioned{script.Version, script.UpdatedBy})
	}
	for name, workflow := range p.Workflows {
		note(all, "workflow", name, versioned{workflow.Version, workflow.UpdatedBy})
	}
	for name, endpoint := range p.Endpoints {
		fact := struct {
			events.EndpointSpec
			Published versioned `json:"published,omitzero"`
		}{EndpointSpec: endpoint.Spec}
		if published := endpoint.Published; published != nil {
			fact.Published = versioned{published.Plan.Version, published.By}
		}
		note(all, "endpoint", name, fact)
	}
	for schedule := range schedulesOf(p, prefix) {
		spec := schedule.Spec()
		spec.Enabled = schedule.Enabled()
		note(all, "schedule", schedule.Name, spec)
	}
	for _, h := range s.Fleet {
		if h.Serves(project) {
			noteHost(all, h, project)
		}
	}
	for run := range p.Runs(projections.RunCursor{}) {
		if phase, reason, _ := run.Standing(); strings.HasPrefix(string(run.Schedule), prefix) {
			note(all, "run", strings.TrimSpace(string(run.Schedule)+" "+string(run.ID)), struct {
				Phase  events.Phase             `json:"phase"`
				Reason events.Reason            `json:"reason,omitempty"`
				DueAt  time.Time                `json:"due_at"`
				Steps  map[events.StepID]string `json:"steps,omitempty"`
			}{phase, reason, run.DueAt, stepFacts(run)})
		}
	}
	for id, card := range p.Cards {
		note(all, "card", id, struct {
			Status   events.CardStatus `json:"status"`
			Holder   events.Actor      `json:"claimed_by,omitempty"`
			Attempts int               `json:"attempts"`
		}{card.Status, wire.OrZero(card.Claim).By, card.Claims})
	}
	return all
}

// stepFacts says how each step of a workflow's run stands, with a count for its items or hosts.
func stepFacts(run *projections.Run) map[events.StepID]string {
	if len(run.Steps) < 2 {
		return nil
	}
	standings := map[events.StepID]string{}
	for _, step := range run.Steps {
		if step.Parent != "" {
			break
		}
		standing := cmp.Or(string(step.Status), string(step.Phase))
		if reason, _ := step.Why(); reason != "" {
			standing += " (" + string(reason) + ")"
		}
		if step.Attempt > 1 {
			standing += fmt.Sprintf(", attempt %d", step.Attempt)
		}
		if all := len(step.Children()); all > 0 {
			standing += fmt.Sprintf(", %d of %d done", all-step.OpenChildren(), all)
		}
		standings[step.ID] = standing
	}
	return standings
}

func noteHost(all facts, h *projections.Host, project events.ProjectName) {
	fact := struct {
		Online  bool   `json:"online"`
		Absence string `json:"absence,omitempty"`
		events.Offer
	}{h.Online, h.Absence(), offerTo(h, project)}
	note(all, "host", h.ID, fact)
	for _, schedule := range h.LiveSchedules() {
		note(all, "host_schedule", string(h.ID)+"/"+string(schedule.Spec.ID), schedule.Spec)
	}
}

// Diff lists what changed in a project from the earlier of two moments to the later.
func (a *Auditor) Diff(ctx context.Context, project events.ProjectName, q wire.DiffQuery) (diff wire.Diff, err error) {
	from, err := a.seqOf(ctx, q.At, q.Seq)
	if err != nil {
		return diff, err
	}
	to, err := a.seqOf(ctx, q.ToAt, q.ToSeq)
	if err != nil {
		return diff, err
	}
	var moments []wire.Moment
	var sides []facts
	exists := project == events.DefaultProject
	err = a.replay(ctx, func(s *projections.State) {
		moments, sides = append(moments, momentOf(s)), append(sides, factsOf(s, project, q.Prefix))
		exists = exists || s.Projects[project] != nil
	}, min(from, to), max(from, to))
	if err != nil {
		return diff, err
	}
	if !exists {
		return diff, explain.NoProject(project)
	}
	old, next := sides[0], sides[1]
	changed := slices.DeleteFunc(slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next)), func(t item) bool {
		return old[t] != nil && next[t] != nil && bytes.Equal(old[t](), next[t]())
	})
	slices.SortFunc(changed, func(a, b item) int {
		return cmp.Or(cmp.Compare(slices.Index(kindOrder, a.kind), slices.Index(kindOrder, b.kind)), cmp.Compare(a.name, b.name))
	})
	changed = slices.Compact(changed)
	diff = wire.Diff{From: moments[0], To: moments[1], Changes: []wire.Difference{}, Total: len(changed)}
	for _, t := range changed[:min(len(changed), explain.ListLimit(q.Limit))] {
		difference := wire.Difference{Kind: t.kind, Name: t.name, Change: "changed"}
		switch {
		case old[t] == nil:
			difference.Change = "added"
		case next[t] == nil:
			difference.Change = "removed"
		default:
			difference.Fields = events.DiffJSON(old[t](), next[t]())
		}
		diff.Changes = append(diff.Changes, difference)
	}
	return diff, nil
}
