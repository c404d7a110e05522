package decide_test

import (
	"fmt"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// simEvents are the schedules that webhooks, messages, pings and other schedules drive.
var simEvents = map[string]string{
	"hook":     `"trigger":{"kind":"webhook","verify":"token","secret":"S"},"queue_cap":3,"max_attempts":2,"retry_backoff_secs":5`,
	"messages": `"trigger":{"kind":"nats","url_secret":"S","stream":"S"},"on_overlap":"parallel"`,
	"watch":    `"trigger":{"kind":"interval","every_secs":60},"target":{"kind":"ping","grace_secs":30}`,
	"follower": `"trigger":{"kind":"after","schedule":"hook","on":"any"}`,
}

// eventSender sends each event again and again, as a sender does that hears no answer.
type eventSender struct {
	*simulation
	sent int
	// accepted are the runs of the events whose commit was acknowledged.
	accepted map[events.RunID]bool
}

func (s *simulation) newEventSender() *eventSender {
	s.send(s.round(func(e *decide.Engine) {
		for _, name := range []string{"hook", "messages", "watch", "follower"} {
			must(decide.Do(e, "ada", decide.CreateSchedule{Project: home, Draft: draft(name, simEvents[name])}))
		}
	}))
	return &eventSender{simulation: s, accepted: map[events.RunID]bool{}}
}

func (s *eventSender) takeTurn() {
	if !s.oneIn(15) {
		return
	}
	schedule := s.state.Projects[home].Schedule(pick[events.ScheduleName](s.simulation, "hook", "messages", "watch"))
	to := ref(string(schedule.Name))
	switch {
	case s.oneIn(8):
		s.step(pick(s.simulation, command(decide.PauseSchedule{ScheduleRef: to}), command(decide.ResumeSchedule{ScheduleRef: to}), command(decide.ResumeSchedule{ScheduleRef: to})))
	case schedule.IsMonitor():
		kind := pick(s.simulation, events.PingStart, events.PingSuccess, events.PingFail, events.PingLog)
		s.step(command(decide.ReceivePing{ScheduleRef: to, ID: schedule.ID, Ping: events.Ping{Kind: kind}}))
	default:
		s.sent++
		deliver := decide.Deliver{ScheduleRef: to, Trigger: schedule.Trigger}
		for range 1 + s.IntN(3) {
			deliver.Events = append(deliver.Events, s.someEvent(schedule.Trigger.Kind))
		}
		var answer decide.Delivered
		before := len(s.journal)
		s.step(func(e *decide.Engine) { answer, _ = decide.Do(e, "", deliver) })
		// A leader that died before its commit has answered nobody.
		if s.state.Leader.Since.Before(s.now) || len(s.journal) == before {
			for _, receipt := range answer.Receipts {
				s.accepted[receipt.Run] = true
			}
		}
	}
}

// someEvent is one of the latest few, so that many are repeats.
func (s *eventSender) someEvent(kind trigger.Kind) decide.Incoming {
	run := events.KeyedRunID(home, string(kind), fmt.Sprint(s.sent-s.IntN(6)))
	return decide.Incoming{
		Event: events.Delivery{Kind: kind}, Verdict: decide.Verdict{RuledOut: s.oneIn(10)},
		Key: &decide.Key{Run: run, Searched: s.state.Position.Seq, Found: s.finished[run] != nil},
	}
}

// checkNoneLost is for a healed simulation. The audit checks that none has two runs.
func (s *eventSender) checkNoneLost() {
	if len(s.accepted) == 0 {
		s.tb.Error("no event was accepted, which proves little")
	}
	for run := range s.accepted {
		if s.finished[run] == nil {
			s.tb.Errorf("the accepted event of run %s is lost", run)
		}
	}
}
