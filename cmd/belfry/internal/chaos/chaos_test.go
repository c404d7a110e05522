package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

var (
	faults    = flag.Int("faults", 0, "faults to inject; with none, the chaos test is skipped")
	fires     = flag.Int("fires", 0, "go on until this many fires have arrived")
	schedules = flag.Int("schedules", 200, "schedules, each of which fires every ten seconds")
	percent   = flag.Int("neighbour", 3, "how near to their limits the calls of a second project go, in percent")
	seed      = flag.Uint64("seed", 1, "decides the order of faults and edits")
)

// fault picks a victim and breaks it. It returns what mends it.
type fault struct {
	name   string
	victim func() *launch.Server
	inject func(*launch.Server) (mend func())
	// atBurst has it come around an instant at which many fires are due.
	atBurst bool
}

func (c *cluster) faults(hosts []*launch.Process, random *rand.Rand) []fault {
	leader := func() *launch.Server { return leaderOf(c.t, c.servers) }
	engineOnly := func() *launch.Server { return c.arrange(false) }
	both := func() *launch.Server { return c.arrange(true) }
	anyone := func() *launch.Server { return c.servers[random.IntN(len(c.servers))] }
	noServer := func() *launch.Server { return nil }
	killHost := func(*launch.Server) func() {
		host := hosts[random.IntN(len(hosts))]
		host.Kill()
		return func() { c.Restart(host) }
	}
	return []fault{
		{"clean stop of the leader", leader, c.stop, false},
		{"clean stop of any server", anyone, c.stop, false},
		{"kill -9 of the engine's leader", engineOnly, c.kill, false},
		{"kill -9 of the leader of engine and stream", both, c.kill, false},
		{"SIGSTOP of the leader", leader, c.freeze, false},
		{"partition of the leader", leader, c.isolate, false},
		{"full disk on the leader", leader, c.fillDisk, false},
		{"kill -9 of a host", noServer, killHost, false},
		{"kill -9 of the leader at a burst", leader, c.kill, true},
		{"kill -9 of a host at a burst", noServer, killHost, true},
	}
}

type span struct{ from, to time.Time }

func TestChaos(t *testing.T) {
	if *faults == 0 {
		t.Skip("run it with make chaos or make chaos-short")
	}
	c, r, random := startCluster(t), newReceiver(t), rand.New(rand.NewPCG(*seed, 0))
	hosts := []*launch.Process{c.startHost("one", r.hostConfig()), c.startHost("two", r.hostConfig())}
	// With the default, a run that finds no host while 50 others wait would fail at once.
	must(c.api.PatchSettings(t.Context(), events.DefaultProject, events.SettingsPatch{Autonomy: events.AutonomyPatch{ParkedConcurrency: new(1_000_000)}}))
	firstDue := c.createSchedules(*schedules)

	e, n := newEditors(t, c.api), c.openNeighbour(*percent)
	editing, stopEditing := context.WithCancel(t.Context())
	var editors sync.WaitGroup
	defer editors.Wait()
	defer stopEditing()
	for id := range 2 * len(c.servers) {
		editors.Go(func() { e.keepEditing(editing, c.servers[id%3].API, id, rand.New(rand.NewPCG(*seed, uint64(id+1)))) })
	}

	editors.Go(func() { c.keepCalling(editing, n) })

	senders := c.startSenders(editing)

	var bursts []burst
	spans, injected := map[string][]span{}, 0
	for deck := []fault(nil); injected < *faults || r.count() < *fires; injected++ {
		if len(deck) == 0 {
			deck = c.faults(hosts, random)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		f, victim := deck[0], deck[0].victim()
		deck = deck[1:]
		var b burst
		began := time.Now()
		if f.atBurst {
			b = c.createBurst(len(bursts), random)
			time.Sleep(time.Until(b.due.Add(burstOffsets[random.IntN(len(burstOffsets))])))
			began = timing.Earliest(time.Now(), b.due)
		}
		mend := f.inject(victim)
		if f.atBurst {
			b.mayInterrupt = victim == nil && !time.Now().Before(b.due)
			bursts = append(bursts, b)
		}
		// The fault lasts until the rest have carried on without its victim, and a little longer.
		leaderOf(t, c.without(victim))
		time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		mend()
		c.settle()
		c.awaitBurst(b)
		c.awaitWork(time.Now())
		spans[f.name] = append(spans[f.name], span{began, time.Now()})
		t.Logf("%3d %s %s: over in %s; the latest fire was %s late", injected+1, began.Format("15:04:05.000"), f.name,
			time.Since(began).Round(time.Millisecond), r.worstLateness(began, time.Now()).Round(time.Millisecond))
	}

	stopEditing()
	editors.Wait()
	for id, s := range c.servers {
		for _, register := range registers {
			check(e.do(t.Context(), s.API, id, access{register: register}))
		}
	}
	sent, end := senders.finish(), time.Now()
	time.Sleep(time.Second)
	for name := range firstDue {
		must(c.api.PauseSchedule(t.Context(), events.DefaultProject, name))
	}
	c.awaitWork(time.Now().Add(time.Hour))

	fates := c.account(r, firstDue, bursts, sent, end)
	if verdict := e.verdict(); verdict != porcupine.Ok {
		t.Errorf("the edits are not linearizable: %s", verdict)
	}
	t.Logf("%d faults in %s; %d fires arrived; occurrences: %v", injected, time.Since(e.began).Round(time.Second), r.count(), fates)
	t.Logf("%d reads and writes were answered, and %d writes were not", len(e.settled), len(e.doubtful))
	for _, name := range slices.Sorted(maps.Keys(spans)) {
		var worst []time.Duration
		for _, s := range spans[name] {
			worst = append(worst, r.worstLateness(s.from, s.to).Round(time.Millisecond))
		}
		slices.Sort(worst)
		t.Logf("%-44s %3d times; its latest fire: median %s, worst %s", name, len(worst), worst[len(worst)/2], worst[len(worst)-1])
	}
	t.Log(c.Run("belfry", "audit", "verify"))
}

// createSchedules spreads them over one period, and returns their first due times.
func (c *cluster) createSchedules(count int) map[events.ScheduleName]time.Time {
	firstDue, began := map[events.ScheduleName]time.Time{}, time.Now()
	for i := range count {
		time.Sleep(time.Until(began.Add(period * time.Duration(i) / time.Duration(count))))
		name := events.ScheduleName(fmt.Sprint("s", i))
		firstDue[name] = *must(c.api.CreateSchedule(c.t.Context(), events.DefaultProject, calling(name, everyPeriod, events.OverlapParallel))).NextDueAt
	}
	return firstDue
}

// awaitWork waits until the runs that began before a time have ended.
func (c *cluster) awaitWork(before time.Time) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		page, err := c.api.Runs(c.t.Context(), events.DefaultProject, wire.RunQuery{Status: events.Running, Before: before.Format(time.RFC3339Nano)})
		if err == nil && len(page.Items) > 0 {
			err = fmt.Errorf("a run is still going: %+v", page.Items[0])
		}
		return err
	})
}
