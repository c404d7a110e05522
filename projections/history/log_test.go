package history

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
)

func (w *world) print(host events.HostID, dispatch events.DispatchID, offset int64, text string) {
	must(w.config.Output.Append(w.ctx, journal.Record{Host: host, Chunks: []hostproto.LogChunk{{Dispatch: dispatch, Offset: offset, Data: []byte(text)}}}))
}

func (w *world) log(id events.RunID, options LogOptions) string {
	var text strings.Builder
	check(w.WriteLog(w.ctx, &text, "default", id, options))
	return text.String()
}

func TestALogHasEachByteOnceAndOnlyFromItsOwnHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	k := w.work("default", "a")
	w.commit(k.start()...)
	w.print("db2", k.Dispatch, 0, "not its own\n")
	w.print("db1", k.Dispatch, 0, "one\n")
	w.print("db1", k.Dispatch, 0, "one\n")
	w.print("db1", k.Dispatch, 2, "e\ntwo")
	w.print("db1", k.Dispatch, 17, "three\n")
	w.commit(k.end(events.Succeeded, 30)...)
	const want = "one\ntwo\n[belfry: 10 bytes of output are not kept: they expired, were shed for lack of room, or were left behind by a restore]\nthree\n[belfry: 7 bytes of output are not kept: they expired, were shed for lack of room, or were left behind by a restore]\n"
	if got := w.log(k.Run, LogOptions{}); got != want {
		t.Errorf("the log is %q", got)
	}
	check(w.History.Rebuild(w.ctx))
	if got := w.log(k.Run, LogOptions{Follow: true, Step: events.MainStep}); got != want {
		t.Errorf("after a rebuild the log is %q", got)
	}
	if err := w.WriteLog(w.ctx, io.Discard, "other", k.Run, LogOptions{}); !isProblem(err, events.NotFound) {
		t.Errorf("another project gets %v", err)
	}
}

func TestFollowingShowsOutputAsItComesAndEndsWithTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	k := w.work("default", "a")
	w.commit(k.start()...)
	r, pipe := io.Pipe()
	go func() { pipe.CloseWithError(w.WriteLog(w.ctx, pipe, "default", k.Run, LogOptions{Follow: true})) }()
	lines := bufio.NewReader(r)
	w.print("db1", k.Dispatch, 0, "first\n")
	if line := must(lines.ReadString('\n')); line != "first\n" {
		t.Errorf("the first line is %q", line)
	}
	// The output of a second attempt overtakes the commit that tells this server of it.
	second := k
	second.Dispatch = events.NewDispatchID(k.Run, k.Step, 2, 1)
	w.print("db1", second.Dispatch, 0, "second\n")
	w.commit(&events.StepRetried{OfDispatch: k.OfDispatch}, &events.StepDispatched{OfDispatch: second.OfDispatch})
	w.commit(second.end(events.Succeeded, 7)...)
	if rest := string(must(io.ReadAll(lines))); rest != "==> main on db1, attempt 2 <==\nsecond\n" {
		t.Errorf("the rest is %q", rest)
	}
}
