package api_test

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/events"
)

// strandedOnce makes a schedule that fires at once and finds no host, which takes several events in one commit.
func strandedOnce(c caller, name string) {
	c.want(201, "POST /projects/default/schedules", `{"name":"`+name+`","trigger":{"kind":"once","at":"2020-01-01T00:00:00Z"},"target":{"kind":"profile","name":"job"},"inputs":{}}`)
}

func TestTheAuditRoutesAnswerOverPlainHTTP(t *testing.T) {
	c := start(t)
	strandedOnce(c, "early")
	reader := c.as("default", events.RoleViewer)
	if story := decode[wire.Story](reader.want(200, "GET /projects/default/why?name=early")); !strings.Contains(story.Summary, "was skipped (no_machine)") {
		t.Errorf("the story is %+v", story)
	}
	edits := decode[[]wire.Edit](reader.want(200, "GET /projects/default/schedules/early/history"))
	if then := decode[wire.Replay](reader.want(200, "GET /projects/default/replay?seq=1")); len(edits) != 1 || then.Seq != 1 || len(then.Schedules) != 0 {
		t.Errorf("the edits are %+v, and the first commit shows %+v", edits, then)
	}
	page := reader.want(200, "GET /v1/events?type=run&limit=1")
	if listed := decode[[]events.Entry](page); events.TypeOf(listed[0].Event) != "run.finished" || page.Header.Get(wire.NextCursorHeader) == "" {
		t.Errorf("the latest run event is %s", page.body)
	}
	if rows := reader.want(200, "GET /v1/audit/export?format=csv"); !strings.HasPrefix(rows.Header.Get("Content-Type"), "text/csv") || !strings.Contains(rows.body, "schedule.created") {
		t.Errorf("the CSV is %s", rows.body)
	}
	for line := range strings.Lines(c.want(200, "GET /v1/audit/export").body) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the whole export is not JSON: %s", line)
		}
	}
	reader.refused(403, "", "GET /v1/audit/export")
	reader.refused(404, "", "GET /projects/default/why?name=nothing")
	reader.refused(400, "type", "GET /v1/events/follow?type=nonsense")
	reader.refused(400, "seq", "GET /projects/default/replay?seq=999&progress=true")
	c.refused(400, "head", "GET /v1/audit/verify?head=abc")
}

func TestTheClientVerifiesRebuildsAndReplays(t *testing.T) {
	c := start(t)
	strandedOnce(c, "early")
	ctx, api := t.Context(), c.client()
	onServer, err := api.Verify(ctx, wire.VerifyQuery{}, nil)
	if err != nil || !onServer.OK || onServer.Occurrences != 1 {
		t.Fatalf("the server finds %+v, %v", onServer, err)
	}
	export, err := api.ExportEvents(ctx, wire.ExportQuery{})
	if err != nil {
		t.Fatal(err)
	}
	defer export.Close()
	copied, err := audit.FromStream(export)
	if err != nil {
		t.Fatal(err)
	}
	if here, err := copied.Verify(ctx, wire.VerifyQuery{Head: audit.FormatHead(onServer.Head)}); err != nil || !here.OK || here.Held != onServer.Head.Seq {
		t.Errorf("its export gives %+v, %v", here, err)
	}

	before := c.want(200, "GET /projects/default/runs").body
	if rebuilt, err := api.Rebuild(ctx, nil); err != nil || rebuilt.Head.Seq < onServer.Head.Seq {
		t.Errorf("the rebuild gives %+v, %v", rebuilt, err)
	}
	if after := c.want(200, "GET /projects/default/runs").body; after != before || !strings.Contains(after, "no_machine") {
		t.Errorf("the runs were %s and are %s", before, after)
	}
	diff, err := api.Diff(ctx, "default", wire.DiffQuery{ToSeq: 2}, nil)
	if err != nil || diff.Total != 1 || diff.Changes[0].Name != "early" {
		t.Errorf("the diff is %+v, %v", diff, err)
	}
}

// cutAfter fails once it has given some bytes.
type cutAfter struct {
	io.ReadCloser
	left int
}

func (r *cutAfter) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := r.ReadCloser.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}

func TestFollowingSurvivesBrokenConnectionsWithNoGapOrRepeat(t *testing.T) {
	c := start(t)
	for _, name := range []string{"a", "b", "c"} {
		strandedOnce(c, name)
	}
	var want []string
	for line := range strings.Lines(c.want(200, "GET /v1/audit/export?project=default").body) {
		want = append(want, strings.TrimSpace(line))
	}
	target, _ := url.Parse(c.server.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	var connections atomic.Int64
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Body = &cutAfter{r.Body, 700 * int(connections.Add(1))}
		return nil
	}
	flaky := httptest.NewServer(proxy)
	defer flaky.Close()
	api, err := client.New(client.Config{URL: flaky.URL, Token: c.token})
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	for entry, err := range api.FollowEvents(t.Context(), wire.FollowQuery{EventFilter: wire.EventFilter{Project: "default"}, After: 1}) {
		if line, _ := entry.MarshalJSON(); err != nil || string(line) != want[0] {
			t.Fatalf("in place of %s comes %s, %v", want[0], line, err)
		}
		want = want[1:]
		if len(want) == 0 {
			break
		}
	}
	if connections.Load() < 3 {
		t.Errorf("the connection broke only %d times", connections.Load()-1)
	}
}
