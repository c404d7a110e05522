// Package op declares each operation of the HTTP API once. The server's routes and role checks, the
// OpenAPI document, and the requests of the Go client and the console all follow from the declarations.
//
// To add an operation, declare it in operations.go and give it a handler in engine/api. client.Do can then call it.
package op

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Access is who may call an operation. A role is needed in the path's project, or in every project that the path's host serves.
type Access string

const (
	Anyone      Access = "anyone"
	AnyToken    Access = "any token"
	Viewer      Access = Access(events.RoleViewer)
	Member      Access = Access(events.RoleMember)
	Editor      Access = Access(events.RoleEditor)
	Admin       Access = Access(events.RoleAdmin)
	ServerAdmin Access = "server admin"
)

// Operation is a Route with its types. In is the query of a GET or DELETE, and otherwise the JSON body, unless it is a With.
// Out is the JSON answer, a wire.Page, or None. A nil pointer is answered with 204.
type Operation[In, Out any] struct{ *Route }

// None is an input or an answer that an operation does not have.
type None = struct{}

// With is the input of an operation that takes both a query and a body.
type With[Q, B any] struct {
	Query Q
	Body  B
}

// Both makes a With.
func Both[Q, B any](query Q, body B) With[Q, B] { return With[Q, B]{query, body} }

func (w *With[Q, B]) parts() (query, body any) { return &w.Query, &w.Body }

// Route describes an operation.
type Route struct {
	Group, ID, Summary string
	// Pattern is a path as http.ServeMux takes it.
	Method, Pattern string
	Access          Access
	In, Out         reflect.Type
	// Status is that of a success.
	Status      int
	ContentType string
	MaxBody     int64
	// Paged operations answer with an array, and the next page's cursor in a header.
	Paged bool
	// Large operations may take much memory, so only a few of a project's run at once.
	Large bool
	// Slow operations may read the whole journal, and can report their progress.
	Slow bool
}

// Routes lists every operation.
var Routes []*Route

// Content types of answers.
const (
	JSON      = "application/json"
	JSONLines = "application/jsonl"
	Text      = "text/plain; charset=utf-8"
)

// maxBody fits the largest script even if every character is escaped.
const maxBody = 4 << 20

type option func(*Route)

func created(r *Route)  { r.Status = http.StatusCreated }
func accepted(r *Route) { r.Status = http.StatusAccepted }
func large(r *Route)    { r.Large = true }
func slow(r *Route)     { r.Slow = true }

// pushBody leaves room for the braces around the changes.
func pushBody(r *Route) { r.MaxBody = events.MaxPushBytes + 1024 }

// sends declares an answer that its handler writes itself.
func sends(contentType string) option {
	return func(r *Route) { r.Status, r.ContentType = http.StatusOK, contentType }
}

func declare[In, Out any](group, id, request string, access Access, summary string, options ...option) Operation[In, Out] {
	method, pattern, _ := strings.Cut(request, " ")
	_, paged := any(new(Out)).(wire.AnyPage)
	r := &Route{
		Group: group, ID: id, Summary: summary, Method: method, Pattern: pattern, Access: access, In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out](),
		Status: http.StatusOK, ContentType: JSON, MaxBody: maxBody, Paged: paged, Large: paged,
	}
	if r.Out == reflect.TypeFor[None]() {
		r.Status = http.StatusNoContent
	}
	for _, apply := range options {
		apply(r)
	}
	Routes = append(Routes, r)
	return Operation[In, Out]{r}
}

// Split takes a pointer to an input, and returns pointers to its query and its body. Either may be a *None.
func (r *Route) Split(in any) (query, body any) {
	if both, is := in.(interface{ parts() (any, any) }); is {
		return both.parts()
	}
	if r.Method == http.MethodGet || r.Method == http.MethodDelete {
		return in, new(None)
	}
	return new(None), in
}

// Call is one use of an operation.
type Call struct {
	*Route
	Path
	// In and Out point to values of the operation's types.
	In, Out any
	// Progress, unless nil, is told how far a slow operation has come.
	Progress func(wire.Progress)
}

// Path holds the parameters of a path. An operation uses those that its pattern names.
type Path struct {
	Project      events.ProjectName
	Schedule     events.ScheduleName
	Source       events.SourceName
	Run          events.RunID
	Step         events.StepID
	Card         events.CardID
	Token        events.TokenID
	Secret       events.SecretName
	Silence      events.SilenceID
	Host         events.HostID
	HostSchedule events.HostScheduleID
}

// PathOf reads the parameters of a request that matched an operation's pattern.
func PathOf(r *http.Request) Path {
	value := r.PathValue
	p := Path{
		Project: events.ProjectName(value("project")), Run: events.RunID(value("run")), Step: events.StepID(value("step")), Card: events.CardID(value("card")),
		Token: events.TokenID(value("token")), Host: events.HostID(value("hostId")), HostSchedule: events.HostScheduleID(value("sid")),
		Secret: events.SecretName(value("secret")), Silence: events.SilenceID(value("silence")),
	}
	if folder := value("folder"); folder != "" {
		p.Source = events.SourceName(folder + "/" + value("name"))
	} else {
		p.Schedule = events.ScheduleName(value("name"))
	}
	return p
}

// Fill returns the pattern with the path's parameters, escaped, in place of their names.
func (p Path) Fill(pattern string) string {
	folder, file, _ := strings.Cut(string(p.Source), "/")
	values := map[string]string{
		"{project}": string(p.Project), "{folder}": folder, "{name}": cmp.Or(file, string(p.Schedule)), "{run}": string(p.Run), "{step}": string(p.Step),
		"{card}": string(p.Card), "{token}": string(p.Token), "{hostId}": string(p.Host), "{sid}": string(p.HostSchedule), "{secret}": string(p.Secret),
		"{silence}": string(p.Silence),
	}
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		value, isParameter := values[segment]
		if !isParameter {
			continue
		}
		// A server would clean away an empty or dotted segment and reach another route, so those become names that nothing has.
		if strings.Trim(value, ".") == "" {
			value = " " + value
		}
		segments[i] = url.PathEscape(value)
	}
	return strings.Join(segments, "/")
}
