package events

import (
	"cmp"
	"time"
)

// The limits of one push, which is applied while no schedule can fire.
const (
	// MaxPushBytes bounds its changes as JSON, and also the definitions that they replace.
	MaxPushBytes   = 16 << 20
	MaxPushChanges = 20_000
	// MaxPushBlackouts counts those of all its schedules. They cost several times as much to record as their bytes suggest.
	MaxPushBlackouts = 100_000
)

// Export is every definition in a project at one moment.
type Export struct {
	ProjectID   ProjectID    `json:"project_id"`
	CreatedAt   time.Time    `json:"created_at"`
	DefaultZone string       `json:"default_timezone" doc:"The zone of a cron that names none"`
	Items       []StoredItem `json:"items"`
}

// StoredItem is a definition as the server holds it.
type StoredItem struct {
	Item
	Version Digest    `json:"version" doc:"What a change to this item gives as was"`
	Spent   bool      `json:"spent,omitempty" doc:"A once that has fired; saving it with the same instant does not arm it again"`
	LastDue time.Time `json:"last_due_at,omitzero" doc:"For a once, the latest instant at which the schedule has fired"`
	Paused  *Pause    `json:"paused,omitempty" doc:"A pause that a push lifts only with resume. The schedule is not enabled"`
	Stale   bool      `json:"stale,omitempty" doc:"An endpoint whose publication differs from the drafts"`
}

// Change saves or deletes one definition, if it is still as its author last saw it.
type Change struct {
	ItemKey
	Was         Digest       `json:"was,omitempty" doc:"The version being replaced or deleted; left out for a new item"`
	Save        *Item        `json:"save,omitempty" doc:"Left out to delete"`
	Publish     bool         `json:"publish,omitempty" doc:"Publish this endpoint again, from the drafts as the push leaves them"`
	Resume      bool         `json:"resume,omitempty" doc:"Lift this schedule's pause, if it is saved as enabled"`
	RenamedFrom ScheduleName `json:"renamed_from,omitempty" doc:"First rename this schedule to the one being saved. was is then its version"`
}

// Stored is the item that the change replaces or deletes.
func (c Change) Stored() ItemKey { return ItemKey{c.Kind, cmp.Or(string(c.RenamedFrom), c.Name)} }

// PushPreview is what a push would do. With any refusal it would change nothing.
type PushPreview struct {
	Refusals []ItemRefusal `json:"refusals,omitempty"`
	Outlooks []Outlook     `json:"outlooks,omitempty" doc:"One for each saved schedule and workflow"`
}

// ItemRefusal is why one change cannot be made.
type ItemRefusal struct {
	Item    ItemKey `json:"item"`
	Problem Problem `json:"problem"`
}

// Outlook says when and where a definition would run once it is saved.
type Outlook struct {
	Item ItemKey     `json:"item"`
	Next []time.Time `json:"next,omitempty" doc:"A schedule's next due times, before jitter, leaving out those in a blackout"`
	// NoHost is empty when each step has a host that could take it, given room.
	NoHost string `json:"no_host,omitempty" doc:"Why no host could run it now"`
}
