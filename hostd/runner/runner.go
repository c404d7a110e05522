// Package runner carries out work that the ledger has admitted, whoever fired it, and records how it ends.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/call"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/process"
	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/hostd/transfer"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/hostd/worktree"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing"
)

// Daemon is what a runner needs of the loop that owns it.
type Daemon interface {
	// Post runs f on the loop. It may be called from anywhere; everything else in this package belongs to the loop.
	Post(f func())
	// AfterCommit runs f once the ledger's changes so far are stored.
	AfterCommit(f func())
	// Catalogue is the one now in force.
	Catalogue() *catalogue.Catalogue
	// Spool keeps output for the engine.
	Spool(hostproto.LogChunk)
}

// Job is work to start.
type Job struct {
	*hostproto.Dispatch
	Catalogue *catalogue.Catalogue
	Tasks     []*catalogue.Task
	Checkout  *config.Repo
	// Schedule and Dir are a host schedule's.
	Schedule events.HostScheduleID
	Dir      string
	// DirUnchecked says that Dir has yet to be found among those on offer.
	DirUnchecked bool
	// Extra is more of the environment.
	Extra map[string]string
}

// Runner knows all that is running.
type Runner struct {
	// Files is set before any work starts or ends.
	Files *transfer.Client

	daemon     Daemon
	trace      *slog.Logger
	ledger     *ledger.State
	link       *uplink.Link
	supervisor *process.Supervisor
	trees      *worktree.Store
	scratchDir string
	markPrefix string

	runs      map[events.DispatchID]*run
	processes map[string]*member // by mark
	calls     atomic.Int64
	answers   *async.Mailbox[answer]
	// open ends when the runner closes, and background is what Close then waits for.
	open       context.Context
	markClosed context.CancelFunc
	background sync.WaitGroup
}

// run is a job in progress. One that was adopted has no Job.
type run struct {
	job     *Job
	id      events.DispatchID
	masker  secret.Masker
	members []member
	left    int
	// secretsLost says that masker lacks some of an adopted run's secrets.
	secretsLost bool
	// admitted is where timeouts count from, and started when its first process or call began.
	admitted, started time.Time
	stopped           error                // why it is being ended
	cancels           []context.CancelFunc // of its preparations
	writer            *member              // whose output came last
}

type member struct {
	ledger.Member
	run   *run
	index int
	call  *call.Call
	// deadline aborts the call.
	deadline *time.Timer
	board    *board
	// cardTree is the last worktree of a worker that has exited.
	cardTree *events.Worktree
	// launched says that the keeper has it.
	launched bool
	// cancelFinish is set once the process has exited, if its stages have more to do.
	cancelFinish context.CancelCauseFunc
	ended        *hostproto.WorkEnded
}

// prepareTimeout keeps a stalled clone or mount from holding a slot for ever, where the work has no timeout.
const prepareTimeout = 6 * time.Hour

// Why a run is ended early.
var (
	errCancelled   = errors.New("it was cancelled")
	errTimeout     = errors.New("it ran past its timeout")
	errInterrupted = errors.New("the host daemon stopped while it ran, so how it went is not known")
)

// New takes over the work that the ledger shows as running. dir is the host's data directory.
func New(dir string, daemon Daemon, state *ledger.State, link *uplink.Link, masker secret.Masker, trace *slog.Logger) (*Runner, error) {
	r := &Runner{
		daemon: daemon, trace: trace, ledger: state, link: link, scratchDir: filepath.Join(dir, "work"),
		runs: map[events.DispatchID]*run{}, processes: map[string]*member{}, answers: async.NewMailbox[answer](),
	}
	r.open, r.markClosed = context.WithCancel(context.Background())
	keeperDir := filepath.Join(dir, "keeper")
	if err := errors.Join(os.MkdirAll(r.scratchDir, 0o700), os.MkdirAll(keeperDir, 0o700)); err != nil {
		return nil, err
	}
	var err error
	r.markPrefix, err = markPrefix(keeperDir)
	if err != nil {
		return nil, err
	}
	r.trees, err = worktree.Open(filepath.Join(dir, "worktrees"), r.unfinishedMarks(), trace)
	if err != nil {
		return nil, err
	}
	adopted := map[string]int{}
	for _, entry := range slices.Collect(state.Entries()) {
		if entry.Final == nil {
			r.adopt(entry, masker, adopted)
		}
	}
	r.sweepScratch()
	r.background.Go(func() { r.trees.Sweep(r.open) })
	r.supervisor = process.Supervise(keeperDir, adopted, func(batch []process.Event) {
		daemon.Post(func() { r.handleEvents(batch) })
	})
	return r, nil
}

func (r *Runner) track(entry *ledger.Entry, masker secret.Masker) *run {
	w := &run{id: entry.ID, masker: masker, members: make([]member, len(entry.Members)), left: len(entry.Members), admitted: time.Now()}
	for i, recorded := range entry.Members {
		w.members[i] = member{Member: recorded, run: w, index: i}
	}
	r.runs[w.id] = w
	return w
}

func (r *Runner) adopt(entry *ledger.Entry, masker secret.Masker, pids map[string]int) {
	w := r.track(entry, masker)
	for i := range w.members {
		m := &w.members[i]
		if m.Call {
			r.endMember(m, endedBy(errInterrupted))
			continue
		}
		m.launched, r.processes[r.mark(m)], pids[r.mark(m)] = true, m, m.Process.PID
		if !m.Process.StartedAt.IsZero() {
			r.noteStart(w, m.Process.StartedAt, 0)
		}
		if m.Board && !m.Process.HasSecrets {
			_ = r.openBoard(m) // Its directory is gone only if the process is.
		}
	}
}

// Start runs a job that the ledger has recorded.
func (r *Runner) Start(job *Job) {
	entry := r.ledger.Entry(job.ID)
	if entry == nil || entry.Final != nil {
		return
	}
	w := r.track(entry, job.Catalogue.Masker)
	w.job = job
	r.trace.LogAttrs(context.Background(), slog.LevelDebug, "work starts", slog.String("dispatch", string(w.id)), slog.String(string(job.Kind), string(job.Name)))
	if job.Launch != nil {
		w.masker = secret.NewMasker(append(slices.Clone(w.masker.Values()), job.Launch.Token))
	}
	job.Work.DueLocal = cmp.Or(job.Work.DueLocal, job.Work.DueAt.UTC().Format(time.RFC3339Nano))
	startMembers := func(err error) {
		w.stopped = err
		r.startMembers(w)
	}
	switch checkout := job.Checkout; {
	case job.DirUnchecked:
		r.log(&w.members[0], fmt.Appendf(nil, "[belfry: waiting for the file system of %s]\n", job.Dir))
		r.prepare(w, job.Tasks[0], func(context.Context) error {
			_, err := job.Catalogue.AwaitDirectory(job.Dir)
			return err
		}, startMembers)
	case checkout != nil && checkout.Clone == config.CloneOnDemand && !catalogue.CheckedOut(checkout.Path):
		r.log(&w.members[0], fmt.Appendf(nil, "[belfry: cloning %s]\n", checkout.Name))
		r.prepare(w, job.Tasks[0], func(ctx context.Context) error {
			return catalogue.Clone(ctx, checkout.URL, checkout.Path, job.Tasks[0])
		}, startMembers)
	default:
		r.startMembers(w)
	}
}

// prepare runs work off the loop, since it may meet a file system that hangs, and then calls next on the loop.
func (r *Runner) prepare(w *run, task *catalogue.Task, work func(context.Context) error, next func(error)) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), cmp.Or(w.timeout(task), prepareTimeout), errTimeout)
	w.cancels = append(w.cancels, cancel)
	r.background.Go(func() {
		defer cancel()
		err := task.Fault
		if err == nil {
			err = fsutil.Until(ctx, func() error { return work(ctx) })
		}
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		r.daemon.Post(func() { next(cmp.Or(w.stopped, err)) })
	})
}

func (r *Runner) startMembers(w *run) {
	w.stopped = cmp.Or(w.stopped, w.job.checkSecrets())
	for i, task := range w.job.Tasks {
		switch m := &w.members[i]; {
		case w.stopped != nil:
			r.endMember(m, endedBy(w.stopped))
		case task.Fault != nil:
			r.endMember(m, endedBy(task.Fault))
		case m.Call:
			r.startCallWithEvent(m, task)
		default:
			r.startProcess(m, task)
		}
	}
}

// timeout is what is left of the shorter of the dispatch's and the task's, or zero for none.
func (w *run) timeout(task *catalogue.Task) time.Duration {
	secs := w.job.TimeoutSecs
	if secs <= 0 || task.TimeoutSecs > 0 && task.TimeoutSecs < secs {
		secs = task.TimeoutSecs
	}
	if secs <= 0 {
		return 0
	}
	return max(time.Millisecond, time.Duration(secs)*time.Second-time.Since(w.admitted))
}

// Quick work is over before its start is worth a report of its own.
const processStartDelay, callStartDelay = 25 * time.Millisecond, 500 * time.Millisecond

// noteStart reports the start of a run's first process or call.
func (r *Runner) noteStart(w *run, at time.Time, delay time.Duration) {
	if w.started.IsZero() {
		r.link.Started(w.id, at, time.Now(), delay)
	}
	w.started = timing.Earliest(w.started, at)
}

// StartedAt is when running work began, if it has.
func (r *Runner) StartedAt(id events.DispatchID) (at time.Time, begun bool) {
	if w := r.runs[id]; w != nil {
		at = w.started
	}
	return at, !at.IsZero()
}

// Running lists what is in progress.
func (r *Runner) Running() []events.DispatchID {
	return append([]events.DispatchID{}, slices.Sorted(maps.Keys(r.runs))...)
}

// Calls counts the calls in progress.
func (r *Runner) Calls() int { return int(r.calls.Load()) }

// Cancel ends a run's calls and process trees.
func (r *Runner) Cancel(id events.DispatchID) {
	w := r.runs[id]
	if w == nil || w.stopped != nil {
		return
	}
	r.abort(w, errCancelled)
	for i := range w.members {
		if m := &w.members[i]; m.cancelFinish != nil {
			m.cancelFinish(errCancelled)
		} else if m.launched {
			r.supervisor.Stop(r.mark(m))
		}
	}
}

// Unadoptable counts the runs that have a part which would end with the daemon.
func (r *Runner) Unadoptable() (count int) {
	for _, w := range r.runs {
		if slices.ContainsFunc(w.members, func(m member) bool { return m.ended == nil && !m.launched }) {
			count++
		}
	}
	return count
}

// Interrupt ends the calls and preparations, which no later daemon could adopt.
func (r *Runner) Interrupt() {
	for _, w := range r.runs {
		if w.stopped == nil {
			r.abort(w, errInterrupted)
		}
	}
}

func (r *Runner) abort(w *run, cause error) {
	w.stopped = cause
	for _, cancel := range w.cancels {
		cancel()
	}
	for _, m := range w.members {
		if m.call != nil {
			m.call.Abort(cause)
		}
	}
}

// Close leaves running processes to the keeper.
func (r *Runner) Close() {
	r.Interrupt()
	r.markClosed()
	r.background.Wait()
	for _, m := range r.processes {
		m.board.close()
		m.board.wait()
	}
	r.supervisor.Close()
}
