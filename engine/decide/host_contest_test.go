package decide_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

func TestASecondDaemonUnderOneIDNeedsYou(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "")
	expect := func(when string, want bool) {
		t.Helper()
		needs := w.state.NeedsYou(w.now, func(events.ProjectName) bool { return true })
		if slices.ContainsFunc(needs, func(n events.Need) bool { return n.Kind == projections.NeedHostContested }) != want {
			t.Errorf("%s, the needs are %v", when, needs)
		}
	}
	second := func() { (&machine{w: w, id: "ash", ledger: "second", boot: 1}).send(hostproto.HostMessage{}) }
	second()
	second()
	expect("while it may be the first, restarted with an empty disk", false)
	w.pass(2 * hostproto.HeartbeatEvery)
	second()
	expect("once both have spoken in turn", true)
	w.restartAfter(time.Second)
	for range 5 {
		w.pass(20 * time.Second)
		expect("while it keeps trying", true)
		second()
	}
	w.pass(time.Minute)
	expect("after it has stopped", false)
}
