package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/projections"
)

func (v *visit) route() events.Route {
	return events.Route{Method: v.Query.Get("method"), Path: v.Query.Get("path")}
}

func (v *visit) endpoints() error { return renderList(v, "endpoints", "Endpoints", v.api.Endpoints) }

type endpointPage struct {
	wire.Endpoint
	Query, Command string
	// Publish is the query that publishes just what Changes show. It is empty when there is nothing to publish.
	Publish string
	Changes []change
}

// change is how one text differs, a line at a time.
type change struct {
	Name  string
	Lines []standing
}

func (v *visit) endpoint() error {
	endpoint, err := v.api.Endpoint(v.ctx, v.project, v.route())
	if err != nil {
		return err
	}
	origin := "http://" + v.r.Host
	if v.secure() {
		origin = "https://" + v.r.Host
	}
	page := endpointPage{Endpoint: endpoint, Query: routeQuery(endpoint.Route), Command: fmt.Sprintf(
		`curl -X %s -H "Authorization: Bearer $BELFRY_TOKEN" -d '{}' %s/projects/%s/call%s`, endpoint.Method, origin, v.project, endpoint.Path)}
	if endpoint.DraftVersion != "" && endpointStanding(endpoint).Tone != good {
		draft, err := v.draftPlan(endpoint.Target)
		if err != nil {
			return err
		}
		page.Changes = unpublished(endpoint, draft)
		page.Publish = page.Query + "&" + url.Values{"version": {string(draft.Version)}, "updated_at": {instant(endpoint.UpdatedAt)}}.Encode()
	}
	return v.render("endpoint", endpoint.String(), page)
}

func (v *visit) draftPlan(target events.Target) (*wire.Plan, error) {
	var draft *projections.Plan
	missing := v.noPage() // The project may just have been deleted.
	err := v.console.Node.Read(v.ctx, func(s *projections.State) {
		if p := s.Projects[v.project]; p != nil {
			draft, missing = p.Resolve(target)
		}
	})
	if err = cmp.Or(err, missing); err != nil {
		return nil, err
	}
	return view.Plan(draft), nil
}

// unpublished compares what an endpoint has frozen, if anything, with what it would freeze now.
func unpublished(endpoint wire.Endpoint, draft *wire.Plan) (changes []change) {
	old, next := map[string]string{}, textsOf(endpoint.Target, draft)
	if published := endpoint.Published; published != nil {
		old = textsOf(published.Target, published.Plan)
	}
	all := maps.Clone(old)
	maps.Copy(all, next)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if old[name] != next[name] {
			changes = append(changes, change{name, diffLines(old[name], next[name])})
		}
	}
	return changes
}

func textsOf(target events.Target, plan *wire.Plan) map[string]string {
	steps, _ := userfile.Encode(plan.WorkflowSpec) // Strings and numbers always encode.
	texts := map[string]string{"Target": target.String() + "\n"}
	if target.Kind == events.TargetWorkflow {
		texts["Workflow"] = string(steps)
	}
	for name, script := range plan.Scripts {
		texts[string(name)] = script.Source
	}
	return texts
}

func diffLines(old, next string) (lines []standing) {
	_, hunks := events.DiffItems(events.Item{Script: &events.ScriptItem{Source: old}}, events.Item{Script: &events.ScriptItem{Source: next}})
	for line := range strings.Lines(hunks) {
		lines = append(lines, standing{map[byte]tone{'+': good, '-': bad, '@': "soft"}[line[0]], strings.TrimSuffix(line, "\n")})
	}
	return lines
}

type endpointEditor struct {
	events.EndpointSpec
	UpdatedAt time.Time
	// Lowest is the least role that may call it, or empty if that is admin.
	Lowest      events.Role
	Scheduler   bool
	Suggestions []*field
}

func (v *visit) editEndpoint() error {
	editor, title := endpointEditor{Scheduler: true, Suggestions: v.editorSuggestions()}, "New endpoint"
	if v.route().Path != "" {
		endpoint, err := v.api.Endpoint(v.ctx, v.project, v.route())
		if err != nil {
			return err
		}
		editor.EndpointSpec, editor.Scheduler, title = endpoint.EndpointSpec, endpoint.Admits(events.RoleScheduler), "Edit "+endpoint.String()
		editor.UpdatedAt = endpoint.UpdatedAt
		for _, role := range []events.Role{events.RoleEditor, events.RoleMember, events.RoleViewer} {
			if endpoint.Admits(role) {
				editor.Lowest = role
			}
		}
	}
	return v.renderForm(events.RoleEditor, "endpoint-editor", title, editor)
}

func (v *visit) saveEndpoint() error {
	spec := events.EndpointSpec{
		Route: events.Route{Method: v.form.text("method"), Path: v.form.text("path")}, Target: v.form.target(), Roles: listOf[events.Role](v.form, "roles"),
	}
	if v.form.checked("scheduler") {
		spec.Roles = append(spec.Roles, events.RoleScheduler)
	}
	saved, err := client.Do(v.ctx, v.api, op.SaveEndpoint, op.Path{Project: v.project}, op.Both(v.asOpened(), spec))
	return v.done(v.explainConflict(err, "path"), "Saved the draft", targetPath(saved.Route.Target()))
}

func (v *visit) driveEndpoint() error {
	route := v.route()
	switch v.r.PathValue("verb") {
	case "publish":
		return v.publish(route)
	case "delete":
		return v.done(explainInUse(v.api.DeleteEndpoint(v.ctx, v.project, route, false)), "Deleted "+route.String(), "endpoints")
	}
	return v.noPage()
}

// publish refuses a draft other than the one that the page showed.
func (v *visit) publish(route events.Route) error {
	shown := wire.PublishPrecondition{DraftVersion: events.Digest(v.Query.Get("version"))}
	shown.UpdatedAt, _ = time.Parse(time.RFC3339Nano, v.Query.Get("updated_at"))
	_, err := client.Do(v.ctx, v.api, op.PublishEndpoint, op.Path{Project: v.project}, op.Both(shown, route))
	if wire.Is(err, events.Conflict) {
		err = events.Problemf(events.Conflict, "", "the draft has changed, so nothing was published").Try("read the changes as they are now, and publish again")
	}
	return v.done(err, "Published "+route.String(), "")
}
