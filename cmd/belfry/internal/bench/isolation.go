package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/bench/neighbour"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// fireEvery is the gap between the fires of the project that the neighbour must not delay, and so its least silence.
const fireEvery = 100 * time.Millisecond

// CallCost is what was seen from the start of one of the neighbour's calls to the start of the next.
type CallCost struct {
	Call   string `json:"call"`
	Status int    `json:"status"`
	TookMs int64  `json:"took_ms"`
	// SilenceMs is the longest gap between the other project's fires that lay mostly within this call.
	SilenceMs int64 `json:"silence_ms"`
	// PSSMiB is the server's highest.
	PSSMiB int `json:"pss_mib"`
}

// Neighbour has one project call every route at its limits, while another fires ten times a second.
func Neighbour(ctx context.Context, r *rig) error {
	n, err := neighbour.Open(ctx, r.api, r.Percent)
	if err != nil {
		return err
	}
	defer n.Close()
	if _, err := r.addHost(ctx, r.servers[0], neighbour.Host, fmt.Sprintf("id: %s\n%s", neighbour.Host, n.HostConfig), neighbour.Project); err != nil {
		return err
	}
	first := r.firstDue()
	if _, err := r.create(ctx, int(period/fireEvery), first, func(i int) events.ScheduleDraft {
		d := draft(i, trigger.Trigger{Kind: trigger.Interval, EverySecs: trigger.MinEverySecs})
		d.StartAt = first.Add(time.Duration(i) * fireEvery)
		return d
	}); err != nil {
		return err
	}
	if err := sleep(ctx, time.Until(first.Add(fireEvery))); err != nil {
		return err
	}

	var results []neighbour.Result
	stopSampling := r.sampleUsage()
	bar, count := r.Printer.Progress("Calling every route"), neighbour.CallCount()
	round, stopRound := context.WithCancel(ctx)
	defer stopRound()
	n.Round(round, []string{r.servers[0].URL}, func(result neighbour.Result) {
		results = append(results, result)
		bar.Set(len(results), count)
		// Each further call to a server that is down would only wait for its timeout.
		if result.ServerDown() {
			stopRound()
		}
	})
	bar.Done()
	samples, end := stopSampling(), time.Now()
	if err := ctx.Err(); err != nil {
		return err
	}

	r.calls = costs(results, r.receiver.arrivalTimes(), samples, first, end)
	r.figures.add("longest_silence_ms", float64(r.calls[0].SilenceMs))
	var peak usage
	for _, sample := range samples {
		peak.pssMiB, peak.privateMiB, peak.known = max(peak.pssMiB, sample.pssMiB), max(peak.privateMiB, sample.privateMiB), sample.known || peak.known
	}
	r.figures.addMemory("server_peak_", peak)
	r.figures.add("calls", float64(len(results)))
	r.figures.add("calls_s", end.Sub(results[0].Began).Seconds())
	r.figures.add("fired", float64(r.receiver.arrived()))
	r.figures.add(duplicated, float64(r.receiver.repeated()))
	for _, result := range results {
		if result.Err != nil {
			r.failedCalls = errors.Join(r.failedCalls, fmt.Errorf("%s: %w", result.Name, result.Err))
		}
	}
	return nil
}

// sampleUsage reads the server's usage several times a second, until stop returns the readings.
func (r *rig) sampleUsage() (stop func() []usage) {
	var samples []usage
	var sampling sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	sampling.Go(func() {
		for sleep(ctx, fireEvery) == nil {
			samples = append(samples, r.usage())
		}
	})
	return func() []usage {
		cancel()
		sampling.Wait()
		return samples
	}
}

// costs puts the longest silence first. The time from the first fire's due time to the end is all accounted for,
// so a project that never fires again has one long silence.
func costs(results []neighbour.Result, arrivals []time.Time, samples []usage, first, end time.Time) []CallCost {
	calls := make([]CallCost, len(results))
	ended := func(i int) time.Time {
		if i+1 < len(results) {
			return results[i+1].Began
		}
		return end
	}
	during := func(from, to time.Time) (call *CallCost) {
		longest := time.Duration(-1 << 63)
		for i, result := range results {
			if overlap := min(ended(i).Sub(from), to.Sub(from)) - max(result.Began.Sub(from), 0); overlap > longest {
				call, longest = &calls[i], overlap
			}
		}
		return call
	}
	for i, result := range results {
		calls[i] = CallCost{Call: result.Name, Status: result.Status, TookMs: ended(i).Sub(result.Began).Milliseconds()}
	}
	times := slices.Concat([]time.Time{first}, arrivals, []time.Time{end})
	slices.SortFunc(times, time.Time.Compare)
	for i, to := range times[1:] {
		call := during(times[i], to)
		call.SilenceMs = max(call.SilenceMs, to.Sub(times[i]).Milliseconds())
	}
	for _, sample := range samples {
		call := during(sample.at, sample.at)
		call.PSSMiB = max(call.PSSMiB, int(sample.pssMiB))
	}
	slices.SortStableFunc(calls, func(a, b CallCost) int { return int(b.SilenceMs - a.SilenceMs) })
	return calls
}
