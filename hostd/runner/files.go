package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/transfer"
)

// filesIn lies where another user cannot swap it for a link while the daemon fills it.
func (s scratch) filesIn() string  { return s.root() + "in" }
func (s scratch) filesOut() string { return string(s) + "out" }

// fetchFiles fills $BELFRY_FILES_IN and makes $BELFRY_FILES_OUT.
func fetchFiles(ctx context.Context, l *launch) error {
	if l.job.Schedule != "" {
		return nil // A host schedule must be able to finish with no server in reach.
	}
	user, in, out := l.task.Account.Credential, l.files.filesIn(), l.files.filesOut()
	l.variables["BELFRY_FILES_IN"] = in
	if len(l.job.FilesIn) > 0 {
		if err := l.runner.Files.Fetch(ctx, l.job.ID, l.job.FilesIn, in, user); err != nil {
			return err
		}
	}
	if l.task.Board {
		return nil // The step ends with its card, and not with the process.
	}
	l.variables["BELFRY_FILES_OUT"] = out
	return errors.Join(os.Mkdir(out, 0o700), chown(out, user))
}

// storeFiles stores what work that ran to its own end has left. A crew has one archive, which the last member to exit stores.
func storeFiles(r *Runner, m *member, ended *hostproto.WorkEnded) finisher {
	w := m.run
	othersRunning := slices.ContainsFunc(w.members, func(other member) bool {
		return other.index != m.index && !other.Call && other.ended == nil && other.cancelFinish == nil
	})
	if othersRunning || ended.Status != events.Succeeded && ended.Reason != events.ExitCode {
		return nil
	}
	dirs := w.filledDirs()
	if len(dirs) == 0 {
		return nil
	}
	room := int64(events.MaxRunFilesBytes)
	if w.job != nil && w.job.FilesRoom != nil {
		room = *w.job.FilesRoom
	}
	return func(ctx context.Context, ended *hostproto.WorkEnded) {
		ctx, cancel := context.WithTimeoutCause(ctx, prepareTimeout, fmt.Errorf("no server took them in %s", prepareTimeout))
		defer cancel()
		files, err := r.Files.Store(ctx, w.id, dirs, room)
		switch {
		case err == nil:
			ended.Files = &files
		case ended.Status == events.Succeeded:
			ended.Ending, ended.Output = endingForFiles(err), ""
		case r.open.Err() == nil:
			r.logf(m, "%s", endingForFiles(err).Message) // Work that failed keeps its own reason.
		}
	}
}

// filledDirs lists the $BELFRY_FILES_OUT that are not empty.
func (w *run) filledDirs() (dirs []string) {
	for i := range w.members {
		if m := &w.members[i]; !m.Call {
			// An empty directory has to be removed anyway, so work that uses no files pays nothing for the test.
			dir := scratchOf(m).filesOut()
			if err := syscall.Rmdir(dir); err != nil && err != syscall.ENOENT {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func endingForFiles(err error) events.Ending {
	if bad, is := errors.AsType[*transfer.BadFilesError](err); is {
		return failed(events.BadOutput, "the directory $BELFRY_FILES_OUT "+bad.Error())
	}
	return failed(reasonFor(err, events.FilesUnavailable), "its files were not stored: "+err.Error())
}
