package process

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/belfry/belfry/hostd/container"
	"github.com/belfry/belfry/internal/fsutil"
)

const (
	// engineGrace is how long the engine has to notice that a container has ended, and to stop when asked.
	engineGrace = 10 * time.Second
	// removeTimeout bounds the wait for an engine to remove a container.
	removeTimeout = time.Minute
	// maxEngineText is how much is kept of the end of an engine's own messages.
	maxEngineText = 4 << 10
	// recordDir, in the keeper's directory, has a file for each container that may exist. It holds the engine's path.
	recordDir = "containers"
)

// attached is the keeper's side of an engine's client. A nil one stands for a plain process.
type attached struct {
	engine container.Engine
	record string
	// input and messages are this side of the client's standard input and error.
	input, messages             *os.File
	clientInput, clientMessages *os.File

	started atomic.Bool
	// last and text are complete when read is closed.
	read chan struct{}
	last container.Report
	text []byte
}

// attachEngine records the container before it can exist, so that it is found after a crash.
func attachEngine(dir string, spec *Spec) (*attached, error) {
	if spec.Container == nil {
		return nil, nil
	}
	a := &attached{engine: container.Engine{Path: spec.Path, Env: spec.Env}, record: recordOf(dir, spec.ID), read: make(chan struct{})}
	var inputErr, messagesErr error
	a.clientInput, a.input, inputErr = os.Pipe()
	a.messages, a.clientMessages, messagesErr = os.Pipe()
	err := errors.Join(inputErr, messagesErr, os.MkdirAll(filepath.Dir(a.record), 0o700), fsutil.WriteFile(a.record, []byte(spec.Path)))
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func recordOf(dir, id string) string { return filepath.Join(dir, recordDir, container.Name(id)) }

func (a *attached) close() {
	if a != nil {
		for _, pipe := range []*os.File{a.input, a.messages, a.clientInput, a.clientMessages} {
			pipe.Close()
		}
	}
}

// begin is called once the client has started.
func (a *attached) begin(command *container.Command) {
	a.clientInput.Close()
	a.clientMessages.Close()
	go gob.NewEncoder(a.input).Encode(command) //nolint:errcheck // A client that does not read it has failed, and says why.
	go func() {
		defer close(a.read)
		for lines := bufio.NewReaderSize(a.messages, 64<<10); ; {
			line, err := lines.ReadSlice('\n')
			text, report := container.ParseReport(line)
			if report != nil {
				a.last = *report
				a.started.Store(true)
			}
			a.text = append(a.text, text...)
			a.text = a.text[max(0, len(a.text)-maxEngineText):]
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return
			}
		}
	}()
}

// stop has the container's first process end the rest. A client that is still pulling, or is stuck, is ended here.
func (a *attached) stop(client *child, spec *Spec) syscall.WaitStatus {
	a.input.Close()
	if a.started.Load() {
		select {
		case status := <-client.exited:
			return status
		case <-time.After(spec.Container.Grace + engineGrace):
		}
	}
	tree{session: client.pid, mark: spec.ID}.end(engineGrace)
	return <-client.exited
}

// end removes the container. It turns the client's exit into the command's, and returns what else the log should say.
func (a *attached) end(client Exit, children *children) (exit Exit, remarks []byte) {
	a.input.Close()
	_ = a.messages.SetReadDeadline(time.Now().Add(drainTime))
	<-a.read
	said := strings.TrimSpace(strings.ToValidUTF8(string(a.text), ""))
	for line := range strings.Lines(said) {
		remarks = fmt.Appendf(remarks, "[%s: %s]\n", a.engine.Name(), strings.TrimSpace(line))
	}
	exit = a.exit(client, said)
	mayRun := a.started.Load() || client.Code < 0 || client.Cause != Exited // A client that was ended may have been starting it.
	err := removeContainer(a.engine, a.record, mayRun, children.output)
	if err != nil && mayRun {
		remarks = fmt.Appendf(remarks, "[belfry: %v]\n", err)
	}
	return exit, remarks
}

func (a *attached) exit(client Exit, said string) Exit {
	const killedStatus = 128 + int(syscall.SIGKILL)
	exit := Exit{Cause: client.Cause, Code: -1}
	switch {
	case a.last.Status != nil:
		exit = exitOf(client.Cause, *a.last.Status)
		if exit.Cause == Exited && exit.Code != 0 && a.last.OutOfMemory {
			exit.Cause = OutOfMemory
		}
	case client.Cause != Exited:
	case a.last.Error != "":
		exit.Cause, exit.Error = NotStarted, a.last.Error
	case !a.started.Load():
		exit.Cause, exit.Error = NotStarted, a.engine.Name()+" could not start the container: "+engineFault(client, said)
	case client.Code == killedStatus:
		exit.Signal = "SIGKILL"
	default:
		exit.Cause, exit.Error = Interrupted, a.engine.Name()+" lost the container, so how it went is not known: "+engineFault(client, said)
	}
	return exit
}

// engineFault is the engine's last word, other than docker's pointer to its help.
func engineFault(client Exit, said string) string {
	fault := fmt.Sprintf("it exited with status %d", client.Code)
	if client.Signal != "" {
		return "it was killed by " + client.Signal
	}
	for line := range strings.Lines(said) {
		if text := strings.TrimSpace(line); text != "" && !strings.Contains(text, "run --help'") {
			fault = text
		}
	}
	return fault
}

// runToEnd runs a command of the engine, and returns what it printed.
type runToEnd func(ctx context.Context, args, env []string) ([]byte, error)

// removeContainer deletes the record too, if it succeeds. It retries for one that may be running, since an engine refuses
// while it is removing the container by itself.
func removeContainer(engine container.Engine, record string, mayRun bool, run runToEnd) error {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	name := filepath.Base(record)
	for pause := retryPause; ; pause *= 2 {
		output, err := run(ctx, engine.Remove(name), engine.Env)
		if err == nil {
			return os.RemoveAll(record)
		}
		if deadline, _ := ctx.Deadline(); !mayRun || time.Until(deadline) < pause {
			return fmt.Errorf("%s could not remove container %s, which the daemon tries again when it next starts: %w: %s", engine.Name(), name, err, bytes.TrimSpace(output))
		}
		time.Sleep(pause)
	}
}

// output is runToEnd for the keeper, where os/exec would not see an exit.
func (c *children) output(ctx context.Context, args, env []string) ([]byte, error) {
	child, err := c.start(&Spec{Path: args[0], Args: args, Env: env, Dir: "/"}, newSession(nil), nil)
	if err != nil {
		return nil, err
	}
	defer child.output.Close()
	var status syscall.WaitStatus
	select {
	case status = <-child.exited:
	case <-ctx.Done():
		_ = syscall.Kill(-child.pid, syscall.SIGKILL)
		return nil, ctx.Err()
	}
	if status.ExitStatus() == 0 {
		return nil, nil
	}
	_ = child.output.SetReadDeadline(time.Now().Add(drainTime))
	text, _ := io.ReadAll(io.LimitReader(child.output, maxEngineText))
	return text, fmt.Errorf("exit status %d", status.ExitStatus())
}

// removeLeftover is for the daemon. It removes a container that no keeper looks after, if there is such a record.
func removeLeftover(record string, mayRun bool) {
	path, err := os.ReadFile(record)
	if err != nil {
		return
	}
	err = removeContainer(container.EngineAt(string(path)), record, mayRun, func(ctx context.Context, args, env []string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Env, cmd.Dir, cmd.WaitDelay = env, "/", drainTime
		return cmd.CombinedOutput()
	})
	if err != nil {
		log.Print(err)
	}
}

// sweepContainers starts to remove the containers of work that has ended. running is keyed by Spec.ID.
func sweepContainers(dir string, running map[string]int) {
	records, _ := os.ReadDir(filepath.Join(dir, recordDir))
	inUse := map[string]bool{}
	for id := range running {
		inUse[container.Name(id)] = true
	}
	go func() {
		for _, record := range records {
			if !inUse[record.Name()] && !strings.HasPrefix(record.Name(), ".") { // The keeper may be writing one.
				removeLeftover(filepath.Join(dir, recordDir, record.Name()), false)
			}
		}
	}()
}
