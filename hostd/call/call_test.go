package call_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/hostd/call"
)

func begin(target call.Target, body string) (*call.Call, <-chan call.Result) {
	result := make(chan call.Result, 1)
	c := &call.Call{Key: "key", Body: []byte(body), Done: func(r call.Result) { result <- r }}
	target.Start(c)
	return c, result
}

func await[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return value
}

func complete(t testing.TB, target call.Target, body string) call.Result {
	t.Helper()
	_, result := begin(target, body)
	return await(t, result)
}

func aim(t testing.TB, method, url string, trust *tls.Config) call.Target {
	target, err := call.HTTP(method, url, map[string]string{"x-team": "ops"}, trust)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Retire)
	return target
}

func receiver(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s
}

func plainOrSecure(t *testing.T, secure bool, handler http.HandlerFunc) (url string, trust *tls.Config) {
	if !secure {
		return receiver(t, handler).URL, nil
	}
	s := httptest.NewTLSServer(handler)
	t.Cleanup(s.Close)
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return s.URL, &tls.Config{RootCAs: roots}
}

func TestHTTPAnswers(t *testing.T) {
	t.Parallel()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		switch status, _ := strconv.Atoi(string(body)); {
		case string(body) == "huge":
			_, _ = w.Write(make([]byte, 3*call.MaxReply))
		case string(body) == "early":
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Connection", "close")
			_, _ = io.WriteString(w, "then this")
		case status > 0:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		default:
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, strings.Join([]string{r.Method, r.URL.String(), r.Header.Get("Idempotency-Key"), r.Header.Get("X-Team"), user, password, string(body)}, " "))
		}
	})
	for _, secure := range []bool{false, true} {
		url, trust := plainOrSecure(t, secure, handler)
		target := aim(t, "POST", strings.Replace(url, "://", "://ada:pw@", 1)+"/tick?a=b", trust)
		for _, c := range []struct {
			body, reply, fault string
			status             int
		}{
			{"{}", "POST /tick?a=b key ops ada pw {}", "", 200},
			{"204", "", "", 204},
			{"early", "then this", "", 200},
			{"500", "", "500 Internal Server Error", 500},
			{"302", "", "redirects are not followed", 302},
		} {
			got := complete(t, target, c.body)
			if got.HTTPStatus != c.status || string(got.Reply) != c.reply || (got.Err == nil) != (c.fault == "") || got.Err != nil && !strings.Contains(got.Err.Error(), c.fault) {
				t.Errorf("%s %s: got %d %q %v", url, c.body, got.HTTPStatus, got.Reply, got.Err)
			}
		}
		if got := complete(t, target, "huge"); got.Err != nil || !got.Cut || len(got.Reply) > call.MaxReply+1 {
			t.Errorf("%s: a huge answer gives %d bytes, cut %v, %v", url, len(got.Reply), got.Cut, got.Err)
		}
		if got := complete(t, target, "204"); got.HTTPStatus != 204 {
			t.Errorf("%s: after a huge answer: %+v", url, got)
		}
	}
}

func TestReceiverThatReadsAndHangsUpIsCalledOnce(t *testing.T) {
	t.Parallel()
	for i, method := range []string{"POST", "POST", "GET", "GET"} {
		var arrived atomic.Int32
		url, trust := plainOrSecure(t, i%2 == 1, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			if arrived.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		})
		target := aim(t, method, url, trust)
		call.AssumeKeepAlive(target)
		if first, second := complete(t, target, "{}"), complete(t, target, "{}"); first.Err != nil || second.Err == nil || arrived.Load() != 2 {
			t.Errorf("%s: %v, then %v, in %d arrivals", method, first.Err, second.Err, arrived.Load())
		}
	}
}

func TestSlowCallsAllRunAtOnce(t *testing.T) {
	t.Parallel()
	const calls = 400
	var all sync.WaitGroup
	all.Add(calls)
	target := aim(t, "POST", receiver(t, func(http.ResponseWriter, *http.Request) { all.Done(); all.Wait() }).URL, nil)
	var results []<-chan call.Result
	for range calls {
		_, result := begin(target, "{}")
		results = append(results, result)
	}
	for _, result := range results {
		if err := await(t, result).Err; err != nil {
			t.Fatal(err)
		}
	}
}

func TestAbortHangsUp(t *testing.T) {
	t.Parallel()
	arrived, hungUp := make(chan bool), make(chan bool)
	c, result := begin(aim(t, "POST", receiver(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		close(arrived)
		<-r.Context().Done()
		close(hungUp)
	}).URL, nil), "{}")
	await(t, arrived)
	cause := errors.New("enough")
	c.Abort(cause)
	if !errors.Is(await(t, result).Err, cause) {
		t.Error("the cause is lost")
	}
	await(t, hungUp)
}

func broker(t testing.TB) (*server.Server, *nats.Conn) {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	s.ReadyForConnections(time.Minute)
	conn, err := nats.Connect(s.ClientURL(), nats.NoReconnect())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return s, conn
}

func respond(t testing.TB, conn *nats.Conn, handler nats.MsgHandler) {
	if _, err := conn.Subscribe("work", handler); err != nil || conn.Flush() != nil {
		t.Fatal("cannot subscribe", err)
	}
}

func TestNATS(t *testing.T) {
	t.Parallel()
	s, conn := broker(t)
	target := aimNATS(t, s, "work")
	if err := complete(t, target, "{}").Err; err == nil || !strings.Contains(err.Error(), "no responders") {
		t.Errorf("with nobody there: %v", err)
	}
	unanswered := make(chan bool)
	respond(t, conn, func(m *nats.Msg) {
		switch string(m.Data) {
		case "silence":
			close(unanswered)
		case "error":
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Nats-Service-Error": {"no such image"}}})
		case "code":
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Nats-Service-Error-Code": {"429"}}})
		case "status":
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"408"}}})
		default:
			_ = m.Respond(m.Data)
		}
	})
	if got := complete(t, target, "echo"); got.Err != nil || string(got.Reply) != "echo" {
		t.Errorf("got %+v", got)
	}
	for request, want := range map[string]string{"error": "no such image", "code": "429", "status": "408"} {
		if err := complete(t, target, request).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", request, err)
		}
	}
	if err := complete(t, target, `{"error":{"code":3}}`).Err; err != nil {
		t.Errorf("a responder's own field gives %v", err)
	}
	_, result := begin(target, "silence")
	await(t, unanswered)
	s.Shutdown()
	if await(t, result).Err == nil {
		t.Error("a request whose connection ended succeeded")
	}
}

func aimNATS(t testing.TB, s *server.Server, subject string) call.Target {
	target, err := call.NATS(s.ClientURL(), subject, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Retire)
	return target
}

func TestAJetStreamRefusalFails(t *testing.T) {
	t.Parallel()
	s, conn := broker(t)
	js, err := conn.JetStream(nats.MaxWait(time.Minute))
	if err == nil {
		_, err = js.AddStream(&nats.StreamConfig{Name: "JOBS", Subjects: []string{"jobs"}, MaxMsgs: 1, Discard: nats.DiscardNew, Storage: nats.MemoryStorage})
	}
	if err != nil {
		t.Fatal(err)
	}
	target := aimNATS(t, s, "jobs")
	if got := complete(t, target, "{}"); got.Err != nil {
		t.Errorf("with room: %+v", got)
	}
	if err := complete(t, target, "{}").Err; err == nil || !strings.Contains(err.Error(), "maximum messages exceeded") {
		t.Errorf("a full stream gives %v", err)
	}
	if err := complete(t, aimNATS(t, s, "$JS.API.STREAM.PURGE.NONE"), "{}").Err; err == nil || !strings.Contains(err.Error(), "stream not found") {
		t.Errorf("a refused API request gives %v", err)
	}
}

// The receiver answers as HTTP/1.1 with no Connection header, and closes a moment later, as uWSGI's --http-socket does.
func TestAReceiverThatClosesEachConnectionGetsEveryCallOnce(t *testing.T) {
	t.Parallel()
	var arrived atomic.Int32
	target := aim(t, "POST", receiver(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		arrived.Add(1)
		conn, _, _ := w.(http.Hijacker).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
		time.Sleep(time.Millisecond)
		conn.Close()
	}).URL, nil)
	const calls = 200
	var results []<-chan call.Result
	for range calls {
		_, result := begin(target, "{}")
		results = append(results, result)
	}
	for _, result := range results {
		if err := await(t, result).Err; err != nil {
			t.Fatal(err)
		}
	}
	if arrived.Load() != calls {
		t.Errorf("%d calls arrived", arrived.Load())
	}
}

func TestAResetEndsOnlyAnAnswerWithNoLength(t *testing.T) {
	t.Parallel()
	target := aim(t, "POST", receiver(t, func(w http.ResponseWriter, r *http.Request) {
		header, _ := io.ReadAll(r.Body)
		conn, _, _ := w.(http.Hijacker).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+string(header)+"\r\n\r\nok")
		_ = conn.(*net.TCPConn).SetLinger(0)
		conn.Close()
	}).URL, nil)
	if got := complete(t, target, "Server: test"); runtime.GOOS == "linux" && (got.Err != nil || string(got.Reply) != "ok") {
		t.Errorf("with no length: %+v", got) // macOS drops what is unread at a reset.
	}
	if got := complete(t, target, "Content-Length: 9"); got.Err == nil {
		t.Error("an answer that was cut short succeeded")
	}
}

func TestConnectionsAreReusedOnceOneHasStayedOpen(t *testing.T) {
	t.Parallel()
	target := aim(t, "POST", receiver(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) }).URL, nil)
	previous := ""
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		from := string(complete(t, target, "{}").Reply)
		if from != "" && from == previous {
			return
		}
		previous = from
	}
	t.Error("no connection was used twice")
}

func TestACallStartsWhenItGoesOut(t *testing.T) {
	t.Parallel()
	s := httptest.NewUnstartedServer(http.NotFoundHandler())
	var accepted atomic.Pointer[time.Time]
	s.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		accepted.Store(new(time.Now()))
		return nil, nil
	}}
	s.StartTLS()
	defer s.Close()
	sentAt := func(trust *tls.Config) (at time.Time) {
		done := make(chan call.Result, 1)
		aim(t, "POST", s.URL, trust).Start(&call.Call{Sent: func(now time.Time) { at = now }, Done: func(r call.Result) { done <- r }})
		await(t, done)
		return at
	}
	if at := sentAt(s.Client().Transport.(*http.Transport).TLSClientConfig); at.Before(*accepted.Load()) {
		t.Errorf("it started at %v, before the handshake", at)
	}
	if at := sentAt(nil); !at.IsZero() {
		t.Errorf("a call to an untrusted receiver started at %v", at)
	}
}

func TestBadAddressesAndHeadersAreRefused(t *testing.T) {
	for _, address := range []string{"example/tick", "ftp://example", "http://:80", "http://example:99999", "http://exa mple/", "http://example/?a=b c"} {
		if _, err := call.HTTP("POST", address, nil, nil); err == nil {
			t.Errorf("%q is accepted", address)
		}
	}
	for name, value := range map[string]string{"X Team": "a", "X-Team:": "a", "": "a", "X-Team": "hunter2\n"} {
		if _, err := call.HTTP("POST", "http://example", map[string]string{name: value}, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %q gives %v", name, value, err)
		}
	}
	for servers, valid := range map[string]bool{"a:4222, tls://b": true, "http://a": false, "nats://a:x": false} {
		if _, err := call.NATS(servers, "work", "", nil); (err == nil) != valid {
			t.Errorf("%q gives %v", servers, err)
		}
	}
}

func burst(b *testing.B, target call.Target) {
	var all sync.WaitGroup
	body := []byte(strings.Repeat(" ", 220))
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		all.Add(1)
		target.Start(&call.Call{Key: "key", Body: body, Done: func(call.Result) { all.Done() }})
		if i%10000 == 9999 {
			all.Wait()
		}
	}
	all.Wait()
}

func BenchmarkHTTPBurst(b *testing.B) {
	burst(b, aim(b, "POST", receiver(b, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }).URL, nil))
}

func BenchmarkNATSBurst(b *testing.B) {
	s, conn := broker(b)
	respond(b, conn, func(m *nats.Msg) { _ = m.Respond(nil) })
	target := aimNATS(b, s, "work")
	burst(b, target)
}
