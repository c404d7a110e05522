package bench

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const period = trigger.MinEverySecs * time.Second

// Idle measures a server with nothing to do.
func Idle(ctx context.Context, r *rig) error {
	r.figures.addMillis("ready_ms", r.readyIn)
	if err := sleep(ctx, min(r.For, 2*time.Second)); err != nil {
		return err
	}
	before, began := r.usage(), time.Now()
	if err := sleep(ctx, r.For); err != nil {
		return err
	}
	if after := r.usage(); after.known {
		r.figures.addMemory("", after)
		r.figures.add("anonymous_mib", after.anonymousMiB)
		r.figures.add("cpu_percent_of_a_core", 100*(after.cpuSecs-before.cpuSecs)/time.Since(began).Seconds())
	}
	return nil
}

// Recurring fires every schedule each ten seconds, their due times evenly spread.
func Recurring(ctx context.Context, r *rig) error { return r.recur(ctx, r.Schedules) }

func (r *rig) recur(ctx context.Context, n int) error {
	if r.Call == Process {
		return errNeedsCalls
	}
	first, expected := r.firstDue(), 0
	end := first.Add(r.For)
	offset := func(i int) time.Duration {
		return (period * time.Duration(i) / time.Duration(n)).Truncate(time.Microsecond)
	}
	for i := range n {
		expected += int((r.For - offset(i) + period) / period)
	}
	_, err := r.create(ctx, n, first, func(i int) events.ScheduleDraft {
		d := draft(i, trigger.Trigger{Kind: trigger.Interval, EverySecs: trigger.MinEverySecs})
		d.StartAt, d.EndAt = first.Add(offset(i)), end
		if d.StartAt.After(end) {
			d.Enabled, d.EndAt = new(false), time.Time{}
		}
		return d
	})
	var seen watched
	if err == nil {
		seen, err = r.watch(ctx, first, end)
	}
	if err == nil {
		_, err = r.awaitFires(ctx, expected, end)
	}
	if err == nil {
		_, err = r.sumUp(ctx, expected)
	}
	r.figures.add("fires_per_s", r.figures.Get("fired")/r.For.Seconds())
	seen.sumUp(&r.figures)
	return err
}

// watched is what the server was seen to do, each second of a steady workload.
type watched struct {
	pssMiB              []float64
	feedLag, historyLag float64
	snapshots           int
}

func (r *rig) watch(ctx context.Context, from, until time.Time) (w watched, err error) {
	bar := r.Printer.Progress("Seconds of firing")
	defer bar.Done()
	err = sleep(ctx, time.Until(from))
	for snapshot := r.latestSnapshot(); err == nil && time.Now().Before(until); err = cmp.Or(err, sleep(ctx, time.Second)) {
		bar.Set(int(time.Since(from).Seconds()), int(r.For.Seconds()))
		if u := r.usage(); u.known {
			w.pssMiB = append(w.pssMiB, u.pssMiB)
		}
		if latest := r.latestSnapshot(); latest != snapshot {
			snapshot, w.snapshots = latest, w.snapshots+1
		}
		var gauges map[string]float64
		gauges, err = r.gauges(ctx)
		w.feedLag, w.historyLag = max(w.feedLag, gauges["belfry_feed_lag_commits"]), max(w.historyLag, gauges["belfry_history_lag_commits"])
	}
	return w, err
}

func (w watched) sumUp(figures *Figures) {
	if quarter := len(w.pssMiB) / 4; quarter > 0 {
		figures.add("pss_2nd_quarter_mib", slices.Max(w.pssMiB[quarter:2*quarter]))
		figures.add("pss_4th_quarter_mib", slices.Max(w.pssMiB[3*quarter:]))
	}
	figures.add("feed_lag_max_commits", w.feedLag)
	figures.add("history_lag_max_commits", w.historyLag)
	figures.add("snapshots_taken", float64(w.snapshots))
}

func (r *rig) latestSnapshot() (name string) {
	files, _ := os.ReadDir(filepath.Join(r.servers[0].Data, node.SnapshotDir)) // There is none before the first.
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), ".") {
			name = file.Name()
		}
	}
	return name
}

// gauges reads the metrics that need no token.
func (r *rig) gauges(ctx context.Context) (map[string]float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.servers[0].URL+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	values, lines := map[string]float64{}, bufio.NewScanner(response.Body)
	for lines.Scan() {
		name, text, _ := strings.Cut(lines.Text(), " ")
		values[name], _ = strconv.ParseFloat(text, 64)
	}
	if _, found := values["belfry_history_lag_commits"]; !found {
		return nil, fmt.Errorf("/metrics answered %s, without the lags", response.Status)
	}
	return values, lines.Err()
}

// Scale holds many schedules that are not due, with mixed crons and zones. It then fires a few
// others steadily, so that a snapshot of them all is taken, reads pages, and restarts after a kill -9.
func Scale(ctx context.Context, r *rig) error {
	empty, probes := r.usage(), min(max(r.Schedules/50, 10), 20_000)
	zones := []string{"UTC", "Europe/London", "America/New_York", "Asia/Shanghai"}
	farMonth := (int(time.Now().Month())+5)%12 + 1
	rate, err := r.create(ctx, r.Schedules, time.Time{}, func(i int) events.ScheduleDraft {
		return draft(probes+i, trigger.Trigger{Kind: trigger.Cron, Cron: fmt.Sprintf("%d %d * %d *", i%60, i/60%24, farMonth), Timezone: zones[i%len(zones)]})
	})
	if err != nil {
		return err
	}
	r.figures.add("creates_per_s", rate)
	if full := r.usage(); full.known {
		r.figures.addMemory("", full)
		r.figures.add("private_bytes_per_schedule", (full.privateMiB-empty.privateMiB)*(1<<20)/float64(r.Schedules))
	}
	r.Lead = time.Second + time.Duration(3*float64(probes)/rate*float64(time.Second))
	if err := r.recur(ctx, probes); err != nil {
		return err
	}
	if err := r.timePages(ctx); err != nil {
		return err
	}
	r.servers[0].Kill()
	began := time.Now()
	if err := r.servers[0].Start(ctx); err != nil {
		return err
	}
	r.figures.addMillis("restart_after_kill_ms", time.Since(began))
	r.figures.addMemory("after_restart_", r.usage())
	return nil
}

// timePages takes the median of each read as a client sees it, decoding included.
func (r *rig) timePages(ctx context.Context) error {
	middle := draft(r.Schedules/2, trigger.Trigger{}).Name
	schedules := func(query wire.ScheduleQuery) func() error {
		return func() error { return errorOf(r.api.Schedules(ctx, project, query)) }
	}
	runs := func(query wire.RunQuery) func() error {
		return func() error { return errorOf(r.api.Runs(ctx, project, query)) }
	}
	for _, read := range []struct {
		name string
		do   func() error
	}{
		{"read_schedule_ms", func() error { return errorOf(r.api.Schedule(ctx, project, middle)) }},
		{"page_of_schedules_ms", schedules(wire.ScheduleQuery{Paging: wire.Paging{Cursor: string(middle)}})},
		{"page_of_search_ms", schedules(wire.ScheduleQuery{Search: "no-such-name"})},
		{"page_of_runs_ms", runs(wire.RunQuery{})},
		{"page_of_failed_runs_ms", runs(wire.RunQuery{Status: events.Failed})},
		{"needs_you_ms", func() error { return errorOf(r.api.NeedsYou(ctx)) }},
	} {
		times := make([]time.Duration, 11)
		for i := range times {
			began := time.Now()
			if err := read.do(); err != nil {
				return err
			}
			times[i] = time.Since(began)
		}
		slices.Sort(times)
		r.figures.addMillis(read.name, rank(times, 0.5))
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }
