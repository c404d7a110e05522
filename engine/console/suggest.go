package console

import (
	"maps"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// mostSuggested bounds each list. What is not suggested can still be typed.
const mostSuggested = 200

// suggestions are values for fields, by the id of their list.
type suggestions map[string]map[string]bool

func (s suggestions) add(list, value string) {
	if s[list] == nil {
		s[list] = map[string]bool{}
	}
	if len(s[list]) < mostSuggested {
		s[list][value] = true
	}
}

func (s suggestions) lists() (lists []*field) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		lists = append(lists, among(slices.Sorted(maps.Keys(s[name])), &field{Name: name}))
	}
	return lists
}

// A form works without suggestions, so those that cannot be read are left out.
var suggested = wire.Paging{Limit: mostSuggested}

// fleetSuggestions are the profiles, repositories and places of the project's hosts.
func (v *visit) fleetSuggestions() suggestions {
	found := suggestions{"places": {string(events.RunOnAny): true, string(events.RunOnOwn): true, string(events.RunOnSandbox): true}}
	hosts, _ := v.api.Hosts(v.ctx, suggested)
	for _, host := range v.serving(hosts.Items) {
		found.add("places", string(events.RunOnHost(host.ID)))
		for key, value := range host.Labels {
			found.add("places", "label:"+key+"="+value)
		}
		for _, profile := range slices.Concat(host.Profiles, host.Crews) {
			found.add("profiles", string(profile.Name))
		}
		for _, repo := range host.Repos {
			found.add("repos", string(repo.Name))
		}
	}
	return found
}

// editorSuggestions add the project's targets, and time zones.
func (v *visit) editorSuggestions() []*field {
	found := v.fleetSuggestions()
	scripts, _ := v.api.Scripts(v.ctx, v.project, suggested)
	for _, script := range scripts.Items {
		found.add("scripts", string(script.Name))
	}
	workflows, _ := v.api.Workflows(v.ctx, v.project, suggested)
	for _, workflow := range workflows.Items {
		found.add("workflows", string(workflow.Name))
	}
	endpoints, _ := v.api.Endpoints(v.ctx, v.project, suggested)
	for _, endpoint := range endpoints.Items {
		found.add("paths", endpoint.Path)
	}
	// The page's script adds the zones that the browser knows.
	found.add("zones", "UTC")
	return found.lists()
}
