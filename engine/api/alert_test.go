package api_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

// startWithReceiver has a receiver as webhook ops. It refuses paths that end in "gone", and repeats every path in its answer.
func startWithReceiver(t *testing.T) (c caller, address string, received chan string) {
	t.Parallel()
	received = make(chan string, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received <- string(must(io.ReadAll(r.Body)))
		if strings.HasSuffix(r.URL.Path, "gone") {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	t.Cleanup(receiver.Close)
	config := servertest.Config(t, map[string]string{"BELFRY_WEBHOOK_OPS": receiver.URL + "/s3cret"})
	config.AllowLoopback, config.PublicURL = true, "https://belfry.example/"
	return callerOf(t, servertest.StartWith(t, config)), receiver.URL + "/s3cret", received
}

func TestSinksAreCheckedWhenSavedAndTestedWithoutShowingAnAddress(t *testing.T) {
	c, address, received := startWithReceiver(t)
	const p = "/projects/default"
	c.want(204, "PUT "+p+"/secrets/GOOD", `{"value":"`+address+`\r\n"}`)
	c.want(204, "PUT "+p+"/secrets/GONE", `{"value":"`+address+`/gone"}`)
	c.want(204, "PUT "+p+"/secrets/PASSWORD", `{"value":"s3cret"}`)
	var shown []string
	for sink, field := range map[string]string{
		`{"webhook":"opps"}`: "webhook", `{"profile":"pgae"}`: "profile", `{"slack":"GOD"}`: "slack", `{"slack":"` + address + `"}`: "slack",
		`{"pagerduty":"PASSWORD"}`: "pagerduty", `{"pagerduty":"GOOD"}`: "pagerduty", `{"teams":"BELFRY_CLUSTER_SECRET"}`: "teams",
		`{"email":"GOOD","from":"a@example.com","to":["b@example.com"]}`: "email", `{"email":"GOOD","from":"a@example.com","to":["b"]}`: "to[0]",
		`{"slack":"GOOD","remind_every_secs":5}`: "remind_every_secs", `{"profile":"page","log_lines":5}`: "log_lines",
	} {
		shown = append(shown, c.refused(400, field, "POST "+p+"/alerts/sinks", sink).Detail,
			c.refused(400, "alerts[0]."+field, "PATCH "+p+"/settings", `{"alerts":[`+sink+`]}`).Detail)
	}
	push := `{"changes":[{"kind":"settings","save":{"settings":{"autonomy":{"concurrency":0,"parked_concurrency":50,"no_host_ttl_hours":6,"claim_ttl_minutes":60},"alerts":[{"slack":"GOD"}]}}}]}`
	if detail := c.refused(400, "changes", "POST "+p+"/push", push).Detail; !strings.Contains(detail, "no secret GOD") {
		t.Errorf("a push was refused with %s", detail)
	}

	c.want(200, "PATCH "+p+"/settings", `{"alerts":[{"webhook":"ops"},{"slack":"GOOD"}]}`)
	c.want(200, "POST "+p+"/alerts/sinks", `{"discord":"GONE"}`)
	c.want(200, "POST "+p+"/alerts/sinks", `{"discord":"GONE","log_lines":5}`)
	same(t, "sinks", c.want(200, "GET "+p+"/alerts/sinks").column("name"), []string{"webhook:ops", "slack:GOOD", "discord:GONE"})
	same(t, "requests before a test", len(received), 0)
	tested := c.want(200, "POST "+p+"/alerts/test", `{}`).has(`{"answers":[{"sink":"webhook:ops","delivered":true,"answer":"200 OK"},
		{"sink":"slack:GOOD","delivered":true,"answer":"200 OK"},{"sink":"discord:GONE","delivered":false,"answer":"discord:GONE answered 404 Not Found"}]}`)
	if body := <-received; !strings.Contains(body, "https://belfry.example/console/p/default/") {
		t.Errorf("the test has no link: %s", body)
	}
	shown = append(shown, tested.body, c.refused(404, "sink", "POST "+p+"/alerts/test", `{"sink":"`+address+`"}`).Detail)

	member := c.as("default", events.RoleMember)
	member.refused(403, "", "POST "+p+"/alerts/test", `{}`)
	member.refused(403, "", "POST "+p+"/alerts/sinks", `{"slack":"GOOD"}`)
	c.refused(409, "", "DELETE "+p+"/secrets/GOOD")
	c.want(204, "PUT "+p+"/secrets/GOOD", `{"value":"s3cret"}`)
	shown = append(shown, member.until(p+"/alerts/sinks", "does not hold an address").body, c.want(200, "GET /v1/events").body)
	c.want(200, "PATCH "+p+"/settings", `{"alerts":[{"slack":"GOOD"}],"locks":{"db":2}}`)
	c.want(204, "DELETE "+p+"/alerts/sinks?sink=slack:GOOD")
	c.want(204, "DELETE "+p+"/secrets/GOOD")
	if all := strings.Join(shown, "\n"); strings.Contains(all, "s3cret") {
		t.Errorf("an address is shown:\n%s", all)
	}
}
