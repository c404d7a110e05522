package projections

import (
	"maps"
	"slices"
	"time"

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
		}
	case events.ItemSchedule:
		if schedule := p.Schedule(events.ScheduleName(key.Name)); schedule != nil {
			item = schedule.definition().item()
		}
	}
	return item, item.Item != events.Item{}
}

// scheduleDefinition is what an export needs of a schedule. Nothing that it points to ever changes.
type scheduleDefinition struct {
	*Routine
	bounds         Bounds
	name           events.ScheduleName
	inputs         events.JSON
	paused         *events.Pause
	lastDue        time.Time
	enabled, spent bool
}

func (s *Schedule) definition() scheduleDefinition {
	return scheduleDefinition{s.Routine, s.Bounds(), s.Name, s.Inputs, s.Paused, s.LastDue, s.Enabled(), s.Spent}
}

// item says that a spent once is not enabled, so that a copy of it does not fire in another project.
func (s scheduleDefinition) item() events.StoredItem {
	spec := events.ScheduleSpec{Name: s.name, Trigger: s.Trigger, Target: s.Target, Inputs: s.inputs, Enabled: s.enabled, Policy: s.bounds.joined(s.Policy)}
	item := events.StoredItem{Item: events.Item{Schedule: new(spec.Draft())}, Spent: s.spent}
	if s.paused.OutlivesPush() {
		item.Paused = s.paused
	}
	if s.Trigger.Kind == trigger.Once {
		item.LastDue = s.lastDue
	}
	return item
}

// CopyWith returns the project's settings, scripts, workflows and endpoints, and only the given schedules. It is safe to keep.
func (p *Project) CopyWith(schedules ...*Schedule) *Project {
	copied := &Project{
		ID: p.ID, Name: p.Name, CreatedAt: p.CreatedAt, Settings: p.Settings, Secrets: p.Secrets,
		Scripts: maps.Clone(p.Scripts), Workflows: maps.Clone(p.Workflows), Endpoints: maps.Clone(p.Endpoints), follows: maps.Clone(p.follows),
	}
	for route, endpoint := range p.Endpoints {
		copied.Endpoints[route] = new(*endpoint) // Publishing changes one in place.
	}
	for _, s := range schedules {
		copied.schedules.Set(s.Name, s.Copy())
	}
	return copied
}

// Definitions is all of a project's definitions at one moment, to be exported once the state is unlocked.
type Definitions struct {
	project   *Project
	schedules []scheduleDefinition
}

// Definitions copies little more than pointers.
func (p *Project) Definitions() Definitions {
	d := Definitions{p.CopyWith(), make([]scheduleDefinition, 0, p.ScheduleCount())}
	for s := range p.Schedules("") {
		d.schedules = append(d.schedules, s.definition())
	}
	return d
}

// Export has every item with its version.
func (d Definitions) Export(defaultZone string) events.Export {
	export := events.Export{ProjectID: d.project.ID, CreatedAt: d.project.CreatedAt, DefaultZone: defaultZone, Items: d.Items()}
	for i := range export.Items {
		export.Items[i].Version = export.Items[i].Item.Version()
	}
	return export
}

// Items returns every definition, without its version, in the order of saving.
func (d Definitions) Items() []events.StoredItem {
	p := d.project
	keys := p.KeysOfDrafts()
	items := make([]events.StoredItem, len(keys), len(keys)+len(d.schedules))
	for i, key := range keys {
		items[i], _ = p.Item(key)
		if endpoint := p.Endpoints[key.Name]; key.Kind == events.ItemEndpoint && endpoint.Published != nil {
			draft, err := p.Resolve(endpoint.Spec.Target)
			items[i].Stale = err == nil && draft.Version != endpoint.Published.Plan.Version
		}
	}
	for _, s := range d.schedules {
		items = append(items, s.item())
	}
	return items
}

// KeysOfDrafts names every item that is not a schedule, in the order of saving.
func (p *Project) KeysOfDrafts() []events.ItemKey {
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
	return keys
}
