package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/goccy/go-json"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// web answers probes from the first moment, and everything else once the node has started.
type web struct {
	server   *http.Server
	prepared http.Handler
	routes   atomic.Pointer[http.Handler] // prepared, once it is announced
	// cancelRequests ends the requests that outlast a drain, such as followed logs.
	cancelRequests context.CancelFunc
}

func (w *web) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	if routes := w.routes.Load(); routes != nil {
		(*routes).ServeHTTP(response, r)
		return
	}
	if r.URL.Path == "/healthz" {
		_, _ = io.WriteString(response, "ok\n")
		return
	}
	response.Header().Set("Content-Type", "application/problem+json")
	response.Header().Set("Retry-After", "1")
	response.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(response).Encode(wire.Document(
		events.Problemf(wire.Unavailable, "", "the server is starting: it is reading the journal, or waiting for the other servers").Try("try again shortly")))
}

func (s *Server) listen(context.Context) error {
	listener, err := net.Listen("tcp", s.config.HTTP)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --http", err)
	}
	s.URL = "http://" + dialable(listener.Addr().String())
	if s.creds.http != nil {
		s.creds.http.NextProtos = []string{"h2", "http/1.1"}
		s.URL, listener = "https://"+dialable(listener.Addr().String()), tls.NewListener(listener, s.creds.http)
	}
	requests, cancelRequests := context.WithCancel(context.Background())
	s.web.cancelRequests = cancelRequests
	s.web.server = &http.Server{
		Handler:           &s.web,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := s.web.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.config.Log.Error("the HTTP listener has failed", "error", err)
		}
	}()
	s.onStop(func() error { s.web.drain(); return nil })
	return nil
}

func (s *Server) serve(context.Context) error {
	s.web.prepared = s.routes()
	s.onStop(func() error { s.web.drain(); return nil })
	if !s.config.Unannounced {
		s.Announce()
	}
	return nil
}

// drainTime is enough for a write in progress to be committed and answered.
const drainTime = 500 * time.Millisecond

func (w *web) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*drainTime)
	defer cancel()
	late := time.AfterFunc(drainTime, w.cancelRequests)
	defer late.Stop()
	if w.server.Shutdown(ctx) != nil {
		w.server.Close()
	}
	w.cancelRequests()
}
