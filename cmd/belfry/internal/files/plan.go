package files

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/userfile"
)

// Server is the part of the API client that a push uses.
type Server interface {
	Export(context.Context, events.ProjectName) (events.Export, error)
	PreviewPush(context.Context, events.ProjectName, []events.Change) (events.PushPreview, error)
	Push(context.Context, events.ProjectName, []events.Change) error
}

// Action is what a push does to one item.
type Action string

const (
	Create  Action = "create"
	Update  Action = "update"
	Rename  Action = "rename"
	Publish Action = "publish"
	Resume  Action = "resume"
	Delete  Action = "delete"
)

// PlanOptions widen what a push changes.
type PlanOptions struct {
	// Prune deletes what has no file.
	Prune bool
	// Publish brings each published endpoint up to date with the drafts.
	Publish bool
	// Resume lifts the pause of each schedule whose file says that it is enabled.
	Resume   bool
	Vars     userfile.Vars
	Progress Progress
}

// Plan is the difference between a checkout and the server.
type Plan struct {
	// ID is the same for two plans that make the same changes to the same versions.
	ID        events.Digest `json:"id"`
	Changes   []Planned     `json:"changes"`
	Unchanged int           `json:"unchanged"`
	// ServerOnly have no file, and stay.
	ServerOnly []events.ItemKey `json:"server_only,omitempty"`
	// Stale endpoints will go on running a publication that differs from the drafts.
	Stale []events.ItemKey `json:"stale,omitempty"`
	// Paused stay so, although their files say that they are enabled.
	Paused   []PausedSchedule `json:"paused,omitempty"`
	Warnings Faults           `json:"-"`
	Applied  bool             `json:"applied"`

	server   Server
	project  events.ProjectName
	checkout *Checkout
	base     synced
	request  []events.Change
	now      time.Time
	// stored counts the server's definitions, without the settings.
	stored int
}

// PausedSchedule is a pause that a push leaves in place.
type PausedSchedule struct {
	Name events.ScheduleName `json:"name"`
	events.Pause
}

// Planned is one change, explained.
type Planned struct {
	Action Action `json:"action"`
	events.ItemKey
	File        string              `json:"file,omitempty"`
	RenamedFrom events.ScheduleName `json:"renamed_from,omitempty"`
	Fields      []events.FieldDiff  `json:"fields,omitempty"`
	// Diff is a script's, in unified form.
	Diff      string `json:"diff,omitempty"`
	Publishes bool   `json:"publishes,omitempty"`
	Resumes   bool   `json:"resumes,omitempty"`
	// FiredAt is set for a once that is moved to or before this, its last fire.
	FiredAt time.Time `json:"fired_at,omitzero"`
	// Reverts is set if the server's copy was edited since this checkout last agreed with it.
	Reverts bool        `json:"reverts,omitempty"`
	Next    []time.Time `json:"next,omitempty"`
	NoHost  string      `json:"no_host,omitempty"`

	item        events.Item
	staysPaused bool
}

// NewPlan compares a directory with the server, and has the server check the changes. It changes nothing.
func NewPlan(ctx context.Context, server Server, project events.ProjectName, dir string, now time.Time, options PlanOptions) (*Plan, error) {
	export, err := server.Export(ctx, project)
	if err != nil {
		return nil, err
	}
	c, err := Read(dir, export.DefaultZone, now, options.Vars, options.Progress)
	if err != nil {
		return nil, err
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	remote, err := indexExport(export, c)
	if err != nil {
		return nil, err
	}
	p := &Plan{Changes: []Planned{}, stored: len(remote) - 1, Warnings: c.Warnings, server: server, project: project, checkout: c, now: now}
	p.base, err = readSynced(dir, export)
	if err != nil {
		return nil, err
	}
	if err := p.planRenames(remote, options.Prune); err != nil {
		return nil, err
	}
	p.planSaves(remote, options)
	p.planDeletes(remote, options.Prune)
	encoded, err := events.Marshal(p.request)
	if len(encoded) > events.MaxPushBytes {
		err = fmt.Errorf("the changes come to %d MiB, and the limit of one push is %d; push some of the files first", len(encoded)>>20, events.MaxPushBytes>>20)
	}
	if err != nil {
		return nil, err
	}
	p.ID = events.DigestOf(encoded)[:12]
	return p, p.preview(ctx)
}

func (p *Plan) planSaves(remote map[events.ItemKey]*stored, options PlanOptions) {
	// moved are the items that will run differently. Keys come in the order of reference, so one pass finds them.
	moved := map[events.ItemKey]bool{}
	for _, key := range p.checkout.Keys() {
		f, s := p.checkout.Files[key], remote[key]
		planned := Planned{Action: Create, ItemKey: key, File: p.checkout.shown(f.Path), item: f.Item}
		change := events.Change{ItemKey: key, Save: &f.Item}
		differs := s == nil || !s.agreesWith(f)
		usesMoved := slices.ContainsFunc(f.Item.References(), func(ref events.Reference) bool { return moved[ref.To] })
		moved[key] = differs || usesMoved
		if s != nil {
			planned.Action, change.Was, planned.item = Publish, s.Version, s.effect(f.Item)
		}
		if s != nil && differs {
			planned.Action, planned.Reverts = Update, s.editedSince(p.base)
			planned.Fields, planned.Diff = events.DiffItems(s.asFile, planned.item)
		}
		if endpoint := f.Item.Endpoint; endpoint != nil && s != nil && s.Endpoint.Published {
			stale := s.Stale || usesMoved || endpoint.Target != s.Endpoint.Target
			change.Publish = stale && options.Publish
			if stale && !options.Publish {
				p.Stale = append(p.Stale, key)
			}
			planned.Publishes = change.Publish
		} else if endpoint != nil {
			planned.Publishes = endpoint.Published
		}
		if s != nil && s.Schedule != nil {
			p.planSchedule(s, &planned, options.Resume)
			change.Resume = planned.Resumes
		}
		if s != nil && s.renamedFrom != "" {
			planned.Action, planned.RenamedFrom, change.RenamedFrom = Rename, s.renamedFrom, s.renamedFrom
		}
		if differs || change.RenamedFrom != "" || change.Publish || change.Resume {
			p.Changes, p.request = append(p.Changes, planned), append(p.request, change)
		} else {
			p.Unchanged++
		}
	}
}

// planSchedule adds what follows from where a stored schedule stands.
func (p *Plan) planSchedule(s *stored, planned *Planned, resume bool) {
	local := planned.item.Schedule
	if !*local.Enabled {
		return
	}
	if local.Trigger.Kind == trigger.Once && local.Trigger != s.Schedule.Trigger && !local.Trigger.At.After(s.LastDue) {
		planned.FiredAt = s.LastDue
	}
	switch {
	case s.Paused == nil:
	case !resume:
		planned.staysPaused = true
		p.Paused = append(p.Paused, PausedSchedule{local.Name, *s.Paused})
	case planned.Action == Update:
		planned.Resumes = true
	default:
		planned.Action, planned.Resumes = Resume, true
	}
}

// PrunesMost reports a plan that deletes more than five definitions and over half of the project, as the wrong directory would.
func (p *Plan) PrunesMost() (deletes, stored int, most bool) {
	for _, change := range p.Changes {
		if change.Action == Delete {
			deletes++
		}
	}
	return deletes, p.stored, deletes > 5 && 2*deletes > p.stored
}

func (p *Plan) planDeletes(remote map[events.ItemKey]*stored, prune bool) {
	for _, key := range slices.SortedFunc(maps.Keys(remote), events.ItemKey.Compare) {
		switch {
		case p.checkout.Files[key] != nil || key.Kind == events.ItemSettings:
		case prune:
			p.Changes = append(p.Changes, Planned{Action: Delete, ItemKey: key})
			p.request = append(p.request, events.Change{ItemKey: key, Was: remote[key].Version})
		default:
			p.ServerOnly = append(p.ServerOnly, key)
		}
	}
}

// Apply makes all of the plan's changes or, if the server refuses one, none.
// Applied says which, even if the checkout's record of it could not be written.
func (p *Plan) Apply(ctx context.Context) error {
	if len(p.request) > 0 {
		if err := p.server.Push(ctx, p.project, p.request); err != nil {
			return err
		}
	}
	p.Applied = true
	versions := make(map[string]events.Digest, len(p.checkout.Files))
	for key, f := range p.checkout.Files {
		versions[key.String()] = f.version
	}
	return p.base.replace(p.checkout.Dir, versions)
}

func (p *Plan) preview(ctx context.Context) error {
	if len(p.request) == 0 {
		return nil
	}
	report, err := p.server.PreviewPush(ctx, p.project, p.request)
	if err != nil {
		return err
	}
	var faults Faults
	for _, refusal := range report.Refusals {
		if f := p.checkout.Files[refusal.Item]; f != nil {
			faults = append(faults, p.checkout.place(f, &refusal.Problem))
		} else {
			faults = append(faults, &userfile.Error{File: refusal.Item.String(), Message: refusal.Problem.Error()})
		}
	}
	if faults != nil {
		return faults
	}
	outlooks := make(map[events.ItemKey]events.Outlook, len(report.Outlooks))
	for _, outlook := range report.Outlooks {
		outlooks[outlook.Item] = outlook
	}
	for i := range p.Changes {
		if outlook, ok := outlooks[p.Changes[i].ItemKey]; ok {
			p.Changes[i].Next, p.Changes[i].NoHost = outlook.Next, outlook.NoHost
		}
	}
	return nil
}
