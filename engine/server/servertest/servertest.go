// Package servertest starts real servers inside a test's process.
package servertest

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/server"
)

// Server is a running server and its admin token.
type Server struct {
	*server.Server
	Token string
	// Config starts it again on the same data and addresses, once it has stopped.
	Config server.Config
}

// Config is a standalone server's, on free ports and a temporary directory, with only env for an environment.
func Config(t testing.TB, env map[string]string) server.Config {
	return server.Config{
		Dir: t.TempDir(), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0", Version: "test",
		Getenv: func(name string) string { return env[name] },
		Log:    slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

// Start runs a standalone server until the test ends. It is ready for writes.
func Start(t testing.TB) *Server { return StartWith(t, Config(t, nil)) }

// StartWith is Start with settings of the test's own.
func StartWith(t testing.TB, config server.Config) *Server {
	t.Helper()
	s, err := TryStart(t, config)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// TryStart is StartWith for a start that may fail, or that is made from another goroutine.
func TryStart(t testing.TB, config server.Config) (*Server, error) {
	s, err := server.Start(Context(t), config)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Errorf("stop the server: %v", err)
		}
	})
	config.HTTP, config.NATS = hostPort(s.URL), hostPort(s.NATS)
	token, err := s.AdminToken()
	return &Server{s, token, config}, err
}

func hostPort(url string) string {
	_, address, _ := strings.Cut(url, "://")
	return address
}

// Context ends with the test, or after a time that is generous even on a loaded machine.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}
