package decide_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

var (
	onlySeed = flag.Uint64("seed", 0, "simulate this seed alone, and print its journal if it fails")
	seeds    = flag.Uint64("seeds", 12, "how many seeds to simulate")
)

// TestSimulation runs the engine and its hosts through crashes, lost, late and
// repeated messages and clock jumps, then heals everything and demands that all
// work ends. The independent audit checks each journal, which accounts for
// every occurrence; the hosts' side checks that no attempt starts twice.
func TestSimulation(t *testing.T) {
	first, last := uint64(1), *seeds
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			defer s.explainFailure(seed)
			sender := s.newEventSender()
			for range 2500 {
				s.takeTurn()
				sender.takeTurn()
				s.checkLimits()
				s.checkDeleted()
			}
			s.checkJournal()
			s.heal()
			sender.checkNoneLost()
			s.checkJournal()
			if len(s.starts) < 20 {
				t.Errorf("only %d attempts started, which proves little", len(s.starts))
			}
		})
	}
}

type attempt struct {
	run    events.RunID
	step   events.StepID
	number int
}

// packet is a message or an order on its way.
type packet struct {
	host    *simHost
	message *hostproto.HostMessage
	order   *hostproto.HostOrder
}

type simulation struct {
	*leader
	*rand.Rand
	hosts   []*simHost
	network []packet
	starts  map[attempt]events.HostID
	healed  bool
	// latest is the furthest that the clock has been. A reservation outlasts its being set back.
	latest time.Time
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{leader: newLeader(t, instant("2027-03-14T06:30:00Z")), Rand: rand.New(rand.NewPCG(seed, 0)), starts: map[attempt]events.HostID{}}
	s.send(s.lead(decide.Term{}))
	s.furnish()
	return s
}

func (s *simulation) explainFailure(seed uint64) {
	if !s.tb.Failed() {
		return
	}
	s.tb.Logf("reproduce: go test ./engine/decide -run TestSimulation -seed=%d", seed)
	for i := 0; *onlySeed != 0 && i < len(s.journal); i++ {
		for _, line := range s.journal[i].lines {
			fmt.Fprintf(os.Stderr, "%d %s %s\n", i+1, s.journal[i].at.Format(time.TimeOnly), line)
		}
	}
}

func (s *simulation) oneIn(n int) bool { return !s.healed && s.IntN(n) == 0 }

func pick[T any](s *simulation, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *simulation) takeTurn() {
	switch n := s.IntN(1000); {
	case n < 2:
		s.now = s.now.Add(pick(s, time.Hour, 3*time.Minute, -time.Second, -2*time.Minute))
	case n < 5:
		s.now = s.now.Add(pick(s, time.Second, 20*time.Second, 30*time.Minute))
		s.send(s.lead(decide.Term{}))
	case n < 25:
		pick(s, s.hosts...).suffer()
	case n < 125:
		s.step(s.someCommand())
	case n < 225:
		s.tick(min(max(s.engine.Wake().Sub(s.now), 0), 2*time.Second))
	default:
		s.tick(time.Duration(s.IntN(1500)) * time.Millisecond)
	}
}

// step is one round, during which the leader may die.
func (s *simulation) step(inputs func(*decide.Engine)) {
	switch {
	case s.oneIn(1500): // before its commit
		s.decide(inputs)
		s.send(s.lead(decide.Term{}))
	case s.oneIn(1500): // after its commit, before it acts
		s.round(inputs)
		s.send(s.lead(decide.Term{}))
	default:
		s.send(s.round(inputs))
	}
}

func (s *simulation) send(batch decide.Batch) {
	for _, order := range batch.Orders {
		for _, h := range s.hosts {
			if h.id == order.Host {
				s.network = append(s.network, packet{host: h, order: overTheWire(s.tb, &order.HostOrder)})
			}
		}
	}
	for _, post := range batch.Posts {
		if !s.oneIn(4) {
			s.send(s.round(command(decide.AnswerNotice{Project: post.Project, Notice: post.ID, Error: pick(s, "", "", "status 500")})))
		}
	}
}

func (s *simulation) tick(d time.Duration) {
	s.now = s.now.Add(d)
	for _, h := range s.hosts {
		h.work()
	}
	arriving := s.network
	s.network = nil
	var heard []packet
	for _, p := range arriving {
		if late, repeated := s.oneIn(12), s.oneIn(15); late || repeated {
			s.network = append(s.network, p)
			if late {
				continue
			}
		}
		switch {
		case p.host.cutOff || s.oneIn(15):
		case p.order != nil:
			p.host.obey(p.order)
		default:
			heard = append(heard, p)
		}
	}
	s.step(func(e *decide.Engine) {
		for _, p := range heard {
			e.Hear(p.host.id, p.message)
		}
	})
}

// checkLimits holds after every round: nothing waits for what it could have.
func (s *simulation) checkLimits() {
	s.latest = timing.Later(s.latest, s.now)
	if s.state.Hold != nil {
		return
	}
	for _, p := range s.state.Projects {
		if p.Deferred.Len() > 0 && p.HasSlot() {
			s.tb.Fatalf("step %s waits for a concurrency slot that is free", p.Deferred.First().ID)
		}
		for _, card := range p.Cards {
			if card.Failures >= card.AttemptLimit() || card.StartedRun != "" && s.state.Runs[card.StartedRun] == nil {
				s.tb.Fatalf("card %s is past its attempts, or its run is gone: %+v", card.ID, card)
			}
			if h := s.state.Hosts[cmp.Or(card.Claim, new(events.Claim)).Host]; h != nil && h.Work[card.Claim.Worker.Dispatch] == nil {
				s.tb.Fatalf("card %s is held by a worker that is gone", card.ID)
			}
		}
		for _, name := range p.LockNames() {
			if head := p.Lock(name).Waiters.First(); head.Run != nil {
				if _, taken := p.LockInTheWay(head); !taken {
					s.tb.Fatalf("run %s waits for locks that are free", head.Run.ID)
				}
			}
		}
	}
	for key, line := range s.state.WaitQueues() {
		// A host that refused is asked again at its next heartbeat, not at the instant.
		if host, _ := s.state.Survey(key.Demand).ChooseExcept(s.now, 0, s.mayBeReserved(line.First())); host != nil && host.Host.FullUntil.IsZero() && len(host.Host.FullFor) == 0 {
			s.tb.Fatalf("run %s waits as %s though %s can take it", line.First().Run().ID, key.Reason, host.Host.ID)
		}
	}
	for _, run := range s.state.Runs {
		if phase, reason, _ := run.Standing(); phase == events.PhaseQueued && reason == "" {
			s.tb.Fatalf("run %s is live and nothing is happening to it", run.ID)
		}
	}
}

func (s *simulation) heal() {
	s.healed = true
	s.step(command(decide.ReleaseFiring{Force: true}))
	s.step(command(decide.DeleteProject{Project: simGuest, Force: true}))
	s.step(command(decide.PauseProject{Project: home}))
	s.step(command(decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](`{"alerts":[],"autonomy":{"concurrency":0}}`)}))
	for _, name := range simNames {
		s.step(command(decide.PauseSchedule{ScheduleRef: ref(name)}))
	}
	for _, h := range s.hosts {
		h.cutOff = false
		s.step(command(decide.DrainHost{ID: h.id}))
		if !h.up && h.id != simSandbox {
			h.start()
		}
	}
	for range 20000 {
		s.tick(2 * time.Second)
		if s.idle() {
			p := s.state.Projects[home]
			equal(s.tb.(*testing.T), []int{p.Working, p.Parked, p.Deferred.Len(), len(p.LockNames()), p.OpenItems}, []int{0, 0, 0, 0, 0})
			return
		}
	}
	for _, run := range s.state.Runs {
		s.tb.Errorf("run %s never ended: %v", run.ID, fmt.Sprint(run.Standing()))
	}
	s.tb.Fatalf("work is left after healing")
}

func (s *simulation) idle() bool {
	for _, h := range s.state.Fleet {
		if h.Online && (len(h.Work) > 0 || h.Used != 0) {
			return false
		}
	}
	return len(s.state.Runs) == 0
}

// mayBeReserved picks out the hosts that an older crew has waited a minute for.
func (s *simulation) mayBeReserved(step *projections.Step) func(*projections.Host) bool {
	return func(h *projections.Host) bool {
		for line := range s.state.RoomQueues(h) {
			for crew := range line.After(0) {
				if crew.Crew != "" && crew.Order < step.Order && s.latest.Sub(crew.ReasonSince) >= time.Minute {
					return true
				}
			}
		}
		return false
	}
}
