package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

func TestAnAdminAddsAndTestsASinkAndSilencesAlertsInABrowser(t *testing.T) {
	t.Parallel()
	var gone atomic.Bool
	slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gone.Load() {
			w.WriteHeader(http.StatusGone)
		}
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	defer slack.Close()
	config := servertest.Config(t, nil)
	config.AllowLoopback = true
	b := openTab(startBrowser(t), worldOf(t, servertest.StartWith(t, config)))
	b.press("nav", "Alerts")
	b.see("#sinks", "Nobody is told")
	b.press(".head", "Add a sink")
	b.fill("slack", "OPS")
	b.press("#add-sink", "Add sink")
	b.expectProblem("slack", "has no secret OPS")
	b.fill("value", "hooks/s3cret")
	b.press("#add-sink", "Add sink")
	b.expectProblem("value", "does not hold an address")
	b.fill("value", slack.URL+"/s3cret")
	b.fill("remind_every_secs", "4h")
	b.press("#add-sink", "Add sink")
	b.see("#sinks", "again every 4h")
	b.press("#sinks", "Test")
	b.told("The test reached slack:OPS: 200 OK")
	gone.Store(true)
	b.press("#sinks", "Test")
	b.told("answered 410 Gone")
	b.until("!document.documentElement.outerHTML.includes('s3cret')")

	must(b.api.CreateSchedule(b.ctx, project, yearly("nightly", profile("backup"))))
	b.open("alerts?schedule=nightly")
	b.press(".head", "Silence nightly")
	b.press("#silence", "Start silence")
	b.expectProblem("reason", "required")
	b.fill("reason", "<b>moving</b>")
	b.press("#silence", "Start silence")
	b.see("#silences", "all alerts of nightly")
	b.see("#silences", "<b>moving</b>")

	page := b.signedIn(b.token(events.RoleViewer).Secret).page("alerts")
	if !strings.Contains(page, "slack:OPS") || strings.Contains(page, "End now") || strings.Contains(page, "sinks/test") {
		t.Errorf("a viewer sees %s", page)
	}
	b.press("#silences", "End now")
	b.press("#confirm", "End now")
	b.see("#silences", "Nothing is silenced")
	b.press("#sinks", "Remove")
	b.press("#confirm", "Remove")
	b.see("#sinks", "Nobody is told")
}
