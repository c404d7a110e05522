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
	// latest spares most schedules the encoding of a key.
	latest *events.Policy
}

// mostShared bounds each table; one that fills starts again.
const mostShared = 4096

func share[S ~string](table *sharing, text S) S {
	if text == "" {
		return ""
	}
	known, found := table.texts[string(text)]
	if !found {
		if table.texts == nil || len(table.texts) >= mostShared {
			table.texts = map[string]string{}
		}
		known = strings.Clone(string(text))
		if len(known) <= 256 {
			table.texts[known] = known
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
		if table.policies == nil || len(table.policies) >= mostShared {
			table.policies = map[string]*events.Policy{}
		}
		known = new(*policy)
		table.policies[string(key)] = known
	}
	table.latest = known
	return known
}

func (table *sharing) compact(s *Schedule) {
	s.ID, s.Name, s.LastRun, s.Recent = own(s.ID), own(s.Name), own(s.LastRun), own(s.Recent)
	s.Project, s.Inputs, s.UpdatedBy = s.project.Name, share(table, s.Inputs), share(table, s.UpdatedBy)
	s.Trigger.Kind, s.Trigger.Cron, s.Trigger.Timezone = share(table, s.Trigger.Kind), share(table, s.Trigger.Cron), share(table, s.Trigger.Timezone)
	s.Target = events.Target{
		Kind: share(table, s.Target.Kind), Name: share(table, s.Target.Name),
		Method: share(table, s.Target.Method), Path: share(table, s.Target.Path),
	}
	s.Policy = table.policy(s.Policy)
}
