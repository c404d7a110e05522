package audit

import (
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

func (w *world) addCard(fields string) events.CardID {
	return do(w, decide.AddCard{Project: home, Spec: parse[events.CardSpec](`{"title":"Fix the build",` + fields + `}`), Searched: w.last.Seq}).ID
}

func (w *world) retryCard(id events.CardID) {
	do(w, decide.NewRetryCard(*must(w.view.Card(w.ctx, home, id)), w.last.Seq))
}

func TestVerifyFindsEachBrokenPromiseOfTheBoard(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	w.configure(`{"budget":{"daily_cards":10,"daily_cost":1}}`)
	w.addCard(`"profile":"broken","start":true,"max_attempts":2`)
	w.until("00:40")
	byHand := w.addCard(`"body":"by hand"`)
	do(w, decide.ClaimCard{Project: home})
	do(w, decide.ClaimCard{Project: home, Card: byHand, Renew: true})
	w.create("hourly")
	w.until("01:01")
	if v := verified(t, forge(w).sealed()); !v.OK {
		t.Fatal(v.Violations)
	}
	added, claimed, started := find[*events.CardAdded], find[*events.CardClaimed], find[*events.RunCreated]
	beforeStart := func(event events.Event) func(*forged) {
		return func(f *forged) { e := started(f, "", 0); f.put(e, event, e) }
	}
	project := events.About{Project: home}
	findsForgeries(t, w, []forgery{
		{check.NeverTwice, "is there already", func(f *forged) { e := added(f, "", 0); f.put(e, e, e) }},
		{check.NeverTwice, "while ana holds it", func(f *forged) { claimed(f, "", 3).By = "bo" }},
		{check.NeverTwice, "holds it", func(f *forged) { e := claimed(f, "", 0); f.put(e, e, e) }},
		{check.NeverTwice, "by other work than it started", func(f *forged) { claimed(f, "", 0).Worker = events.Worker{} }},
		{check.NeverTwice, "past max_attempts", func(f *forged) { added(f, "", 0).MaxAttempts = 1; find[*events.CardReturned](f, "", 0) }},
		{check.NeverTwice, "is being worked on", func(f *forged) {
			e := started(f, "", 0)
			again := *e
			again.Run = "another"
			f.put(e, e, &again)
		}},
		{check.OnlyWhenDue, "neither a pause nor a hold", beforeStart(&events.ProjectPaused{About: project})},
		{check.OnlyWhenDue, "past the daily budget", beforeStart(&events.CostReported{About: project, Cost: 1, DayEnds: monday("23:00")})},
		{check.OnlyWhenDue, "past the daily budget", func(f *forged) {
			find[*events.ProjectConfigured](f, "", 0).Settings.Budget.DailyCards = 2
			claimed(f, "", 2)
		}},
		{check.Coherent, "there is no open card", func(f *forged) { e := find[*events.CardClosed](f, "", 0); f.put(e, e, e) }},
		{check.Coherent, "nobody holds it", func(f *forged) { e := find[*events.CardReturned](f, "", 0); f.put(e, e, e) }},
		{check.Coherent, "before its work on db1 has exited", func(f *forged) { find[*events.StepFinished](f, "hourly", 0).Dispatch = "" }},
		{check.Coherent, "its card failed", func(f *forged) {
			e := find[*events.StepFinished](f, "hourly", 0)
			f.put(e, &events.CardClosed{About: e.About, Card: events.StepCardID(e.Run, e.Step), Status: events.CardFailed}, e)
		}},
	})
}

func TestCardsAreVerifiedFromASnapshotAndCopedWithInAForecast(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 1)
	w.addCard(`"profile":"broken","start":true`)
	w.addCard(`"profile":"quick","start":true`)
	w.create("hourly")
	w.until("00:30:04")
	if forecast := must(w.Forecast(w.ctx, home, wire.ForecastQuery{})); forecast.Total != 24 || len(forecast.Warnings) > 0 {
		t.Errorf("the forecast is %s", indented(forecast))
	}
	w.trim()
	w.until("00:40")
	if v := must(w.Verify(w.ctx, wire.VerifyQuery{})); !v.OK || v.Dispatches != 2 {
		t.Errorf("it gives %+v", v)
	}
}

func TestAReplayAndADiffShowCardsAndTheBudget(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.configure(`{"budget":{"daily_cards":1}}`)
	first, second := w.addCard(`"body":"first"`), w.addCard(`"body":"second"`)
	w.until("00:35")
	do(w, decide.ClaimCard{Project: home})
	then := must(w.Replay(w.ctx, home, wire.ReplayQuery{Limit: 1}))
	if then.CardsTotal != 2 || len(then.Cards) != 1 || then.Cards[0].ID != second || then.OverBudget == "" {
		t.Errorf("it shows %s", indented(then))
	}
	changes := must(w.Diff(w.ctx, home, wire.DiffQuery{ToAt: monday("00:31")})).Changes
	if len(changes) != 2 || changes[0].Fields[0].Field != "over_budget" || changes[1].Name != string(first) {
		t.Errorf("the changes are %s", indented(changes))
	}
}
