// Package control lets commands on a host talk to its daemon, over Unix sockets and with no token.
//
// The daemon's own socket is in its data directory. Each board worker has another, which is all that identifies it.
package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/fsutil"
)

// WorkerVariable holds a board worker's socket.
const WorkerVariable = "BELFRY_WORKER_SOCKET"

// Socket is the daemon's socket in a data directory.
func Socket(dir string) string { return filepath.Join(dir, "control.sock") }

// DefaultDir is the data directory of a host that is given none.
func DefaultDir() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "belfry", "host")
}

// Request has exactly one field set.
type Request struct {
	Status    bool                   `json:"status,omitempty"`
	Stop      *Stop                  `json:"stop,omitempty"`
	Schedules bool                   `json:"schedules,omitempty"`
	Edit      *Edit                  `json:"edit,omitempty"`
	RunNow    events.HostScheduleID  `json:"run_now,omitempty"`
	Card      *hostproto.CardRequest `json:"card,omitempty"`
}

// Reply answers a Request.
type Reply struct {
	Problem   *events.Problem        `json:"problem,omitempty"`
	Status    *Status                `json:"status,omitempty"`
	Schedules []Schedule             `json:"schedules,omitempty"`
	Card      *hostproto.ClaimedCard `json:"card,omitempty"`
}

// Stop ends the daemon.
type Stop struct {
	// Work ends what is running too. Otherwise it goes on, for the next daemon to adopt.
	Work bool `json:"work,omitempty"`
}

// Edit changes the fields of a host schedule that are given. With no id it creates one.
type Edit struct {
	ID      events.HostScheduleID `json:"id,omitempty"`
	Profile *events.ProfileName   `json:"profile,omitempty"`
	Cron    *string               `json:"cron,omitempty"`
	Dir     *string               `json:"dir,omitempty"`
	Enabled *bool                 `json:"enabled,omitempty"`
	Delete  bool                  `json:"delete,omitempty"`
}

// Schedule is a host schedule as the host has it.
type Schedule struct {
	events.HostScheduleView
	// Pending says that the server has not heard of an edit made on the host.
	Pending bool `json:"pending"`
}

// Status is how a daemon is doing.
type Status struct {
	Host      events.HostID `json:"host_id"`
	PID       int           `json:"pid"`
	Version   string        `json:"version"`
	Connected bool          `json:"connected"`
	// Trouble is why it is not connected.
	Trouble    string              `json:"trouble,omitempty"`
	Workers    int                 `json:"workers"`
	MaxWorkers int                 `json:"max_workers"`
	Running    []events.DispatchID `json:"running"`
	Schedules  int                 `json:"schedules"`
	// UnsentReports and UnsentBytes describe the outbox.
	UnsentReports int      `json:"unsent_reports"`
	UnsentBytes   int64    `json:"unsent_bytes"`
	Faults        []string `json:"faults"`
}

// ErrNoDaemon means that a request reached no daemon, and so had no effect.
var ErrNoDaemon = errors.New("no host daemon is running")

var errNoAnswer = errors.New("the host daemon stopped before it answered")

const maxRequestBytes = 1 << 20

// Serve answers requests until the listener is closed. A request's context ends when its sender hangs up.
func Serve(listener net.Listener, answer func(context.Context, Request) (Reply, error)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of file descriptors.
			continue
		}
		go func() {
			defer conn.Close()
			var request Request
			if json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&request) != nil {
				return
			}
			ctx, cancel := context.WithCancel(context.Background())
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				cancel()
			}()
			reply, err := answer(ctx, request)
			if problem, refused := errors.AsType[*events.Problem](err); refused || err == nil {
				reply.Problem = problem
				_ = json.NewEncoder(conn).Encode(reply)
			}
		}()
	}
}

func ask(ctx context.Context, path string, request Request) (Reply, error) {
	var reply Reply
	conn, err := fsutil.DialSocket(path)
	if errors.Is(err, os.ErrPermission) {
		return reply, fmt.Errorf("%w; run this as the daemon's user", err)
	} else if err != nil {
		if _, err := os.Stat(filepath.Dir(path)); os.IsNotExist(err) {
			return reply, fmt.Errorf("%w in %s, which does not exist; name its directory with --data. A daemon whose directory was deleted starts nothing more, and exits when its work has ended", ErrNoDaemon, filepath.Dir(path))
		}
		return reply, fmt.Errorf("%w in %s; start it, or name its directory with --data", ErrNoDaemon, filepath.Dir(path))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if json.NewEncoder(conn).Encode(request) != nil || json.NewDecoder(conn).Decode(&reply) != nil {
		return reply, cmp.Or(ctx.Err(), errNoAnswer)
	}
	if reply.Problem != nil {
		return reply, reply.Problem
	}
	return reply, nil
}
