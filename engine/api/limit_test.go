package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/events"
)

func TestFollowersAreLimitedForEachProject(t *testing.T) {
	c := start(t)
	c.want(201, "POST /projects", `{"name":"other"}`)
	viewer := c.as("default", events.RoleViewer)
	var followers []*http.Response
	for range 16 {
		follower := viewer.begin("GET /v1/events/follow", nil)
		defer follower.Body.Close()
		same(t, "status", follower.StatusCode, 200)
		followers = append(followers, follower)
	}
	viewer.refused(503, "", "GET /v1/events/follow")
	viewer.want(200, "GET "+schedules)
	c.as("other", events.RoleViewer).want(200, "GET /v1/events/follow")
	followers[0].Body.Close()
	viewer.until("/v1/audit/export?project=default", "project.created")
}

// stallingServer serves the API over pipes, which have no buffers. Its channel gets a value whenever a request ends.
func stallingServer(c caller) (dial func(request string) net.Conn, ended <-chan struct{}) {
	handler, done := api.New(c.server.Node, api.Config{StallTimeout: 50 * time.Millisecond}).Handler(nil), make(chan struct{}, 100)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { done <- struct{}{} }()
		handler.ServeHTTP(w, r)
	}))
	listener := pipeListener{server.Listener, make(chan net.Conn)}
	server.Listener = listener
	server.Start()
	c.t.Cleanup(server.Close)
	return func(request string) net.Conn {
		near, far := net.Pipe()
		listener.accepted <- far
		c.t.Cleanup(func() { near.Close() })
		line, rest, _ := strings.Cut(request, "\n")
		must(fmt.Fprintf(near, "%s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n%s\r\n", line, c.token, rest))
		return near
	}, done
}

type pipeListener struct {
	net.Listener
	accepted chan net.Conn
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.accepted; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	err := l.Listener.Close()
	if err == nil {
		close(l.accepted)
	}
	return err
}

func TestStalledClientsAreDropped(t *testing.T) {
	c := start(t)
	c.want(200, "PUT /projects/default/scripts/a/b", `{"source":"`+strings.Repeat("x", 200<<10)+`"}`)
	dial, ended := stallingServer(c)
	// Each is sent more often than the limit of large requests, so one that kept its share would refuse the last.
	for _, request := range []string{
		"GET /v1/events/follow?after=1", "GET /v1/audit/export", "GET /v1/backup", "GET /projects/default/export", "GET /projects/default/scripts/a/b",
		"PUT /projects/default/scripts/a/c\nContent-Length: 100000\r\n",
	} {
		for range 5 {
			dial(request)
			<-ended
		}
	}
	answer := must(http.ReadResponse(bufio.NewReader(dial("GET /projects/default/export")), nil))
	defer answer.Body.Close()
	same(t, "status", answer.StatusCode, 200)
}

func TestAnIdleRequestIsNotStalled(t *testing.T) {
	c := start(t)
	c.want(201, "POST /v1/hosts", `{"id":"h"}`)
	c.want(200, "POST /v1/firing/hold")
	run := c.want(200, "POST "+runs, `{`+idle+`}`).text("request_id")
	server := httptest.NewServer(api.New(c.server.Node, api.Config{StallTimeout: 500 * time.Millisecond}).Handler(nil))
	defer server.Close()
	send := func(path string) *http.Response {
		r := must(http.NewRequestWithContext(t.Context(), "GET", server.URL+path, strings.NewReader("{}")))
		r.Header.Set("Authorization", "Bearer "+c.token)
		return must(server.Client().Do(r))
	}
	logs := send(runs + "/" + run + "/logs?follow")
	defer logs.Body.Close()
	waited := send(runs + "/" + run + "?wait_secs=1")
	defer waited.Body.Close()
	same(t, "status after a wait", waited.StatusCode, 200)
	c.send("POST " + runs + "/" + run + "/cancel")
	if _, err := io.ReadAll(logs.Body); err != nil {
		t.Errorf("followed output broke off: %v", err)
	}
}

func TestAPageOfLargeSchedulesEndsEarly(t *testing.T) {
	c := start(t)
	var changes []string
	for i := range 80 {
		name := fmt.Sprint("s", i)
		changes = append(changes, `{"kind":"schedule","name":"`+name+`","save":{"schedule":{"name":"`+name+`",`+yearly+`,`+idle+`,"inputs":{"a":"`+strings.Repeat("x", 60<<10)+`"}}}}`)
	}
	c.want(204, "POST /projects/default/push", `{"changes":[`+strings.Join(changes, ",")+`]}`)
	if page := c.want(200, "GET "+schedules); len(page.body) > 4<<20+128<<10 {
		t.Errorf("a page has %d bytes", len(page.body))
	}
	same(t, "schedules on all pages", len(c.walk(schedules, "name")), 80)
}
