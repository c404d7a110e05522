package audit

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/projections"
)

// Definition reads a whole definition as a commit found it and as it left it.
func (a *Auditor) Definition(ctx context.Context, project events.ProjectName, q wire.DefinitionQuery) (past wire.PastDefinition, err error) {
	if !slices.Contains(events.ItemKinds, q.Kind) && q.Kind != wire.ItemHostSchedule && q.Kind != wire.ItemSandbox {
		return past, events.Problemf(events.Invalid, "kind", "%.60q is not a kind of definition", q.Kind).
			Try("give settings, script, workflow, endpoint, schedule, host_schedule or sandbox")
	}
	seq, noCommit := a.seqOf(ctx, time.Time{}, q.Seq)
	base, noBase := a.base(ctx)
	if err := cmp.Or(noCommit, noBase); err != nil {
		return past, err
	}
	key := events.ItemKey{Kind: q.Kind, Name: q.Name}
	past, known := a.fromTrail(ctx, project, key, seq, base.Head.Seq == 0)
	if !known {
		var unwritten error
		keeping := *a
		keeping.dropper.kept = events.SourceName(key.Name)
		err = keeping.replay(ctx, func(s *projections.State) {
			text, err := textOf(s, project, key)
			past, unwritten = wire.PastDefinition{Moment: momentOf(s), Before: past.After, After: text}, cmp.Or(unwritten, err)
		}, max(seq, base.Head.Seq+1)-1, seq)
		err = cmp.Or(err, unwritten)
	}
	if err == nil && past.Before+past.After == "" {
		err = events.Problemf(events.NotFound, "", "project %s had no %.200s at commit %d", project, key, seq).Try("check its name, or ask about another commit")
	}
	return past, err
}

// textOf is empty for a definition that does not exist, or that the project may not see.
func textOf(s *projections.State, project events.ProjectName, key events.ItemKey) (string, error) {
	p := s.Projects[project]
	if p == nil {
		return "", nil
	}
	switch item, exists := p.Item(key); {
	case !exists:
		return hostsTextOf(s, project, key)
	case item.Script != nil:
		return item.Script.Source, nil
	case item.Workflow != nil:
		return view.WorkflowText(p.Workflows[item.Workflow.Name])
	case item.Endpoint != nil:
		return yamlOf(struct {
			events.EndpointSpec
			Published events.Digest `json:"published_version,omitempty"`
		}{item.Endpoint.EndpointSpec, wire.OrZero(wire.OrZero(p.Endpoints[key.Name].Published).Plan).Version})
	case item.Schedule != nil:
		return yamlOf(item.Schedule)
	default:
		return yamlOf(item.Settings)
	}
}

func hostsTextOf(s *projections.State, project events.ProjectName, key events.ItemKey) (string, error) {
	host, id, _ := strings.Cut(key.Name, "/")
	h := s.Hosts[events.HostID(host)]
	if h == nil || !h.Serves(project) {
		return "", nil
	}
	if key.Kind == wire.ItemSandbox && h.Sandbox != nil {
		spec := h.Sandbox.Spec
		spec.Projects = []events.ProjectName{project}
		return yamlOf(spec)
	}
	for _, schedule := range h.LiveSchedules() {
		if key.Kind == wire.ItemHostSchedule && string(schedule.Spec.ID) == id {
			return yamlOf(schedule.Spec)
		}
	}
	return "", nil
}

func yamlOf[T any](definition T) (string, error) {
	text, err := userfile.Encode(definition)
	return string(text), err
}

// definitionsOf names the settings, and the first scripts, workflows and endpoints of each kind.
func definitionsOf(p *projections.Project, limit int) []events.ItemKey {
	keys, listed := []events.ItemKey{{Kind: events.ItemSettings}}, map[events.ItemKind]int{}
	add := func(kind events.ItemKind, name string) {
		listed[kind]++
		if listed[kind] <= limit {
			keys = append(keys, events.ItemKey{Kind: kind, Name: name})
		}
	}
	for script := range p.ScriptsAfter("") {
		add(events.ItemScript, string(script.Name))
	}
	for workflow := range p.WorkflowsAfter("") {
		add(events.ItemWorkflow, string(workflow.Name))
	}
	for endpoint := range p.EndpointsAfter("") {
		add(events.ItemEndpoint, endpoint.Spec.String())
	}
	return keys
}
