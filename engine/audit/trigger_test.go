package audit

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const (
	webhook = `"trigger":{"kind":"webhook","verify":"github","secret":"KEY","if":"event.body.ref == 'main'"}`
	monitor = `"target":{"kind":"ping","grace_secs":600}`
)

func follows(name, on string) string {
	return `"trigger":{"kind":"after","schedule":"` + name + `","on":"` + on + `"}`
}

func (w *world) deliver(name, id string, verdict decide.Verdict) {
	s := w.state.Projects[home].Schedule(events.ScheduleName(name))
	in := decide.Incoming{Event: events.Delivery{Kind: s.Trigger.Kind, ID: id}, Verdict: verdict}
	if s.Trigger.Kind == trigger.NATS {
		in.Event.Subject, in.Event.Sequence = "orders.paid", 7
	} else {
		in.Key = &decide.Key{Run: events.KeyedRunID(home, name, id), Searched: w.last.Seq}
	}
	if answer := do(w, decide.Deliver{ScheduleRef: ref(name), Trigger: s.Trigger, Events: []decide.Incoming{in}}); answer.Refusal != nil {
		w.t.Fatal(answer.Refusal)
	}
}

func (w *world) ping(name string, kind events.PingKind) {
	s := w.state.Projects[home].Schedule(events.ScheduleName(name))
	do(w, decide.ReceivePing{ScheduleRef: ref(name), ID: s.ID, Ping: events.Ping{Kind: kind}})
}

func triggeredWorld(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	w.create("deploy", webhook, profile("broken"), `"max_attempts":2`)
	w.create("page", follows("deploy", "failure"))
	w.create("dump", monitor)
	w.deliver("deploy", "first", decide.Verdict{})
	w.until("00:40")
	w.deliver("deploy", "second", decide.Verdict{RuledOut: true})
	w.until("01:01")
	w.ping("dump", events.PingSuccess)
	w.until("02:30")
	return w
}

func TestVerifyFindsEachBrokenPromiseOfTriggersAndMonitors(t *testing.T) {
	w := triggeredWorld(t)
	created, finished, pinged := find[*events.RunCreated], find[*events.RunFinished], find[*events.PingReceived]
	edit := func(f *forged, name events.ScheduleName) *events.ScheduleSpec {
		return &find[*events.ScheduleCreated](f, name, 0).Spec
	}
	findsForgeries(t, w, []forgery{
		{check.NeverTwice, "a second time for one event", func(f *forged) {
			first := created(f, "deploy", 0)
			find[*events.RunSkipped](f, "deploy", 0).Run = first.Run
		}},
		{check.NeverTwice, "a second time for one event", func(f *forged) { first := created(f, "page", 0); e := finished(f, "page", 0); f.put(e, e, first) }},
		{check.OnlyWhenDue, "has no event of the kind", func(f *forged) { created(f, "deploy", 0).Event = nil }},
		{check.OnlyWhenDue, "while it was paused", func(f *forged) { edit(f, "deploy").Enabled = false; created(f, "deploy", 0) }},
		{check.Coherent, "does not have the event", func(f *forged) { created(f, "deploy", 1).Event = nil }},

		{check.Accounted, "neither a run nor a reason", func(f *forged) { f.dropRun(created(f, "page", 0).Run) }},
		{check.OnlyWhenDue, "has not just ended its last attempt in success", func(f *forged) { edit(f, "page").Trigger.On = trigger.OnSuccess; created(f, "page", 0) }},
		{check.OnlyWhenDue, "has not just ended its last attempt", func(f *forged) { early := created(f, "page", 0); e := finished(f, "deploy", 0); f.put(e, e, early) }},
		{check.Coherent, "does not keep its due time", func(f *forged) { created(f, "page", 0).DueAt = monday("00:31") }},

		{check.OnlyWhenDue, "before 2027-01-04T02:10:00Z", func(f *forged) { created(f, "dump", 1); f.at.At = f.at.At.Add(-time.Second) }},
		{check.OnlyWhenDue, "settles the occurrence due at 2027-01-04T02:00:00Z", func(f *forged) { pinged(f, "dump", 0).Settled = monday("02:00") }},
		{check.NeverTwice, "is settled again", func(f *forged) { e := pinged(f, "dump", 0); f.put(e, e, e) }},
		{check.Accounted, "the calendar gives 2027-01-04T02:00:00Z", func(f *forged) { pinged(f, "dump", 0).NextDue = monday("03:00") }},
		{check.Coherent, "no ping said so", func(f *forged) { pinged(f, "dump", 0).Kind = events.PingFail }},
		{check.Coherent, "the server was down", func(f *forged) {
			e := created(f, "dump", 1)
			f.put(e, &events.LeaderElected{Node: "ash", Rules: 1, LastAlive: monday("02:01")}, e)
		}},
	})
}

func TestTriggersAndMonitorsAreVerifiedFromASnapshotAndLeftOutOfAForecast(t *testing.T) {
	w := triggeredWorld(t)
	w.deliver("deploy", "third", decide.Verdict{})
	w.ping("dump", events.PingStart)
	w.create("hourly")
	forecast := must(w.Forecast(w.ctx, home, wire.ForecastQuery{}))
	if slices.ContainsFunc(forecast.Fires, func(f wire.ComingFire) bool { return f.Name != "hourly" }) || forecast.Total != 24 || len(forecast.Warnings) > 0 {
		t.Errorf("the forecast is %s", indented(forecast))
	}
	w.trim()
	w.ping("dump", events.PingSuccess)
	w.until("04:30")
	if v := must(w.Verify(w.ctx, wire.VerifyQuery{})); !v.OK || v.Dispatches != 4 {
		t.Errorf("it gives %+v", v)
	}
}

func (w *world) setSecret(name events.SecretName) {
	do(w, decide.ChangeSecrets{Project: home, From: w.state.Projects[home].Secrets.Revision, Name: name, Bundle: "first"})
}

func TestSecretsAreVerifiedForecastAndDiffed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	w.create("hourly", `"secrets":["TOKEN"]`)
	warnings := func() string { return indented(must(w.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 3600})).Warnings) }
	if got := warnings(); !strings.Contains(got, "has no secret TOKEN") {
		t.Errorf("without the secret, the forecast says %s", got)
	}
	w.until("00:40")
	w.setSecret("TOKEN")
	if got := warnings(); got != "[]" {
		t.Errorf("with it, the forecast says %s", got)
	}
	if got := indented(must(w.Diff(w.ctx, home, wire.DiffQuery{ToAt: monday("00:35")}))); !strings.Contains(got, "TOKEN") {
		t.Errorf("the diff is %s", got)
	}
	w.until("01:01")
	deleted := &events.SecretDeleted{About: events.About{Project: home}, Name: "TOKEN"}
	findsForgeries(t, w, []forgery{
		{check.Coherent, "one of its secrets is not set", func(f *forged) { e := findDispatch(f); f.put(e, deleted, e) }},
		{check.Coherent, "there is no secret", func(f *forged) { e := findDispatch(f); f.put(e, e, deleted, deleted) }},
	})
}
