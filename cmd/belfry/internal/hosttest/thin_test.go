package hosttest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const bulkProfiles = `
max_workers: 60
profiles:
  print: {command: [cat, $DIR/data.txt]}
  answer: {command: [sh, -c, 'cp $DIR/data.json "$BELFRY_OUTPUT"']}
  check-answer: {command: [sh, -c, 'cut -d\" -f4 "$BELFRY_STEPS_FILE" | head -c $(wc -c <$DIR/data.txt) | cmp - $DIR/data.txt']}
  leave: {command: [sh, -c, 'cp $DIR/data.txt "$BELFRY_FILES_OUT"']}
  check-files: {command: [sh, -c, 'cmp $DIR/data.txt "$BELFRY_FILES_IN/first/data.txt"']}
  flood: {command: [sh, -c, 'yes | head -c 4000000']}
  short: {command: [echo, hello]}`

// bulkWork sends the file data.txt up the link, and then down it if there is a second profile.
var bulkWork = []struct{ name, first, second string }{
	{"output", "print", ""},
	{"result and order", "answer", "check-answer"},
	{"files", "leave", "check-files"},
}

func (f *fleet) writeData(size int) string {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte('a' + rand.N(26))
	}
	f.write("data.txt", string(data))
	f.write("data.json", `"`+string(data)+`"`)
	return string(data)
}

func (f *fleet) startBulk(first, second string) events.RunID {
	if second == "" {
		return f.profile(first)
	}
	return f.workflow(events.Step{ID: "first", Profile: events.ProfileName(first)}, events.Step{ID: "second", Profile: events.ProfileName(second), Needs: []events.StepID{"first"}})
}

func (f *fleet) wentOffline() bool {
	for commit, err := range f.server.Node.Journal().Commits(f.ctx, events.Head{}) {
		f.check(err)
		for _, line := range commit.Lines {
			if strings.Contains(string(line), `"host.offline"`) {
				return true
			}
		}
	}
	return false
}

func TestAThinLinkCarriesEachByteAboutOnce(t *testing.T) {
	t.Parallel()
	for _, work := range bulkWork {
		t.Run(work.name, func(t *testing.T) {
			const size = 400_000
			f := newFleet(t)
			link, data := f.throttled(1_000_000, 50*time.Millisecond), f.writeData(size)
			run := f.host(bulkProfiles).startBulk(work.first, work.second)
			f.ends(run, "", "")
			if work.second == "" && f.logs(run) != data {
				t.Error("the output differs")
			}
			if up, down := link.up.bytes.Load(), link.down.bytes.Load(); max(up, down) > size*115/100 || f.wentOffline() {
				t.Errorf("%d bytes went up and %d down for %d; the host went offline: %t", up, down, size, f.wentOffline())
			}
		})
	}
}

func TestAHostStaysOnlineAndReportsWhileOutputAndFilesFillAThinLink(t *testing.T) {
	f := newFleet(t)
	link := f.throttled(256_000, 150*time.Millisecond)
	f.writeData(4_000_000)
	f.host(bulkProfiles)
	slow := []events.RunID{f.profile("print"), f.startBulk("leave", "check-files")}
	// This much takes longer than a host may be silent.
	for link.timeFor(int(link.up.bytes.Load())) < hostproto.SilenceLimit+hostproto.HeartbeatEvery {
		run := f.profile("short")
		f.ends(run, "", "")
		f.equal(f.logs(run), "hello\n")
	}
	for _, run := range slow {
		if must(f.api.Run(f.ctx, home, run)).FinishedAt != nil {
			t.Error("the link was not full")
		}
	}
	if f.wentOffline() || link.connections.Load() != 2 {
		t.Errorf("the host made %d connections, and went offline: %t", link.connections.Load(), f.wentOffline())
	}
}

func TestOutputIsWholeAfterARestartOfTheServerInItsMidst(t *testing.T) {
	f := newFleet(t)
	link, data := f.throttled(2_000_000, 20*time.Millisecond), f.writeData(500_000)
	run := f.host(bulkProfiles).profile("print")
	f.until("some has been sent", func() bool { return link.up.bytes.Load() > 100_000 })
	f.stopServer()
	f.startServer()
	f.ends(run, "", "")
	if f.logs(run) != data {
		t.Error("the output differs")
	}
}

// BenchmarkThinLink is bound by the link. x-tcp is its time over that of the same bytes and round trips with no overhead.
func BenchmarkThinLink(b *testing.B) {
	for _, work := range bulkWork {
		for _, bitsPerSecond := range []int{256_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%dkbit", work.name, bitsPerSecond/1000), func(b *testing.B) {
				size, ways := 1_000_000, 1
				if work.second != "" {
					size, ways = 600_000, 2
				}
				f := fleetOf(b)
				link := f.throttled(bitsPerSecond, 300*time.Millisecond)
				f.writeData(size)
				f.host(bulkProfiles)
				for b.Loop() {
					f.ends(f.startBulk(work.first, work.second), "", "")
				}
				plain := time.Duration(b.N*ways) * (link.timeFor(size) + 2*link.delay)
				b.ReportMetric(float64(b.Elapsed())/float64(plain), "x-tcp")
				b.ReportMetric(float64(link.up.bytes.Load()+link.down.bytes.Load())/float64(b.N*ways*size), "x-bytes")
				if f.wentOffline() {
					b.Error("the host went offline")
				}
			})
		}
	}
}

// BenchmarkShortJobInAFlood gives the longest that a short job takes, end to end, while 50 others print 4 MB each.
func BenchmarkShortJobInAFlood(b *testing.B) {
	f := fleetOf(b).host(bulkProfiles)
	var longest time.Duration
	for b.Loop() {
		for range 50 {
			f.profile("flood")
		}
		for flooding := true; flooding; {
			began := time.Now()
			f.ends(f.profile("short"), "", "")
			longest = max(longest, time.Since(began))
			status := f.status()
			flooding = status.Workers+status.UnsentReports > 1
		}
	}
	b.ReportMetric(longest.Seconds(), "s/short-job")
}
