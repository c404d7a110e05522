package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/process"
)

// markPrefix keeps this data directory's processes apart from those of a copy of it.
func markPrefix(keeperDir string) (string, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(keeperDir, &stat)
	return strconv.FormatUint(stat.Ino, 36) + ":", err
}

func (r *Runner) mark(m *member) string { return r.markOf(m.run.id, m.index) }

func (r *Runner) markOf(id events.DispatchID, index int) string {
	return r.markPrefix + string(id) + ":" + strconv.Itoa(index)
}

func (r *Runner) unfinishedMarks() map[string]bool {
	marks := map[string]bool{}
	for entry := range r.ledger.Entries() {
		for i := range entry.Members { // A finished entry has none.
			marks[r.markOf(entry.ID, i)] = true
		}
	}
	return marks
}

func (r *Runner) startProcess(m *member, task *catalogue.Task) {
	w, mark := m.run, r.mark(m)
	r.processes[mark] = m
	l := &launch{runner: r, member: m, job: w.job, task: task, files: scratchOf(m)}
	r.prepare(w, task, func(ctx context.Context) error { return l.prepare(ctx, mark) }, func(err error) {
		if err == nil && m.Board {
			err = r.openBoard(m)
		}
		if err != nil {
			r.finishProcess(m, endedBy(err))
			return
		}
		l.spec.Secrets, l.spec.Timeout, m.launched = w.masker.Values(), w.timeout(task), true
		r.supervisor.Start(l.spec)
	})
}

func (l *launch) prepare(ctx context.Context, mark string) (err error) {
	l.repo, l.subdir = worktreeRepo(l.job, l.task)
	l.spec, err = specFor(l.job, l.task, l.files)
	if err == nil {
		l.spec.Dir, err = l.workingDir()
	}
	if err != nil {
		return err
	}
	l.spec.ID, l.variables = mark, environment(l.job, l.task, l.member.index, l.files, l.spec.Dir)
	for _, s := range stages() {
		if s.prepare == nil {
			continue
		}
		if err := s.prepare(ctx, l); err != nil {
			return err
		}
	}
	l.spec.Env = catalogue.Environment(l.variables)
	if l.spec.Path == "" {
		l.spec.Path, err = l.task.Program(l.spec.Args[0], l.spec.Dir)
	}
	return err
}

func specFor(job *Job, task *catalogue.Task, files scratch) (*process.Spec, error) {
	host := job.Catalogue
	spec := &process.Spec{
		Args: task.Command, User: task.Account.Credential, Grace: time.Duration(host.StopGraceSecs * float64(time.Second)),
		MaxOutput: int64(host.MaxOutput), MaxMemory: int64(task.MaxMemory), CgroupDir: host.CgroupDir,
	}
	if err := files.create(spec.User); err != nil {
		return nil, err
	}
	if job.Kind == events.WorkScript {
		source := events.PlainScript(job.Source)
		spec.Args = append(interpreterOf(source), files.script())
		// It is executable, for a script that runs "$0" again.
		if err := files.write(scriptFile, source, 0o700, spec.User); err != nil {
			return nil, err
		}
	}
	for _, document := range documentsOf(&job.Work) {
		if err := files.write(document.file, string(document.value), 0o600, spec.User); err != nil {
			return nil, err
		}
	}
	if job.Card != nil {
		if err := files.write(cardFile, cardText(job.Card), 0o600, spec.User); err != nil {
			return nil, err
		}
	}
	if task.Board {
		spec.Args = slices.Concat(spec.Args, []string{"-drain"})
	}
	return spec, nil
}

func (l *launch) workingDir() (string, error) {
	dir := cmp.Or(l.job.Dir, l.task.Dir)
	switch {
	case l.subdir != "" && !l.task.Board: // The worktree may have a directory that the checkout lacks.
		dir = l.repo.Path
	case dir == "" && l.job.Checkout != nil:
		dir = l.job.Checkout.Path
	}
	return usableDir(dir, l.task)
}

// usableDir takes an empty dir for the user's home.
func usableDir(dir string, task *catalogue.Task) (string, error) {
	info, err := os.Stat(cmp.Or(dir, task.Account.Home))
	switch {
	case err == nil && info.IsDir():
		return cmp.Or(dir, task.Account.Home), nil
	case dir == "":
		return "/", nil // System accounts often have no home.
	}
	return "", fmt.Errorf("its working directory %s cannot be used: %w", dir, cmp.Or(errors.Unwrap(err), error(syscall.ENOTDIR)))
}

// interpreterOf reads a #! line as Linux does. Doing it here lets the script lie on a noexec file system.
func interpreterOf(source string) []string {
	opening, _, _ := strings.Cut(source, "\n")
	line, named := strings.CutPrefix(opening, "#!")
	line = strings.TrimSpace(line)
	if !named || line == "" {
		return []string{"/bin/sh"}
	}
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return []string{line[:at], strings.TrimSpace(line[at:])}
	}
	return []string{line}
}

// handleEvents takes the keeper's events, which repeat after a restart.
func (r *Runner) handleEvents(batch []process.Event) {
	for _, event := range batch {
		m := r.processes[event.ID]
		if m == nil || m.ended != nil || m.cancelFinish != nil {
			continue
		}
		known := *m.Process
		switch {
		case event.Exit != nil:
			r.finishProcess(m, endOfProcess(m, event))
			continue
		case event.Flushed:
			m.board.flushed()
			continue
		case event.PID != 0:
			r.recoverSecrets(m, event)
			known.PID, known.StartedAt = event.PID, event.At
			r.noteStart(m.run, event.At, processStartDelay)
		case event.Offset >= known.Stored:
			r.log(m, event.Output)
			known.Stored = event.Offset + int64(len(event.Output))
			r.daemon.AfterCommit(func() { r.supervisor.Stored(event.ID, known.Stored) })
		}
		m.Process = &known
		r.ledger.Note(ledger.Progress{ID: m.run.id, Member: m.index, Process: m.Process})
	}
}

func endOfProcess(m *member, event process.Event) *hostproto.WorkEnded {
	exit := event.Exit
	ended := &hostproto.WorkEnded{Result: events.Result{FinishedAt: event.At, Signal: exit.Signal}}
	if exit.Code >= 0 {
		ended.ExitCode = &exit.Code
	}
	switch {
	case exit.Cause == process.NotStarted:
		ended.Ending = failed(events.StartFailed, exit.Error)
	case exit.Cause == process.TimedOut:
		ended.Ending = endedBy(errTimeout).Ending
	case exit.Cause == process.Stopped:
		ended.Ending = endedBy(errCancelled).Ending
	case exit.Cause == process.Interrupted:
		ended.Ending = failed(events.Interrupted, cmp.Or(exit.Error, "the host went down before it could finish"))
	case exit.Cause == process.OutOfMemory:
		ended.Ending = failed(events.Signalled, "it was killed for passing max_memory")
	case exit.Code < 0:
		ended.Ending = failed(events.Signalled, "it was killed by "+cmp.Or(exit.Signal, "a signal"))
	case exit.Code > 0:
		ended.Ending = failed(events.ExitCode, "it exited with status "+strconv.Itoa(exit.Code))
	default:
		ended.Status = events.Succeeded
	}
	output, err := m.output()
	ended.Cost = output.ReportedCost() // What failed work has spent counts too.
	if ended.Status == events.Succeeded {
		ended.Output = output
		if err != nil {
			ended.Ending = failed(events.BadOutput, "the file $BELFRY_OUTPUT "+err.Error())
		}
	}
	return ended
}

func (m *member) output() (events.JSON, error) {
	text, err := scratchOf(m).readOutput()
	text = bytes.TrimSpace(text)
	if err != nil || len(text) == 0 {
		return "", err
	}
	return m.run.outputOf(text, events.MaxStepOutputBytes)
}
