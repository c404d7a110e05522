package process

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/fsutil"
)

const (
	// idleTime is how long an unused keeper is kept for the next command.
	idleTime = 90 * time.Second
	// leftoverGrace is between TERM and KILL for a command whose keeper is gone.
	leftoverGrace = 5 * time.Second
	// closeTimeout keeps a keeper that is stuck from holding up the daemon's exit.
	closeTimeout = 2 * time.Second
	retryPause   = 20 * time.Millisecond
)

// Supervisor is the daemon's side of the keeper. Its methods do not block.
//
// Every command that it starts or adopts gets an Exit event. Events can repeat until Forget.
type Supervisor struct {
	dir    string
	notify func([]Event)

	mu       sync.Mutex
	tracked  map[string]*tracked
	unsent   []request
	toSend   *async.Mailbox[request] // nil unless a keeper is attached
	attached bool                    // the attach goroutine is running
	idle     *time.Timer
	closed   bool
	done     sync.WaitGroup
}

type tracked struct {
	pid      int
	sent     bool // a keeper may have started it
	stopping bool
	ended    bool
}

// Supervise uses the keeper in dir. earlier holds the commands of an earlier daemon, with process ids where known.
func Supervise(dir string, earlier map[string]int, notify func([]Event)) *Supervisor {
	hideInheritedFiles()
	sweepContainers(dir, earlier)
	s := &Supervisor{dir: dir, notify: notify, tracked: map[string]*tracked{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = time.AfterFunc(idleTime, s.detachIfIdle)
	for id, pid := range earlier {
		s.tracked[id] = &tracked{pid: pid, sent: true}
	}
	if len(earlier) > 0 {
		s.attach()
	}
	return s
}

// hideInheritedFiles keeps the descriptors that this process was started with from its children. Go does so only for
// those that it opens itself.
func hideInheritedFiles() {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// Start runs a command.
func (s *Supervisor) Start(spec *Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tracked[spec.ID] = &tracked{sent: s.toSend != nil}
	start := request{Verb: verbStart, ID: spec.ID, Spec: spec}
	if s.toSend != nil {
		s.toSend.Put(start)
		return
	}
	s.unsent = append(s.unsent, start)
	s.attach()
}

// Stop ends a command's whole tree.
func (s *Supervisor) Stop(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tracked[id]; t != nil {
		t.stopping = true
		s.send(request{Verb: verbStop, ID: id})
	}
}

// Flush asks for a Flushed event after all that the command has written so far. None comes from a keeper that is
// not attached, or is of an earlier release.
func (s *Supervisor) Flush(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(request{Verb: verbFlush, ID: id})
}

// Stored says that the command's output before offset is safe.
func (s *Supervisor) Stored(id string, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(request{Verb: verbStored, ID: id, Offset: offset})
}

// Forget says that the command's exit is safe.
func (s *Supervisor) Forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tracked, id)
	s.send(request{Verb: verbForget, ID: id})
	if len(s.tracked) == 0 {
		s.idle.Reset(idleTime)
	}
}

// Close leaves running commands to the keeper. If there are none, it waits for the keeper to go.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.closed = true
	s.idle.Stop()
	s.detach()
	nothingRuns := len(s.tracked) == 0
	s.mu.Unlock()
	s.done.Wait()
	for tries := 0; nothingRuns && tries < 25; tries++ {
		if lock, err := lockKeeper(s.dir); !errors.Is(err, syscall.EWOULDBLOCK) {
			lock.Close()
			return
		}
		time.Sleep(retryPause / 2)
	}
}

// send drops the request if no keeper is attached: reconcile makes up for it.
func (s *Supervisor) send(r request) {
	if s.toSend != nil {
		s.toSend.Put(r)
	}
}

func (s *Supervisor) detachIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tracked) == 0 {
		s.detach()
	}
}

func (s *Supervisor) detach() {
	if s.toSend != nil {
		s.toSend.Close()
		s.toSend = nil
	}
}

// attach keeps a keeper attached while any command needs one.
func (s *Supervisor) attach() {
	if s.attached || s.closed {
		return
	}
	s.attached = true
	s.done.Go(func() {
		for {
			err := s.session()
			s.mu.Lock()
			s.detach()
			if err != nil {
				s.failUnsent(err)
			}
			s.attached = !s.closed && s.anyRunning()
			again := s.attached
			s.mu.Unlock()
			if !again {
				return
			}
			time.Sleep(retryPause)
		}
	})
}

func (s *Supervisor) anyRunning() bool {
	for _, t := range s.tracked {
		if !t.ended {
			return true
		}
	}
	return false
}

func (s *Supervisor) failUnsent(cause error) {
	for _, start := range s.unsent {
		s.tracked[start.ID].ended = true
		s.notifyExit(start.ID, Exit{Cause: NotStarted, Code: -1, Error: "cannot start the process keeper: " + cause.Error()})
	}
	s.unsent = nil
}

func (s *Supervisor) notifyExit(id string, exit Exit) {
	s.notify([]Event{{ID: id, At: time.Now().UTC(), Exit: &exit}})
}

// session lasts for one connection. It returns no error for a keeper that went away: another can be started.
func (s *Supervisor) session() error {
	fresh, err := startKeeperUnlessRunning(s.dir)
	if err != nil {
		return err
	}
	var greeting hello
	var in *gob.Decoder
	conn, err := fsutil.DialSocket(filepath.Join(s.dir, socketFile))
	if err == nil {
		defer conn.Close()
		in = gob.NewDecoder(conn)
		err = in.Decode(&greeting)
	}
	switch {
	case err != nil && fresh:
		return fmt.Errorf("%w; see %s", err, filepath.Join(s.dir, logFile))
	case err != nil:
		return nil //nolint:nilerr // The old keeper was just leaving.
	case greeting.Version > protocolVersion:
		return fmt.Errorf("the running one speaks version %d, and this Belfry up to %d; upgrade", greeting.Version, protocolVersion)
	}
	s.reconcile(greeting, conn)
	for {
		var batch []Event
		if in.Decode(&batch) != nil {
			return nil //nolint:nilerr // The next keeper's greeting settles what is lost.
		}
		s.mu.Lock()
		batch = slices.DeleteFunc(batch, func(e Event) bool { return !s.note(e) })
		s.mu.Unlock()
		s.notify(batch)
	}
}

// note reports whether the event concerns the daemon.
func (s *Supervisor) note(e Event) bool {
	t := s.tracked[e.ID]
	if t == nil {
		if e.Exit != nil {
			s.send(request{Verb: verbForget, ID: e.ID})
		}
		return false
	}
	t.pid, t.ended = max(t.pid, e.PID), e.Exit != nil
	return true
}

// reconcile compares what the keeper knows with what is tracked here. A start is never sent twice.
func (s *Supervisor) reconcile(greeting hello, conn *net.UnixConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	toSend := async.NewMailbox[request]()
	s.done.Go(func() {
		sendAll(gob.NewEncoder(conn), toSend)
		_ = conn.CloseWrite()
		_ = conn.SetReadDeadline(time.Now().Add(closeTimeout))
	})
	s.toSend = toSend
	toSend.Put(s.unsent...)
	s.unsent = nil
	known := map[string]bool{}
	for _, id := range greeting.Known {
		known[id] = true
	}
	for id, t := range s.tracked {
		if t.sent && !t.ended && !known[id] {
			t.ended = true
			go s.endOrphan(id, t.pid)
		} else if t.stopping {
			toSend.Put(request{Verb: verbStop, ID: id})
		}
		t.sent = true
	}
	if s.closed {
		s.detach()
	}
}

func (s *Supervisor) endOrphan(id string, pid int) {
	endLeftovers(id, pid, leftoverGrace)
	removeLeftover(recordOf(s.dir, id), true)
	s.notifyExit(id, Exit{Cause: Interrupted, Code: -1})
}

func lockKeeper(dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

func startKeeperUnlessRunning(dir string) (started bool, err error) {
	lock, err := lockKeeper(dir)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	listener, err := fsutil.ListenSocket(filepath.Join(dir, socketFile))
	if err != nil {
		return false, err
	}
	defer listener.Close()
	listening, err := listener.File()
	if err != nil {
		return false, err
	}
	defer listening.Close()
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return false, err
	}
	defer log.Close()
	program, err := ownExecutable()
	if err != nil {
		return false, err
	}
	keeper := &exec.Cmd{
		Path: program, Args: []string{keeperName, dir}, Dir: "/", Stderr: log,
		Env:         []string{}, // None of the daemon's tokens.
		ExtraFiles:  []*os.File{lock, listening},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := keeper.Start(); err != nil {
		return false, err
	}
	go keeper.Wait() //nolint:errcheck // Its end shows as a closed connection.
	return true, nil
}
