package api_test

import (
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func TestAConditionalSaveOverwritesNothingUnseen(t *testing.T) {
	c := start(t)
	c.want(200, "PUT /projects/default/scripts/ops/kept", `{"source":"true"}`)
	const endpoint = `{"method":"POST","path":"/x","target":{"kind":"script","name":"ops/kept"}`
	for _, thing := range []struct{ path, key, first, second string }{
		{"scripts/a/b", "", `{"source":"1"}`, `{"source":"2"}`},
		{"workflows/a/b", "", `{"steps":[{"id":"a","profile":"p"}]}`, `{"steps":[{"id":"b","profile":"p"}]}`},
		{"endpoints", "?method=POST&path=/x", endpoint + `}`, endpoint + `,"roles":["viewer"]}`},
	} {
		path := "/projects/default/" + thing.path
		seen := c.want(200, "PUT "+path+"?if_absent", thing.first).text("updated_at")
		c.refused(409, "", "PUT "+path+"?if_absent", thing.second)
		latest := c.want(200, "PUT "+path+"?if_updated_at="+seen, thing.second).text("updated_at")
		c.refused(409, "", "PUT "+path+"?if_updated_at="+seen, thing.first)
		c.want(204, "DELETE "+path+thing.key)
		c.refused(409, "", "PUT "+path+"?if_updated_at="+latest, thing.first)
	}
}

func TestAnEditIsRepeatedOnWhatARivalSaved(t *testing.T) {
	api, ctx := start(t).client(), t.Context()
	route, script := events.Route{Method: "POST", Path: "/x"}, events.Target{Kind: events.TargetScript, Name: "a/b"}
	must(api.SaveScript(ctx, "default", "a/b", "true"))
	endpoint := must(api.EditEndpoint(ctx, "default", route, func(spec *events.EndpointSpec, exists bool) error {
		if !exists {
			must(api.SaveEndpoint(ctx, "default", events.EndpointSpec{Route: route, Target: script, Roles: []events.Role{events.RoleViewer}}))
		}
		spec.Target = script
		return nil
	}))
	same(t, "roles", endpoint.Roles, []events.Role{events.RoleViewer})

	must(api.CreateSandbox(ctx, events.SandboxSpec{ID: "box", Launcher: "old"}))
	box := must(api.EditSandbox(ctx, "box", func(spec *events.SandboxSpec) error {
		must(api.ReplaceSandbox(ctx, events.SandboxSpec{ID: "box", Launcher: "new"}))
		spec.Profiles = []events.ProfileName{"mine"}
		return nil
	}))
	same(t, "both edits", append(box.Profiles, box.Launcher), []events.ProfileName{"mine", "new"})
}

func TestMergedLocksKeepTheOthers(t *testing.T) {
	api := start(t).client()
	merge := func(locks map[events.LockName]int) map[events.LockName]int {
		return must(api.PatchSettingsWith(t.Context(), "default", events.SettingsPatch{Locks: &locks}, wire.SettingsQuery{MergeLocks: true})).Locks
	}
	merge(map[events.LockName]int{"a": 2, "b": 3})
	same(t, "locks", merge(map[events.LockName]int{"b": 1, "c": 4}), map[events.LockName]int{"a": 2, "c": 4})
}
