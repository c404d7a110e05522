package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/timing/timingtest"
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

// start runs a Storage on a real store. The test fails if its disk is ever full.
func start(t *testing.T, config Config) *Storage {
	config.Dir, config.Log, config.Now = t.TempDir(), slog.New(slog.DiscardHandler), time.Now
	embedded := must(broker.Start(t.Context(), broker.Config{Name: "ash", Dir: filepath.Join(config.Dir, StoreDir), Log: config.Log}))
	conn := must(embedded.Connect())
	j := must(journal.Open(t.Context(), conn, 1))
	s := must(Open(config))
	parts := Parts{Journal: j, Output: must(j.OpenOutput(t.Context())), Files: must(j.OpenFiles(t.Context(), conn)), OnDisk: func(disk doctor.Disk) {
		if disk.Full() {
			t.Errorf("the disk is full: %+v", disk)
		}
	}}
	var running sync.WaitGroup
	running.Go(func() { check(s.Run(t.Context(), parts)) })
	t.Cleanup(func() {
		running.Wait()
		conn.Close()
		embedded.Stop()
	})
	<-s.running
	return s
}

// print sends one message from a host, with so many random bytes for a run of each project.
func (s *Storage) print(ctx context.Context, sizes map[events.ProjectName]int) {
	var chunks []hostproto.LogChunk
	projects := map[events.RunID]events.ProjectName{}
	for project, size := range sizes {
		chunk := hostproto.LogChunk{Dispatch: events.DispatchID(project + "/main/1/1"), Data: make([]byte, size)}
		rand.Read(chunk.Data)
		chunks, projects[events.RunID(project)] = append(chunks, chunk), project
	}
	check(s.StoreOutput(ctx, "db1", chunks, projects))
}

func (s *Storage) recordsKept(ctx context.Context) map[events.ProjectName]int {
	kept := map[events.ProjectName]int{}
	for record, err := range s.parts.Output.Between(ctx, 0, must(s.parts.Output.Last(ctx))) {
		kept[must(record, err).Project]++
	}
	return kept
}

func TestAFloodOfOutputIsShedFromItsOwnProjectAndNeverFillsTheDisk(t *testing.T) {
	t.Parallel()
	const quota, messages = 64 << 20, 140
	s := start(t, Config{Quota: quota})
	for range messages {
		// The light project has more records, and one in every block.
		s.print(t.Context(), map[events.ProjectName]int{"heavy": 512 << 10, "light": 200})
		s.print(t.Context(), map[events.ProjectName]int{"light": 200})
	}
	timingtest.Eventually(t, "the room has come back", func() bool { return len(s.Shed()) > 0 && sizeOf(s.config.Dir) < quota/2 })
	// An append that timed out may be stored twice.
	if kept := s.recordsKept(t.Context()); kept["light"] < 2*messages || kept["heavy"] < messages/8 || kept["heavy"] > messages/2 {
		t.Errorf("kept %v", kept)
	}
	if _, err := s.parts.Output.Get(t.Context(), must(s.parts.Output.Last(t.Context()))-2); err != nil {
		t.Errorf("the newest output: %v", err)
	}
	timingtest.Eventually(t, "the next start would know what was shed", func() bool {
		next := must(Open(s.config))
		shed, checks := next.Shed(), next.Checks()
		return len(shed) == 1 && shed[0].Bytes > quota/2 && strings.Contains(checks[len(checks)-1].Detail, "of output of project heavy")
	})
}

func TestOutputAndTheFeedGiveWayAsOtherFilesGrow(t *testing.T) {
	t.Parallel()
	const quota = 64 << 20
	s := start(t, Config{Quota: quota})
	line := fmt.Appendf(nil, `{"type":"test","text":"%s"}`, strings.Repeat("x", 1000))
	lines := [][]byte{[]byte(`{"type":"light"}`)}
	for range 900 {
		lines = append(lines, line)
	}
	feed := must(s.parts.Journal.OpenFeed(t.Context(), "belfry.events.>", func(line []byte) string {
		return events.FeedSubject(map[bool]events.ProjectName{true: "heavy", false: "light"}[len(line) > 100], "test")
	}))
	commit := must(s.parts.Journal.Append(t.Context(), events.Head{}, time.Now(), "ash", lines))
	timingtest.Eventually(t, "the feed has it", func() bool { return feed.Advance(t.Context(), commit.Seq, func() {}) == nil })
	for range 8 {
		s.print(t.Context(), map[events.ProjectName]int{"heavy": 512 << 10})
	}
	if len(s.Shed()) > 0 {
		t.Fatalf("shed with room to spare: %v", s.Shed())
	}

	filler := filepath.Join(s.config.Dir, "filler")
	check(errors.Join(os.WriteFile(filler, nil, 0o600), os.Truncate(filler, quota-quota/4-5<<20)))
	timingtest.Eventually(t, "both are shed", func() bool { return len(s.Shed()) == 2 })
	if usage := must(s.parts.Journal.FeedBulk().Usage(t.Context())); usage.Projects["light"] == 0 || s.Shed()[1].Kind != KindFeed {
		t.Errorf("the feed has %v, after %v", usage, s.Shed())
	}
	commit = must(s.parts.Journal.Append(t.Context(), commit.Head, time.Now(), "ash", lines[:1]))
	timingtest.Eventually(t, "the feed goes on", func() bool { return feed.Advance(t.Context(), commit.Seq, func() {}) == nil })
}

func TestOutputThatFindsNoRoomIsDroppedAndCountedSoThatItsRunCanEnd(t *testing.T) {
	s := &Storage{running: make(chan struct{}), config: Config{Now: time.Now}}
	close(s.running)
	s.space.Store(&space{Disk: doctor.Disk{Free: 6 << 20, Total: 64 << 20}, bulk: 2 << 20, roomAt: time.Now().Add(-time.Minute)})
	s.print(t.Context(), map[events.ProjectName]int{"shop": 100})
	if shed := s.Shed(); len(shed) != 1 || shed[0].Project != "shop" || shed[0].Bytes != 100 {
		t.Errorf("shed %v", shed)
	}
}

func TestExcessLevelsTheHeaviestAndSparesTheRest(t *testing.T) {
	got := excess(map[events.ProjectName]int64{"a": 100, "b": 80, "c": 10}, 40)
	if !maps.Equal(got, map[events.ProjectName]int64{"a": 30, "b": 10}) {
		t.Errorf("got %v", got)
	}
	random := mathrand.New(mathrand.NewPCG(1, 2))
	for range 1000 {
		sizes, sum := map[events.ProjectName]int64{}, int64(0)
		for i := range 1 + random.IntN(6) {
			size := 1 + random.Int64N(1000)
			sizes[events.ProjectName(rune('a'+i))], sum = size, sum+size
		}
		total, taken := random.Int64N(sum+1), int64(0)
		over := excess(sizes, total)
		for project, size := range over {
			taken += size
			for other := range sizes {
				if sizes[other]-over[other] > sizes[project]-size {
					t.Fatalf("of %v, %v leaves %s more than %s", sizes, over, other, project)
				}
			}
		}
		if taken < total || taken > total+int64(len(sizes)) {
			t.Fatalf("for %d of %v, took %v", total, sizes, over)
		}
	}
}

func TestTheJournalOfAnExternalNATSIsCheckedByItsHashChain(t *testing.T) {
	t.Parallel()
	s := start(t, Config{ExternalNATS: true})
	lines := [][]byte{[]byte(`{"type":"test"}`)}
	first := must(s.parts.Journal.Append(t.Context(), events.Head{}, time.Now(), "ash", lines))
	if last, err := s.checkJournal(t.Context()); last != 1 || err != nil {
		t.Fatalf("up to %d: %v", last, err)
	}
	first.Hash[0] ^= 1
	must(s.parts.Journal.Append(t.Context(), first.Head, time.Now(), "ash", lines))
	if found := JournalCheck(s.checkJournal(t.Context())); found.Verdict != doctor.Failed {
		t.Errorf("%+v", found)
	}
}
