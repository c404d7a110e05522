package api_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

const tokens = "/projects/default/tokens"

func startWithClock(t *testing.T) (caller, *servertest.Clock) {
	t.Parallel()
	config, clock := servertest.Config(t, nil), servertest.NewClock()
	config.Clock = clock
	return callerOf(t, servertest.StartWith(t, config)), clock
}

func (c caller) restarted() caller {
	must(0, c.server.Stop())
	return callerOf(c.t, servertest.StartWith(c.t, c.server.Config))
}

func TestATokenWarnsAndThenExpires(t *testing.T) {
	c, clock := startWithClock(t)
	for _, secs := range []string{"0", "-1", "999999999999"} {
		c.refused(400, "expires_in_secs", "POST "+tokens, `{"name":"ci","role":"member","expires_in_secs":`+secs+`}`)
	}
	issued := decode[wire.IssuedToken](c.want(201, "POST "+tokens, `{"name":"ci","role":"member","expires_in_secs":864000}`))
	same(t, "life", issued.ExpiresAt.Sub(issued.CreatedAt), 240*time.Hour)
	c = c.restarted()
	ci := c.with(issued.Secret)
	warnings := func() [3]string {
		return [3]string{
			ci.send("GET /v1/whoami").Header.Get(wire.TokenExpiresHeader),
			strings.Join(c.want(200, "GET /v1/needs-you").column("kind"), " "),
			strings.Join(c.as("default", events.RoleEditor).want(200, "GET /v1/needs-you").column("kind"), " "),
		}
	}
	same(t, "warnings at first", warnings(), [3]string{})
	clock.Leap(96 * time.Hour)
	same(t, "warnings in the last week", warnings(), [3]string{issued.ExpiresAt.Format(time.RFC3339), "token_expiring", ""})
	c.until("/v1/events?type=alert.raised", "token ci stops working at")

	following, closed := ci.begin("GET /v1/events/follow", nil), make(chan struct{})
	defer following.Body.Close()
	feed := must(nats.Connect(c.server.NATS, nats.Token(issued.Secret), nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(closed) })))
	defer feed.Close()
	clock.Leap(144 * time.Hour)
	if rule := ci.refused(401, "", "GET "+schedules).Rule; !strings.Contains(rule, "expired at") {
		t.Errorf("the refusal is %q", rule)
	}
	if _, err := io.Copy(io.Discard, following.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("its stream ended with %v", err)
	}
	<-closed
	if _, err := nats.Connect(c.server.NATS, nats.Token(issued.Secret)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("NATS answered %v", err)
	}
	same(t, "warnings afterwards", warnings(), [3]string{"", "token_expired", ""})
	same(t, "alerts", c.want(200, "GET /v1/events?type=alert.raised").column("kind"), []string{"token_expiring"})
	c.want(201, "POST "+tokens, `{"name":"ci","role":"member"}`)
	same(t, "warnings once it is replaced", warnings(), [3]string{})
}

func TestLiveTokensOfAProjectHaveDifferentNames(t *testing.T) {
	c := start(t)
	id := c.want(201, "POST "+tokens, `{"name":"ci","role":"member"}`).text("id")
	for _, name := range []string{"ci", "CI", " ci "} {
		c.refused(409, "name", "POST "+tokens, `{"name":"`+name+`","role":"viewer"}`)
	}
	c.refused(400, "name", "POST "+tokens, `{"name":"User:ada@example.com","role":"viewer"}`)
	c.want(201, "POST /v1/tokens", `{"name":"ci"}`)
	c.refused(409, "name", "POST /v1/tokens", `{"name":"ci"}`)
	c.want(204, "DELETE "+tokens+"/"+id)
	c.want(201, "POST "+tokens, `{"name":"ci","role":"member"}`)
}

func TestLastUseIsShownAtOnceAndRecordedInBatches(t *testing.T) {
	c, clock := startWithClock(t)
	ci := c.as("default", events.RoleViewer)
	lastUse := func() time.Time { return decode[[]wire.Token](c.want(200, "GET "+tokens))[0].LastUsedAt }
	same(t, "before any use", lastUse(), time.Time{})
	ci.want(200, "GET "+schedules)
	first := lastUse()
	clock.Leap(time.Minute)
	c.until("/v1/events?type=token.used", "last_used")

	before := c.journalSeq()
	for range 50 {
		clock.Leap(time.Minute)
		ci.want(200, "GET "+schedules)
	}
	last := lastUse()
	same(t, "journal after 50 uses within the hour", c.journalSeq(), before)
	if first.IsZero() || last.Sub(first) < 51*time.Minute {
		t.Errorf("it was first used at %v, and last at %v", first, last)
	}
	c = c.restarted()
	same(t, "after a restart", lastUse(), last)
}

func TestANarrowTokenStartsItsOwnWorkAndReadsOnlyThat(t *testing.T) {
	c := start(t)
	c.want(200, "PUT /projects/default/scripts/ops/deploy", `{"source":"true"}`)
	for _, name := range []string{"deploy", "wipe"} {
		c.want(200, "PUT /projects/default/endpoints", `{"method":"POST","path":"/`+name+`","target":{"kind":"script","name":"ops/deploy"}}`)
		c.want(200, "POST /projects/default/endpoints/publish", `{"method":"POST","path":"/`+name+`"}`)
		c.want(201, "POST "+schedules, draft(name))
	}
	c.refused(400, "only", "POST "+tokens, `{"name":"n","only":[]}`)
	c.refused(400, "only", "POST /v1/tokens", `{"name":"n","only":["schedule:deploy"]}`)
	for _, scope := range []string{"schedule:deplyo", "deploy", "endpoint:GET /deploy", "endpoint:", ""} {
		c.refused(400, "only[1]", "POST "+tokens, `{"name":"n","only":["schedule:deploy","`+scope+`"]}`)
	}
	issued := c.want(201, "POST "+tokens, `{"name":"n","only":["schedule:deploy","endpoint:/deploy","endpoint:post /deploy"]}`).
		has(`{"role":"member","only":["endpoint:POST /deploy","schedule:deploy"]}`)
	c.want(201, "POST /projects", `{"name":"other"}`)
	c.want(201, "POST /projects/other/schedules", draft("deploy"))
	c = c.restarted()
	narrow := c.with(issued.text("token"))

	for start, status := range map[string]int{schedules + "/%s/trigger": 200, "/projects/default/call/%s": 202} {
		own := narrow.want(status, "POST "+fmt.Sprintf(start, "deploy")).text("request_id")
		narrow.refused(403, "", "POST "+fmt.Sprintf(start, "wipe"))
		other := c.want(status, "POST "+fmt.Sprintf(start, "wipe")).text("request_id")
		for _, part := range []string{"", "/logs", "/steps", "/events", "/files"} {
			narrow.want(200, "GET "+runs+"/"+own+part)
			same(t, "another's run, and none", narrow.refused(403, "", "GET "+runs+"/"+other+part), narrow.refused(403, "", "GET "+runs+"/absent"+part))
		}
		narrow.refused(404, "", "GET "+schedules+"/deploy/runs/"+other)
	}
	same(t, "its list", narrow.want(200, "GET "+runs+"?schedule=deploy").column("schedule"), []string{"deploy"})
	for _, request := range []string{"GET " + runs, "GET " + runs + "?schedule=wipe", "POST /projects/other/schedules/deploy/trigger", "DELETE " + schedules + "/deploy"} {
		narrow.refused(403, "", request)
	}

	reader := c.with(c.want(201, "POST "+tokens, `{"name":"r","role":"viewer","only":["schedule:deploy","endpoint:/deploy"]}`).text("token"))
	reader.want(200, "GET "+schedules+"/deploy/runs")
	reader.refused(403, "", "POST "+schedules+"/deploy/trigger")
	reader.refused(403, "", "POST /projects/default/call/deploy")

	c.want(200, "POST "+schedules+"/deploy/rename", `{"name":"ship"}`)
	c.want(200, "POST "+schedules+"/wipe/rename", `{"name":"deploy"}`)
	narrow.want(200, "POST "+schedules+"/ship/trigger")
	narrow.refused(403, "", "POST "+schedules+"/deploy/trigger")

	feed := must(nats.Connect(c.server.NATS, nats.Token(narrow.token), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	defer feed.Close()
	must(feed.SubscribeSync("belfry.events.default.>"))
	if err := errors.Join(feed.Flush(), feed.LastError()); !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("subscribing to the feed answered %v", err)
	}
}

func TestAHostsProjectsChangeWithoutANewToken(t *testing.T) {
	c := start(t)
	c.want(201, "POST /projects", `{"name":"shop"}`)
	token := c.want(201, "POST /v1/hosts", `{"id":"db1"}`).text("token")
	c.want(200, "PATCH /v1/hosts/db1", `{"projects":["shop"]}`).has(`{"projects":["shop"]}`)
	c.want(200, "PATCH /v1/hosts/db1", `{"all_projects":true}`).has(`{"projects":["default","shop"]}`)
	c.refused(400, "projects", "PATCH /v1/hosts/db1", `{}`)
	c.refused(400, "projects[0]", "PATCH /v1/hosts/db1", `{"projects":["absent"]}`)
	c.refused(404, "", "PATCH /v1/hosts/db2", `{"projects":["shop"]}`)
	same(t, "the token's host", must(c.server.Node.Authenticate(t.Context(), token)).Host, "db1")
	if remedy := c.refused(409, "id", "POST /v1/hosts", `{"id":"db1"}`).Remedy; !strings.Contains(remedy, "--rejoin") {
		t.Errorf("the remedy is %q", remedy)
	}
}

func TestTheJoinCommandHasTheAddressThatTheAdminUsed(t *testing.T) {
	t.Parallel()
	for want, names := range map[string][]string{"127.0.0.1": nil, "belfry.example": {"belfry.example"}} {
		config := servertest.Config(t, nil)
		config.NATS, config.TLS.Mode, config.TLS.Names = ":0", "off", names
		c := callerOf(t, servertest.StartWith(t, config))
		joined := decode[wire.JoinedHost](c.want(201, "POST /v1/hosts", `{"id":"db1"}`))
		same(t, "servers", joined.Servers, []string{strings.Replace(c.server.NATS, "127.0.0.1", want, 1)})
	}
}

func TestAChangeIsRefusedIfItsTokenEndsWhileItsBodyArrives(t *testing.T) {
	c := start(t)
	issued := decode[wire.IssuedToken](c.want(201, "POST "+tokens, `{"name":"ci","role":"member"}`))
	body, sending := io.Pipe()
	answered := make(chan *http.Response)
	go func() { answered <- c.with(issued.Secret).begin("POST "+schedules, body) }()
	must(io.WriteString(sending, " "))
	c.until(tokens, "last_used_at")
	c.want(204, "DELETE "+tokens+"/"+string(issued.ID))
	must(io.WriteString(sending, draft("late")))
	sending.Close()
	response := <-answered
	defer response.Body.Close()
	same(t, "status", response.StatusCode, 401)
}
