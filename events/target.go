package events

import (
	"cmp"
	"path"
	"strings"
)

// TargetKind says what a Target names.
type TargetKind string

const (
	TargetScript   TargetKind = "script"
	TargetWorkflow TargetKind = "workflow"
	TargetEndpoint TargetKind = "endpoint"
	TargetProfile  TargetKind = "profile"
	// TargetPing makes a schedule a monitor of a job that runs elsewhere.
	TargetPing TargetKind = "ping"
)

// Target is what a run runs.
type Target struct {
	Kind      TargetKind `json:"kind" enum:"script,workflow,endpoint,profile,ping"`
	Name      string     `json:"name,omitempty" doc:"folder/name of a script or workflow, or a profile's name"`
	Method    string     `json:"method,omitempty" enum:"GET,POST,PUT,PATCH,DELETE" doc:"An endpoint's method"`
	Path      string     `json:"path,omitempty" doc:"An endpoint's path"`
	GraceSecs int        `json:"grace_secs,omitempty" doc:"For ping: how long after each due time, or after a start, a ping may come; default 3600"`
}

// Normalize checks the target's form.
func (t Target) Normalize() (Target, error) {
	if err := checkOneOf("kind", t.Kind, TargetScript, TargetWorkflow, TargetEndpoint, TargetProfile, TargetPing); err != nil {
		return t, err
	}
	switch {
	case t.Kind == TargetPing && (t.Name != "" || t.Route() != Route{}):
		return t, Problemf(Invalid, "name", "a ping has no name, method or path").Try("give only grace_secs")
	case t.Kind == TargetPing:
		t.GraceSecs = cmp.Or(t.GraceSecs, DefaultGraceSecs)
		return t, checkRange("grace_secs", t.GraceSecs, 1, MaxTimeoutSecs)
	case t.GraceSecs != 0:
		return t, Problemf(Invalid, "grace_secs", "belongs to kind ping").Try("remove it")
	case t.Kind == TargetEndpoint && t.Name != "":
		return t, Problemf(Invalid, "name", "an endpoint has no name").Try("give its method and path")
	case t.Kind == TargetEndpoint:
		route, err := t.Route().Normalize()
		return route.Target(), err
	case t.Route() != Route{}:
		return t, Problemf(Invalid, "method", "only an endpoint has a method and path").Try("give the %s's name alone", t.Kind)
	case t.Kind == TargetProfile:
		return t, Within("name", ProfileName(t.Name).Check())
	}
	return t, Within("name", SourceName(t.Name).Check())
}

// Route is the endpoint that the target names.
func (t Target) Route() Route { return Route{t.Method, t.Path} }

func (t Target) String() string {
	return strings.TrimSpace(string(t.Kind) + " " + cmp.Or(t.Name, t.Route().String()))
}

// Route identifies an endpoint in its project.
type Route struct {
	Method string `json:"method" enum:"GET,POST,PUT,PATCH,DELETE"`
	Path   string `json:"path" doc:"Starts with /, and has no query or fragment"`
}

// Normalize checks the route and puts its method in upper case.
func (r Route) Normalize() (Route, error) {
	r.Method = strings.ToUpper(r.Method)
	if !strings.HasPrefix(r.Path, "/") || path.Clean(r.Path) != r.Path || strings.Trim(r.Path, lower+upper+digits+"/-_.~:@") != "" {
		return r, Problemf(Invalid, "path", "%.80q is not a plain path", r.Path).
			Try("write it like /reports/daily: letters, digits and -_.~:@ between slashes, with no query or fragment")
	}
	return r, first(checkOneOf("method", r.Method, "GET", "POST", "PUT", "PATCH", "DELETE"), checkLength("path", len(r.Path), 200, "bytes"))
}

// Target is the target that names this endpoint.
func (r Route) Target() Target { return Target{Kind: TargetEndpoint, Method: r.Method, Path: r.Path} }

func (r Route) String() string { return r.Method + " " + r.Path }

// EndpointSpec binds a route to a script or workflow.
type EndpointSpec struct {
	Route
	Target Target `json:"target" doc:"A script or workflow"`
	Roles  []Role `json:"roles,omitempty" enum:"viewer,member,editor,admin,scheduler" doc:"Who may call it: the lowest project role that may, and scheduler for schedules. With none, only admins"`
}

// Normalize checks the endpoint's form.
func (e EndpointSpec) Normalize() (EndpointSpec, error) {
	var badRoute, badTarget error
	e.Route, badRoute = e.Route.Normalize()
	e.Target, badTarget = e.Target.Normalize()
	badRole := checkEach("roles", e.Roles, MaxListItems, func(r Role) error {
		return checkOneOf("", r, RoleViewer, RoleMember, RoleEditor, RoleAdmin, RoleScheduler)
	})
	e.Roles = sortedSet(e.Roles)
	return e, first(badRoute, checkOneOf("target.kind", e.Target.Kind, TargetScript, TargetWorkflow), Within("target", badTarget), badRole)
}

// Admits reports whether a caller with this role may call the endpoint.
func (e EndpointSpec) Admits(caller Role) bool {
	for _, allowed := range e.Roles {
		if caller.Includes(allowed) {
			return true
		}
	}
	return caller == RoleAdmin
}
