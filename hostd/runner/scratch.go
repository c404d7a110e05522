package runner

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/ledger"
)

// maxOutputFile leaves room for JSON that is laid out for reading.
const maxOutputFile = 16 * events.MaxStepOutputBytes

// scratch is the prefix of one process's files.
//
// For the daemon's own user they lie in the data directory, and most never come to exist. Another user cannot enter
// there, and gets a directory that stays the daemon's, so that no file in it can be swapped for a link.
type scratch string

// Members is work as the ledger is to record it, with a place for each process's files.
func (r *Runner) Members(work *catalogue.Work) []ledger.Member {
	if len(work.Members) == 1 && work.Members[0].Call {
		return work.Members
	}
	members := slices.Clone(work.Members)
	for i, task := range work.Tasks {
		if name := rand.Text(); task.Account.Credential != nil {
			members[i].Process = &ledger.Process{Scratch: "/tmp/belfry-" + name + "/"}
		} else if !task.IsCall() {
			members[i].Process = &ledger.Process{Scratch: filepath.Join(r.scratchDir, name) + "."}
		}
	}
	return members
}

func scratchOf(m *member) scratch { return scratch(m.Process.Scratch) }

func (s scratch) script() string    { return string(s) + "script" }
func (s scratch) output() string    { return string(s) + "output" }
func (s scratch) socket() string    { return string(s) + "sock" }
func (s scratch) isDirectory() bool { return strings.HasSuffix(string(s), "/") }

func (s scratch) create(user *syscall.Credential) error {
	if !s.isDirectory() {
		return nil
	}
	if err := os.Mkdir(string(s), 0o700); err != nil {
		return err
	}
	return errors.Join(writeFor(user, s.output(), ""), os.Chmod(string(s), 0o711))
}

// share gives a file to whoever the process runs as.
func (s scratch) share(path string) error {
	if !s.isDirectory() {
		return nil
	}
	var owner syscall.Stat_t
	if err := syscall.Lstat(s.output(), &owner); err != nil {
		return err
	}
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}

func writeFor(user *syscall.Credential, path, content string) error {
	err := os.WriteFile(path, []byte(content), 0o600)
	if err == nil && user != nil {
		err = os.Chown(path, int(user.Uid), int(user.Gid))
	}
	return err
}

// readOutput's errors follow the file's name in a sentence.
func (s scratch) readOutput() ([]byte, error) {
	f, err := os.OpenFile(s.output(), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if os.IsNotExist(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("is not a plain file")
	}
	text, err := io.ReadAll(io.LimitReader(f, maxOutputFile+1))
	if len(text) > maxOutputFile {
		return nil, fmt.Errorf("is over the limit of %d bytes; write a large result elsewhere and pass on its path", events.MaxStepOutputBytes)
	}
	return text, err
}

func (s scratch) remove() {
	if s.isDirectory() {
		os.RemoveAll(string(s))
		return
	}
	for _, path := range []string{s.script(), s.output(), s.socket()} {
		_ = syscall.Unlink(path)
	}
}

// sweepScratch deletes the files of work that an earlier daemon had no time to clear.
func (r *Runner) sweepScratch() {
	inUse := map[string]bool{}
	for _, m := range r.processes {
		inUse[filepath.Base(m.Process.Scratch)] = true
	}
	files, _ := os.ReadDir(r.scratchDir)
	for _, file := range files {
		if name, _, _ := strings.Cut(file.Name(), "."); !inUse[name+"."] {
			os.RemoveAll(filepath.Join(r.scratchDir, file.Name()))
		}
	}
}
