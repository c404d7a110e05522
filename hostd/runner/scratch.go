package runner

import (
	"cmp"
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

// layoutFactor leaves room for JSON that is laid out for reading.
const layoutFactor = 16

const maxOutputFile = layoutFactor * events.MaxStepOutputBytes

// scratch is the directory in which one process writes its output. In a ledger it may also be a prefix of file names.
//
// For the daemon's own user it lies in the data directory, with the script and the socket in it. Another user cannot
// enter there, and gets userDir inside a directory of /tmp. That one holds the script and the socket, and stays the
// daemon's, so that neither can be swapped for a link. For the same reason a container can write only userDir.
type scratch string

const userDir, scriptFile, cardFile = "job/", "script", "card.txt"

// Members is work as the ledger is to record it, with a place for each process's files.
func (r *Runner) Members(work *catalogue.Work) []ledger.Member {
	if len(work.Members) == 1 && work.Members[0].Call {
		return work.Members
	}
	members := slices.Clone(work.Members)
	for i, task := range work.Tasks {
		if name := rand.Text(); task.Account.Credential != nil {
			members[i].Process = &ledger.Process{Scratch: "/tmp/belfry-" + name + "/" + userDir}
		} else if task.Container != nil {
			members[i].Process = &ledger.Process{Scratch: filepath.Join(r.scratchDir, name) + "/" + userDir}
		} else if !task.IsCall() {
			members[i].Process = &ledger.Process{Scratch: filepath.Join(r.scratchDir, name) + "/"}
		}
	}
	return members
}

func scratchOf(m *member) scratch { return scratch(m.Process.Scratch) }

func (s scratch) root() string   { return strings.TrimSuffix(string(s), userDir) }
func (s scratch) script() string { return s.root() + scriptFile }
func (s scratch) socket() string { return s.root() + "sock" }
func (s scratch) output() string { return string(s) + "output" }
func (s scratch) remove()        { os.RemoveAll(s.root()) }

func (s scratch) create(user *syscall.Credential) error {
	if err := os.Mkdir(s.root(), 0o700); err != nil || string(s) == s.root() {
		return err
	}
	return errors.Join(os.Mkdir(string(s), 0o700), chown(string(s), user), os.Chmod(s.root(), 0o711))
}

// write puts a file beside the script.
func (s scratch) write(name, text string, mode os.FileMode, user *syscall.Credential) error {
	return cmp.Or(os.WriteFile(s.root()+name, []byte(text), mode), chown(s.root()+name, user))
}

func chown(path string, user *syscall.Credential) error {
	if user == nil {
		return nil
	}
	return os.Lchown(path, int(user.Uid), int(user.Gid))
}

// user is whoever the process runs as, read from its files since it may have been adopted.
func (s scratch) user() *syscall.Credential {
	path := string(s)
	if path == s.root() {
		path = s.output() // An earlier release gave another user only this file.
	}
	var owner syscall.Stat_t
	if syscall.Lstat(path, &owner) != nil {
		return nil
	}
	return &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}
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
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("is not a plain file")
	}
	// The daemon may be able to read what the job could only link to.
	if stat, user := info.Sys().(*syscall.Stat_t), s.user(); stat.Nlink > 1 && (user == nil || stat.Uid != user.Uid) {
		return nil, errors.New("is a link to another user's file")
	}
	text, err := io.ReadAll(io.LimitReader(f, maxOutputFile+1))
	if len(text) > maxOutputFile {
		return nil, fmt.Errorf("is over the limit of %d bytes; leave a large result in $BELFRY_FILES_OUT", events.MaxStepOutputBytes)
	}
	return text, err
}

// sweepScratch deletes the files of work that an earlier daemon had no time to clear.
func (r *Runner) sweepScratch() {
	inUse := map[string]bool{}
	for _, m := range r.processes {
		inUse[strings.TrimSuffix(filepath.Base(scratchOf(m).root()), ".")] = true
	}
	files, _ := os.ReadDir(r.scratchDir)
	for _, file := range files {
		if name, _, _ := strings.Cut(file.Name(), "."); !inUse[name] {
			os.RemoveAll(filepath.Join(r.scratchDir, file.Name()))
		}
	}
}
