package hosttest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/projections"
)

// TestHostSchedulesConverge edits on both sides through partitions, lost, late and repeated messages, clock skew and
// crashes. Once the link heals both sides agree, every fire is in the journal once, and no tick has fired twice.
func TestHostSchedulesConverge(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			p := newPair(t, seed)
			for range 500 {
				p.misbehave()
				p.step()
			}
			p.heal()
			p.checkAgreement()
		})
	}
}

// pair is the real engine and a host's real ledger and link, under a fake clock and network.
type pair struct {
	*testing.T
	*rand.Rand
	now time.Time

	state   *projections.State
	engine  *decide.Engine
	journal []commit

	skew    time.Duration
	awake   time.Time
	boot    uint64
	disk    []ledger.Record
	synced  int
	ledger  *ledger.State
	spool   *uplink.Spool
	link    *uplink.Link
	running []events.DispatchID

	up              []*hostproto.HostMessage
	down            []*hostproto.HostOrder
	cutOff, healthy bool

	fired   map[events.RunID]bool
	deleted map[events.HostScheduleID]bool
}

type commit struct {
	at    time.Time
	lines [][]byte
}

func throughJSON[T any](value T) (copied T) {
	if err := events.Unmarshal(must(events.Marshal(value)), &copied); err != nil {
		panic(err)
	}
	return copied
}

func newPair(t *testing.T, seed uint64) *pair {
	p := &pair{
		T: t, Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC),
		spool: must(uplink.OpenSpool(t.TempDir())), fired: map[events.RunID]bool{}, deleted: map[events.HostScheduleID]bool{},
	}
	p.restartEngine()
	p.round(func() { must(decide.Do(p.engine, "ada", decide.JoinHost{ID: hostID})) })
	p.restartHost()
	return p
}

func (p *pair) record(decided []events.Event) {
	c := commit{at: p.now}
	for _, event := range decided {
		c.lines = append(c.lines, must(events.AppendLine(nil, event)))
	}
	p.journal = append(p.journal, c)
}

func (p *pair) replay(visit func(events.Event)) *projections.State {
	state := projections.New()
	for i, c := range p.journal {
		for _, line := range c.lines {
			event := must(events.Decode(line))
			visit(event)
			if state.Apply(c.at, event) != nil {
				p.Fatalf("%s does not apply", line)
			}
		}
		state.Committed(uint64(i+1), "", c.at)
	}
	return state
}

func (p *pair) restartEngine() {
	p.record(decide.Claim(p.replay(func(events.Event) {}), decide.Term{}, p.now))
	p.state = p.replay(func(events.Event) {})
	p.engine = decide.New(p.state, decide.Config{})
	p.round(p.engine.Lead)
}

func (p *pair) round(inputs func()) {
	p.now = p.now.Add(time.Millisecond)
	p.engine.Begin(p.now)
	inputs()
	batch := must(p.engine.End())
	if len(batch.Events) > 0 {
		p.record(batch.Events)
		p.state.Committed(uint64(len(p.journal)), "", p.now)
	}
	for _, order := range batch.Orders {
		p.down = append(p.down, throughJSON(&order.HostOrder))
	}
}

func (p *pair) hostNow() time.Time { return p.now.Add(p.skew) }

// restartHost is a power cut: what was not synced is lost, and sometimes the ledger had just been compacted.
func (p *pair) restartHost() {
	p.disk, p.ledger, p.running = p.disk[:p.synced], ledger.New(time.UTC), nil
	for _, record := range p.disk {
		p.ledger.Apply(record)
	}
	if p.IntN(2) == 0 {
		records, settled := p.ledger.Checkpoint()
		for _, entry := range settled {
			records = append(records, ledger.Record{Begun: entry})
		}
		p.disk, p.synced, p.ledger = throughJSON(records), len(records), ledger.New(time.UTC)
		for _, record := range p.disk {
			p.ledger.Apply(record)
		}
	}
	p.boot, p.awake = p.boot+1, p.hostNow()
	p.ledger.ClockWentBack(p.awake)
	p.link = uplink.New("ledger", p.boot, p.ledger, p.spool)
	p.link.Offer(events.Offer{MaxWorkers: 2, Directories: []string{"/srv"}, Profiles: []events.ProfileOffer{{Name: "a"}, {Name: "b"}, {Name: "c"}}})
	for _, entry := range slices.SortedFunc(p.ledger.Entries(), func(a, b *ledger.Entry) int { return a.At.Compare(b.At) }) {
		p.ledger.End(entry.ID, &hostproto.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Interrupted}})
	}
}

func (p *pair) commit() {
	records := p.ledger.TakeRecords()
	p.disk = append(p.disk, throughJSON(records)...)
	if slices.ContainsFunc(records, func(r ledger.Record) bool { return r.Acknowledged == 0 }) {
		p.synced = len(p.disk)
	}
}

func pick[T any](p *pair, from ...T) T { return from[p.IntN(len(from))] }

func (p *pair) misbehave() {
	profile, cron, enabled := pick[events.ProfileName](p, "a", "b", "c"), pick(p, "* * * * *", "*/2 * * * *"), p.IntN(4) > 0
	// Ids are taken from either side, so some edits are of a schedule that the other has deleted or not heard of.
	id := pick(p, append(slices.Sorted(maps.Keys(p.state.Hosts[hostID].Schedules)), "", "")...)
	ref := decide.HostScheduleRef{Host: hostID, ID: id}
	switch p.IntN(60) {
	case 0, 1, 2:
		p.round(func() {
			_, _ = decide.Do(p.engine, "ada", decide.SaveHostSchedule{HostScheduleRef: ref, Profile: &profile, Cron: &cron, Dir: new("/srv"), Enabled: &enabled})
		})
	case 3:
		p.round(func() {
			if _, err := decide.Do(p.engine, "ada", decide.DeleteHostSchedule{HostScheduleRef: ref}); err == nil {
				p.deleted[id] = true
			}
		})
	case 4, 5:
		p.round(func() { _, _ = decide.Do(p.engine, "ada", decide.RunHostSchedule{HostScheduleRef: ref}) })
	case 6, 7, 8, 9:
		spec := events.HostScheduleSpec{ID: id, Profile: profile, Cron: cron, Dir: "/srv", Enabled: enabled, Deleted: p.IntN(5) == 0}
		if p.ledger.Schedule(id) == nil {
			spec.ID, spec.Deleted = events.HostScheduleID(fmt.Sprint("s", p.Uint32())), false
		}
		p.ledger.Edit(spec, p.hostNow())
		p.deleted[spec.ID] = p.deleted[spec.ID] || spec.Deleted
		p.commit()
	case 10, 11:
		p.cutOff = !p.cutOff
	case 12:
		p.restartHost()
	case 13:
		p.restartEngine()
	case 14:
		p.skew = time.Duration(p.IntN(600)-300) * time.Second
		p.ledger.ClockWentBack(p.hostNow())
		p.awake = p.hostNow()
	}
}

// deliver takes messages from the network, which unless it is healthy drops, repeats and reorders them.
func deliver[T any](p *pair, queue *[]T, to func(T)) {
	waiting := *queue
	*queue = nil
	for _, message := range waiting {
		switch fate := p.IntN(10); {
		case p.healthy:
			to(message)
		case p.cutOff || fate == 0:
		case fate < 3:
			*queue = append(*queue, message)
		default:
			to(message)
			if fate == 3 {
				*queue = append(*queue, message)
			}
		}
	}
}

func (p *pair) step() {
	p.now = p.now.Add(time.Duration(p.IntN(3000)) * time.Millisecond)
	for _, firing := range p.ledger.Due(p.hostNow(), p.awake) {
		p.fire(firing)
	}
	deliver(p, &p.down, func(order *hostproto.HostOrder) {
		if order.Boot == p.boot && order.Rejected == "" {
			p.link.Heard(order, p.now)
		}
		p.ledger.Learn(order, order.Now.Sub(p.hostNow()))
		for _, id := range order.Unfinished {
			p.ledger.ReportIfEnded(id)
		}
		for _, synced := range order.Schedules {
			p.ledger.Merge(synced, p.hostNow())
		}
		for _, request := range order.RunNow {
			p.fire(ledger.Firing{ID: request.ID, Request: request.Request, Deadline: request.Deadline})
		}
	})
	if len(p.running) > 0 && (p.healthy || p.IntN(6) == 0) {
		p.ledger.End(p.running[0], &hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded}})
		p.running = p.running[1:]
	}
	p.commit()
	if message := p.link.Next(p.now, false); message != nil {
		p.up = append(p.up, throughJSON(message))
	}
	p.round(func() { deliver(p, &p.up, func(message *hostproto.HostMessage) { p.engine.Hear(hostID, message) }) })
}

func (p *pair) fire(firing ledger.Firing) {
	schedule := p.ledger.Schedule(firing.ID)
	if schedule == nil {
		return
	}
	fire := p.ledger.Fire(hostID, firing, ledger.Plan{Members: []ledger.Member{{Profile: schedule.Spec.Profile}}, MaxWorkers: 2}, "", p.hostNow())
	p.commit()
	if fire == nil {
		return
	}
	run := ledger.FireRun(hostID, fire)
	if p.fired[run] {
		p.Fatalf("%+v starts twice", firing)
	}
	p.fired[run], p.running = true, append(p.running, ledger.FireDispatch(hostID, fire))
}

func (p *pair) heal() {
	p.healthy = true
	for quiet, steps := 0, 0; quiet < 5; steps++ {
		p.step()
		quiet++
		if !p.link.Idle() || len(p.running) > 0 {
			quiet = 0
		}
		if steps > 500 {
			p.Fatal("the link never falls quiet")
		}
	}
}

func (p *pair) checkAgreement() {
	recorded := map[events.RunID]int{}
	host := p.replay(func(event events.Event) {
		if fired, ok := event.(*events.HostScheduleFired); ok {
			recorded[fired.Run]++
		}
	}).Hosts[hostID]
	for run := range p.fired {
		if recorded[run] != 1 || p.state.Runs[run] != nil {
			p.Errorf("run %s is recorded %d times; still going: %v", run, recorded[run], p.state.Runs[run] != nil)
		}
	}
	for _, held := range p.ledger.Schedules() {
		if host.Schedules[held.Spec.ID] == nil {
			p.Errorf("the server lacks %+v", held.Spec)
		}
	}
	for id, served := range host.Schedules {
		if held := p.ledger.Schedule(id); held == nil || held.Spec != served.Spec || !served.Heard || served.Spec.Deleted != p.deleted[id] {
			p.Errorf("the server has %+v and the host %+v; deleted: %v", served, held, p.deleted[id])
		}
	}
	if len(p.fired) == 0 || len(host.Schedules) == 0 {
		p.Error("nothing happened")
	}
}
