package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

// caller speaks plain HTTP to a real server, as an outside program would.
type caller struct {
	t      testing.TB
	server *servertest.Server
	token  string
}

// start returns the server admin of a new server.
func start(t *testing.T) caller {
	t.Parallel()
	return callerOf(t, servertest.Start(t))
}

func callerOf(t testing.TB, server *servertest.Server) caller { return caller{t, server, server.Token} }

func (c caller) with(token string) caller {
	c.token = token
	return c
}

// as returns a caller with a new token.
func (c caller) as(project string, role events.Role) caller {
	c.t.Helper()
	name, path := "a "+string(role), "/projects/"+project+"/tokens"
	for slices.Contains(c.want(200, "GET "+path).column("name"), name) {
		name += "+"
	}
	return c.with(c.want(201, "POST "+path, `{"name":"`+name+`","role":"`+string(role)+`"}`).text("token"))
}

func (c caller) client() *client.Client {
	c.t.Helper()
	api, err := client.New(client.Config{URL: c.server.URL, Token: c.token})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(api.Close)
	return api
}

type answer struct {
	t testing.TB
	*http.Response
	request string
	body    string
}

// begin returns as soon as the headers have come.
func (c caller) begin(request string, body io.Reader) *http.Response {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.server.URL+path, body)
	if err != nil {
		c.t.Fatal(err)
	}
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(r)
	if err != nil {
		c.t.Fatal(err)
	}
	return response
}

func (c caller) send(request string, body ...string) answer {
	c.t.Helper()
	response := c.begin(request, strings.NewReader(strings.Join(body, "")))
	defer response.Body.Close()
	if strings.HasSuffix(request, "/follow") && response.StatusCode == 200 {
		return answer{c.t, response, request, ""} // It has no end.
	}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	a := answer{c.t, response, request, string(text)}
	c.described().check(a)
	return a
}

func (c caller) want(status int, request string, body ...string) answer {
	c.t.Helper()
	a := c.send(request, body...)
	if a.StatusCode != status {
		c.t.Fatalf("%s %.200s: status %d, want %d: %s", request, body, a.StatusCode, status, a.body)
	}
	return a
}

// refused checks that the answer is a whole problem document about the field.
func (c caller) refused(status int, field, request string, body ...string) wire.Problem {
	c.t.Helper()
	a := c.want(status, request, body...)
	p := decode[wire.Problem](a)
	if a.Header.Get("Content-Type") != wire.ProblemContentType || p.Status != status || p.Type == "" || p.Title == "" ||
		p.Field != field || p.Rule == "" || !strings.Contains(p.Detail, p.Rule) || status == 400 && p.Remedy == "" {
		c.t.Errorf("%s %.200s: want a problem with field %q, a rule and a remedy, got %s", request, body, field, a.body)
	}
	return p
}

func decode[T any](a answer) (value T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &value); err != nil {
		a.t.Fatalf("%s: %v in %s", a.request, err, a.body)
	}
	return value
}

func (a answer) text(field string) string {
	a.t.Helper()
	text, is := decode[map[string]any](a)[field].(string)
	if !is {
		a.t.Fatalf("%s: no text %s in %s", a.request, field, a.body)
	}
	return text
}

// has checks that the answer has each field of the object, with just that value.
func (a answer) has(object string) answer {
	a.t.Helper()
	got := decode[map[string]any](a)
	for field, want := range decode[map[string]any](answer{t: a.t, body: object}) {
		if value, present := got[field]; !present || !cmp.Equal(value, want) {
			a.t.Errorf("%s: want %s to be %v in %s", a.request, field, want, a.body)
		}
	}
	return a
}

// column is one field of each item of a list.
func (a answer) column(field string) []string {
	a.t.Helper()
	if !strings.HasPrefix(a.body, "[") {
		a.t.Fatalf("%s: not an array: %s", a.request, a.body)
	}
	var values []string
	for _, item := range decode[[]map[string]any](a) {
		value, _ := item[field].(string)
		values = append(values, value)
	}
	return values
}

// walk follows a list's links to its end.
func (c caller) walk(path, field string) (values []string) {
	c.t.Helper()
	for path != "" {
		a := c.want(200, "GET "+path)
		values = append(values, a.column(field)...)
		path, _, _ = strings.Cut(strings.TrimPrefix(a.Header.Get("Link"), "<"), ">")
	}
	return values
}

// until repeats a read until its answer holds the text.
func (c caller) until(path, text string) answer {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if a := c.send("GET " + path); strings.Contains(a.body, text) {
			return a
		} else if time.Now().After(deadline) {
			c.t.Fatalf("%s never had %s: %s", path, text, a.body)
		}
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	schedules = "/projects/default/schedules"
	runs      = "/projects/default/runs"
	// yearly fires during no test, and idle is a target that no host offers, so its runs are skipped at once.
	yearly = `"trigger":{"kind":"cron","cron":"0 0 1 1 * 2099"}`
	idle   = `"target":{"kind":"profile","name":"idle"}`
)

// draft is a schedule with the required fields, and any more.
func draft(name string, more ...string) string {
	return "{" + strings.Join(append([]string{`"name":"` + name + `"`, yearly, idle, `"inputs":{}`}, more...), ",") + "}"
}
