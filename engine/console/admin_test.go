package console_test

import (
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func TestAnAdminNeedsNoTerminal(t *testing.T) {
	t.Parallel()
	b := openTab(startBrowser(t), newWorld(t))
	must(b.api.CreateSchedule(b.ctx, project, yearly("backup", profile("backup"))))

	// Settings: a save keeps what someone else has changed meanwhile.
	must(b.api.PatchSettings(b.ctx, project, events.SettingsPatch{Locks: &map[events.LockName]int{"old": 2, "db": 2}}))
	b.press("nav", "Settings")
	b.fill("daily_cost", "lots")
	must(b.api.PatchSettings(b.ctx, project, events.SettingsPatch{
		Autonomy: events.AutonomyPatch{Concurrency: new(7)}, Locks: &map[events.LockName]int{"old": 2, "db": 5},
	}))
	b.fill("no_host_ttl_hours", "90m")
	b.fill("locks", "db=2, gpu = 4")
	b.press("#settings", "Save settings")
	b.expectProblem("budget.daily_cost", "not a number")
	b.fill("daily_cost", "12.5")
	b.press("#settings", "Save settings")
	b.told("Saved the settings")
	want := events.DefaultSettings()
	want.Autonomy.Concurrency, want.Autonomy.NoHostTTLHours, want.Budget.DailyCost, want.Locks = 7, 1.5, 12.5, map[events.LockName]int{"db": 5, "gpu": 4}
	if got := must(b.api.Settings(b.ctx, project)); !reflect.DeepEqual(got, want) {
		t.Errorf("the settings are %+v", got)
	}

	b.press(".tabs", "Tokens")
	b.press(".head", "New token")
	b.fill("name", markup)
	b.fill("expires_in_secs", "2d")
	b.choose("role", "narrow")
	b.press("#issue", "Issue token")
	b.expectProblem("only", "0 items")
	b.fill("only", "schedule:backup\n")
	b.press("#issue", "Issue token")
	b.see("#result pre", "bf_")
	secret := must(chromedp.Run(b.browser, chromedp.Evaluate[string](`document.querySelector("#result pre").textContent`)))
	holder := must(client.New(client.Config{URL: b.URL, Token: secret}))
	defer holder.Close()
	must(holder.TriggerSchedule(b.ctx, project, "backup", wire.RunOptions{}))
	if got := b.stranger().post("/console/sign-in", url.Values{"token": {secret}}); got.Problem == nil {
		t.Error("a narrow token signed in")
	}
	b.press("#result", "Done")
	b.until("find('#list tr', %s).innerText.match(/only schedule:backup[^]*Soon/) && !find('#list', 'No use')", markup)
	b.press("#list", "Revoke")
	b.press("#confirm", "Revoke")
	b.see("#list", "No tokens yet")
	if _, err := holder.WhoAmI(b.ctx); !wire.Is(err, wire.Unauthenticated) {
		t.Errorf("the revoked token got %v", err)
	}

	b.press(".tabs", "Server tokens")
	b.see(".tabs [aria-current]", "Server tokens")
	b.press(".head", "New token")
	b.fill("name", "on call")
	b.press("#issue", "Issue token")
	b.press("#result", "Done")
	b.see("#list", "server admin")

	b.press(".tabs", "All projects")
	b.press(".head", "Hold all firing")
	b.fill("detail", "moving house")
	b.press("#hold", "Hold")
	b.see("#held", "moving house")
	must(b.api.ReleaseFiring(b.ctx, wire.FiringRelease{}))
	b.see("#list", "Active")
	b.press(".head", "New project")
	b.fill("name", "default")
	b.press("#new-project", "Create project")
	b.expectProblem("name", "exists already")
	b.fill("name", "shop")
	b.press("#new-project", "Create project")
	b.see(".menu summary", "shop")
	b.press("nav", "Settings")
	b.press(".head", "Pause project")
	b.press("#confirm", "Pause project")
	b.see("#project-paused", "since admin paused it")
	b.press(".head", "Resume project")
	b.until("!find('#project-paused')")

	must(b.api.JoinHost(b.ctx, wire.NewHost{ID: "db1"}))
	b.open("hosts/db1")
	b.press(".head", "Change projects")
	b.fill("projects", "default, shop")
	b.press("#grant", "Save projects")
	b.told("Saved the projects of db1")
	if got := must(b.api.Host(b.ctx, "db1")).Projects; len(got) != 2 {
		t.Errorf("db1 serves %v", got)
	}

	must(b.api.CreateSchedule(b.ctx, "shop", yearly("backup", profile("backup"))))
	b.do(chromedp.Navigate(b.URL + "/console/p/shop/settings"))
	b.press(".head", "Delete project")
	b.press("#delete-project", "Delete")
	b.expectProblem("name", "type shop")
	b.fill("name", "shop")
	b.press("#delete-project", "Delete")
	b.see("#problem", "has 1 schedule")
	b.press("#delete-project", "Force")
	b.press("#delete-project", "Delete")
	b.until("find('#project-default') && !find('#project-shop')")
}

func TestAdminPagesAreForAdmins(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := w.token(events.RoleViewer)
	ofProject := []string{"GET settings", "POST settings", "GET tokens", "POST new/token", "POST tokens/" + string(token.ID) + "/revoke", "POST project/pause"}
	ofServer := []string{
		"GET projects", "POST new/project", "POST project/delete", "POST firing/hold", "GET people", "POST people/x/sign-out",
		"GET server-tokens", "POST new/server-token", "POST server-tokens/" + string(token.ID) + "/revoke", "POST hosts/h/projects",
	}
	for role, closed := range map[events.Role][]string{events.RoleEditor: slices.Concat(ofProject, ofServer), events.RoleAdmin: ofServer} {
		v := w.signedIn(w.token(role).Secret)
		for _, request := range closed {
			method, path, _ := strings.Cut(request, " ")
			if got := v.send(method, pages+path, nil); got.status != http.StatusForbidden {
				t.Errorf("%s answers an %s %d", request, role, got.status)
			}
		}
		if shown := strings.Contains(v.page(""), `href="./settings"`); shown != (role == events.RoleAdmin) {
			t.Errorf("an %s is shown Settings: %v", role, shown)
		}
	}
}
