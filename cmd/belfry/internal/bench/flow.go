package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

const (
	flowSteps  = 3
	flowWarmUp = 2 * time.Second
)

// Flow has each client call an endpoint whose workflow is a chain of steps, wait for the run's end, and call it again.
func Flow(ctx context.Context, r *rig) error {
	if r.Call == Process {
		return errNeedsCalls
	}
	if err := r.publishFlow(ctx); err != nil {
		return err
	}
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: r.Clients}, Timeout: waitTimeout}
	defer web.CloseIdleConnections()
	if _, err := r.driveFlow(ctx, web, flowWarmUp); err != nil {
		return err
	}
	sampling, stop := context.WithCancel(ctx)
	defer stop()
	peak, stepsBefore, began := make(chan float64, 1), r.receiver.steps.Load(), time.Now()
	go func() { peak <- r.peakPSS(sampling) }()
	took, err := r.driveFlow(ctx, web, r.For)
	if err != nil {
		return err
	}
	stop()
	r.figures.add("runs_per_s", float64(len(took))/time.Since(began).Seconds())
	r.figures.addMillis("took_p50_ms", rank(took, 0.5))
	r.figures.addMillis("took_p99_ms", rank(took, 0.99))
	r.figures.add("server_peak_pss_mib", <-peak)
	extra := float64(r.receiver.steps.Load()-stepsBefore) - float64(flowSteps*len(took))
	r.figures.add(missed, max(0, -extra))
	r.figures.add(duplicated, max(0, extra))
	return nil
}

func (r *rig) publishFlow(ctx context.Context) error {
	const name = "bench/flow"
	steps := make([]events.Step, flowSteps)
	for i := range steps {
		steps[i] = events.Step{ID: events.StepID(fmt.Sprint("step", i)), Profile: profile}
		if i > 0 {
			steps[i].Needs = []events.StepID{steps[i-1].ID}
		}
	}
	route := events.Route{Method: http.MethodPost, Path: "/flow"}
	_, badWorkflow := r.api.SaveWorkflow(ctx, project, name, events.WorkflowSpec{Steps: steps})
	_, badEndpoint := r.api.SaveEndpoint(ctx, project, events.EndpointSpec{Route: route, Target: events.Target{Kind: events.TargetWorkflow, Name: name}})
	_, unpublished := r.api.PublishEndpoint(ctx, project, route)
	return errors.Join(badWorkflow, badEndpoint, unpublished)
}

// driveFlow spreads the clients over the servers, and returns how long each run took, shortest first.
func (r *rig) driveFlow(ctx context.Context, web *http.Client, length time.Duration) ([]time.Duration, error) {
	took, end := make([][]time.Duration, r.Clients), time.Now().Add(length)
	clients, ctx := errgroup.WithContext(ctx)
	for i := range took {
		server := r.servers[i%len(r.servers)]
		clients.Go(func() (err error) {
			for err == nil && (took[i] == nil || time.Now().Before(end)) {
				began := time.Now()
				err = callFlow(ctx, web, server.URL, server.Token)
				took[i] = append(took[i], time.Since(began))
			}
			return err
		})
	}
	err := clients.Wait()
	return slices.Sorted(slices.Values(slices.Concat(took...))), err
}

func callFlow(ctx context.Context, web *http.Client, server, token string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("%s/projects/%s/call/flow?wait_secs=%d", server, project, wire.MaxWaitSecs), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var run struct {
		Status events.Status `json:"status"`
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && (events.Unmarshal(body, &run) != nil || run.Status != events.Succeeded) {
		return fmt.Errorf("a run did not succeed: %s: %.300s", response.Status, body)
	}
	return err
}
