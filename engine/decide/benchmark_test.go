package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// bench is an engine with no journal, so that benchmarks time decisions alone.
type bench struct {
	state  *projections.State
	engine *decide.Engine
	now    time.Time
	batch  uint64
}

func newBench(hosts, workersEach int) *bench {
	b := &bench{state: projections.New(), now: instant("2027-01-04T12:00:00Z")}
	b.engine = decide.New(b.state, decide.Config{})
	b.round(func(e *decide.Engine) {
		e.Lead()
		for i := range hosts {
			id := events.HostID(fmt.Sprint("h", i))
			must(decide.Do(e, "ada", decide.JoinHost{ID: id}))
			e.Hear(id, &hostproto.HostMessage{Ledger: "l", Boot: 1, Offer: &events.Offer{MaxWorkers: workersEach, Profiles: []events.ProfileOffer{{Name: "job"}}}})
		}
	})
	return b
}

func (b *bench) round(inputs func(*decide.Engine)) decide.Batch {
	b.now = b.now.Add(time.Nanosecond)
	b.engine.Begin(b.now)
	inputs(b.engine)
	batch := must(b.engine.End())
	b.state.Committed(b.state.Position.Seq+1, "", b.now)
	b.state.TakeFinished()
	return batch
}

func (b *bench) finish(e *decide.Engine, order decide.Order) {
	b.batch++
	message := &hostproto.HostMessage{Ledger: "l", Boot: 1, Batch: b.batch}
	for _, d := range order.Dispatches {
		message.Reports = append(message.Reports, hostproto.Report{Dispatch: d.ID, Ended: exited(0)})
	}
	e.Hear(order.Host, message)
}

var runJob = decide.RunTarget{Project: home, Target: events.Target{Kind: events.TargetProfile, Name: "job"}}

// crowded has 1,000 full hosts and 10,000 waiting steps, and returns an order for each host.
func crowded() (*bench, []decide.Order) {
	b := newBench(1000, 1)
	b.round(func(*decide.Engine) {})
	return b, b.round(func(e *decide.Engine) {
		for range 11000 {
			must(decide.Do(e, "ada", runJob))
		}
	}).Orders
}

// BenchmarkPlacement times a result that frees a slot, the placement of the
// oldest waiting step in it, and the look at the next. Refilling the line is not timed.
func BenchmarkPlacement(b *testing.B) {
	fleet, orders := crowded()
	for i := 0; b.Loop(); i++ {
		at := i % len(orders)
		orders[at] = fleet.round(func(e *decide.Engine) { fleet.finish(e, orders[at]) }).Orders[0]
		if at == len(orders)-1 {
			b.StopTimer()
			fleet.round(func(e *decide.Engine) {
				for range orders {
					must(decide.Do(e, "ada", runJob))
				}
			})
			b.StartTimer()
		}
	}
}

func BenchmarkEligibility(b *testing.B) {
	fleet, _ := crowded()
	for b.Loop() {
		fleet.state.Survey(projections.Demand{Kind: events.WorkProfile, Name: "job"}).Explain(fleet.now, 1000)
	}
}

// BenchmarkFire times a run from its timer to its result, with its events encoded.
func BenchmarkFire(b *testing.B) {
	const schedules = 10000
	fleet := newBench(1, schedules)
	fleet.round(func(e *decide.Engine) {
		each := draft("any", "")
		for i := range schedules {
			each.Name = events.ScheduleName(fmt.Sprint("s", i))
			must(decide.Do(e, "ada", decide.CreateSchedule{Project: home, Draft: each}))
		}
	})
	var orders []decide.Order
	var lines []byte
	b.ReportAllocs()
	b.ResetTimer()
	for fired := 0; fired < b.N; {
		if fleet.state.NextTimed().WakeAt().After(fleet.now) && len(fleet.state.Runs) == 0 {
			fleet.now = fleet.now.Add(time.Minute)
		}
		batch := fleet.round(func(e *decide.Engine) {
			for _, order := range orders {
				if len(order.Dispatches) > 0 {
					fleet.finish(e, order)
					fired += len(order.Dispatches)
				}
			}
		})
		orders, lines = batch.Orders, lines[:0]
		for _, event := range batch.Events {
			lines = must(events.AppendLine(lines, event))
		}
	}
}

// BenchmarkClaim claims and closes one of 100,000 open cards, which have 2,001 priorities and 100 profiles.
func BenchmarkClaim(t *testing.B) {
	b := newBench(1, 1)
	add := func(e *decide.Engine, i int) {
		spec := events.CardSpec{Title: "chore", Priority: i%2001 - 1000, Profile: events.ProfileName(fmt.Sprint("p", i%100))}
		must(decide.Do(e, "ada", decide.AddCard{Project: home, Spec: spec}))
	}
	b.round(func(e *decide.Engine) {
		for i := range 100_000 {
			add(e, i)
		}
	})
	for i := 0; t.Loop(); i++ {
		b.round(func(e *decide.Engine) {
			card := must(decide.Do(e, "ada", decide.ClaimCard{Project: home}))
			must(decide.Do(e, "ada", decide.CloseCard{Project: home, Card: card.ID, Status: events.CardDone}))
			add(e, i)
		})
	}
}
