package bench

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/archive/synthetic"
)

// Archive makes up the archive of 1,000 jobs that fire each minute, restores a server from it, kills that, and asks it about old runs.
func Archive(ctx context.Context, r *rig) error {
	for _, server := range r.servers {
		server.Kill()
	}
	location := (&url.URL{Scheme: "file", Path: filepath.Join(r.site.Dir, "archive")}).String()
	past := synthetic.Journal{Schedules: 1000, Runs: r.Items, End: time.Now().Add(-time.Second)}
	if err := r.makeArchive(ctx, location, past); err != nil {
		return err
	}

	server := r.site.NewServer("restored", "server", "--archive", location)
	r.servers, r.closers = []*launch.Server{server}, append(r.closers, server.Kill)
	began := time.Now()
	if err := r.command(ctx, "restore", "--archive", location, "--data", server.Data); err != nil {
		return err
	}
	if err := server.Start(ctx); err != nil {
		return err
	}
	r.figures.addMillis("restore_until_ready_ms", time.Since(began))
	r.api = server.API
	if err := r.awaitViews(ctx); err != nil {
		return err
	}
	r.figures.addMillis("restore_until_history_ms", time.Since(began))
	r.figures.add("local_disk_mib", float64(sizeOf(server.Data))/(1<<20))

	server.Kill()
	began = time.Now()
	if err := server.Start(ctx); err != nil {
		return err
	}
	r.figures.addMillis("restart_after_kill_ms", time.Since(began))

	for _, way := range []struct {
		name string
		ask  func(run int) error
	}{
		{"why_by_id", func(run int) error { return r.why(ctx, past, run, wire.WhyQuery{Name: string(past.RunID(run))}) }},
		{"why_by_time", func(run int) error {
			return r.why(ctx, past, run, wire.WhyQuery{Name: string(past.Schedule(run)), At: past.Due(run)})
		}},
		{"why_without_server", func(run int) error { return r.command(ctx, "why", "--archive", location, string(past.RunID(run))) }},
	} {
		times := make([]time.Duration, 7)
		for i := range times {
			began := time.Now()
			// Each is another run, in the older half.
			if err := way.ask((i*past.Runs/len(times) + len(r.figures)*1237) / 2 % past.Runs); err != nil {
				return err
			}
			times[i] = time.Since(began)
		}
		slices.Sort(times)
		r.figures.addMillis(way.name+"_p50_ms", rank(times, 0.5))
		r.figures.addMillis(way.name+"_max_ms", rank(times, 1))
	}
	return nil
}

func (r *rig) makeArchive(ctx context.Context, location string, past synthetic.Journal) error {
	a, err := archive.Open(location, nil)
	if err != nil {
		return err
	}
	bar := r.Printer.Progress("Making up runs")
	defer bar.Done()
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	began := time.Now()
	err = a.Import(ctx, func(yield func(archive.Record) bool) {
		for record := range past.Records() {
			if record.Seq%30_000 == 0 {
				bar.Set(int(record.Seq/3), past.Runs)
			}
			if ctx.Err() != nil || !yield(record) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	size, err := a.Size(ctx)
	r.figures.add("runs", float64(past.Runs))
	r.figures.add("made_up_in_s", time.Since(began).Seconds())
	r.figures.add("archive_bytes_per_run", float64(size)/float64(past.Runs))
	return err
}

func (r *rig) command(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, r.Binary, args...)
	cmd.Env = r.site.Env
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("belfry %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// awaitViews returns once the history is current, and a server that has enough events for a snapshot has saved one.
func (r *rig) awaitViews(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		gauges, err := r.gauges(ctx)
		if err != nil || gauges["belfry_history_lag_commits"] == 0 && (r.latestSnapshot() != "" || r.Items < 25_000) {
			return err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *rig) why(ctx context.Context, past synthetic.Journal, run int, q wire.WhyQuery) error {
	story, err := r.api.Why(ctx, project, q)
	if err == nil && (story.Run != past.RunID(run) || !strings.Contains(story.Summary, "succeeded") || strings.Contains(story.Summary, "may lack")) {
		return fmt.Errorf("why %s told of another run, or of none: %s", q.Name, story.Summary)
	}
	return err
}

func sizeOf(dir string) (size int64) {
	// A file that goes during the walk takes no room.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
