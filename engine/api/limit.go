package api

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// limit bounds how many of one kind of request a project has in progress, and so the memory that they hold.
type limit struct {
	what       string
	perProject int64
	// queueFor is how long a request waits for its turn.
	queueFor time.Duration
}

var (
	largeRequests  = &limit{"large requests", 4, 20 * time.Second}
	journalReaders = &limit{"readers of the journal", 16, time.Second}
	logReaders     = &limit{"readers of output", 512, time.Second}
	longPolls      = &limit{"waiting requests", 1000, time.Second}
)

const (
	// serverFactor is how many projects' worth of each limit a whole server has.
	serverFactor = 4
	// smallBytes is the most that a request may send without counting as large.
	smallBytes = 64 << 10
	// A large request counts once more for each bytesPerShare of its body.
	bytesPerShare = 2 << 20
)

// quota names a limit's semaphore for one project, or for the whole server.
type quota struct {
	*limit
	project     events.ProjectName
	wholeServer bool
}

func (s *Service) semaphore(q quota, size int64) *semaphore.Weighted {
	found, known := s.quotas.Load(q)
	if !known {
		found, _ = s.quotas.LoadOrStore(q, semaphore.NewWeighted(size))
	}
	return found.(*semaphore.Weighted)
}

// reserve takes shares of a limit until Release, unless the session already has some.
// The project must exist. With none it is the token's, and server admins count as one project.
func (s *Session) reserve(ctx context.Context, project events.ProjectName, l *limit, shares int64) error {
	if s.held[l] != nil {
		return nil
	}
	shares = min(shares, l.perProject)
	own, all := s.semaphores(project, l)
	ctx, cancel := context.WithTimeout(ctx, l.queueFor)
	defer cancel()
	tooMany := func(who string, most int64) error {
		return events.Problemf(wire.Unavailable, "", "the %s has reached its limit of %d %s at once", who, most, l.what).Try("end some, or try again")
	}
	if own.Acquire(ctx, shares) != nil {
		return tooMany("project", l.perProject)
	}
	if all.Acquire(ctx, shares) != nil {
		own.Release(shares)
		return tooMany("server", serverFactor*l.perProject)
	}
	s.hold(l, own, all, shares)
	return nil
}

// tryReserve is reserve for one share, which it takes only if it need not wait.
func (s *Session) tryReserve(project events.ProjectName, l *limit) bool {
	if s.held[l] != nil {
		return true
	}
	own, all := s.semaphores(project, l)
	if !own.TryAcquire(1) {
		return false
	}
	if !all.TryAcquire(1) {
		own.Release(1)
		return false
	}
	s.hold(l, own, all, 1)
	return true
}

func (s *Session) semaphores(project events.ProjectName, l *limit) (own, all *semaphore.Weighted) {
	return s.service.semaphore(quota{limit: l, project: cmp.Or(s.token.Project, project)}, l.perProject),
		s.service.semaphore(quota{limit: l, wholeServer: true}, serverFactor*l.perProject)
}

func (s *Session) hold(l *limit, own, all *semaphore.Weighted, shares int64) {
	if s.held == nil {
		s.held = map[*limit]func(){}
	}
	s.held[l] = func() { all.Release(shares); own.Release(shares) }
}

func (c *call) reserveMemory(shares int64) error {
	return c.reserve(c.ctx, c.Project, largeRequests, shares)
}

// ReserveWait counts the session as a long poll, and as nothing else, until Release.
func (s *Session) ReserveWait(ctx context.Context, project events.ProjectName) error {
	s.Release()
	return s.reserve(ctx, project, longPolls, 1)
}

// ReserveBody counts a request as large if its body is, or may be.
func (s *Session) ReserveBody(r *http.Request, project events.ProjectName, mostBytes int64) error {
	size := r.ContentLength
	if size < 0 {
		size = mostBytes
	}
	if size <= smallBytes || size > mostBytes {
		return nil
	}
	return s.reserve(r.Context(), project, largeRequests, 1+size/bytesPerShare)
}

// Release gives back all that the session has reserved. A nil session has nothing.
func (s *Session) Release() {
	if s == nil {
		return
	}
	for _, release := range s.held {
		release()
	}
	clear(s.held)
}

// dropStalled ends a request whose client takes longer than the timeout to send or receive smallBytes.
func dropStalled(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.ContentLength != 0 {
			r.Body = &timedBody{ReadCloser: r.Body, control: control, timeout: timeout}
		}
		next.ServeHTTP(&timedWriter{w, control, timeout}, r)
	})
}

// Setting a deadline fails only on a closed connection, which the next read or write reports.

type timedBody struct {
	io.ReadCloser
	control *http.ResponseController
	timeout time.Duration
	// left is how much may be read under the present deadline.
	left int
}

func (b *timedBody) Read(p []byte) (int, error) {
	if b.left <= 0 {
		b.left = smallBytes
		_ = b.control.SetReadDeadline(time.Now().Add(b.timeout))
	}
	n, err := b.ReadCloser.Read(p)
	b.left -= n
	if err == io.EOF {
		_ = b.control.SetReadDeadline(time.Time{}) // Or else it would cancel a request that waits.
	}
	return n, err
}

type timedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
}

func (w *timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *timedWriter) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		err = w.timed(func() error {
			n, err := w.ResponseWriter.Write(p[written:min(written+smallBytes, len(p))])
			written += n
			return err
		})
	}
	return written, err
}

func (w *timedWriter) FlushError() error { return w.timed(w.control.Flush) }

// timed leaves no deadline behind, so that a stream may be idle.
func (w *timedWriter) timed(write func() error) error {
	_ = w.control.SetWriteDeadline(time.Now().Add(w.timeout))
	err := write()
	if err == nil {
		_ = w.control.SetWriteDeadline(time.Time{})
	}
	return err
}
