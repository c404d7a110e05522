package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/trust"
)

func connect(t *testing.T, token string, addresses ...string) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{URL: strings.Join(addresses, ", "), Token: token, Patience: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// faulty is a server that misbehaves, and counts the requests that it has read.
func faulty(t *testing.T, answer func(w http.ResponseWriter, r *http.Request, count int64)) (string, *atomic.Int64) {
	var count atomic.Int64
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answer(w, r, count.Add(1))
	}))
	t.Cleanup(s.Close)
	return s.URL, &count
}

func hangUp(http.ResponseWriter, *http.Request, int64) { panic(http.ErrAbortHandler) }

func refuseAs(kind events.ProblemKind) func(http.ResponseWriter, *http.Request, int64) {
	return func(w http.ResponseWriter, _ *http.Request, _ int64) {
		body, _ := events.Marshal(wire.Document(events.Problemf(kind, "", "no leader")))
		w.WriteHeader(wire.StatusOf(kind))
		_, _ = w.Write(body)
	}
}

func TestAWriteMovesOnOnlyIfItWasNotTaken(t *testing.T) {
	t.Parallel()
	real := servertest.Start(t)
	answering := func(answer func(http.ResponseWriter, *http.Request, int64)) string {
		address, _ := faulty(t, answer)
		return address
	}
	for name, first := range map[events.ProjectName]struct {
		address string
		movesOn bool
	}{
		"no-handshake": {strings.Replace(answering(hangUp), "http:", "https:", 1), true},
		"unavailable":  {answering(refuseAs(wire.Unavailable)), true},
		"unsure":       {answering(refuseAs(wire.OutcomeUnknown)), false},
		"hung-up":      {answering(hangUp), false},
		"proxy":        {answering(func(w http.ResponseWriter, _ *http.Request, _ int64) { w.WriteHeader(http.StatusBadGateway) }), false},
	} {
		_, err := connect(t, real.Token, first.address, real.URL).CreateProject(t.Context(), name)
		_, missing := connect(t, real.Token, real.URL).Project(t.Context(), name)
		movedOn, stopped := err == nil && missing == nil, wire.Is(err, wire.OutcomeUnknown) && wire.Is(missing, events.NotFound)
		if movedOn != first.movesOn || stopped == first.movesOn {
			t.Errorf("%s: the write gave %v, and the second server says %v", name, err, missing)
		}
	}
}

func TestAReadMovesOnAndStaysWithWhatWorks(t *testing.T) {
	t.Parallel()
	real := servertest.Start(t)
	broken, asked := faulty(t, hangUp)
	c := connect(t, real.Token, broken, real.URL)
	for range 3 {
		if me, err := c.WhoAmI(t.Context()); err != nil || !me.ServerAdmin {
			t.Fatal(me, err)
		}
	}
	if asked.Load() != 1 {
		t.Errorf("the broken server was asked %d times", asked.Load())
	}
	if _, err := connect(t, real.Token, broken).WhoAmI(t.Context()); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("with no server: %v", err)
	}
}

func TestAReusedConnectionRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"GET", "POST", "PUT", "DELETE"} {
		address, asked := faulty(t, func(w http.ResponseWriter, r *http.Request, count int64) {
			if count > 1 {
				hangUp(w, r, count)
			}
			fmt.Fprint(w, "{}")
		})
		c := connect(t, "token", address)
		if _, err := c.WhoAmI(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, err := c.CallEndpoint(t.Context(), "default", events.Route{Method: method, Path: "/pay"}, ""); !wire.Is(err, wire.OutcomeUnknown) || asked.Load() != 2 {
			t.Errorf("%s was sent %d times and gave %v", method, asked.Load()-1, err)
		}
	}
}

func TestAnElectionIsWaitedOut(t *testing.T) {
	t.Parallel()
	address, _ := faulty(t, func(w http.ResponseWriter, r *http.Request, count int64) {
		if count < 3 {
			refuseAs(wire.Unavailable)(w, r, count)
		} else {
			fmt.Fprint(w, `{"name":"made"}`)
		}
	})
	if project, err := connect(t, "token", address).CreateProject(t.Context(), "made"); err != nil || project.Name != "made" {
		t.Error(project, err)
	}
}

func TestLogsGoOnFromTheSameByte(t *testing.T) {
	t.Parallel()
	const output = "one\ntwo\nthree\n"
	address, _ := faulty(t, func(w http.ResponseWriter, r *http.Request, count int64) {
		offset, _ := strconv.Atoi(r.URL.Query().Get("offset"))
		end := min(offset+5, len(output))
		fmt.Fprint(w, output[offset:end])
		if end < len(output) {
			_ = http.NewResponseController(w).Flush()
			hangUp(w, r, count)
		}
	})
	var got bytes.Buffer
	if err := connect(t, "token", address).CopyLogs(t.Context(), &got, "default", "run", wire.LogQuery{Follow: true}); err != nil || got.String() != output {
		t.Errorf("got %q, %v", got.String(), err)
	}
}

func TestOddNamesReachNoOtherRoute(t *testing.T) {
	t.Parallel()
	real := servertest.Start(t)
	c := connect(t, real.Token, strings.TrimPrefix(real.URL, "http://"))
	for _, name := range []events.ScheduleName{"", ".", "..", "../../default", "a?b", "a b#c"} {
		if _, err := c.PauseSchedule(t.Context(), "default", name); !wire.Is(err, events.NotFound) || !strings.Contains(err.Error(), "no schedule") {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestATokenIsSentOnlyWhereItIsSafe(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"", "http://belfry.example:7420", "nats://127.0.0.1:4222", "http://127.0.0.1:7420,"} {
		if _, err := client.New(client.Config{URL: address, Token: "token"}); err == nil {
			t.Errorf("%q was accepted", address)
		}
	}
	config := servertest.Config(t, nil)
	config.TLS.Mode = server.TLSOn
	real := servertest.StartWith(t, config)
	issued, err := connect(t, real.Token, real.URL).CreateToken(t.Context(), "default", wire.NewToken{Name: "ci", Role: events.RoleViewer})
	if err != nil {
		t.Fatal(err)
	}
	if me, err := connect(t, issued.Secret, real.URL).WhoAmI(t.Context()); err != nil || me.Name != "ci" {
		t.Errorf("with the pin that came in the token: %v, %v", me, err)
	}
	secret, _ := trust.SplitToken(issued.Secret)
	for _, token := range []string{secret, trust.PinToken(secret, "0123")} {
		if _, err := connect(t, token, real.URL).WhoAmI(t.Context()); !errors.Is(err, client.ErrUnreachable) {
			t.Errorf("without the right pin: %v", err)
		}
	}
}
