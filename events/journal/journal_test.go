package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/fsutil"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func connect(t *testing.T) (context.Context, *nats.Conn) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx, another(ctx, t)
}

func another(ctx context.Context, t testing.TB) *nats.Conn {
	server := must(broker.Start(ctx, broker.Config{Name: "ash", Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Stop)
	conn := must(server.Connect())
	t.Cleanup(conn.Close)
	return conn
}

func appendAll(ctx context.Context, j *Journal, head events.Head, size int, counts ...int) (commits []Commit) {
	for _, count := range counts {
		commit := must(j.Append(ctx, head, noon.Add(time.Duration(head.Seq)*time.Second), "ash", someLines(head.Events+1, count, size)))
		commits, head = append(commits, commit), commit.Head
	}
	return commits
}

func snapshotAt(commit Commit, contents string) *Snapshot {
	var file bytes.Buffer
	check(WriteSnapshot(&file, commit.Head, commit.At, func(w io.Writer) error {
		_, err := io.WriteString(w, contents)
		return err
	}))
	return must(OpenSnapshot(io.NopCloser(&file)))
}

func accept(*Snapshot) error { return nil }

func TestCommitsAreReadInOrderBySequenceAndByTime(t *testing.T) {
	ctx, conn := connect(t)
	j := must(Open(ctx, conn, 1))
	want := appendAll(ctx, j, events.Head{}, 100<<10, 1, 25, 0, 2)
	if got, err := readAll(NewChain(events.Head{}), j.Messages(ctx, 0)); err != nil || !sameCommits(got, want) {
		t.Fatalf("read %d commits, %v", len(got), err)
	}
	for _, commit := range want {
		if got := must(j.Commit(ctx, commit.Seq)); !sameCommits([]Commit{got}, []Commit{commit}) {
			t.Errorf("commit %d reads back as %+v", commit.Seq, got.Head)
		}
		if after := must(j.Search(ctx, func(h Header) bool { return !h.At.Before(commit.At) })); after != commit.First-1 {
			t.Errorf("searching for %s leads to %d, want %d", commit.At, after, commit.First-1)
		}
	}
}

func TestTheFenceAdmitsOneWriterAndItsResend(t *testing.T) {
	ctx, conn := connect(t)
	j := must(Open(ctx, conn, 1))
	first := appendAll(ctx, j, events.Head{}, 5, 1)[0]
	if again := appendAll(ctx, j, events.Head{}, 5, 1)[0]; again.Head != first.Head {
		t.Errorf("a resend gave %+v, want %+v", again.Head, first.Head)
	}
	if _, err := j.Append(ctx, events.Head{}, noon, "birch", first.Lines); !errors.Is(err, ErrFenced) {
		t.Errorf("a second writer got %v", err)
	}
	if _, err := j.Append(ctx, events.Head{Seq: 7}, noon, "ash", first.Lines); !isDamageAt(err, 2) {
		t.Errorf("a writer past the end got %v", err)
	}
	if _, err := j.Append(ctx, first.Head, noon, "ash", someLines(2, 1, int(conn.MaxPayload()))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("an oversized event got %v", err)
	}
	if last := must(j.Info(ctx)).Last; last != 1 {
		t.Errorf("the journal has %d messages", last)
	}
}

func isDamageAt(err error, seq uint64) bool {
	damage, ok := errors.AsType[*DamageError](err)
	return ok && damage.Seq == seq
}

func TestTrimmingIsToldFromLoss(t *testing.T) {
	ctx, conn := connect(t)
	j := must(Open(ctx, conn, 1))
	commits := appendAll(ctx, j, events.Head{}, 5, 1, 1, 1, 1, 1, 1)
	refuse := func(*Snapshot) error { return errors.New("no") }
	if err := j.Trim(ctx, snapshotAt(commits[2], "state"), refuse); err == nil || must(j.Info(ctx)).First != 1 {
		t.Fatalf("trimmed behind a snapshot that did not verify: %v", err)
	}
	check(j.Trim(ctx, snapshotAt(commits[2], "state"), accept))
	if _, err := readAll(NewChain(events.Head{}), j.Messages(ctx, 0)); !errors.Is(err, ErrTrimmed) {
		t.Errorf("reading from the start: %v", err)
	}
	base := must(j.Base(ctx))
	defer base.Close()
	if got, err := readAll(NewChain(base.Head), j.Messages(ctx, base.Head.Seq)); err != nil || !sameCommits(got, commits[3:]) {
		t.Errorf("reading from the base: %d commits, %v", len(got), err)
	}
	check(j.stream.purge(ctx, 6))
	if _, err := readAll(NewChain(base.Head), j.Messages(ctx, base.Head.Seq)); !isDamageAt(err, 4) {
		t.Errorf("reading across lost commits: %v", err)
	}
}

func openFeed(ctx context.Context, j *Journal) *Feed {
	return must(j.OpenFeed(ctx, "feed.>", func([]byte) string { return "feed.note" }))
}

func assertFeed(ctx context.Context, t *testing.T, f *Feed, first, last uint64) {
	t.Helper()
	next := first
	for m, err := range f.stream.between(ctx, 0, last+10) {
		check(err)
		if text := string(m.data); m.seq != next || !strings.Contains(text, fmt.Sprintf(`"n":%d,`, next)) || !strings.Contains(text, `"committed_at":"2030-`) {
			t.Fatalf("message %d is %s, want event %d", m.seq, text, next)
		}
		next++
	}
	if next != last+1 {
		t.Fatalf("the feed ends at event %d, want %d", next-1, last)
	}
}

func TestTheFeedHasEachEventOnceThroughRestartsAndRivals(t *testing.T) {
	ctx, conn := connect(t)
	j := must(Open(ctx, conn, 1))
	commits := appendAll(ctx, j, events.Head{}, 5, 2, 0, 1500, 3, 700)
	last := commits[4]

	// The first feeder dies inside the third commit.
	dying, die := context.WithCancel(ctx)
	if err := openFeed(ctx, j).Advance(dying, last.Seq, die); err == nil {
		t.Fatal("the feeder outlived its context")
	}
	var rivals sync.WaitGroup
	for range 2 {
		f := openFeed(ctx, j)
		rivals.Go(func() {
			for f.Advance(ctx, last.Seq, func() {}) != nil && ctx.Err() == nil {
			}
		})
	}
	rivals.Wait()
	assertFeed(ctx, t, openFeed(ctx, j), 1, last.Events)

	f := openFeed(ctx, j)
	check(f.journal.FeedBulk().DropBefore(ctx, time.Now().Add(time.Hour)))
	next := appendAll(ctx, j, last.Head, 5, 2)[0]
	check(f.Advance(ctx, next.Seq, func() {}))
	assertFeed(ctx, t, f, last.Events+1, next.Events)
}

func TestTheFeedReadsWhatIsMissingBetweenTheCommitsAtHand(t *testing.T) {
	ctx, conn := connect(t)
	j := must(Open(ctx, conn, 1))
	commits := appendAll(ctx, j, events.Head{}, 5, 2, 3, 600, 1, 4, 2)
	f := openFeed(ctx, j)
	check(f.Advance(ctx, commits[0].Seq, func() {}))
	check(f.Advance(ctx, commits[5].Seq, func() {}, commits[0], commits[2], commits[4]))
	assertFeed(ctx, t, f, 1, commits[5].Events)
}

func TestABackupRestoresJournalBaseAndOutput(t *testing.T) {
	ctx, conn := connect(t)
	j := must(Open(ctx, conn, 1))
	commits := appendAll(ctx, j, events.Head{}, 100<<10, 1, 12, 1, 12, 2)
	check(j.Trim(ctx, snapshotAt(commits[1], "state"), accept))
	output := must(j.OpenOutput(ctx))
	must(output.Append(ctx, Record{Host: "db1", Chunks: []hostproto.LogChunk{{Dispatch: "d", Offset: 3, Data: []byte("a\nb")}}}))
	path := filepath.Join(t.TempDir(), "backup")
	check(fsutil.Replace(path, func(w io.Writer) error { return WriteBackup(ctx, w, j, output) }))
	backup := must(OpenBackup(path))
	defer backup.Close()
	check(backup.Verify(ctx))
	if err := Restore(ctx, conn, 1, backup); !errors.Is(err, ErrNotEmpty) {
		t.Errorf("restoring over a journal: %v", err)
	}

	fresh := another(ctx, t)
	check(Restore(ctx, fresh, 1, backup))
	check(Restore(ctx, fresh, 1, backup))
	restored := must(Open(ctx, fresh, 1))
	for _, source := range []Source{backup, restored} {
		base := must(source.Base(ctx))
		got, err := readAll(NewChain(base.Head), source.Messages(ctx, base.Head.Seq))
		if contents := must(io.ReadAll(base)); err != nil || !sameCommits(got, commits[2:]) || string(contents) != "state" {
			t.Errorf("%T: base %q, %d commits, %v", source, contents, len(got), err)
		}
		base.Close()
	}
	if !restored.EndsRestore(commits[4].Seq) || j.EndsRestore(commits[4].Seq) {
		t.Error("only the restored journal should know that it was restored")
	}
	if r := must(must(restored.OpenOutput(ctx)).Get(ctx, 1)); r.Host != "db1" || string(r.Chunks[0].Data) != "a\nb" || r.Chunks[0].Offset != 3 {
		t.Errorf("output reads back as %+v", r)
	}
	f := openFeed(ctx, restored)
	check(f.Advance(ctx, commits[4].Seq, func() {}))
	assertFeed(ctx, t, f, commits[1].Events+1, commits[4].Events)

	whole := must(os.ReadFile(path))
	check(os.WriteFile(path+".cut", whole[:len(whole)/2], 0o600))
	if _, err := OpenBackup(path + ".cut"); !errors.Is(err, ErrNotBackup) {
		t.Errorf("half a backup: %v", err)
	}
	whole[must(backup.zipFile.File[1].DataOffset())+200] ^= 0x10
	check(os.WriteFile(path+".changed", whole, 0o600))
	changed := must(OpenBackup(path + ".changed"))
	defer changed.Close()
	if changed.Verify(ctx) == nil {
		t.Error("a changed backup verifies")
	}
}

func TestOutputExpiresAndNeverReusesASequence(t *testing.T) {
	ctx, conn := connect(t)
	output := must(must(Open(ctx, conn, 1)).OpenOutput(ctx))
	must(output.Append(ctx, Record{Host: "db1"}))
	check(output.DropBefore(ctx, time.Now().Add(-time.Hour)))
	must(output.Get(ctx, 1))
	check(output.DropBefore(ctx, time.Now().Add(time.Hour)))
	if _, err := output.Get(ctx, 1); !errors.Is(err, ErrExpired) {
		t.Errorf("dropped output: %v", err)
	}
	check(output.Resume(ctx, 5))
	if seq := must(output.Append(ctx, Record{Host: "db1"})); seq != 6 {
		t.Errorf("the next record is %d, want 6", seq)
	}
}

func TestTheSnapshotDirKeepsTheTwoNewestSnapshots(t *testing.T) {
	dir := SnapshotDir(filepath.Join(t.TempDir(), "snapshots"))
	for _, seq := range []uint64{9, 10, 100} {
		check(dir.Save(events.Head{Seq: seq}, noon, func(io.Writer) error { return nil }))
	}
	if dir.Save(events.Head{Seq: 101}, noon, func(io.Writer) error { return errors.New("full") }) == nil {
		t.Error("a failed snapshot was saved")
	}
	var kept []uint64
	for _, path := range dir.Paths() {
		snapshot := must(OpenSnapshotFile(path))
		kept = append(kept, snapshot.Head.Seq)
		snapshot.Close()
	}
	if fmt.Sprint(kept) != "[100 10]" {
		t.Errorf("kept %v", kept)
	}
}

func BenchmarkAppendOneEvent(b *testing.B) {
	j := must(Open(b.Context(), another(b.Context(), b), 1))
	for head := (events.Head{}); b.Loop(); {
		head = appendAll(b.Context(), j, head, 200, 1)[0].Head
	}
}

func BenchmarkFeedThousandEvents(b *testing.B) {
	j := must(Open(b.Context(), another(b.Context(), b), 1))
	f := openFeed(b.Context(), j)
	for head := (events.Head{}); b.Loop(); {
		head = appendAll(b.Context(), j, head, 200, 1000)[0].Head
		check(f.Advance(b.Context(), head.Seq, func() {}))
	}
}
