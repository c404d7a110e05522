package audit

import (
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

func TestVerifyFindsMisusedCredentials(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	token := func(project events.ProjectName, name events.Actor, secs *int) events.TokenID {
		return do(w, decide.CreateToken{Project: project, Name: name, Role: events.RoleAdmin, Hash: events.HashToken(events.NewTokenSecret()), ExpiresInSecs: secs}).ID
	}
	do(w, decide.CreateProject{Name: "shop"})
	live := token(home, "live", nil)
	token(home, "brief", new(60))
	token("shop", "shared", nil)
	for _, name := range []events.Actor{"revoked", "shared", "admin"} {
		do(w, decide.RevokeToken{ID: token(home, name, nil)})
	}
	var session events.TokenID
	w.round(func(e *decide.Engine) {
		session = must(decide.Do(e, "user:bo", decide.StartSession{Subject: "bo", Hash: events.HashToken("bo")})).ID
		must(decide.Do(e, "user:bo", decide.EndSession{ID: session}))
	})
	w.until("01:00")
	w.create("soon", cron("0 9 * * *"))
	w.until("02:00")
	w.create("late", cron("0 9 * * *"))

	by := func(schedule events.ScheduleName, name events.Actor) func(*forged) {
		return func(f *forged) { find[*events.ScheduleCreated](f, schedule, 0).By = name }
	}
	late := func(event events.Event) func(*forged) {
		return func(f *forged) { e := find[*events.ScheduleCreated](f, "late", 0); f.put(e, e, event) }
	}
	namesake := late(&events.TokenCreated{About: events.About{Project: home}, ID: "another", Name: "LIVE"})
	findsForgeries(t, w, []forgery{
		{check.Credentials, "revoked acts, though", by("late", "revoked")},
		{check.Credentials, "ended at 2027-01-04T00:31:00Z", by("late", "brief")},
		{check.Credentials, "user:bo acts, though", by("late", "user:bo")},
		{check.Credentials, "takes the name", namesake},
		{check.Credentials, "issued twice", late(&events.TokenCreated{ID: live, Name: "another"})},
		{check.Credentials, "while it has a token", late(&events.ProjectDeleted{About: events.About{Project: "shop"}})},
		{check.Coherent, "there is no token", late(&events.TokenRevoked{ID: "another"})},
		{check.Coherent, "there is no session", late(&events.SessionConfirmed{ID: session})},
	})
	for name, plant := range map[string]func(*forged){
		"a request in flight":     by("soon", "revoked"),
		"another project's token": by("late", "shared"),
		"the first admin":         by("late", "admin"),
		"an earlier release": func(f *forged) {
			find[*events.LeaderElected](f, "", 0).Rules = 1
			namesake(f)
			by("late", "revoked")(f)
		},
	} {
		f := forge(w)
		plant(f)
		if v := verified(t, f.sealed()); !v.OK {
			t.Errorf("%s: %v", name, v.Violations)
		}
	}

	w.trim()
	do(w, decide.RevokeToken{ID: live})
	if v := verified(t, w.exported(wire.ExportQuery{})); !v.OK {
		t.Errorf("a token from before the snapshot: %v", v.Violations)
	}
}
