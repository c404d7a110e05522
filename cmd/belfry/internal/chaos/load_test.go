package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/bench/neighbour"
	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
)

// burst is schedules that all fire once, at the same instant.
type burst struct {
	due       time.Time
	prefix    string
	schedules []events.ScheduleName
	// mayInterrupt says that a host was killed once they were due. Nothing else excuses a fire that did not run.
	mayInterrupt bool
}

// burstOffsets are when a fault comes, from the instant: before anything is due, and during the decisions, dispatches and calls.
var burstOffsets = []time.Duration{-100 * time.Millisecond, -5 * time.Millisecond, 0, 5 * time.Millisecond, 20 * time.Millisecond, 60 * time.Millisecond}

// createBurst makes 500 to 1,500 schedules, which takes one round of decisions or several.
func (c *cluster) createBurst(number int, random *rand.Rand) burst {
	b := burst{prefix: fmt.Sprintf("burst%d-", number), due: time.Now().Add(2 * time.Second).Truncate(time.Millisecond)}
	changes := make([]events.Change, 500+random.IntN(3)*500)
	for i := range changes {
		draft := calling(events.ScheduleName(fmt.Sprint(b.prefix, i)), trigger.Trigger{Kind: trigger.Once, At: b.due}, events.OverlapSkip)
		b.schedules = append(b.schedules, draft.Name)
		changes[i] = events.Change{ItemKey: events.ItemKey{Kind: events.ItemSchedule, Name: string(draft.Name)}, Save: &events.Item{Schedule: &draft}}
	}
	check(c.api.Push(c.t.Context(), events.DefaultProject, changes))
	return b
}

// awaitBurst waits until each of its schedules has fired. Their runs may still be going.
func (c *cluster) awaitBurst(b burst) {
	if len(b.schedules) == 0 {
		return
	}
	harness.Eventually(c.t, func() error {
		page, err := c.api.Schedules(c.t.Context(), events.DefaultProject, wire.ScheduleQuery{Prefix: b.prefix, Enabled: new(true)})
		if err == nil && len(page.Items) > 0 {
			err = fmt.Errorf("%s has not fired", page.Items[0].Name)
		}
		return err
	})
}

// openNeighbour sets up a second project, with a host of its own.
func (c *cluster) openNeighbour(percent int) *neighbour.Neighbour {
	n := must(neighbour.Open(c.t.Context(), c.api, percent))
	c.t.Cleanup(n.Close)
	startHost(c.t, c.Site, c.api, wire.NewHost{ID: neighbour.Host, Projects: []events.ProjectName{neighbour.Project}}, n.HostConfig, c.natsAddresses())
	return n
}

// keepCalling has the neighbour call every route, round after round. Faults fail some of its calls, and it goes on.
func (c *cluster) keepCalling(ctx context.Context, n *neighbour.Neighbour) {
	answered, failed := 0, 0
	urls := strings.Split(joined(c.servers, func(s *launch.Server) string { return s.URL }), ",")
	for ctx.Err() == nil {
		n.Round(ctx, urls, func(result neighbour.Result) {
			if result.Err != nil {
				failed++
			} else {
				answered++
			}
			// This spreads a round over several faults.
			timing.Sleep(ctx, 100*time.Millisecond)
		})
	}
	c.t.Logf("%d of the neighbour's calls were answered, and %d failed", answered, failed)
	if answered == 0 {
		c.t.Error("the neighbour did nothing")
	}
}
