// Package api serves Belfry over HTTP. Package op declares the operations, and this one has their handlers.
package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/archive"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/ingest"
	"github.com/belfry/belfry/engine/metrics"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/signin"
	"github.com/belfry/belfry/events"
)

// Config is what the API says of the server around it.
type Config struct {
	Version string
	Log     *slog.Logger
	// StallTimeout is how long a client may take to send or receive 64 KiB. The default is 15 seconds.
	StallTimeout time.Duration
	// People is nil without an identity provider.
	People *signin.Service
	// GuessedHost is the machine's name, if hosts' addresses have it only because none was configured.
	GuessedHost string
	// ExternalNATS says that hosts connect to a NATS that does not check their tokens.
	ExternalNATS bool
}

// Service is the API of one node.
type Service struct {
	node     *node.Node
	config   Config
	metrics  *metrics.Metrics
	ingest   *ingest.Service
	document func() ([]byte, error)
	// projectIDs never change, and knowing them spares a write a wait for the state's lock.
	projectIDs sync.Map
	// quotas holds a semaphore for each quota.
	quotas sync.Map
}

// New starts to count metrics. It leaves the OpenAPI document until that is asked for.
func New(n *node.Node, config Config) *Service {
	if config.Log == nil {
		config.Log = slog.Default()
	}
	return &Service{
		node: n, config: config, metrics: metrics.New(n, config.Version), ingest: ingest.New(n),
		document: sync.OnceValues(func() ([]byte, error) { return describe(config.Version) }),
	}
}

// Handler serves the API. Paths that are not the API's go to elsewhere, unless that is nil.
func (s *Service) Handler(elsewhere http.Handler) http.Handler {
	mux, roots := http.NewServeMux(), map[string]bool{}
	for _, route := range op.Routes {
		mux.HandleFunc(route.Method+" "+route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
		roots[rootOf(route.Pattern)] = true
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if elsewhere != nil && !roots[rootOf(r.URL.Path)] && wantsPage(r) {
			elsewhere.ServeHTTP(w, r)
		} else {
			s.refuse(w, r, noRoute(mux, w, r))
		}
	})
	return dropStalled(mux, cmp.Or(s.config.StallTimeout, 15*time.Second))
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

func (s *Service) serve(route *op.Route, w http.ResponseWriter, r *http.Request) {
	c := &request{call{Route: route, Path: op.PathOf(r), ctx: r.Context()}, s, w, r}
	defer func() { c.Release() }()
	c.idempotencyKey, c.keyScope = r.Header.Get("Idempotency-Key"), r.Method+" "+r.URL.Path
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if err := c.serve(); err != nil {
		s.refuse(w, r, err)
	}
}

// serve checks the caller's rights before it reads any input.
func (c *request) serve() error {
	if c.Access != op.Anyone {
		if err := c.authenticate(); err != nil {
			return err
		}
		if err := c.authorize(); err != nil {
			return err
		}
	}
	if handler := httpHandlers[c.Route]; handler != nil {
		c.w.Header().Set("Content-Type", c.ContentType)
		return handler(c)
	}
	c.in, c.out = reflect.New(c.In).Interface(), reflect.New(c.Out).Interface()
	query, body := c.Split(c.in)
	queries, wants := []any{query}, progressQuery{}
	if c.Slow {
		queries = append(queries, &wants)
	}
	if err := decodeQuery(c.r.URL.RawQuery, queries...); err != nil {
		return err
	}
	switch err := c.decodeBody(body); {
	case err != nil:
		return err
	case streamHandlers[c.Route] != nil:
		return c.stream(c.w)
	case wants.Progress:
		return c.runWithProgress()
	}
	if err := c.run(); err != nil {
		return err
	}
	return c.respond(c.out)
}

func (c *request) authenticate() (err error) {
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return events.Problemf(wire.Unauthenticated, "", "the request has no token").Try("send the header Authorization: Bearer TOKEN")
	}
	c.Session, err = c.service.Open(c.ctx, token)
	if err == nil {
		c.Origin = Origin(c.r)
		c.warnOfExpiry()
	}
	return err
}

// Explain gives any error of a Session the form of a problem. It logs those that are the server's own fault.
func (s *Service) Explain(err error) *events.Problem {
	if problem, refused := errors.AsType[*events.Problem](err); refused {
		return problem
	}
	if unread, is := errors.AsType[*archive.ReadError](err); is {
		kind := wire.Unavailable
		if unread.Lasting() {
			kind = events.Conflict
		}
		return events.Problemf(kind, "", "%v", unread).Try("the answer is in the archive; `belfry doctor` says how that stands")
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

func (s *Service) refuse(w http.ResponseWriter, r *http.Request, err error) {
	document := wire.Document(s.Explain(err))
	switch document.Kind {
	case wire.Unauthenticated:
		w.Header().Set("WWW-Authenticate", `Bearer realm="belfry"`)
	case wire.Unavailable, events.Busy:
		w.Header().Set("Retry-After", "1")
	}
	if err := writeJSON(w, document.Status, wire.ProblemContentType, &document); err != nil {
		s.config.Log.Error("cannot encode a problem", "route", r.Pattern, "error", err)
	}
}

// respond takes a pointer to the answer. A page's items are the body, and its cursor goes in the headers.
func (c *request) respond(out any) error {
	if c.Status == http.StatusNoContent || c.Out.Kind() == reflect.Pointer && reflect.ValueOf(out).Elem().IsNil() {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	if all, is := out.(*events.Export); is {
		writeExport(c.w, *all)
		return nil
	}
	if page, paged := out.(wire.AnyPage); paged {
		items, cursor := page.Parts()
		out = items
		if *cursor != "" {
			next := c.r.URL.Query()
			next.Set("cursor", *cursor)
			c.w.Header().Set(wire.NextCursorHeader, *cursor)
			c.w.Header().Set("Link", "<"+c.r.URL.EscapedPath()+"?"+next.Encode()+`>; rel="next"`)
		}
	}
	return writeJSON(c.w, c.Status, op.JSON, out)
}

func writeJSON[T any](w http.ResponseWriter, status int, contentType string, value T) error {
	body, err := events.Marshal(value)
	if err == nil {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		// These fail only if the client has gone.
		_, _ = w.Write(body)
		_, _ = io.WriteString(w, "\n")
	}
	return err
}

// Origin is the scheme and host by which a request came. A proxy's header is believed, as the result only goes back to the sender.
func Origin(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
