package files

import (
	"github.com/belfry/belfry/events"
)

// scheduleFile is what a schedule's file may hold.
type scheduleFile struct {
	events.ScheduleDraft
	RenamedFrom events.ScheduleName `json:"renamed_from,omitempty" doc:"Its earlier name. A push renames that schedule, if the server has it and not this one"`
}

func scheduleKey(name events.ScheduleName) events.ItemKey {
	return events.ItemKey{Kind: events.ItemSchedule, Name: string(name)}
}

// planRenames files each stored schedule that is to be renamed under its new name.
func (p *Plan) planRenames(remote map[events.ItemKey]*stored, prune bool) error {
	c, newNames := p.checkout, map[events.ScheduleName]string{}
	rename := func(old, key events.ItemKey) {
		newNames[events.ScheduleName(old.Name)], remote[key] = key.Name, remote[old].renamed(c.Files[key])
		delete(remote, old)
	}
	var faults Faults
	keys := c.Keys()
	for _, key := range keys {
		f := c.Files[key]
		switch old := scheduleKey(f.renamedFrom); {
		case f.renamedFrom == "" || remote[key] != nil:
		case newNames[f.renamedFrom] != "":
			faults = append(faults, c.place(f, events.Problemf(events.Invalid, "renamed_from", "%s is renamed from %s too", newNames[f.renamedFrom], old.Name).Try("keep one of the two")))
		case remote[old] == nil:
		case c.Files[old] != nil:
			faults = append(faults, c.place(f, events.Problemf(events.Invalid, "renamed_from", "%s still has a file", old).Try("remove that, or push the rename before a new schedule takes the name")))
		default:
			rename(old, key)
		}
	}
	if prune {
		for old, key := range movedFiles(c, remote) {
			rename(old, key)
		}
	}
	for _, key := range keys {
		if s := c.Files[key].Item.Schedule; s != nil && newNames[events.ScheduleName(s.Trigger.Schedule)] != "" {
			faults = append(faults, c.place(c.Files[key], events.Problemf(events.Invalid, "trigger.schedule", "this push renames %s", s.Trigger.Schedule).
				Try("write %s", newNames[events.ScheduleName(s.Trigger.Schedule)])))
		}
	}
	if faults != nil {
		return faults
	}
	return nil
}

// movedFiles pairs a schedule that has lost its file with a new file that defines the same, where there is only one of each.
func movedFiles(c *Checkout, remote map[events.ItemKey]*stored) map[events.ItemKey]events.ItemKey {
	withoutName := func(item events.Item) events.Digest {
		item = withEnabled(item, true)
		item.Schedule.Name = ""
		return item.Version()
	}
	gone, added := map[events.Digest][]events.ItemKey{}, map[events.Digest][]events.ItemKey{}
	for key, s := range remote {
		if s.Schedule != nil && c.Files[key] == nil {
			gone[withoutName(s.Item)] = append(gone[withoutName(s.Item)], key)
		}
	}
	for key, f := range c.Files {
		if len(gone) > 0 && f.Item.Schedule != nil && remote[key] == nil {
			added[withoutName(f.Item)] = append(added[withoutName(f.Item)], key)
		}
	}
	moved := map[events.ItemKey]events.ItemKey{}
	for version, keys := range gone {
		if len(keys) == 1 && len(added[version]) == 1 {
			moved[keys[0]] = added[version][0]
		}
	}
	return moved
}

// renamed is the stored schedule as it will be under its file's name. Version stays that of the old name.
func (s *stored) renamed(f *File) *stored {
	draft, next := *s.Schedule, &stored{StoredItem: s.StoredItem, renamedFrom: s.Schedule.Name, unrenamed: s}
	draft.Name = f.Item.Schedule.Name
	next.Item = events.Item{Schedule: &draft}
	next.asFile, next.fileVersion = next.Item, next.Item.Version()
	if s.Paused != nil && !s.Spent {
		next.separatePause(f)
	}
	return next
}
