package ingest_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const project, secret = events.DefaultProject, "a long shared value"

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// site is a server with no host. Its runs wait for an approval.
type site struct {
	*servertest.Server
	t   *testing.T
	api *client.Client
}

func open(t *testing.T, s *servertest.Server) site {
	return site{s, t, must(client.New(client.Config{URL: s.URL, Token: s.Token}))}
}

func start(t *testing.T) site {
	t.Parallel()
	config := servertest.Config(t, nil)
	config.AllowLoopback = true
	s := open(t, servertest.StartWith(t, config))
	check(s.api.SetSecret(t.Context(), project, "HOOK", secret+"\n"))
	return s
}

func (s site) create(name, fields string) {
	draft := events.ScheduleDraft{Name: events.ScheduleName(name), Inputs: events.EmptyObject}
	if !strings.Contains(fields, `"target"`) {
		s.send(200, "PUT /projects/default/workflows/a/wait", `{"steps":[{"id":"wait","approval":{}}]}`, "Authorization", "Bearer "+s.Token)
		fields += `,"target":{"kind":"workflow","name":"a/wait"}`
	}
	check(events.Unmarshal([]byte("{"+fields+"}"), &draft))
	must(s.api.CreateSchedule(s.t.Context(), project, draft))
}

// send takes headers as names and values in turn.
func (s site) send(want int, request, body string, headers ...string) (http.Header, string) {
	s.t.Helper()
	status, header, answer := s.try(request, body, headers...)
	if status != want {
		s.t.Fatalf("%s answered %d, want %d: %s", request, status, want, answer)
	}
	return header, answer
}

func (s site) try(request, body string, headers ...string) (int, http.Header, string) {
	method, path, _ := strings.Cut(request, " ")
	r := must(http.NewRequest(method, s.URL+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Close = true
	if len(body) > 1<<20 {
		r.Header.Set("Expect", "100-continue")
	}
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

func signed(id, body string) []string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return []string{"X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)), "X-GitHub-Delivery", id}
}

func (s site) deliver(name, id, body string) (answer wire.Delivered) {
	s.t.Helper()
	_, text := s.send(202, "POST /hooks/default/"+name, body, signed(id, body)...)
	check(events.Unmarshal([]byte(text), &answer))
	return answer
}

func (s site) runs(name events.ScheduleName) []wire.Run {
	return must(s.api.Runs(s.t.Context(), project, wire.RunQuery{Schedule: name, Paging: wire.Paging{Limit: 200}})).Items
}

func (s site) until(what string, holds func() bool) {
	s.t.Helper()
	for ctx := servertest.Context(s.t); !holds(); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil {
			s.t.Fatal("it never came to this: " + what)
		}
	}
}

const github = `"trigger":{"kind":"webhook","verify":"github","secret":"HOOK"}`

func TestARepeatGivesTheFirstRun(t *testing.T) {
	s := start(t)
	s.create("hook", github)
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() { s.try("POST /hooks/default/hook", "{}", signed("one", "{}")...) })
	}
	senders.Wait()
	same(t, "runs", len(s.runs("hook")), 1)
	first := wire.Delivered{Started: wire.Started{Request: s.runs("hook")[0].ID}, Repeat: true}
	same(t, "while it is live", s.deliver("hook", "one", "{}"), first)
	must(s.api.CancelRun(t.Context(), project, first.Request))
	same(t, "once it has ended", s.deliver("hook", "one", "{}"), first)

	check(s.Stop())
	s = open(t, servertest.StartWith(t, s.Config))
	same(t, "after a restart", s.deliver("hook", "one", "{}"), first)
	history := s.Node.View().History
	check(history.DropBefore(t.Context(), time.Now().Add(23*time.Hour)))
	same(t, "runs after retention", len(s.runs("hook")), 0)
	same(t, "after retention", s.deliver("hook", "one", "{}"), first)
	check(history.DropBefore(t.Context(), time.Now().Add(25*time.Hour)))
	same(t, "a repeat a day after retention", s.deliver("hook", "one", "{}").Repeat, false)
}

func TestCallsHonourIdempotencyKey(t *testing.T) {
	s := start(t)
	s.create("nightly", `"trigger":{"kind":"cron","cron":"@yearly"}`)
	auth := []string{"Authorization", "Bearer " + s.Token}
	const endpoint = `{"method":"POST","path":"/go"`
	s.send(200, "PUT /projects/default/scripts/a/b", `{"source":"true"}`, auth...)
	s.send(200, "PUT /projects/default/endpoints", endpoint+`,"target":{"kind":"script","name":"a/b"}}`, auth...)
	s.send(200, "POST /projects/default/endpoints/publish", endpoint+"}", auth...)
	seen := map[string]bool{}
	for path, body := range map[string]string{"schedules/nightly/trigger": "", "runs": `{"target":{"kind":"workflow","name":"a/wait"}}`, "scripts/a/b/run": "", "call/go": ""} {
		for range 2 {
			status, _, answer := s.try("POST /projects/default/"+path, body, append(auth, "Idempotency-Key", "k")...)
			same(t, path+" "+answer, status/100, 2)
			seen[answer] = true
		}
	}
	same(t, "answers", len(seen), 4)
	same(t, "runs", len(s.runs("")), 4)
	s.send(400, "POST /projects/default/scripts/a/b/run", "", append(auth, "Idempotency-Key", strings.Repeat("k", 2000))...)
}

func TestRefusalsAndSkips(t *testing.T) {
	s := start(t)
	s.create("hook", `"trigger":{"kind":"webhook","verify":"github","secret":"HOOK","if":"event.body.go"},"queue_cap":1`)
	s.create("clock", `"trigger":{"kind":"cron","cron":"@yearly"}`)
	const yes, hook = `{"go":true}`, "POST /hooks/default/hook"
	s.send(404, "POST /hooks/default/clock", yes, signed("", yes)...)
	s.send(404, "POST /hooks/other/hook", yes, signed("", yes)...)
	s.send(401, hook, yes, signed("", "other")...)
	s.send(413, hook, strings.Repeat("x", events.MaxBodyBytes+1), signed("", "")...)
	s.send(413, hook, yes, append(signed("", yes), "X-Long", strings.Repeat("x", events.MaxHeadersBytes))...)
	same(t, "runs", len(s.runs("hook")), 0)

	for range 250 {
		if status, _, _ := s.try(hook, yes); status != 401 && status != 429 {
			t.Fatalf("an unsigned request was answered %d", status)
		}
	}
	same(t, "ruled out", s.deliver("hook", "no", `{"go":false}`).Skipped, events.Condition)
	going := s.deliver("hook", "1", yes)
	s.deliver("hook", "2", yes)
	header, _ := s.send(429, hook, yes, signed("3", yes)...)
	same(t, "Retry-After", header.Get("Retry-After"), "1")
	must(s.api.CancelRun(t.Context(), project, going.Request))
	same(t, "a refused delivery is a repeat", s.deliver("hook", "3", yes).Repeat, false)
	must(s.api.PauseSchedule(t.Context(), project, "hook"))
	same(t, "paused", s.deliver("hook", "4", yes).Skipped, events.WasPaused)
	check(s.api.DeleteSecret(t.Context(), project, "HOOK"))
	same(t, "Needs you", strings.Contains(fmt.Sprint(must(s.api.NeedsYou(t.Context()))), "secret HOOK is not set"), true)
	s.until("a deleted secret is refused", func() bool { status, _, _ := s.try(hook, yes, signed("5", yes)...); return status == 401 })
}

func TestALargeBodyStaysOutOfTheJournal(t *testing.T) {
	s := start(t)
	s.create("hook", github)
	body := strings.Repeat("\x00\xffraw", events.MaxBodyBytes/5)
	run := must(s.Node.View().FindRun(t.Context(), s.deliver("hook", "big", body).Request))
	same(t, "bytes in the journal", len(run.Event.Body), 0)
	same(t, "headers have the signature", strings.Contains(string(run.Event.Headers), "sha256"), false)
	files := must(must(s.Node.Transfers().OpenArchive(t.Context(), *run.Event.BodyFile)).Files())
	same(t, "the stored body is whole", bytes.Equal(must(io.ReadAll(must(files[0].Open()))), []byte(body)), true)
}

func TestKeysHoldAcrossFailover(t *testing.T) {
	t.Parallel()
	var leader, follower site
	for _, member := range servertest.StartAll(t, servertest.ClusterConfigs(t, nil)) {
		if member.Node.Status().Leading {
			leader = open(t, member)
		} else {
			follower = open(t, member)
		}
	}
	check(follower.api.SetSecret(t.Context(), project, "HOOK", secret))
	follower.create("hook", github)
	follower.create("watch", monitor)
	key := must(follower.api.PingKey(t.Context(), project, "watch")).Key
	leader.send(200, "POST /ping/"+key, "out")
	first := follower.deliver("hook", "one", strings.Repeat("x", 100<<10))
	must(follower.api.CancelRun(t.Context(), project, first.Request))
	check(leader.Stop())
	follower.until("it answers", func() bool {
		status, _, _ := follower.try("POST /hooks/default/hook", "", signed("one", "")...)
		return status == 202
	})
	same(t, "runs", len(follower.runs("hook")), 1)
	same(t, "key", must(follower.api.PingKey(t.Context(), project, "watch")).Key, key)
}

func TestTheBodyOfARefusedDeliveryIsNotKept(t *testing.T) {
	s := start(t)
	s.create("hook", github+`,"queue_cap":1`)
	noise := make([]byte, 2*hostproto.FileChunkBytes)
	rand.Read(noise)
	body := string(noise)
	s.deliver("hook", "going", "{}")
	queued := must(s.Node.View().FindRun(t.Context(), s.deliver("hook", "queued", body).Request))
	stored := func() int64 { return must(s.Node.Transfers().Stream.Size(t.Context())).Bytes }
	before := stored()
	s.send(429, "POST /hooks/default/hook", body, signed("refused", body)...)
	same(t, "bytes stored", stored(), before)
	must(must(s.Node.Transfers().OpenArchive(t.Context(), *queued.Event.BodyFile)).Files())
}
