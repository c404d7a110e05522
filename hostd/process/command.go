package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belfry/belfry/hostd/container"
)

const (
	// drainTime is how long output is awaited after the exit, from something like a tee that the command left behind.
	drainTime = time.Second
	// A command that keeps making small writes is read at intervals, so that each does not become an event.
	smallWrite, smallWritesBeforePause, readPause = 4 << 10, 16, 10 * time.Millisecond
)

// command is one Spec's life inside the keeper.
type command struct {
	spec    *Spec
	capture *Capture
	stop    <-chan Cause
	flush   <-chan struct{}
	emit    func(Event)
	// pace may hold back the next read, until exited is closed.
	pace func(exited <-chan struct{})
	// reading is held from a read of the pipe until its report.
	reading sync.Mutex
	offset  int64
	engine  *attached
}

// run returns once the command has ended and nothing holds its output pipe.
func (c *command) run(children *children, dir string) {
	attributes := newSession(c.spec.User)
	var limit *memoryLimit
	var unlimited error
	if c.spec.MaxMemory > 0 {
		limit, unlimited = limitMemory(attributes, c.spec.CgroupDir, c.spec.MaxMemory)
		defer limit.release()
	}
	var child *child
	var err error
	c.engine, err = attachEngine(dir, c.spec)
	defer c.engine.close()
	if err == nil {
		child, err = children.start(c.spec, attributes, c.engine)
	}
	if err != nil {
		c.emit(Event{Exit: &Exit{Cause: NotStarted, Code: -1, Error: fmt.Sprintf("cannot start %s: %v", c.spec.Path, err)}})
		return
	}
	defer child.output.Close()
	if c.engine != nil {
		c.engine.begin(c.spec.Container)
	}
	started := Event{PID: child.pid}
	if c.spec.KeepSecrets {
		started.Secrets = c.spec.Secrets
	}
	c.emit(started)
	if unlimited != nil {
		c.report(fmt.Appendf(nil, "[belfry: max_memory is not enforced: %v]\n", unlimited))
	}

	copied, exited := make(chan error), make(chan struct{})
	go func() { copied <- c.copyOutput(child.output, exited) }()
	exit := c.wait(child)
	close(exited)
	if exit.Cause == Exited && exit.Code != 0 && limit.wasHit() {
		exit.Cause = OutOfMemory
	}
	var remarks []byte
	if c.engine != nil {
		exit, remarks = c.engine.end(exit, children)
	}
	_ = child.output.SetReadDeadline(time.Now().Add(drainTime))
	stillOpen := os.IsTimeout(<-copied)
	c.report(c.capture.Next(remarks))
	c.report(c.capture.End())
	c.emit(Event{Exit: &exit})
	if stillOpen {
		// What a command leaves in the background is its own business, as under cron. A closed pipe would kill it.
		_ = child.output.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, child.output)
	}
}

func (c *command) wait(child *child) Exit {
	var timeout <-chan time.Time
	if c.spec.Timeout > 0 {
		timeout = time.After(c.spec.Timeout)
	}
	cause := TimedOut
	for waiting := true; waiting; {
		select {
		case status := <-child.exited:
			return exitOf(Exited, status)
		case <-c.flush:
			c.flushOutput(child.output)
		case cause = <-c.stop:
			waiting = false
		case <-timeout:
			waiting = false
		}
	}
	if c.engine != nil {
		return exitOf(cause, c.engine.stop(child, c.spec))
	}
	tree{session: child.pid, mark: c.spec.ID, pipe: child.pipeID()}.end(c.spec.Grace)
	return exitOf(cause, <-child.exited)
}

func exitOf(cause Cause, status syscall.WaitStatus) Exit {
	exit := Exit{Cause: cause, Code: status.ExitStatus()}
	if status.Signaled() {
		exit.Signal = unix.SignalName(status.Signal())
	}
	return exit
}

var readBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// readOutput reports what one read of the pipe gives, without waiting.
func (c *command) readOutput(fd uintptr) (read, shown int, err error) {
	buffer := readBuffers.Get().(*[32 << 10]byte)
	defer readBuffers.Put(buffer)
	c.reading.Lock()
	defer c.reading.Unlock()
	read, err = syscall.Read(int(fd), buffer[:])
	if read <= 0 {
		return 0, 0, cmp.Or(err, io.EOF)
	}
	output := c.capture.Next(buffer[:read])
	c.report(output)
	return read, len(output), nil
}

func (c *command) copyOutput(pipe *os.File, exited <-chan struct{}) error {
	raw, err := pipe.SyscallConn()
	for small := 0; err == nil; {
		var read, shown int
		var failure error
		err = raw.Read(func(fd uintptr) bool {
			read, shown, failure = c.readOutput(fd)
			return !errors.Is(failure, syscall.EAGAIN)
		})
		err = cmp.Or(err, failure)
		if err == nil {
			c.pace(exited)
		}
		small++
		if read >= smallWrite || shown == 0 {
			small = 0
		} else if small > smallWritesBeforePause {
			time.Sleep(readPause)
		}
	}
	return err
}

// flushOutput stops at the most that a pipe holds, as the command may keep writing.
func (c *command) flushOutput(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			for left := 1 << 20; left > 0 && err == nil; {
				var read int
				read, _, err = c.readOutput(fd)
				left -= read
			}
		})
	}
	c.emit(Event{Flushed: true})
}

func (c *command) report(output []byte) {
	if len(output) > 0 {
		c.emit(Event{Output: output, Offset: c.offset})
		c.offset += int64(len(output))
	}
}

// children starts processes and collects their exits with one waiter, not a thread each.
type children struct {
	null     *os.File
	starting chan struct{} // bounds the threads that sit in fork
	reaping  sync.RWMutex  // keeps an exit from being collected before its start is noted
	byPID    sync.Map      // int → *child
}

type child struct {
	pid    int
	output *os.File
	exited chan syscall.WaitStatus
}

func watchChildren() (*children, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	adoptOrphans()
	c := &children{null: null, starting: make(chan struct{}, runtime.GOMAXPROCS(0))}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			for c.reapOne() {
			}
		}
	}()
	return c, nil
}

func (c *children) start(spec *Spec, attributes *syscall.SysProcAttr, engine *attached) (*child, error) {
	c.starting <- struct{}{}
	defer func() { <-c.starting }()
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	if spec.User != nil {
		// On Linux, opening /dev/stderr opens the pipe anew, which takes its owner's rights. macOS needs and allows no such thing.
		_ = input.Chown(int(spec.User.Uid), int(spec.User.Gid))
	}
	c.reaping.RLock()
	defer c.reaping.RUnlock()
	process := &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   append(spec.Env, MarkVariable+"="+spec.ID),
		Files: []uintptr{c.null.Fd(), input.Fd(), input.Fd()},
		Sys:   attributes,
	}
	if engine != nil {
		process.Files[syscall.Stdin], process.Files[syscall.Stderr] = engine.clientInput.Fd(), engine.clientMessages.Fd()
	}
	pid, err := container.ForkExec(spec.Path, spec.Args, process)
	if err != nil {
		output.Close()
		return nil, err
	}
	started := &child{pid: pid, output: output, exited: make(chan syscall.WaitStatus, 1)}
	c.byPID.Store(pid, started)
	return started, nil
}

func (c *children) reapOne() bool {
	var status syscall.WaitStatus
	pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if pid <= 0 {
		return err == syscall.EINTR
	}
	ended, known := c.byPID.LoadAndDelete(pid)
	if !known { // An adopted orphan, or a command that beat its own start.
		c.reaping.Lock()
		ended, known = c.byPID.LoadAndDelete(pid)
		c.reaping.Unlock()
	}
	if known {
		ended.(*child).exited <- status
	}
	return true
}

func (c *child) pipeID() uint64 {
	info, err := c.output.Stat()
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}
