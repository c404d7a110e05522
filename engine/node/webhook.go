package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

const (
	// MonitorVariable holds an address that the leader calls for as long as it can fire.
	MonitorVariable = "BELFRY_HEARTBEAT_URL"
	monitorEvery    = time.Minute
	callPatience    = 20 * time.Second
)

// A redirected POST would arrive as a GET with no body, and count as delivered.
var outside = &http.Client{CheckRedirect: func(r *http.Request, via []*http.Request) error {
	if r.Method != via[0].Method || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}}

// call reaches the address in a variable. The address may be a secret, so no error repeats it.
func (n *Node) call(ctx context.Context, variable, method string, body []byte) error {
	address := strings.TrimSpace(n.config.Getenv(variable))
	if address == "" {
		return fmt.Errorf("%s is not set on server %s", variable, n.config.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return fmt.Errorf("%s on server %s is not an http or https address", variable, n.config.Name)
	}
	request.Header.Set("User-Agent", "belfry/"+n.config.Version)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := outside.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return fmt.Errorf("%s cannot be reached: %s", variable, strings.ReplaceAll(err.Error(), request.URL.Hostname(), "its host"))
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 64<<10)) // Only so that the connection can be used again.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered %d %s", variable, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// post delivers a notice and records how that went. If the term ends first, the next leader sends it again.
func (t *term) post(post decide.Post) {
	body, err := events.Marshal(post.Body)
	if err == nil {
		err = t.call(t.lasting, post.Sink.Webhook.Variable(), http.MethodPost, body)
	}
	answer := decide.AnswerNotice{Project: post.Project, Notice: post.ID}
	if err != nil {
		answer.Error = err.Error()
	}
	if t.lasting.Err() == nil {
		if _, err := Submit(t.lasting, t.Node, "", answer); err != nil && t.lasting.Err() == nil {
			t.log.Warn("cannot record how an alert went, so it will be sent again", "error", err)
		}
	}
}

// reassureMonitor lets an outside monitor raise the alarm when Belfry cannot.
func (t *term) reassureMonitor() {
	if t.config.Getenv(MonitorVariable) == "" {
		return
	}
	for wait := time.Duration(0); timing.Sleep(t.lasting, wait); {
		firing := false
		if t.Ready(t.lasting) != nil || t.ReadLocal(t.lasting, func(s *projections.State) { firing = s.Hold == nil }) != nil || !firing {
			wait = time.Second
			continue
		}
		wait = monitorEvery
		if err := t.call(t.lasting, MonitorVariable, http.MethodGet, nil); err != nil && t.lasting.Err() == nil {
			t.log.Warn("cannot send the heartbeat", "error", err)
			wait = monitorEvery / 6
		}
	}
}
