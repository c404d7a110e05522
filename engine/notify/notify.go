// Package notify makes a leader's calls to the outside: alerts to webhooks, and pings to a monitor.
// The engine decides what is sent and in which order; nothing here runs on the leader's loop.
package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// MonitorVariable holds an address that the leader calls for as long as it can fire.
	MonitorVariable = "BELFRY_HEARTBEAT_URL"
	pingEvery       = time.Minute
	callTimeout     = 20 * time.Second
)

// Sender calls the addresses in a server's environment. An address may be a secret, so no error repeats it.
type Sender struct {
	Server  events.NodeName
	Version string
	Getenv  func(string) string
	Log     *slog.Logger
}

// Post delivers a notice, and has record commit the answer. If ctx ends first, the next leader sends it again.
func (s Sender) Post(ctx context.Context, post decide.Post, record func(context.Context, decide.AnswerNotice) error) {
	answer := decide.AnswerNotice{Project: post.Project, Notice: post.ID}
	body, err := events.Marshal(post.Body)
	if err == nil {
		answer.RetryAfter, err = s.call(ctx, post.Sink.Webhook.Variable(), http.MethodPost, body)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		answer.Error = err.Error()
	}
	if err := record(ctx, answer); err != nil && ctx.Err() == nil {
		s.Log.Warn("cannot record how an alert went, so it will be sent again", "error", err)
	}
}

// PingMonitor calls the outside monitor each minute while canFire holds, until ctx ends.
func (s Sender) PingMonitor(ctx context.Context, canFire func(context.Context) bool) {
	if s.Getenv(MonitorVariable) == "" {
		return
	}
	for wait := time.Duration(0); timing.Sleep(ctx, wait); {
		if !canFire(ctx) {
			wait = time.Second
			continue
		}
		wait = pingEvery
		if retryAfter, err := s.call(ctx, MonitorVariable, http.MethodGet, nil); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot send the heartbeat", "error", err)
			wait = max(pingEvery/6, min(retryAfter, decide.MaxRetryAfter))
		}
	}
}

// A redirected POST would arrive as a GET with no body, and count as delivered.
var client = &http.Client{Timeout: callTimeout, CheckRedirect: func(r *http.Request, via []*http.Request) error {
	if r.Method != via[0].Method || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}}

// call reaches the address in a variable. With a refusal, it returns the wait that the receiver asked for.
func (s Sender) call(ctx context.Context, variable, method string, body []byte) (time.Duration, error) {
	address := strings.TrimSpace(s.Getenv(variable))
	if address == "" {
		return 0, fmt.Errorf("%s is not set on server %s", variable, s.Server)
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil || request.URL.Hostname() == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return 0, fmt.Errorf("%s on server %s is not an http or https address", variable, s.Server)
	}
	request.Header.Set("User-Agent", "belfry/"+s.Version)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return 0, fmt.Errorf("%s cannot be reached: %s", variable, strings.ReplaceAll(err.Error(), request.URL.Hostname(), "its host"))
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 64<<10)) // Only so that the connection can be used again.
	if response.StatusCode/100 != 2 {
		return retryAfter(response.Header), fmt.Errorf("%s answered %d %s", variable, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return 0, nil
}

// retryAfter reads seconds or a date. A date is taken against the receiver's clock, which may differ from this one.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
