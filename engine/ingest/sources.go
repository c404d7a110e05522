package ingest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/egress"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// NeedSource is for a NATS trigger whose stream cannot be read.
const NeedSource events.NeedKind = "trigger_source"

const (
	reconcileEvery = 100 * time.Millisecond
	// mostNeeds keeps one project's troubles from filling the servers' heartbeats.
	mostNeeds = 10
)

// source is a schedule's NATS trigger. When any of it changes, its consumer starts again.
type source struct {
	decide.ScheduleRef
	id      events.ScheduleID
	trigger trigger.Trigger
	// secrets is the revision of the project's secrets.
	secrets uint64
}

// ReadSources keeps a consumer for each NATS trigger while the node leads, until ctx ends.
func ReadSources(ctx context.Context, n *node.Node, allowed egress.Allowed, log *slog.Logger) {
	var running sync.WaitGroup
	defer running.Wait()
	consumers := map[events.ScheduleID]*consumer{}
	for timing.Sleep(ctx, reconcileEvery) {
		leading := n.Status().Leading
		wanted := map[events.ScheduleID]source{}
		if leading && n.ReadLocal(ctx, func(state *projections.State) { listSources(state, wanted) }) != nil {
			continue
		}
		for id, c := range consumers {
			next := wanted[id]
			if next != c.source {
				c.obsolete.Store(leading && next.trigger.Stream != c.trigger.Stream)
				c.stop()
				delete(consumers, id)
			}
		}
		for id, s := range wanted {
			if consumers[id] == nil {
				life, stop := context.WithCancel(ctx)
				c := &consumer{source: s, node: n, allowed: allowed, log: log, stop: stop}
				consumers[id] = c
				running.Go(func() { c.run(life) })
			}
		}
		n.SetSourceNeeds(needsOf(consumers))
	}
}

func listSources(state *projections.State, into map[events.ScheduleID]source) {
	for _, p := range state.Projects {
		for s := range p.Consumers.After(0) {
			into[s.ID] = source{decide.ScheduleRef{Project: p.Name, Name: s.Name}, s.ID, s.Trigger, p.Secrets.Revision}
		}
	}
}

func needsOf(consumers map[events.ScheduleID]*consumer) (listed []events.Need) {
	var all []events.Need
	for _, c := range consumers {
		if need := c.need.Load(); need != nil {
			all = append(all, *need)
		}
	}
	slices.SortFunc(all, func(a, b events.Need) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Schedule, b.Schedule))
	})
	counts := map[events.ProjectName]int{}
	for _, need := range all {
		counts[need.Project]++
	}
	for len(all) > 0 {
		count := counts[all[0].Project]
		listed = append(listed, all[:min(count, mostNeeds)]...)
		if count > mostNeeds {
			listed[len(listed)-1].Message += fmt.Sprintf(" (and %d more triggers are in trouble)", count-mostNeeds)
		}
		all = all[count:]
	}
	return listed
}
