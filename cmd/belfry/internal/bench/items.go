package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Items runs one step for each item of a list, and times it from the request to the answer that the run has finished.
func Items(ctx context.Context, r *rig) error {
	const name = "bench/items"
	items := make([]string, r.Items)
	for i := range items {
		items[i] = fmt.Sprint(namePrefix, i)
	}
	list, _ := events.Marshal(items) // Strings always encode.
	spec := events.WorkflowSpec{Steps: []events.Step{{ID: "each", Profile: profile, ForEach: events.ForEach(list)}}}
	if _, err := r.api.SaveWorkflow(ctx, project, name, spec); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	before, peak := r.usage(), make(chan float64, 1)
	go func() { peak <- r.peakPSS(ctx) }()

	began := time.Now()
	started, err := r.api.StartRun(ctx, project, wire.NewRun{Target: events.Target{Kind: events.TargetWorkflow, Name: name}})
	if err != nil {
		return err
	}
	run, err := r.api.AwaitRun(ctx, project, started.Request)
	if err != nil {
		return err
	}
	r.figures.addMillis("answered_ms", time.Since(began))
	r.figures.addMillis("finished_ms", wire.OrZero(run.FinishedAt).Sub(run.CreatedAt))
	after := r.usage()
	cancel()
	if most := max(<-peak, after.pssMiB); before.known {
		r.figures.add("pss_added_mib", most-before.pssMiB)
		r.figures.add("cpu_ms", 1000*(after.cpuSecs-before.cpuSecs))
	}
	done := wire.OrZero(run.Steps[0].Children).Succeeded
	if r.Call != Process {
		done = min(done, r.receiver.arrived())
	}
	r.figures.add("items", float64(done))
	r.figures.add(missed, float64(r.Items-done))
	r.figures.add(duplicated, float64(r.receiver.repeated()))
	return nil
}

// peakPSS samples the server's memory until the context ends.
func (r *rig) peakPSS(ctx context.Context) (mib float64) {
	for timing.Sleep(ctx, 50*time.Millisecond) {
		mib = max(mib, r.usage().pssMiB)
	}
	return mib
}
