package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

func lockOf(dir string) *flock.Flock { return flock.New(filepath.Join(dir, "host.lock")) }

// Lock makes this process the daemon of a data directory.
func Lock(dir string) (io.Closer, error) {
	lock := lockOf(dir)
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("another host daemon is using %s; stop it, or give this one its own --data", dir))
	}
	if err := os.WriteFile(lock.Path(), strconv.AppendInt(nil, int64(os.Getpid()), 10), 0o600); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Client talks to the daemon of one data directory.
type Client struct{ dir string }

// Host returns the client for a data directory. It does not connect yet.
func Host(dir string) Client { return Client{dir} }

// Status says how the daemon is doing.
func (c Client) Status(ctx context.Context) (*Status, error) {
	reply, err := ask(ctx, Socket(c.dir), Request{Status: true})
	return reply.Status, err
}

// Stop returns once the daemon has ended.
func (c Client) Stop(ctx context.Context, how Stop) error {
	if _, err := ask(ctx, Socket(c.dir), Request{Stop: &how}); err != nil && !errors.Is(err, errNoAnswer) {
		return err
	}
	return c.awaitEnd(ctx)
}

// Kill ends a daemon that does not answer, if there is one. Its work goes on, as after any crash.
func (c Client) Kill(ctx context.Context) error {
	lock := lockOf(c.dir)
	if free, err := lock.TryLock(); free || errors.Is(err, os.ErrNotExist) {
		return lock.Close()
	}
	// The id is good for as long as its process holds the lock.
	written, _ := os.ReadFile(lock.Path())
	if pid, _ := strconv.Atoi(string(written)); pid > 1 {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return c.awaitEnd(ctx)
}

func (c Client) awaitEnd(ctx context.Context) error {
	lock := lockOf(c.dir)
	_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	return errors.Join(err, lock.Close())
}

// Schedules lists the host's schedules.
func (c Client) Schedules(ctx context.Context) ([]Schedule, error) {
	reply, err := ask(ctx, Socket(c.dir), Request{Schedules: true})
	return append([]Schedule{}, reply.Schedules...), err
}

// Edit changes a host schedule, whether or not a server is in reach.
func (c Client) Edit(ctx context.Context, edit Edit) (Schedule, error) {
	return c.one(ctx, Request{Edit: &edit})
}

// RunNow fires a host schedule outside its calendar. LastOutcome of the answer says how that went.
func (c Client) RunNow(ctx context.Context, id events.HostScheduleID) (Schedule, error) {
	return c.one(ctx, Request{RunNow: id})
}

func (c Client) one(ctx context.Context, request Request) (Schedule, error) {
	reply, err := ask(ctx, Socket(c.dir), request)
	if len(reply.Schedules) == 0 {
		return Schedule{}, err
	}
	return reply.Schedules[0], err
}

// restartTimeout is how long a worker waits for a daemon that is restarting.
const restartTimeout = 10 * time.Minute

// Board is a worker's way to the board.
type Board struct{ socket string }

// Worker returns the board of this process, if it is a board worker.
func Worker() (Board, bool) {
	socket := os.Getenv(WorkerVariable)
	return Board{socket}, socket != ""
}

// Claim returns the card that the worker holds or takes, and nil when the board has nothing for it.
func (b Board) Claim(ctx context.Context) (*hostproto.ClaimedCard, error) {
	return b.ask(ctx, hostproto.CardRequest{Action: hostproto.ActionClaim})
}

// Close ends a card, by default the one that the worker holds, with ActionDone or ActionFail. It waits for a server,
// however long that takes.
func (b Board) Close(ctx context.Context, action hostproto.CardAction, card events.CardID, message string, output events.JSON) error {
	output, err := output.Canonical(events.SmallOutputBytes)
	if err != nil {
		return events.Within("output", err)
	}
	_, err = b.ask(ctx, hostproto.CardRequest{Action: action, Card: card, Message: message, Output: output})
	return err
}

func (b Board) ask(ctx context.Context, request hostproto.CardRequest) (*hostproto.ClaimedCard, error) {
	mayHaveArrived := false
	for deadline := time.Now().Add(restartTimeout); ; time.Sleep(100 * time.Millisecond) {
		reply, err := ask(ctx, b.socket, Request{Card: &request})
		_, gone := os.Stat(b.socket) // The socket is deleted when the run ends.
		switch {
		case errors.Is(err, errNoAnswer):
			mayHaveArrived, deadline = true, time.Now().Add(restartTimeout)
		case errors.Is(err, ErrNoDaemon) && gone != nil:
			return nil, errors.New("this worker's run is over, so it cannot use the board; exit")
		case errors.Is(err, ErrNoDaemon) && time.Now().Before(deadline) && ctx.Err() == nil:
		case mayHaveArrived && request.Action != hostproto.ActionClaim && reply.Problem != nil && reply.Problem.Kind == events.Conflict:
			return nil, nil // The request that went unanswered closed the card.
		default:
			return reply.Card, err
		}
	}
}
