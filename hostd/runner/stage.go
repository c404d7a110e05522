package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/process"
	"github.com/belfry/belfry/hostd/secret"
)

// stage is work around a process that is too slow for the loop. Either half may be nil.
type stage struct {
	// prepare runs off the loop before the process starts. Its error fails the work.
	prepare func(context.Context, *launch) error
	// finish runs on the loop when the process has exited or failed to start, and returns nil if nothing is left to do.
	// An adopted process has no job, so what finish needs must be in m.Process.
	finish func(*Runner, *member, *hostproto.WorkEnded) finisher
}

// finisher runs off the loop, and may change the result before it is recorded. It runs again if the daemon restarts
// first. Its context ends if the run is cancelled meanwhile, and has no deadline.
type finisher func(context.Context, *hostproto.WorkEnded)

// stages are prepared in this order, and finished in the reverse.
func stages() []stage {
	return []stage{
		{prepare: addSecrets},                              // The others may need its variables.
		{prepare: prepareWorktree, finish: finishWorktree}, // It settles the working directory.
		{prepare: fetchFiles, finish: storeFiles},
		{prepare: writeEvent},      // A large body comes among the files.
		{prepare: wrapInContainer}, // It wraps all that the others have set up.
	}
}

// launch is a process that is being prepared. It belongs to the goroutine that runs the stages.
type launch struct {
	runner *Runner
	// member belongs to the loop.
	member *member
	job    *Job
	task   *catalogue.Task
	files  scratch
	// spec gets its Env from variables after the last stage, and its Path from Args unless a stage has set one.
	spec      *process.Spec
	variables map[string]string
	// secrets are those of the variables that must reach no disk.
	secrets map[string]string
	// mounts are the directories outside files and spec.Dir that the process needs.
	mounts []string
	// readOnly are the files among those that it has no need to change.
	readOnly []string
	// repo is set if the work gets worktrees, and subdir if its working directory is in them.
	repo   *config.Repo
	subdir string
}

// mask hides more values in all that the run reports from now on. They are not stored.
func (l *launch) mask(values ...string) {
	w := l.member.run
	l.runner.daemon.Post(func() { w.masker = secret.NewMasker(slices.Concat(w.masker.Values(), values)) })
}

// logf adds a line of Belfry's own to the member's output. It may be called from anywhere.
func (r *Runner) logf(m *member, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.daemon.Post(func() { r.remark(m, text) })
}

func (r *Runner) remark(m *member, text string) {
	if m.ended == nil {
		r.log(m, []byte("[belfry: "+m.run.masker.String(text)+"]\n"))
	}
}

// onLoop runs f on the loop, and waits until what it changed in the ledger is stored.
func (r *Runner) onLoop(ctx context.Context, f func()) error {
	stored := make(chan struct{})
	r.daemon.Post(func() {
		f()
		r.daemon.AfterCommit(func() { close(stored) })
	})
	select {
	case <-stored:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// record changes what the ledger holds of a process, and waits until that is stored. It is called off the loop, and
// change on it. Earlier copies share what the process points to, so change must replace that and not alter it.
func (r *Runner) record(ctx context.Context, m *member, change func(*ledger.Process)) error {
	return r.onLoop(ctx, func() { r.noteProcess(m, change) })
}

func (r *Runner) noteProcess(m *member, change func(*ledger.Process)) {
	known := *m.Process
	change(&known)
	m.Process = &known
	r.ledger.Note(ledger.Progress{ID: m.run.id, Member: m.index, Process: m.Process})
}

// finishProcess records a process's end once its stages have finished.
func (r *Runner) finishProcess(m *member, ended *hostproto.WorkEnded) {
	m.board.close()
	var finishers []finisher
	for _, s := range slices.Backward(stages()) {
		if s.finish == nil {
			continue
		}
		if finish := s.finish(r, m, ended); finish != nil {
			finishers = append(finishers, finish)
		}
	}
	if len(finishers) == 0 {
		r.endMember(m, ended)
		return
	}
	ctx, cancel := context.WithCancelCause(r.open)
	m.cancelFinish = cancel
	r.background.Go(func() {
		defer cancel(nil)
		for _, finish := range finishers {
			finish(ctx, ended)
		}
		// What a closing runner cut short is left for the next daemon, to which the keeper repeats the exit.
		if r.open.Err() == nil {
			r.daemon.Post(func() { r.endMember(m, ended) })
		}
	})
}
