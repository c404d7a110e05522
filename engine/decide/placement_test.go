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

const (
	checkout  = `"repos":[{"name":"acme/api","checked_out":true}]`
	attached  = `"repos":[{"name":"acme/api"}]`
	clonable  = `"repos":[{"name":"acme/api","on_demand":true}]`
	noProfile = `"profiles":[]`
	build     = `{"id":"build","profile":"job","repo":"acme/api"}`
	job       = `{"id":"a","profile":"job"}`
)

// sandbox creates one, with acme/api attached, whose launches a host named "forge" takes.
func (w *world) sandbox(id events.HostID, fields string) (box, forge *machine) {
	w.t.Helper()
	forge = w.hosts["forge"]
	if forge == nil {
		forge = w.host("forge", `"profiles":[{"name":"launch"}]`)
		forge.result = exited(0)
	}
	do(w, decide.SaveSandbox{Spec: parse[events.SandboxSpec](`{"id":"` + string(id) + `","launcher":"launch","repos":["acme/api"]` + fields + `}`)})
	return w.machine(id, checkout), forge
}

const maintenanceNow = `,"maintenance":[{"cron":"0 12 * * *","duration_secs":1800}]`

// fleets make each reason the only one, closest to working first.
var fleets = []struct {
	reason events.Reason
	// retryAt is when the step is checked again; with none it is skipped.
	retryAt string
	arrange func(*world)
}{
	{events.Draining, "12:02:00", func(w *world) { box, _ := w.sandbox("updating", maintenanceNow); box.boots() }},
	{events.Launching, "12:03:00", func(w *world) { w.sandbox("starting", "") }},
	{events.RepoNotCloned, "12:05:00", func(w *world) { w.host("bare", attached) }},
	{events.FailedRelaunching, "12:03:00", func(w *world) { box, _ := w.sandbox("crashed", ""); box.boots().leaves() }},
	{events.ProfileNotOffered, "", func(w *world) { w.host("old", checkout+","+noProfile) }},
	{events.StoppedByUser, "12:10:00", func(w *world) {
		box, _ := w.sandbox("stopped", "")
		box.boots().offers(noProfile)
		do(w, decide.StopSandbox{ID: "stopped"})
		box.leaves()
	}},
	{events.HostIsOffline, "12:10:00", func(w *world) { w.host("laptop", checkout+","+noProfile).leaves() }},
	{events.RepoNotAttached, "", func(w *world) { w.host("other", "") }},
	{events.NoMachine, "", func(*world) {}},
}

func TestClosestReasonDecides(t *testing.T) {
	for i, closest := range fleets {
		t.Run(string(closest.reason), func(t *testing.T) {
			w := newWorld(t)
			for _, fleet := range fleets[i:] {
				fleet.arrange(w)
			}
			w.forget()
			run := w.start(build)
			if closest.retryAt == "" {
				w.is(run, "skipped done "+string(closest.reason))
				return
			}
			w.catchUpOnEvents()
			want := fmt.Sprintf("crew.waiting step=build reason=%s retry_at=%s", closest.reason, closest.retryAt)
			if !matches(w.unread[2], want) {
				t.Fatalf("got %v, want %s", w.unread[2], want)
			}
			step := w.run(run).Steps[0]
			card := w.run(run).Card(step)
			equal(t, []any{card.Status, card.Wait.Reason}, []any{events.CardWaiting, step.Wait.Reason})
		})
	}
}

func TestIdleHostTakesTheStepAtOnce(t *testing.T) {
	w := newWorld(t)
	for _, fleet := range fleets {
		fleet.arrange(w)
	}
	cloner := w.host("cloner", clonable)
	w.is(w.start(build), "running running")
	ash := w.host("ash", checkout)
	w.start(build)
	w.start(build)
	equal(t, []int{len(cloner.started), len(ash.started)}, []int{1, 2})
}

func TestWaitIsRecheckedAndEndsWhenTheHostReturns(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", checkout).leaves()
	w.host("old", checkout+","+noProfile) // closer by the table, but a reboot must skip nothing
	run := w.start(build)
	w.needs(projections.NeedHostOffline, projections.NeedStepWaiting)
	w.pass(25 * time.Minute)
	w.saw("crew.waiting reason=host_offline retry_at=12:10:00 hosts_total=2", "crew.waiting retry_at=12:20:00", "crew.waiting retry_at=12:30:00")
	ash.boots()
	w.saw("step.dispatched host=ash at=12:25:00")
	w.is(run, "running running")
}

func TestStepWithoutARepoGoesByTheProfile(t *testing.T) {
	w := newWorld(t)
	w.host("never", noProfile).leaves()
	w.is(w.start(job), "skipped done no_machine")
	w.host("old", noProfile)
	w.is(w.start(job), "skipped done profile_not_offered")
	w.needs(projections.NeedHostOffline, projections.NeedStepUnplaced)
	w.host("ash", "").leaves()
	w.is(w.start(job), "running waiting host_offline")
}

func TestUnclonedRepoIsSkippedAfterHalfAnHour(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", attached)
	run := w.start(build + `,{"id":"after","needs":["build"],"profile":"job"}`)
	w.pass(30 * time.Minute)
	w.saw("step.finished status=skipped reason=repo_not_cloned at=12:30:00", "step.finished step=after reason=needs_skipped")
	w.is(run, "skipped done repo_not_cloned")
	w.needs(projections.NeedStepUnplaced)
	run = w.start(build)
	ash.offers(checkout)
	w.is(run, "running running")
}

func TestRunOnAndItsFallback(t *testing.T) {
	w := newWorld(t)
	w.host("eu1", `"labels":{"zone":"eu"},"max_workers":50`)
	w.host("us1", `"labels":{"zone":"us"},"max_workers":50,`+checkout)
	box, _ := w.sandbox("box", "")
	box.boots()
	for fields, want := range map[string]string{
		`"runOn":"label:zone=eu"`:                                     "eu1",
		`"runOn":"host:us1"`:                                          "us1",
		`"runOn":"sandbox"`:                                           "box",
		`"runOn":"own","repo":"acme/api"`:                             "us1",
		`"runOn":"host:gone"`:                                         "skipped done no_machine",
		`"runOn":"host:gone","runOnFallback":"none"`:                  "failed done no_host:a",
		`"runOn":"host:eu1","repo":"acme/api"`:                        "skipped done repo_not_attached",
		`"runOn":"host:eu1","repo":"acme/api","runOnFallback":"none"`: "failed done no_host:a",
		`"runOn":"label:zone=mars","runOnFallback":"any"`:             "running running",
	} {
		run := w.start(`{"id":"a","profile":"job",` + fields + `}`)
		if w.hosts[events.HostID(want)] != nil {
			equal(t, w.run(run).Steps[0].Host, events.HostID(want))
		} else {
			w.is(run, want)
		}
	}
}

func TestHostServesOnlyItsProjects(t *testing.T) {
	w := newWorld(t)
	do(w, decide.JoinHost{ID: "everywhere", AllProjects: true})
	do(w, decide.CreateProject{Name: "other"})
	w.host("ash", `"projects":["default","other"]`)
	run := decide.RunTarget{Project: "other", Target: events.Target{Kind: events.TargetProfile, Name: "job"}}
	w.is(do(w, run), "skipped done no_machine")
	everywhere := w.machine("everywhere", `"projects":["default"]`).boots()
	w.is(do(w, run), "skipped done no_machine")
	everywhere.offers(`"projects":[]`)
	w.is(do(w, run), "running running")
}

func TestFullHostDelaysWithoutSpendingAnAttempt(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"max_workers":1`)
	w.configure(`{"autonomy":{"parked_concurrency":1}}`)
	runs := []events.RunID{w.start(job), w.start(job), w.start(job), w.start(job)}
	w.is(runs[3], "running waiting deferred:capacity")
	// A restart of the host does not turn its backlog into parked runs.
	ash.leaves().boots()
	for _, run := range runs {
		equal(t, []any{ash.working[0].Work.Run, ash.working[0].Work.Attempt}, []any{run, 1})
		ash.exits(0)
	}
}

func TestRefusingHostIsAskedAgainAfterTenMinutes(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	ash.refusing = events.RefusedCap
	run := w.start(job)
	w.saw("step.dispatched dispatch_id~/a/1/1", "step.refused", "crew.waiting reason=deferred:capacity retry_at=12:10:00")
	w.pass(10 * time.Minute)
	w.saw("step.dispatched dispatch_id~/a/1/2 at=12:10:00")
	w.pass(6 * time.Hour)
	w.is(run, "failed done capacity_timeout")
	equal(t, w.run(run).FinishedAt, instant("2027-01-04T18:00:00Z"))
}

func TestRefusedDispatchMovesToAnotherHost(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "").refusing = events.RefusedCap
	w.host("birch", "").result = exited(0)
	for range 4 {
		w.is(w.start(job), "succeeded done")
	}
}

func TestNoHostTimeoutEndsTheRun(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "").leaves()
	run, impatient := w.start(job+`,{"id":"b","needs":["a"],"profile":"job"}`), w.start(`{"id":"a","profile":"job","max_wait_secs":60}`)
	w.pass(time.Minute)
	w.is(impatient, "failed done no_host_timeout")
	w.pass(6*time.Hour - time.Minute - time.Second)
	w.is(run, "running waiting host_offline")
	w.pass(time.Second)
	w.is(run, "failed done no_host_timeout")
	run = w.start(job)
	w.configure(`{"autonomy":{"no_host_ttl_hours":0.01}}`)
	w.pass(36 * time.Second)
	w.is(run, "failed done no_host_timeout")
}

func TestOneRunPastParkedConcurrencyEndsAtOnce(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "").leaves()
	for range 50 {
		w.is(w.start(job+`,{"id":"b","profile":"job"}`), "running waiting host_offline")
	}
	w.is(w.start(job), "failed done no_host_timeout")
}

func TestRestartDoesNotParkABurst(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	for i := range 60 {
		w.create(fmt.Sprint("s", i), once("2027-01-04T12:30:00Z"))
	}
	ash.up = false
	w.restartAfter(time.Hour)
	w.pass(5 * time.Second)
	ash.up = true
	w.pass(hostproto.HeartbeatEvery)
	equal(t, w.count("run.finished status=succeeded"), 60)
}

func TestConcurrencyCountsWorkAndCapacityWaitsOnly(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"max_workers":1`)
	laptop := w.host("laptop", `"profiles":[{"name":"away"}]`).leaves()
	w.configure(`{"autonomy":{"concurrency":2}}`)
	parked := w.start(`{"id":"a","profile":"away"}`)
	w.start(job + `,{"id":"b","needs":["a"],"profile":"job"}`)
	forRoom, third := w.start(job), w.start(job)
	w.is(forRoom, "running waiting deferred:capacity")
	w.is(third, "running queued concurrency")
	laptop.boots()
	w.is(parked, "running queued concurrency")
	ash.exits(0) // the run keeps its slot, and its turn, between steps
	equal(t, ash.steps(), []events.StepID{"a", "b"})
	ash.exits(0)
	w.is(parked, "running running")
	w.is(third, "running queued concurrency")
	w.configure(`{"autonomy":{"concurrency":0}}`)
	w.is(third, "running waiting deferred:capacity")
}

func TestLoadSpreadsOverAbleHosts(t *testing.T) {
	w := newWorld(t)
	hosts := []*machine{w.host("a", ""), w.host("b", ""), w.host("c", `"max_workers":8`)}
	for range 8 {
		w.start(job)
	}
	equal(t, []int{len(hosts[0].working), len(hosts[1].working), len(hosts[2].working)}, []int{2, 2, 4})
}

func TestEventListsTwelveHostsClosestFirst(t *testing.T) {
	w := newWorld(t)
	for i := range 14 {
		w.host(events.HostID(fmt.Sprint("h", i)), "")
	}
	w.host("zed", checkout).leaves()
	wait := w.run(w.start(build)).Steps[0].Wait
	equal(t, []any{len(wait.Hosts), wait.HostsTotal, wait.Hosts[0].Host, wait.Hosts[1].State}, []any{12, 15, "zed", "no_repo"})
}

func TestEligibilityHasSixStates(t *testing.T) {
	w := newWorld(t)
	w.host("busy", checkout+`,"max_workers":1`)
	w.start(build)
	w.host("idle", checkout)
	w.host("cloner", clonable)
	w.host("bare", "")
	w.host("old", checkout+","+noProfile)
	w.host("away", checkout).leaves()
	var got []string
	for _, v := range w.state.Survey(projections.Demand{Kind: events.WorkProfile, Name: "job", Repo: "acme/api"}).Explain(w.now, 100).Hosts {
		got = append(got, string(v.State)+": "+v.Sentence)
	}
	equal(t, got, []string{
		"ready: idle is ready, with 0 of 4 workers busy",
		"can_clone: cloner will clone acme/api first",
		"full: busy is full: 1 of 1 workers are busy",
		"offline: away has been offline since 2027-01-04 12:00:00 UTC",
		"no_profile: old does not offer profile job",
		"no_repo: bare does not have the repository acme/api",
	})
}

func TestDrainedHostFinishesAndTakesNoMore(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	going := w.start(job)
	do(w, decide.DrainHost{ID: "ash", Drained: true})
	next := w.start(job)
	ash.exits(0)
	w.is(going, "succeeded done")
	w.is(next, "running waiting draining")
	do(w, decide.DrainHost{ID: "ash"})
	refused(w, decide.RemoveHost{ID: "ash"}, events.Conflict, string(next))
	do(w, decide.RemoveHost{ID: "ash", Force: true})
	w.is(next, "failed done host_lost")
}

func TestMaintenanceEndsAndTheStepRuns(t *testing.T) {
	w := newWorld(t)
	box, _ := w.sandbox("box", maintenanceNow)
	box.boots()
	w.forget()
	w.start(build)
	w.pass(time.Hour)
	w.saw("step.dispatched host=box at=12:30:00")
}

func TestDeadSandboxIsRelaunchedForAStep(t *testing.T) {
	w := newWorld(t)
	box, forge := w.sandbox("box", "")
	box.boots().fallsSilent()
	w.needs(projections.NeedSandboxFailed)
	w.forget()
	run := w.start(build)
	w.saw("crew.waiting reason=failed_relaunching", "sandbox.launching", "crew.waiting reason=launching")
	if first, second := forge.started[0].Launch, forge.started[1].Launch; first.ID == second.ID || second.Sandbox != "box" {
		t.Fatalf("the launches are %+v and %+v", first, second)
	}
	box.ledger = "second"
	box.boots()
	w.is(run, "running running")
}

func TestAtMostSixRelaunchesAnHour(t *testing.T) {
	w := newWorld(t)
	box, forge := w.sandbox("box", "")
	forge.result = exited(1)
	box.boots().leaves()
	w.forget()
	w.start(build)
	w.pass(time.Hour)
	equal(t, w.count("sandbox.launching"), 6)
	w.pass(time.Hour)
	equal(t, w.count("sandbox.launching"), 6)
}

func TestLaunchThatNeverConnectsFails(t *testing.T) {
	w := newWorld(t)
	w.sandbox("box", "")
	w.pass(20 * time.Minute)
	w.saw("sandbox.failed message~connect")
}

func TestStoppedSandboxIsNeverWoken(t *testing.T) {
	w := newWorld(t)
	box, _ := w.sandbox("box", "")
	box.boots()
	do(w, decide.StopSandbox{ID: "box"})
	equal(t, box.last.Shutdown, true)
	box.leaves()
	w.forget()
	run := w.start(build)
	w.pass(15 * time.Minute)
	w.saw("crew.waiting reason=stopped_by_user message~ada", "crew.waiting", "no sandbox.launching", "no alert.raised")
	do(w, decide.StartSandbox{ID: "box"})
	w.is(run, "running waiting launching")
	box.boots()
	w.is(run, "running running")
}

func TestAWaitForRoomSaysWhenItsHostHasGone(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"max_workers":1`)
	w.start(`{"id":"a","profile":"job"},{"id":"b","profile":"job"},{"id":"c","profile":"job"}`)
	w.saw("crew.waiting step=b message~full", "crew.waiting step=c message~full")
	ash.fallsSilent()
	w.saw("crew.waiting step=b reason=deferred:capacity message~offline retry_at=12:10:00", "crew.waiting step=c message~offline")
	ash.up = true
	ash.offers("")
	w.saw("crew.waiting step=b message~full", "crew.waiting step=c message~full")
	w.pass(time.Minute)
	w.saw("no crew.waiting")
}

const offersACrew = `"max_workers":2,"crews":[{"name":"pair","workers":2}]`

func TestSmallStepsPassACrewForAMinuteOnly(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", offersACrew)
	w.start(`{"id":"a","profile":"job"}`)
	w.start(`{"id":"crew","crew":"pair"}`)
	w.saw("crew.waiting step=crew message~crew")
	w.start(`{"id":"b","profile":"job"}`)
	w.pass(time.Minute)
	w.restartAfter(0)
	ash.offers("")
	ash.exits(0)
	w.forget()
	w.start(`{"id":"c","profile":"job"}`)
	w.saw("crew.waiting step=c reason=deferred:capacity message~older")
	ash.exits(0)
	ash.exits(0)
	equal(t, ash.steps(), []events.StepID{"a", "b", "crew", "c"})
}

func TestACrewReservesOneMoreHostAtEachRecheckAndFreesThemAll(t *testing.T) {
	w := newWorld(t)
	ash, elm := w.host("ash", offersACrew), w.host("elm", offersACrew)
	w.start(`{"id":"a","profile":"job"},{"id":"b","profile":"job"}`)
	crew := w.start(`{"id":"crew","crew":"pair"}`)
	w.pass(time.Minute)
	w.start(`{"id":"c","profile":"job","runOn":"host:elm"}`)
	elm.exits(0)
	w.start(`{"id":"d","profile":"job"}`)
	equal(t, []int{len(ash.working), len(elm.working)}, []int{1, 2})

	w.pass(10 * time.Minute)
	elm.exits(0)
	w.start(`{"id":"e","profile":"job"},{"id":"f","profile":"job"}`)
	equal(t, []int{len(ash.working), len(elm.working)}, []int{1, 1})
	w.cancel(crew)
	equal(t, []int{len(ash.working), len(elm.working)}, []int{2, 2})
}

func TestAcceptedDispatchIsNeitherStartedNorSentAgain(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	ash.deaf = true
	run := w.start(job)
	ash.reports(hostproto.Report{Dispatch: w.run(run).Steps[0].Dispatch, Accepted: true})
	ash.deaf = false
	w.pass(time.Minute)
	w.is(run, "running dispatched")
}
