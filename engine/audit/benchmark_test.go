package audit

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/projections"
)

var journalEvents = flag.Uint64("events", 500_000, "how many events the benchmark's journal has")

// BenchmarkJournal asks its questions of a real journal, in which 10,000 schedules fire together each minute.
func BenchmarkJournal(b *testing.B) {
	const schedules = 10_000
	w := newWorld(b, "00:00:30")
	db1 := w.host("db1", schedules)
	w.round(func(e *decide.Engine) {
		for i := range schedules {
			must(decide.Do(e, "ana", decide.CreateSchedule{Project: home, Draft: draft(fmt.Sprint("job-", i), cron("* * * * *"))}))
		}
	})
	minutes := 0
	for ; w.last.Events < *journalEvents; minutes++ {
		w.until(w.clock.Add(time.Minute).Format(time.RFC3339))
		clear(db1.seen)
	}
	path := filepath.Join(b.TempDir(), "journal.jsonl")
	try(fsutil.Replace(path, must(w.Export(w.ctx, everything, wire.ExportQuery{}))))
	file := must(Open(path))
	defer file.Close()

	reads := func(name string, a *Auditor, read func(*Auditor)) {
		b.Run(name, func(b *testing.B) {
			// What the heap keeps at a tenth of the way and near the end shows whether memory grows with finished runs.
			var kept []float64
			watched := a.Reporting(func(p wire.Progress) {
				if mark := []uint64{p.Total / 10, p.Total * 9 / 10, p.Total * 2}[len(kept)]; p.Done >= mark {
					var memory runtime.MemStats
					runtime.GC()
					runtime.ReadMemStats(&memory)
					kept = append(kept, float64(memory.HeapAlloc)/(1<<20))
				}
			})
			for b.Loop() {
				read(watched)
			}
			b.ReportMetric(float64(b.N)*float64(w.last.Events)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(kept[1]-kept[0], "MiB-growth")
		})
	}
	replay := func(a *Auditor) { must(a.Replay(w.ctx, home, wire.ReplayQuery{})) }
	reads("replay-file", file, replay)
	reads("replay-server", w.Auditor, replay)
	reads("verify-file", file, func(a *Auditor) { try(must(a.Verify(w.ctx, wire.VerifyQuery{})).Err()) })

	b.Run("why", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			q := wire.WhyQuery{Name: fmt.Sprint("job-", i*7919%schedules), At: monday("00:01").Add(time.Duration(i%minutes) * time.Minute)}
			if told := must(w.Why(w.ctx, home, q)); told.Run == "" {
				b.Fatal(told.Summary)
			}
		}
	})
	b.Run("events-page", func(b *testing.B) {
		for b.Loop() {
			must(w.Events(w.ctx, everything, wire.EventQuery{}))
		}
	})
	b.Run("events-page-of-a-schedule", func(b *testing.B) {
		for b.Loop() {
			must(w.Events(w.ctx, everything, wire.EventQuery{EventFilter: wire.EventFilter{Schedule: "job-77"}}))
		}
	})
	b.Run("forecast", func(b *testing.B) {
		var longest time.Duration
		view, fires := w.view, 0
		view.Read = func(ctx context.Context, look func(*projections.State) error) error {
			defer func(began time.Time) { longest = max(longest, time.Since(began)) }(time.Now())
			return w.view.Read(ctx, look)
		}
		for b.Loop() {
			fires += must(explain.New(view, w.now).Forecast(w.ctx, home, wire.ForecastQuery{})).Total
		}
		b.ReportMetric(float64(fires)/float64(b.N), "fires")
		b.ReportMetric(longest.Seconds()*1000, "ms-longest-lock")
	})
}
