package api

import (
	"context"
	"io"
	"net/http"
	"reflect"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// access is who may use a route, as the OpenAPI document states it. The
// Session's methods do the checking, and a test holds the two together.
type access string

const (
	anyone      access = "anyone"
	anyToken    access = "any token"
	viewer      access = access(events.RoleViewer)
	member      access = access(events.RoleMember)
	editor      access = access(events.RoleEditor)
	admin       access = access(events.RoleAdmin)
	serverAdmin access = "server admin"
)

// route is one operation: how to serve it, and the types that describe it.
type route struct {
	id string
	// pattern is a method and a path, as http.ServeMux takes them.
	pattern string
	needs   access
	summary string
	tag     string

	status      int
	maxBody     int64
	contentType string
	paged       bool
	// others are the successes besides status.
	others              []otherAnswer
	query, body, answer reflect.Type
	serve               func(*call) error
}

type otherAnswer struct {
	status  int
	meaning string
	body    reflect.Type
}

// on starts a route. Finish it with show, read, list, write, exchange, remove or stream.
func on(id, pattern string, needs access, summary string) route {
	return route{id: id, pattern: pattern, needs: needs, summary: summary, status: http.StatusOK, maxBody: maxBodyBytes, contentType: jsonContentType}
}

// created makes the route answer 201.
func (r route) created() route {
	r.status = http.StatusCreated
	return r
}

// or describes another success.
func (r route) or(status int, meaning string, body reflect.Type) route {
	r.others = append(r.others, otherAnswer{status, meaning, body})
	return r
}

type routeGroup struct {
	tag   string
	build func() []route
}

var routeGroups []routeGroup

// addRoutes lists routes under a heading. Each file of routes calls it from init.
func addRoutes(tag string, build func() []route) {
	routeGroups = append(routeGroups, routeGroup{tag, build})
}

func allRoutes() (routes []route) {
	for _, group := range routeGroups {
		for _, r := range group.build() {
			r.tag = group.tag
			routes = append(routes, r)
		}
	}
	return routes
}

// none stands for a query or a body that a route does not take.
type none = struct{}

// call is one request. Its Session is nil if the route is open to anyone.
type call struct {
	*Session
	service *Service
	ctx     context.Context
	route   *route
	w       http.ResponseWriter
	r       *http.Request
}

func (c *call) project() events.ProjectName { return events.ProjectName(c.r.PathValue("project")) }
func (c *call) schedule() events.ScheduleName {
	return events.ScheduleName(c.r.PathValue("name"))
}
func (c *call) run() events.RunID   { return events.RunID(c.r.PathValue("run")) }
func (c *call) host() events.HostID { return events.HostID(c.r.PathValue("hostId")) }

// handle is the general form of a route: it has a query and a body, and writes its own answer.
func handle[Query, Body any](r route, serve func(*call, Query, Body) error) route {
	r.query, r.body = reflect.TypeFor[Query](), reflect.TypeFor[Body]()
	r.serve = func(c *call) error {
		var query Query
		var body Body
		if err := decodeQuery(c.r.URL.RawQuery, &query); err != nil {
			return err
		}
		if err := c.decodeBody(&body); err != nil {
			return err
		}
		return serve(c, query, body)
	}
	return r
}

// exchange serves a route that takes a query and a JSON body.
func exchange[Query, Body, Answer any](r route, serve func(*call, Query, Body) (Answer, error)) route {
	r.answer = reflect.TypeFor[Answer]()
	return handle(r, func(c *call, query Query, body Body) error {
		answer, err := serve(c, query, body)
		return respond(c, r.status, answer, err)
	})
}

// write serves a route that takes a JSON body.
func write[Body, Answer any](r route, serve func(*call, Body) (Answer, error)) route {
	return exchange(r, func(c *call, _ none, body Body) (Answer, error) { return serve(c, body) })
}

// read serves a route that takes a query.
func read[Query, Answer any](r route, serve func(*call, Query) (Answer, error)) route {
	return exchange(r, func(c *call, query Query, _ none) (Answer, error) { return serve(c, query) })
}

// show serves a route of any method that takes nothing but its path.
func show[Answer any](r route, serve func(*call) (Answer, error)) route {
	return read(r, func(c *call, _ none) (Answer, error) { return serve(c) })
}

// list answers with a page's items as an array, and its cursor in the headers.
func list[Query, Item any](r route, serve func(*call, Query) (wire.Page[Item], error)) route {
	r.paged = true
	return read(r, func(c *call, query Query) ([]Item, error) {
		page, err := serve(c, query)
		if page.Next != "" && err == nil {
			next := c.r.URL.Query()
			next.Set("cursor", page.Next)
			c.w.Header().Set(wire.NextCursorHeader, page.Next)
			c.w.Header().Set("Link", "<"+c.r.URL.EscapedPath()+"?"+next.Encode()+`>; rel="next"`)
		}
		return orEmpty(page.Items), err
	})
}

// orEmpty keeps an empty list from being written as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// remove serves a route that answers 204.
func remove[Query any](r route, serve func(*call, Query) error) route {
	r.status = http.StatusNoContent
	return handle(r, func(c *call, query Query, _ none) error {
		err := serve(c, query)
		if err == nil {
			c.w.WriteHeader(r.status)
		}
		return err
	})
}

// stream sends each write at once, and ends if the token is revoked. An error
// before the first write, which may be empty, is answered as a problem.
func stream[Query any](r route, contentType string, serve func(*call, Query, io.Writer) error) route {
	r.contentType = contentType
	return handle(r, func(c *call, query Query, _ none) error {
		return c.Stream(c.ctx, c.w, contentType, func(ctx context.Context, w io.Writer) error {
			c.ctx = ctx
			return serve(c, query, w)
		})
	})
}
