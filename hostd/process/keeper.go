package process

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/fsutil"
)

// keeperName is the keeper's argv[0].
const keeperName = "belfry-keeper"

// The keeper inherits its lock and its listening socket, so it is reachable from the moment it is started.
const (
	lockFD = 3 + iota
	listenerFD
)

// orphanCheck is how often a keeper with no daemon looks whether anyone could still adopt its work.
const orphanCheck = time.Second

// Any program that links this package can be its own keeper, and skips the rest of its start-up when it is.
func init() {
	if len(os.Args) != 2 || os.Args[0] != keeperName {
		return
	}
	failure := make(chan error)
	go func() { failure <- keep(os.Args[1]) }() // Off the main thread, to which init is locked.
	if err := <-failure; err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

type keeper struct {
	dir      string
	children *children
	masker   secret.Masker // of the latest Spec

	mu      sync.Mutex
	jobs    map[string]*job
	daemon  net.Conn
	toSend  *async.Mailbox[Event] // nil with no daemon
	busy    int                   // commands that run, or whose leftovers still hold their pipe
	unsaved bool                  // an exit is known to this process alone
	changed chan struct{}
}

type job struct {
	unstored []Event
	stop     chan Cause
	flush    chan struct{}
	// read and stored count its output. progress tells of a rise in stored, and stalled says that one was awaited in vain.
	read, stored int64
	progress     chan struct{}
	stalled      bool
}

func keep(dir string) error {
	syscall.Umask(0o022) // Commands get the usual one, however the daemon was started.
	syscall.CloseOnExec(lockFD)
	inherited := os.NewFile(listenerFD, socketFile)
	listener, err := net.FileListener(inherited)
	if err != nil {
		return err
	}
	inherited.Close()
	k := &keeper{dir: dir, jobs: map[string]*job{}, changed: make(chan struct{}, 1)}
	k.children, err = watchChildren()
	if err != nil {
		return err
	}
	if err := k.load(); err != nil {
		log.Printf("results that an earlier keeper saved are lost: %v", err)
	}
	shutdown := make(chan os.Signal, 1)
	signal.Notify(shutdown, syscall.SIGTERM, syscall.SIGINT)
	// Handled, not ignored: commands would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	go k.accept(listener)
	k.runUntilIdle(shutdown, listener)
	return nil
}

func (k *keeper) runUntilIdle(shutdown <-chan os.Signal, listener net.Listener) {
	ending := false
	for recheck := time.After(time.Minute); ; {
		select {
		case <-shutdown:
			// The next keeper hands over these results, and takes any new work.
			ending = true
			listener.Close()
		case <-k.changed:
		case <-recheck:
		}
		k.mu.Lock()
		detached := k.toSend == nil
		if ending && !detached {
			k.daemon.Close()
		}
		recheck = nil
		if detached || ending {
			recheck = time.After(orphanCheck)
			abandoned := detached && directoryDeleted()
			ending = ending || abandoned
			if k.unsaved && !abandoned {
				k.save()
			}
		}
		if detached && (ending && k.interruptAll() == 0 || k.busy == 0 && !k.unsaved && !k.holdsSecrets()) {
			return // Still locked, so that nothing new is taken on.
		}
		k.mu.Unlock()
	}
}

// holdsSecrets reports whether the next daemon needs this process to mask a result.
func (k *keeper) holdsSecrets() bool {
	for _, j := range k.jobs {
		if len(j.unstored) > 0 && j.unstored[0].Secrets != nil {
			return true
		}
	}
	return false
}

func directoryDeleted() bool {
	var lock syscall.Stat_t
	return syscall.Fstat(lockFD, &lock) == nil && lock.Nlink == 0
}

// interruptAll returns how many commands have yet to end.
func (k *keeper) interruptAll() (running int) {
	for _, j := range k.jobs {
		if !j.ended() {
			j.requestStop(Interrupted)
			running++
		}
	}
	return running
}

func (j *job) ended() bool { return len(j.unstored) > 0 && j.unstored[len(j.unstored)-1].Exit != nil }

func (j *job) requestStop(cause Cause) {
	select {
	case j.stop <- cause:
	default:
	}
}

func (k *keeper) notify() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// accept serves one daemon at a time, so all that a dead daemon asked for is known before the next is served.
func (k *keeper) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			log.Print(err)
			time.Sleep(orphanCheck)
			continue
		}
		k.serve(conn)
	}
}

func (k *keeper) serve(conn net.Conn) {
	defer conn.Close()
	toSend := async.NewMailbox[Event]()
	defer toSend.Close()
	k.mu.Lock()
	first := hello{Version: protocolVersion, Known: slices.Collect(maps.Keys(k.jobs))}
	for _, j := range k.jobs {
		toSend.Put(j.unstored...)
	}
	k.daemon, k.toSend = conn, toSend
	k.mu.Unlock()
	go func() {
		out := gob.NewEncoder(conn)
		if out.Encode(first) == nil {
			sendAll(out, toSend)
		}
	}()

	for in := gob.NewDecoder(conn); ; {
		var requests []request
		err := in.Decode(&requests)
		k.mu.Lock()
		if err != nil {
			k.toSend, k.unsaved = nil, true
			k.mu.Unlock()
			k.notify()
			return
		}
		for _, r := range requests {
			k.handle(r)
		}
		k.mu.Unlock()
	}
}

// sendAll writes a mailbox's batches until it closes or the peer is gone.
func sendAll[T any](out *gob.Encoder, box *async.Mailbox[T]) {
	const maxBatch = 256
	for waiting := range box.Batches() {
		for batch := range slices.Chunk(waiting, maxBatch) {
			if out.Encode(batch) != nil {
				return
			}
		}
	}
}

func (k *keeper) handle(r request) {
	j, known := k.jobs[r.ID]
	switch {
	case r.Verb == verbStart && !known:
		if !slices.Equal(r.Spec.Secrets, k.masker.Values()) {
			k.masker = secret.NewMasker(r.Spec.Secrets)
		}
		j = &job{stop: make(chan Cause, 1), flush: make(chan struct{}, 1), progress: make(chan struct{}, 1)}
		k.jobs[r.ID] = j
		k.busy++
		go k.run(j, r.Spec, NewCapture(k.masker, r.Spec.MaxOutput))
	case !known:
	case r.Verb == verbStop:
		j.requestStop(Stopped)
	case r.Verb == verbFlush:
		select {
		case j.flush <- struct{}{}:
		default:
		}
	case r.Verb == verbStored:
		j.unstored = slices.DeleteFunc(j.unstored, func(e Event) bool { return e.Output != nil && e.Offset < r.Offset })
		j.stored, j.stalled = r.Offset, false
		select {
		case j.progress <- struct{}{}:
		default:
		}
	case r.Verb == verbForget && j.ended():
		delete(k.jobs, r.ID)
	}
}

func (k *keeper) run(j *job, spec *Spec, capture *Capture) {
	c := command{spec: spec, capture: capture, stop: j.stop, flush: j.flush, emit: func(e Event) {
		e.ID, e.At = spec.ID, time.Now().UTC()
		k.mu.Lock()
		defer k.mu.Unlock()
		j.read += int64(len(e.Output))
		if !e.Flushed {
			j.unstored = append(j.unstored, e)
		}
		if k.toSend != nil {
			k.toSend.Put(e)
		}
		if e.Exit != nil {
			k.unsaved = true
			k.notify()
		}
	}}
	c.pace = func(exited <-chan struct{}) { k.pace(j, exited) }
	c.run(k.children, k.dir)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.busy--
	if k.toSend == nil {
		k.notify()
	}
}

// saved is the file in which results wait for a daemon, through a reboot if need be.
type saved struct {
	Version int
	Ended   map[string][]Event
}

func (k *keeper) save() {
	state := saved{Version: protocolVersion, Ended: map[string][]Event{}}
	for id, j := range k.jobs {
		if j.ended() {
			state.Ended[id] = slices.Clone(j.unstored)
			state.Ended[id][0].Secrets = nil
		}
	}
	path := filepath.Join(k.dir, savedFile)
	var err error
	if len(state.Ended) == 0 {
		err = os.RemoveAll(path)
	} else {
		err = fsutil.Replace(path, func(f io.Writer) error { return gob.NewEncoder(f).Encode(state) })
	}
	k.unsaved = err != nil
	if k.unsaved {
		log.Printf("save results: %v", err)
	}
}

func (k *keeper) load() error {
	f, err := os.Open(filepath.Join(k.dir, savedFile))
	if os.IsNotExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	var state saved
	if err := gob.NewDecoder(f).Decode(&state); err != nil {
		return err
	}
	if state.Version > protocolVersion {
		return fmt.Errorf("%s has format %d, and this Belfry reads up to %d", f.Name(), state.Version, protocolVersion)
	}
	for id, unstored := range state.Ended {
		k.jobs[id] = &job{unstored: unstored}
	}
	return nil
}
