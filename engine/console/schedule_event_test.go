package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func TestTriggersAndMonitorsInABrowser(t *testing.T) {
	t.Parallel()
	b := openTab(startBrowser(t), newWorld(t))
	must(b.api.SaveScript(b.ctx, project, "ci/job", "true"))
	for _, fields := range []string{
		`"name":"hook","trigger":{"kind":"webhook","verify":"stripe","secret":"S","if":"event.body.a == \"<b>\" &&\n true"},"on_overlap":"skip","secrets":["A","B"]`,
		`"name":"paid","trigger":{"kind":"nats","url_secret":"U","stream":"ORDERS","subject":"orders.>"},"queue_cap":3`,
		`"name":"next","trigger":{"kind":"after","schedule":"hook","on":"failure"}`,
		`"name":"watch","trigger":{"kind":"interval","every_secs":3600},"target":{"kind":"ping","grace_secs":90}`,
	} {
		draft := events.ScheduleDraft{Inputs: events.EmptyObject}
		must(0, events.Unmarshal([]byte("{"+fields+"}"), &draft))
		if draft.Target.Kind == "" {
			draft.Target = script("ci/job")
		}
		saved := must(b.api.CreateSchedule(b.ctx, project, draft))
		b.open("schedules/" + string(draft.Name) + "/edit")
		b.see("aside", saved.Trigger.Words())
		b.press("main", "Save changes")
		b.told("Saved " + string(draft.Name))
		if diff := cmp.Diff(saved.Draft(), must(b.api.Schedule(b.ctx, project, draft.Name)).Draft()); diff != "" {
			t.Errorf("saving %s changed it:\n%s", draft.Name, diff)
		}
	}

	key := must(b.api.PingKey(b.ctx, project, "watch"))
	b.see("#url", key.URL)
	viewer := b.signedIn(b.token(events.RoleViewer).Secret)
	expectText(t, viewer.page("schedules/hook"), b.URL+"/hooks/default/hook")
	if strings.Contains(viewer.page("schedules/watch"), key.Key) {
		t.Error("a viewer is shown the key")
	}
	must(http.Post(key.URL+"/3", "text/plain", strings.NewReader("<b>disk full</b>"))).Body.Close()
	b.see("#runs", "Recent pings")
	b.see("#runs .name", "exit status 3")
	b.press("#url", "Replace key")
	b.press("#confirm", "Replace key")
	b.told("Replaced the key")
	b.open("runs/" + string(must(b.api.Runs(b.ctx, project, wire.RunQuery{})).Items[0].ID))
	b.see("#output", "<b>disk full</b>")
	b.see(".facts", "exit status 3")
	b.open("schedules/next")
	b.see("#runs", "No event has come yet")
	b.open("schedules/hook")
	b.see("#obstacle", "no secret S")
	must(0, b.api.SetSecret(b.ctx, project, "KEY", "sesame"))
	b.create("push", func(d *events.ScheduleDraft) {
		d.Trigger = trigger.Trigger{Kind: trigger.Webhook, Verify: "token", Secret: "KEY"}
	})
	b.open("schedules/push")
	b.stranger().send(http.MethodPost, wire.WebhookPath(project, "push"), url.Values{"a": {"b"}}, "Authorization", "Bearer sesame")
	b.see("#runs", "3 bytes")
	for _, path := range []string{"", "schedules", "runs", "all-schedules", "audit", "replay"} {
		viewer.page(path)
	}
}
