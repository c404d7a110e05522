package api_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func TestAWorkflowKeepsItsTextAndItsPastIsReadWhole(t *testing.T) {
	c := start(t)
	const flow, past = "/projects/default/workflows/a/b", "GET /projects/default/replay/definition?kind=workflow&name=a/b"
	first := c.want(200, "PUT "+flow, `{"steps":[{"id":"a","run":"date"}]}`).text("updated_at")
	same(t, "after saving what was read", c.want(200, "PUT "+flow+"/text", c.want(200, "GET "+flow+"/text").body).text("updated_at"), first)

	c.want(200, "PUT "+flow+"/text", `{"text":"\ufeff# Why.\r\nsteps: [{id: a, run: date}]\r\n"}`)
	const noted = "# Why.\nsteps: [{id: a, run: date}]\n"
	same(t, "the text", c.want(200, "GET "+flow+"/text").text("text"), noted)
	edit := decode[wire.PastDefinition](c.want(200, past))
	same(t, "the edit", []string{edit.Before, edit.After}, []string{"steps:\n  - id: a\n    run: date\n", noted})

	c.refused(400, "text", "PUT "+flow+"/text", `{"text":"steps: [{id: a, needs: [b], run: date}]"}`)
	c.refused(400, "text", "PUT "+flow+"/text", `{"text":"steps: [{id: a, run: date}]\n#`+strings.Repeat("x", events.MaxEventBytes)+`"}`)
	c.refused(400, "kind", "GET /projects/default/replay/definition?kind=token")
	c.want(204, "DELETE "+flow)
	same(t, "what was deleted", c.want(200, past).text("before"), noted)
}

func TestAProjectsAuditHasItsOwnHostsAndNoOthers(t *testing.T) {
	c := start(t)
	c.want(201, "POST /projects", `{"name":"other"}`)
	c.want(201, "POST /v1/hosts", `{"id":"ours"}`)
	c.want(201, "POST /v1/sandboxes", `{"id":"theirs","launcher":"launch","projects":["other"]}`)
	c.want(200, "POST /v1/hosts/ours/drain")
	c.want(200, "POST /v1/sandboxes/theirs/stop")
	viewer := c.as("default", events.RoleViewer)
	for _, reader := range []caller{c, viewer} {
		found := reader.want(200, "GET /v1/events?project=default&fleet=true")
		if !slices.Contains(found.column("type"), "host.drained") || strings.Contains(found.body, "theirs") || strings.Contains(found.body, `"other"`) {
			t.Errorf("the project's events are %s", found.body)
		}
	}
	c.want(200, "GET /projects/other/replay/definition?kind=sandbox&name=theirs")
	viewer.want(404, "GET /projects/default/replay/definition?kind=sandbox&name=theirs")
}
