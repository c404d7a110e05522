package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Each mix of policies is left to run, and must start just the runs that were foretold.
func TestComingFiresAreThoseThatHappen(t *testing.T) {
	policies := []string{
		`"jitter_secs":50`, `"max_runs_per_day":3`, `"blackouts":[{"cron":"*/6 * * * *","duration_secs":150}]`, `"end_at":"2027-01-05T00:01:30Z"`,
		`"max_attempts":2,"retry_backoff_secs":120`,
	}
	for _, overlap := range []string{"skip", "parallel", "replace"} {
		for mix := range 1 << len(policies) {
			fields := cron("* * * * *") + `,"on_overlap":"` + overlap + `"`
			for i, policy := range policies {
				if mix&(1<<i) != 0 {
					fields += "," + policy
				}
			}
			w := startWorld(t, "2027-01-04T23:50:30Z")
			ash := w.quick(1)
			w.create("job", fields)
			w.pass(decide.ComingFires(w.schedule("job"), 1)[0].At.Sub(w.now) + time.Second)
			ash.result = exited(0)
			s := w.schedule("job")
			foretold := decide.ComingFires(s, 6)
			equal(t, decide.FiresAfterSaving(s, s.Spec(), w.now, 6), foretold)
			for _, fire := range foretold {
				last := s.LastRun
				w.pass(max(0, fire.At.Sub(w.now)-time.Millisecond))
				if s.LastRun != last {
					t.Fatalf("%s: something fired before %+v", fields, fire)
				}
				w.pass(fire.At.Sub(w.now))
				if !s.LastFiredAt.Equal(fire.At) {
					t.Fatalf("%s: %+v did not happen", fields, fire)
				}
			}
		}
	}
}

func TestNeedsAreCountedBeyondThoseListed(t *testing.T) {
	w := newWorld(t)
	w.quick(1)
	counted := func() int {
		return events.CountNeeds(w.state.NeedsYou(w.now, func(events.ProjectName) bool { return true }))
	}
	for n := range 80 {
		w.create(fmt.Sprint("job-", 10+n), cron("1 12 * * *"))
	}
	w.pass(2 * time.Minute)
	for n := range 80 {
		equal(t, counted(), 80-n)
		do(w, decide.PauseSchedule{ScheduleRef: ref(fmt.Sprint("job-", 10+n))})
	}
	do(w, decide.ResumeSchedule{ScheduleRef: ref("job-10")})
	equal(t, counted(), 1)
}

func TestAWaitForADrainNeedsSomeoneAndOneForMaintenanceDoesNot(t *testing.T) {
	w := newWorld(t)
	box, _ := w.sandbox("box", maintenanceNow)
	box.boots()
	w.start(build)
	w.needs()
	do(w, decide.DrainHost{ID: "box", Drained: true})
	w.pass(2 * time.Minute)
	w.needs(projections.NeedStepWaiting)
}
