package broker

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// serverLog passes on NATS's log, and catches the errors for which it would exit.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
	// storeFailed is set once NATS has stopped using a store. Its log is the only place that says so at once.
	storeFailed atomic.Bool

	mu     sync.Mutex
	logged map[string]time.Time
}

func newServerLog(log *slog.Logger) *serverLog {
	return &serverLog{log: log, fatal: make(chan error, 1), logged: map[string]time.Time{}}
}

// A peer that is down or a client with a bad token makes NATS repeat itself many times a second.
const repeatPause = 10 * time.Second

func (l *serverLog) write(level slog.Level, format string, args []any) {
	// NATS cannot see that routes are verified by their authority in place of their name.
	if !l.log.Enabled(context.Background(), level) || strings.Contains(format, "DO NOT USE IN PRODUCTION") {
		return
	}
	if level > slog.LevelDebug && l.repeats(format) {
		return
	}
	l.log.Log(context.Background(), level, "nats: "+fmt.Sprintf(format, args...))
}

func (l *serverLog) repeats(format string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Messages about a connection start with its address and number.
	kind := format[strings.LastIndex(format, " - ")+1:]
	if time.Since(l.logged[kind]) < repeatPause {
		return true
	}
	if len(l.logged) > 1000 {
		clear(l.logged)
	}
	l.logged[kind] = time.Now()
	return false
}

func (l *serverLog) Noticef(format string, args ...any) { l.write(slog.LevelDebug, format, args) }
func (l *serverLog) Warnf(format string, args ...any)   { l.write(slog.LevelWarn, format, args) }
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Tracef(string, ...any)              {}

func (l *serverLog) Errorf(format string, args ...any) {
	if strings.Contains(format, "ritical write error") || strings.Contains(format, "will be DISABLED") {
		l.storeFailed.Store(true)
	}
	l.write(slog.LevelWarn, format, args)
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
