package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

// daemon stands for one daemon's use of a keeper.
type daemon struct {
	*Supervisor
	t      testing.TB
	events chan Event
	output string
	pid    int
}

func attach(t testing.TB, dir string, earlier map[string]int) *daemon {
	d := &daemon{t: t, events: make(chan Event, 1<<16)}
	d.Supervisor = Supervise(dir, earlier, func(batch []Event) {
		for _, e := range batch {
			d.events <- e
		}
	})
	t.Cleanup(d.Close)
	return d
}

func shell(dir, script string) *Spec {
	return &Spec{ID: "job", Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}, Dir: dir, Grace: time.Minute, MaxOutput: 1 << 20}
}

func (d *daemon) next() Event {
	d.t.Helper()
	select {
	case e := <-d.events:
		d.output, d.pid = d.output+string(e.Output), max(d.pid, e.PID)
		return e
	case <-time.After(time.Minute):
		d.t.Fatalf("no event; the output so far is %q", d.output)
		panic("unreachable")
	}
}

func (d *daemon) awaitOutput(text string) {
	d.t.Helper()
	for !strings.Contains(d.output, text) {
		if e := d.next(); e.Exit != nil {
			d.t.Fatalf("it ended with %+v and output %q", *e.Exit, d.output)
		}
	}
}

func (d *daemon) awaitExit() Exit {
	d.t.Helper()
	for {
		if e := d.next(); e.Exit != nil {
			d.Forget(e.ID)
			return *e.Exit
		}
	}
}

func infoOf(pid int) (procInfo, bool) {
	rows, _ := listProcesses()
	for _, row := range rows {
		if row.pid == pid {
			return row, true
		}
	}
	return procInfo{}, false
}

func alive(pid int) bool {
	_, found := infoOf(pid)
	return found
}

func keeperGone(dir string) bool {
	lock, err := lockKeeper(dir)
	lock.Close()
	return err == nil
}

const untilReleased = "until [ -e go ]; do sleep 0.02; done; "

func release(t *testing.T, dir string) {
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEndings(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("too-long-for-a-socket", 6))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	d := attach(t, dir, nil)
	for _, c := range []struct {
		script, output string
		want           Exit
	}{
		{"echo out; echo err >&2; cat", "out\nerr\n", Exit{}},
		{"exit 3", "", Exit{Code: 3}},
		{"kill -HUP $$; echo ignored", "", Exit{Code: -1, Signal: "SIGHUP"}},
		{"printf hunt; sleep 0.05; printf 'er2 hun'", "*** hun", Exit{}},
		{"for fd in 3 4 5 6; do [ -e /dev/fd/$fd ] && echo $fd; done; true", "", Exit{}},
	} {
		spec := shell(dir, c.script)
		spec.Secrets, d.output = []string{"hunter2"}, ""
		d.Start(spec)
		if got := d.awaitExit(); got != c.want || d.output != c.output {
			t.Errorf("%s: got %+v and %q, want %+v and %q", c.script, got, d.output, c.want, c.output)
		}
	}
	d.Start(&Spec{ID: "job", Path: "/no/such/program"})
	if got := d.awaitExit(); got.Cause != NotStarted || !strings.Contains(got.Error, "/no/such/program") {
		t.Errorf("got %+v", got)
	}
	d.Close()
	timingtest.Eventually(t, "the keeper left", func() bool { return keeperGone(dir) })
}

func TestNoDescendantOutlivesAStop(t *testing.T) {
	t.Parallel()
	const stubborn = `sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 600'`
	children := []string{stubborn + " &", "(" + stubborn + " &) &"}
	if _, err := exec.LookPath("setsid"); err == nil && runtime.GOOS == "linux" {
		children = append(children,
			"setsid env -i "+stubborn+" >/dev/null 2>&1 &", // known by its parent
			"(setsid "+stubborn+" >/dev/null 2>&1 &) &",    // by its mark
			"(setsid env -i "+stubborn+" &) &",             // by its pipe
		)
	}
	dir := t.TempDir()
	spec := shell(dir, fmt.Sprintf("touch pids; %s until [ $(wc -l < pids) -eq %d ]; do sleep 0.02; done; echo ready; sleep 600", strings.Join(children, " "), len(children)))
	spec.Grace = 100 * time.Millisecond
	d := attach(t, dir, nil)
	bystander := shell(dir, untilReleased)
	bystander.ID = "bystander"
	d.Start(bystander)
	d.Start(spec)
	d.awaitOutput("ready")
	d.Stop("job")
	if got := d.awaitExit(); got.Cause != Stopped || got.Signal != "SIGTERM" {
		t.Errorf("got %+v", got)
	}
	pids, _ := os.ReadFile(filepath.Join(dir, "pids"))
	for i, text := range strings.Fields(string(pids)) {
		if pid, _ := strconv.Atoi(text); alive(pid) {
			t.Errorf("descendant %d is alive", i)
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	release(t, dir)
	if got := d.awaitExit(); got != (Exit{}) {
		t.Errorf("the bystander ended with %+v", got)
	}
}

func TestGraceLetsACommandCleanUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := attach(t, dir, nil)
	d.Start(shell(dir, `trap 'sleep 0.1 && echo clean; exit 0' TERM; echo ready; while :; do sleep 0.05; done`))
	d.awaitOutput("ready")
	d.Stop("job")
	if got := d.awaitExit(); got.Cause != Stopped || !strings.Contains(d.output, "clean") {
		t.Errorf("got %+v and %q", got, d.output)
	}
}

func TestBackgroundChildOfAFinishedCommandLives(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := attach(t, dir, nil)
	d.Start(shell(dir, "("+untilReleased+"echo late; touch lived) &"))
	if got := d.awaitExit(); got != (Exit{}) {
		t.Fatalf("got %+v", got)
	}
	d.Close()
	release(t, dir)
	timingtest.Eventually(t, "the child finished", func() bool { return exec.Command("test", "-e", filepath.Join(dir, "lived")).Run() == nil })
	timingtest.Eventually(t, "the keeper left", func() bool { return keeperGone(dir) })
}

func TestNextDaemonAdopts(t *testing.T) {
	t.Parallel()
	for _, endsMeanwhile := range []bool{false, true} {
		dir := t.TempDir()
		first := attach(t, dir, nil)
		first.Start(shell(dir, "echo one; "+untilReleased+"echo two; exit 7"))
		first.awaitOutput("one\n")
		first.Stored("job", int64(len("one\n")))
		first.Close()
		if endsMeanwhile {
			release(t, dir)
			timingtest.Eventually(t, "the keeper saved the result and left", func() bool { return keeperGone(dir) })
		}
		second := attach(t, dir, map[string]int{"job": first.pid})
		release(t, dir)
		if got := second.awaitExit(); got.Code != 7 || second.output != "two\n" {
			t.Errorf("got %+v and %q", got, second.output)
		}
	}
}

func TestTimeoutNeedsNoDaemon(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	spec := shell(dir, "sleep 600")
	spec.Timeout = 200 * time.Millisecond
	first := attach(t, dir, nil)
	first.Start(spec)
	first.next()
	first.Close()
	timingtest.Eventually(t, "the keeper left", func() bool { return keeperGone(dir) })
	if got := attach(t, dir, map[string]int{"job": first.pid}).awaitExit(); got.Cause != TimedOut {
		t.Errorf("got %+v", got)
	}
}

func TestLostKeeperInterruptsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		dir := t.TempDir()
		d := attach(t, dir, nil)
		d.Start(shell(dir, "sleep 600 & echo $! ready; wait"))
		d.awaitOutput("ready")
		child, _ := strconv.Atoi(strings.Fields(d.output)[0])
		command, found := infoOf(d.pid)
		if !found {
			t.Fatal("the command is not running")
		}
		if err := syscall.Kill(command.parent, signal); err != nil {
			t.Fatal(err)
		}
		if got := d.awaitExit(); got.Cause != Interrupted || alive(child) {
			t.Errorf("%v: got %+v, and the child lives: %v", signal, got, alive(child))
		}
		d.Start(shell(dir, "true"))
		if got := d.awaitExit(); got != (Exit{}) {
			t.Errorf("%v: the next command ended with %+v", signal, got)
		}
	}
}

func TestWorkThatNoOneCanAdoptIsEnded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d := attach(t, dir, nil)
	d.Start(shell("/", "exec sleep 600"))
	d.next()
	d.Close()
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	timingtest.Eventually(t, "the command ended", func() bool { return !alive(d.pid) })
}

func TestMemoryLimitWithoutCgroupsSaysSo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	spec := shell(dir, "echo ran")
	spec.MaxMemory, spec.CgroupDir = 64<<20, dir
	d := attach(t, dir, nil)
	d.Start(spec)
	if got := d.awaitExit(); got != (Exit{}) || !strings.HasPrefix(d.output, "[belfry: max_memory is not enforced") || !strings.HasSuffix(d.output, "ran\n") {
		t.Errorf("got %+v and %q", got, d.output)
	}
}

func TestCaptureKeepsBothEndsAndMarksTheCut(t *testing.T) {
	capture := NewCapture(secret.NewMasker([]string{"hunter2"}), 40)
	var got []byte
	for _, piece := range []string{strings.Repeat("a", 38), "hunter2", strings.Repeat("b", 1<<20), "ERROR hunter2"} {
		got = append(got, capture.Next([]byte(piece))...)
	}
	want := strings.Repeat("a", 38) + "**\n[belfry: output truncated at 40 bytes (max_output); its end follows when the run ends]\n" +
		"[belfry: 1048576 bytes left out]\nbERROR ***"
	got = append(got, capture.End()...)
	if string(got) != want {
		t.Errorf("got %q", got)
	}
}

func BenchmarkStart(b *testing.B) {
	program, err := exec.LookPath("true")
	if err != nil {
		b.Fatal(err)
	}
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			if err := exec.Command(program).Run(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("kept", func(b *testing.B) {
		d := attach(b, b.TempDir(), nil)
		for b.Loop() {
			d.Start(&Spec{ID: "job", Path: program, Args: []string{"true"}})
			d.awaitExit()
		}
	})
}

func TestACommandFinishesThoughTheDaemonStoresNoneOfItsOutput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d, spec := attach(t, dir, nil), shell(dir, fmt.Sprint("head -c ", maxAheadBytes+1<<20, " /dev/zero"))
	spec.MaxOutput = 4 << 20
	d.Start(spec)
	if exit := d.awaitExit(); exit.Code != 0 || len(d.output) != maxAheadBytes+1<<20 {
		t.Errorf("it ended with %+v and %d bytes of output", exit, len(d.output))
	}
}
