package projections

import (
	"reflect"
	"strings"

	"github.com/belfry/belfry/events"
)

// sharing lets a million schedules share their equal parts. It also keeps them
// from holding on to whole journal lines, into which decoded strings point.
type sharing struct {
	texts    map[string]string
	policies map[string]*events.Policy
	routines map[Routine]*Routine
	// latest spares most schedules the encoding of a key.
	latest *events.Policy
}

// mostShared bounds each table, with room for every minute of the day in twenty zones. One that fills starts again.
const mostShared = 30_000

func remember[K comparable, V any](table *map[K]V, key K, value V) {
	if *table == nil || len(*table) >= mostShared {
		*table = map[K]V{}
	}
	(*table)[key] = value
}

func share[S ~string](table *sharing, text S) S {
	if text == "" {
		return ""
	}
	known, found := table.texts[string(text)]
	if !found {
		known = strings.Clone(string(text))
		if len(known) <= 256 {
			remember(&table.texts, known, known)
		}
	}
	return S(known)
}

func own[S ~string](text S) S { return S(strings.Clone(string(text))) }

func (table *sharing) policy(policy *events.Policy) *events.Policy {
	if reflect.DeepEqual(policy, table.latest) {
		return table.latest
	}
	key, err := events.Marshal(policy)
	known := table.policies[string(key)]
	if known == nil || err != nil {
		known = new(*policy)
		remember(&table.policies, string(key), known)
	}
	table.latest = known
	return known
}

func (table *sharing) routine(r Routine) *Routine {
	if known := table.routines[r]; known != nil { // Its policy is a shared one already.
		return known
	}
	r.Policy = table.policy(r.Policy)
	if known := table.routines[r]; known != nil {
		return known
	}
	kept := r
	kept.Trigger.Kind, kept.Trigger.Cron, kept.Trigger.Timezone = share(table, r.Trigger.Kind), share(table, r.Trigger.Cron), share(table, r.Trigger.Timezone)
	kept.Target = events.Target{
		Kind: share(table, r.Target.Kind), Name: share(table, r.Target.Name),
		Method: share(table, r.Target.Method), Path: share(table, r.Target.Path), GraceSecs: r.Target.GraceSecs,
	}
	kept.UpdatedBy = share(table, r.UpdatedBy)
	remember(&table.routines, kept, &kept)
	return &kept
}

func (table *sharing) compact(s *Schedule) {
	s.ID, s.Name, s.LastRun, s.Recent = own(s.ID), own(s.Name), own(s.LastRun), own(s.Recent)
	s.Inputs, s.Routine = share(table, s.Inputs), table.routine(*s.Routine)
}
