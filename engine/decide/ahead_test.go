package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events/hostproto"
)

const burstSize = 600

// burstWorld has schedules that are due each minute, and stands a second before 12:01.
func burstWorld(t *testing.T, size int) (*world, *machine) {
	w := newWorld(t)
	m := w.host("ash", `"max_workers":1000`)
	w.round(func(e *decide.Engine) {
		for i := range size {
			must(decide.Do(e, "ada", decide.CreateSchedule{Project: home, Draft: draft(fmt.Sprint("s", i), cron("* * * * *"))}))
		}
	})
	w.passTo("2027-01-04T12:00:59Z")
	w.forget()
	return w, m
}

// approach follows LookAhead as a node does, and stops short of the instant. It reports whether commands must wait.
func (w *world) approach(text string) bool {
	for {
		wake, ahead := w.engine.LookAhead(w.now)
		if !wake.Before(instant(text)) {
			return ahead
		}
		w.now = wake
		w.deliver(w.round(func(*decide.Engine) {}))
	}
}

func TestABurstIsDecidedAheadAsOfItsInstant(t *testing.T) {
	w, m := burstWorld(t, burstSize)
	due := instant("2027-01-04T12:01:00Z")
	equal(t, w.approach("2027-01-04T12:01:00Z"), true)
	equal(t, len(m.started), burstSize)
	equal(t, w.count("run.created at=12:01:00 due_at=12:01:00"), burstSize)
	if lead := due.Sub(m.last.Now); lead <= 0 || lead > hostproto.MaxLead {
		t.Errorf("the order tells the host that the burst is %s off", lead)
	}

	w.now = due
	_, ahead := w.engine.LookAhead(w.now)
	equal(t, ahead, false)
	w.pass(time.Second)
	w.saw("no run.created", "no run.skipped")
}

func TestARunThatEndsJustBeforeABurstIsNoOverlap(t *testing.T) {
	w, m := burstWorld(t, burstSize)
	w.trigger("s0")
	w.trigger("s1")
	w.forget()
	equal(t, w.approach("2027-01-04T12:01:00Z"), true)
	equal(t, w.count("run.created"), burstSize-2)
	m.exits(0)
	w.passTo("2027-01-04T12:01:00Z")
	w.saw("run.created schedule=s0", "run.skipped schedule=s1")
}

func TestANewLeaderDoesNotRepeatABurstThatWasDecidedAhead(t *testing.T) {
	w, m := burstWorld(t, burstSize)
	w.approach("2027-01-04T12:01:00Z")
	w.forget()
	w.restartAfter(time.Millisecond)
	w.pass(10 * time.Second)
	w.saw("no run.created", "no run.skipped")
	equal(t, len(m.started), burstSize)
}

func TestAClockSetBackEndsTheWaitForABurst(t *testing.T) {
	w, _ := burstWorld(t, burstSize)
	w.approach("2027-01-04T12:01:00Z")
	_, ahead := w.engine.LookAhead(w.now.Add(-time.Minute))
	equal(t, ahead, false)
}

func TestWhatIsNotDecidedAhead(t *testing.T) {
	for name, story := range map[string]struct {
		size int
		then func(*world, *machine)
	}{
		"a few fires": {10, func(*world, *machine) {}},
		"a fleet with a host that would not wait": {burstSize, func(_ *world, m *machine) {
			m.hasty = true
			m.send(hostproto.HostMessage{})
		}},
		"fires that are held": {burstSize, func(w *world, _ *machine) { do(w, decide.HoldFiring{Detail: "test"}) }},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := burstWorld(t, story.size)
			story.then(w, m)
			equal(t, w.approach("2027-01-04T12:01:00Z"), false)
			w.saw("no run.created")
		})
	}
}
