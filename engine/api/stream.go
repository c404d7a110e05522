package api

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit"
)

// Stream makes a call whose answer is written bit by bit. It ends if the token is revoked.
// It returns only an error that came before the answer began.
func (s *Session) Stream(ctx context.Context, w http.ResponseWriter, asked op.Call) error {
	s.Release()
	c := s.newCall(ctx, asked)
	if err := c.authorize(); err != nil {
		return err
	}
	return c.stream(w)
}

func (c *call) stream(w http.ResponseWriter) error {
	ctx, stop := c.whileValid(c.ctx)
	defer stop()
	c.ctx = ctx
	out := &stream{w: w, contentType: c.ContentType}
	err := streamHandlers[c.Route](c, out)
	if err == nil {
		err = out.begin()
	}
	if err != nil && out.begun {
		// Break the connection, so that the client cannot take a part for the whole.
		panic(http.ErrAbortHandler)
	}
	return err
}

// stream sends each write at once.
type stream struct {
	w           http.ResponseWriter
	contentType string
	begun       bool
}

// begin sends the headers, after which a refusal can no longer be sent.
func (s *stream) begin() error {
	_, err := s.Write(nil)
	return err
}

func (s *stream) Write(p []byte) (int, error) {
	if !s.begun {
		s.w.Header().Set("Content-Type", s.contentType)
		s.begun = true
	}
	n, err := s.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(s.w).Flush()
}

// progressQuery is the part of the query that every slow operation has.
type progressQuery struct {
	Progress bool `query:"progress,omitempty" doc:"Answer in JSON Lines: some with progress, then one with the result or a problem"`
}

// runWithProgress answers in JSON Lines. A refusal that comes before the first report keeps its own status.
func (c *request) runWithProgress() error {
	var done, total atomic.Uint64
	c.progress = func(p wire.Progress) { done.Store(p.Done); total.Store(p.Total) }
	finished, out := make(chan error), &stream{w: c.w, contentType: op.JSONLines}
	go func() { finished <- c.run() }()
	send := func(line wire.Progressing[any]) {
		_ = audit.WriteLine(out, &line) // A client that has gone ends the request's context.
	}
	for ticks := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-ticks:
			send(wire.Progressing[any]{Progress: &wire.Progress{Done: done.Load(), Total: total.Load()}})
		case err := <-finished:
			switch {
			case err == nil:
				send(wire.Progressing[any]{Result: &c.out})
			case out.begun:
				send(wire.Progressing[any]{Problem: c.service.Explain(err)})
			default:
				return err
			}
			return nil
		}
	}
}
