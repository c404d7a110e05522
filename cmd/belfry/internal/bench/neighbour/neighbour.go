// Package neighbour is a project that calls every route that its token may, at the route's stated limits.
// The benchmark and the chaos test run it beside another project, whose fires it must not delay.
package neighbour

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// Project is the neighbour's, and Host serves no other.
	Project events.ProjectName = "neighbour"
	Host    events.HostID      = "neighbour"

	callTimeout = 2 * time.Minute
)

// Neighbour holds an admin token of its project, and the receiver of its host's calls.
type Neighbour struct {
	// percent scales every size and count; at 100 they are the limits.
	percent  int
	token    string
	rounds   int
	receiver *http.Server
	// HostConfig is the file of Host, without its id. The caller joins that host to Project, and runs it.
	HostConfig string
}

// Open has a server admin create the project, its token and its sandbox.
func Open(ctx context.Context, admin *client.Client, percent int) (*Neighbour, error) {
	if _, err := admin.CreateProject(ctx, Project); err != nil {
		return nil, err
	}
	token, err := admin.CreateToken(ctx, Project, wire.NewToken{Name: "neighbour", Role: events.RoleAdmin})
	if err != nil {
		return nil, err
	}
	sandbox := events.SandboxSpec{ID: "box", Launcher: "work", Projects: []events.ProjectName{Project}}
	if _, err := admin.CreateSandbox(ctx, sandbox); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	n := &Neighbour{percent: percent, token: token.Secret}
	n.receiver = &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })}
	go n.receiver.Serve(listener) //nolint:errcheck // It ends when it is closed.
	// In base64, these random bytes are a run's 4 MiB of output, and hardly compress.
	n.HostConfig = fmt.Sprintf(`max_workers: 16
allow_scripts: true
directories: [/]
profiles:
  work: {http: {url: "http://%s/"}}
  print: {command: [sh, -c, "head -c %d /dev/urandom | base64"]}
  leave: {command: [sh, -c, 'head -c %d /dev/urandom > "$BELFRY_FILES_OUT/data"']}
  wait: {command: [sleep, "20"]}
`, listener.Addr(), n.scaled(3_100_000), n.scaled(16<<20))
	return n, nil
}

// Close stops the receiver.
func (n *Neighbour) Close() { n.receiver.Close() }

func (n *Neighbour) scaled(limit int) int { return max(1, limit*n.percent/100) }

// CallCount is how many results a round has.
func CallCount() int { return len((&Neighbour{percent: 1}).calls()) }

// Result is how one call went.
type Result struct {
	Name  string
	Began time.Time
	// Status is that of its last answer.
	Status int
	// Err is set unless the call succeeded, or was refused where a limit may refuse it.
	Err error
}

// ServerDown reports whether the call failed for want of a working server.
func (r Result) ServerDown() bool {
	return r.Err != nil && (r.Status == 0 || r.Status >= http.StatusInternalServerError)
}

// round is one pass through the calls.
type round struct {
	*Neighbour
	// urls are the servers, the one in use first.
	urls []string
	// ids are what earlier answers named, by the placeholder that stands for each in a path.
	ids    map[string]string
	unread []io.Closer
}

// Round makes each call in turn, and passes on each result. It uses the first server until that fails. It can be repeated.
func (n *Neighbour) Round(ctx context.Context, urls []string, report func(Result)) {
	n.rounds++
	r := &round{Neighbour: n, urls: urls, ids: map[string]string{}}
	defer r.closeUnread()
	for _, c := range n.calls() {
		if ctx.Err() != nil {
			return
		}
		if c.closeUnread {
			r.closeUnread()
		}
		result := Result{Name: strings.TrimSpace(c.request + " " + c.note), Began: time.Now()}
		for range max(c.times, 1) {
			result.Status, result.Err = r.sendToAny(ctx, c)
			if result.Err != nil || result.Status >= http.StatusBadRequest {
				break
			}
		}
		timing.Sleep(ctx, c.then*time.Duration(n.percent)/100)
		report(result)
	}
}

func (r *round) closeUnread() {
	for _, body := range r.unread {
		body.Close()
	}
	r.unread = nil
}

var httpClient = &http.Client{Timeout: callTimeout}

func (r *round) sendToAny(ctx context.Context, c call) (status int, err error) {
	for range r.urls {
		status, err = r.send(ctx, c)
		if !(Result{Status: status, Err: err}).ServerDown() {
			break
		}
		r.urls = slices.Concat(r.urls[1:], r.urls[:1])
	}
	return status, err
}

func (r *round) send(ctx context.Context, c call) (status int, err error) {
	method, path := c.methodAndPath()
	for placeholder, id := range r.ids {
		path = strings.ReplaceAll(path, placeholder, id)
	}
	request, err := http.NewRequestWithContext(ctx, method, r.urls[0]+path, strings.NewReader(c.body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, err
	}
	status = response.StatusCode
	if c.unread && status == http.StatusOK {
		r.unread = append(r.unread, response.Body)
		return status, nil
	}
	defer response.Body.Close()
	if status/100 == 2 && c.keep == "" {
		_, err = io.Copy(io.Discard, response.Body)
		return status, err
	}
	var answer struct {
		ID      string `json:"id"`
		Key     string `json:"key"`
		Request string `json:"request_id"`
		Detail  string `json:"detail"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	switch {
	case status/100 == 2:
		r.ids[c.keep] = cmp.Or(answer.Request, answer.ID, answer.Key)
		return status, err
	case c.mayRefuse && status/100 == 4 && status != http.StatusUnauthorized && status != http.StatusForbidden,
		c.unread && status == http.StatusServiceUnavailable:
		return status, nil
	}
	return status, errors.Join(fmt.Errorf("%s: %.300s", response.Status, answer.Detail), err)
}
