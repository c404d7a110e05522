package projections

import (
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// Item returns a definition as users see it, without its version. It is safe to keep.
func (p *Project) Item(key events.ItemKey) (item events.StoredItem, exists bool) {
	name := events.SourceName(key.Name)
	switch key.Kind {
	case events.ItemSettings:
		item.Settings = new(p.Settings)
	case events.ItemScript:
		if script := p.Scripts[name]; script != nil {
			item.Script = &events.ScriptItem{Name: name, Source: script.Source}
		}
	case events.ItemWorkflow:
		if workflow := p.Workflows[name]; workflow != nil {
			item.Workflow = &events.WorkflowItem{Name: name, WorkflowSpec: workflow.WorkflowSpec}
		}
	case events.ItemEndpoint:
		if endpoint := p.Endpoints[key.Name]; endpoint != nil {
			item.Endpoint = &events.EndpointItem{EndpointSpec: endpoint.Spec, Published: endpoint.Published != nil}
			draft, err := p.Resolve(endpoint.Spec.Target)
			item.Stale = endpoint.Published != nil && err == nil && draft.Version != endpoint.Published.Plan.Version
		}
	case events.ItemSchedule:
		if schedule := p.Schedule(events.ScheduleName(key.Name)); schedule != nil {
			item = schedule.item()
		}
	}
	return item, item.Item != events.Item{}
}

// item says that a spent once is not enabled, so that a copy of it does not fire in another project.
func (s *Schedule) item() events.StoredItem {
	spec := s.Spec()
	spec.Enabled = s.Enabled()
	item := events.StoredItem{Item: events.Item{Schedule: new(spec.Draft())}, Spent: s.Spent}
	if s.Trigger.Kind == trigger.Once {
		item.LastDue = s.LastDue
	}
	return item
}

// Export leaves out the versions, which can be added once the state is unlocked.
func (p *Project) Export(defaultZone string) events.Export {
	return events.Export{ProjectID: p.ID, CreatedAt: p.CreatedAt, DefaultZone: defaultZone, Items: p.Items()}
}

// Items returns every definition, in the order of saving.
func (p *Project) Items() []events.StoredItem {
	keys := []events.ItemKey{{Kind: events.ItemSettings}}
	for name := range p.Scripts {
		keys = append(keys, events.ItemKey{Kind: events.ItemScript, Name: string(name)})
	}
	for name := range p.Workflows {
		keys = append(keys, events.ItemKey{Kind: events.ItemWorkflow, Name: string(name)})
	}
	for route := range p.Endpoints {
		keys = append(keys, events.ItemKey{Kind: events.ItemEndpoint, Name: route})
	}
	slices.SortFunc(keys, events.ItemKey.Compare)
	items := make([]events.StoredItem, len(keys), len(keys)+p.ScheduleCount())
	for i, key := range keys {
		items[i], _ = p.Item(key)
	}
	for schedule := range p.Schedules("") {
		items = append(items, schedule.item())
	}
	return items
}
