package console_test

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/console"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/hostd/config"
)

var (
	scheduleCount = flag.Int("schedules", 100_000, "how many schedules BenchmarkPages makes")
	runCount      = flag.Int("runs", 1_000_000, "how many runs BenchmarkPages makes")
)

var longIDs = regexp.MustCompile(`[0-9a-f-]{36}`)

func jobName(n int) events.ScheduleName { return events.ScheduleName(fmt.Sprintf("job-%07d", n)) }

// times calls work many at once, so that the server commits in batches.
func times(count int, work func(n int) error) {
	var group errgroup.Group
	group.SetLimit(1000)
	for n := range count {
		group.Go(func() error { return work(n) })
	}
	must(0, group.Wait())
}

// fill makes its runs for real, on a host that calls a local receiver.
func (w *world) fill(schedules, runs int) {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w.t.Cleanup(receiver.Close)
	w.join("worker", map[events.ProfileName]config.Profile{"ping": {HTTP: &config.HTTP{URL: receiver.URL}}})
	create := func(n int, when trigger.Trigger) error {
		draft := yearly(jobName(n), profile("ping"))
		draft.Trigger, draft.OnOverlap, draft.Labels = when, new(events.OverlapParallel), events.Labels{"shard": fmt.Sprint(n % 20)}
		_, err := node.Submit(w.ctx, w.Node, "bench", decide.CreateSchedule{Project: project, Draft: draft})
		return err
	}
	// Each is due daily, some hours from now, so that the timeline has coming fires and none falls in the measurement.
	times(schedules, func(n int) error {
		return create(n, trigger.Trigger{Kind: trigger.Cron, Cron: fmt.Sprintf("%d %d * * *", n%60, (time.Now().UTC().Hour()+3+n%20)%24)})
	})
	settle := func() {
		w.eventually("the runs finish", func() bool { return must(w.api.Project(w.ctx, project)).LiveRuns <= 1 })
	}
	const wave, busy = 5000, 20
	for made := 0; made < runs; made += wave {
		times(min(wave, runs-made), func(n int) error {
			// Half of the runs belong to a few schedules, which gives those a long history.
			name := jobName((made + n) / 2 % []int{busy, schedules}[n%2])
			_, err := node.Submit(w.ctx, w.Node, "bench", decide.TriggerSchedule{ScheduleRef: decide.ScheduleRef{Project: project, Name: name}})
			return err
		})
		settle()
	}
	// Only fires by the clock count toward lateness.
	times(100, func(n int) error { return create(schedules+n, trigger.Trigger{Kind: trigger.Once, At: time.Now()}) })
	settle()
}

// everyPage adds to the paths that furnish gave one for each page that they leave out.
func (w *world) everyPage(paths []string) []string {
	run := must(w.api.Runs(w.ctx, project, wire.RunQuery{Schedule: "flow"})).Items[0]
	card := must(w.api.AddCard(w.ctx, project, events.CardSpec{Title: "one more"}))
	seq, _ := w.Node.Changed()
	paths = append(paths, fmt.Sprint("definition?kind=schedule&name=nightly&seq=", seq))
	parameters := strings.NewReplacer("{run}", string(run.ID), "{card}", string(card.ID))
	for _, pattern := range slices.Sorted(slices.Values(console.PagePatterns())) {
		mux := http.NewServeMux()
		mux.Handle("/"+pattern, http.NotFoundHandler())
		isDownload := strings.HasSuffix(pattern, "{step}/files")
		if !isDownload && !slices.ContainsFunc(paths, func(path string) bool {
			_, matched := mux.Handler(httptest.NewRequest(http.MethodGet, "/"+path, nil))
			return matched != ""
		}) {
			paths = append(paths, parameters.Replace(pattern))
		}
	}
	return paths
}

// BenchmarkPages times each page over HTTP. Filling the server takes minutes at the default size.
func BenchmarkPages(b *testing.B) {
	w := newWorld(b)
	paths := w.furnish()
	w.fill(*scheduleCount, *runCount)
	busy, last := string(jobName(0)), string(jobName(*scheduleCount-1))
	run := must(w.api.Runs(w.ctx, project, wire.RunQuery{Schedule: jobName(0)})).Items[0]
	paths = w.everyPage(paths)
	v := w.signedIn(w.Token)
	v.http.Timeout = 0 // A past state may replay the whole journal.
	for _, path := range append(paths,
		"?span=7d", "schedules?cursor="+busy, "schedules?search="+last, "schedules?show=off", "schedules?show=enabled", "schedules?label=shard=7",
		"schedules/"+busy+"?span=1y", "schedules/"+busy, "schedules/"+last,
		"runs?search="+last, "runs?host=db1&cause=rerun", "runs?status=failed", "runs?schedule="+busy, "runs/"+string(run.ID), "audit?schedule="+last, "audit?run="+string(run.ID),
	) {
		b.Run(longIDs.ReplaceAllString(fmt.Sprintf("%.80s", cmp.Or(path, "overview")), "ID"), func(b *testing.B) {
			for b.Loop() {
				v.page(path)
			}
		})
	}
}
