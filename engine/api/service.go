// Package api serves Belfry over HTTP. A Session has each command and view as a
// plain method that checks its caller's rights; routes only adapt those to HTTP.
package api

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/metrics"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
)

// Config is what the API says of the server around it.
type Config struct {
	Version string
	Log     *slog.Logger
}

// Service is the API of one node.
type Service struct {
	node     *node.Node
	config   Config
	metrics  *metrics.Metrics
	document func() ([]byte, error)
	// projectIDs never change, and knowing them spares a write a wait for the state's lock.
	projectIDs sync.Map
}

// New starts to count metrics. It leaves the OpenAPI document until that is asked for.
func New(n *node.Node, config Config) *Service {
	if config.Log == nil {
		config.Log = slog.Default()
	}
	return &Service{
		node: n, config: config, metrics: metrics.New(n, config.Version),
		document: sync.OnceValues(func() ([]byte, error) { return describe(config.Version) }),
	}
}

// Handler serves the API. Paths that are not the API's go to elsewhere, unless that is nil.
func (s *Service) Handler(elsewhere http.Handler) http.Handler {
	mux, roots := http.NewServeMux(), map[string]bool{}
	for _, route := range allRoutes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(&route, w, r) })
		roots[rootOf(route.pattern)] = true
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if elsewhere != nil && !roots[rootOf(r.URL.Path)] && wantsPage(r) {
			elsewhere.ServeHTTP(w, r)
		} else {
			s.refuse(w, r, noRoute(mux, w, r))
		}
	})
	return mux
}

// wantsPage is false for a program that has mistyped a route, which needs a problem document.
func wantsPage(r *http.Request) bool {
	root := rootOf(r.URL.Path)
	return root == "" || root == "console" || r.Header.Get("Authorization") == "" || strings.Contains(r.Header.Get("Accept"), "text/html")
}

func rootOf(path string) string {
	_, path, _ = strings.Cut(path, "/")
	root, _, _ := strings.Cut(path, "/")
	return root
}

var methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func noRoute(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range methods {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		remedy := "see /openapi.json for the routes"
		if strings.HasSuffix(r.URL.Path, "/") {
			remedy = "remove the last slash, or put a name after it; " + remedy
		}
		return events.Problemf(events.NotFound, "", "there is no route %.200q", r.URL.Path).Try("%s", remedy)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return events.Problemf(wire.WrongMethod, "", "%.200q does not take %.20s", r.URL.Path, r.Method).Try("use %s", strings.Join(allowed, " or "))
}

func (s *Service) serve(route *route, w http.ResponseWriter, r *http.Request) {
	c := &call{service: s, ctx: r.Context(), route: route, w: w, r: r}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	var err error
	if route.needs != anyone {
		err = c.authenticate()
	}
	if project := c.project(); err == nil && project != "" {
		// Before the body is read, and whatever the route itself checks.
		err = c.May(project, events.RoleViewer)
	}
	if err == nil {
		err = route.serve(c)
	}
	if err != nil {
		s.refuse(w, r, err)
	}
}

func (c *call) authenticate() (err error) {
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return events.Problemf(wire.Unauthenticated, "", "the request has no token").Try("send the header Authorization: Bearer TOKEN")
	}
	c.Session, err = c.service.Open(c.ctx, token)
	return err
}

// Explain gives any error of a Session the form of a problem. It logs those that are the server's own fault.
func (s *Service) Explain(err error) *events.Problem {
	if problem, refused := errors.AsType[*events.Problem](err); refused {
		return problem
	}
	switch {
	case errors.Is(err, node.ErrDiskFull):
		return events.Problemf(wire.StorageFull, "", "%v", err)
	case errors.Is(err, node.ErrUnavailable):
		return events.Problemf(wire.Unavailable, "", "%v", err).Try("nothing was changed, so try again, here or on another server")
	case errors.Is(err, node.ErrOutcomeUnknown):
		return events.Problemf(wire.OutcomeUnknown, "", "%v", err)
	case errors.Is(err, context.Canceled):
		return events.Problemf(wire.Unavailable, "", "the request was cut short").Try("try again")
	}
	s.config.Log.Error("cannot answer a request", "error", err)
	return events.Problemf(wire.Internal, "", "the server failed").Try("its log says why")
}

const jsonContentType = "application/json"

func (s *Service) refuse(w http.ResponseWriter, r *http.Request, err error) {
	document := wire.Document(s.Explain(err))
	switch document.Kind {
	case wire.Unauthenticated:
		w.Header().Set("WWW-Authenticate", `Bearer realm="belfry"`)
	case wire.Unavailable:
		w.Header().Set("Retry-After", "1")
	}
	if err := writeJSON(w, document.Status, wire.ProblemContentType, document); err != nil {
		s.config.Log.Error("cannot encode a problem", "route", r.Pattern, "error", err)
	}
}

// respond sends the answer, unless there is an error to pass on.
func respond[Answer any](c *call, status int, answer Answer, err error) error {
	if err != nil {
		return err
	}
	return writeJSON(c.w, status, jsonContentType, answer)
}

func writeJSON[T any](w http.ResponseWriter, status int, contentType string, value T) error {
	body, err := events.Marshal(&value)
	if err == nil {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		// If these fail, there is no one left to tell.
		_, _ = w.Write(body)
		_, _ = io.WriteString(w, "\n")
	}
	return err
}
