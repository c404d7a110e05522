// Package notify makes a server's calls to the outside: alerts to their sinks, and pings to a monitor.
// The engine decides what is sent and in which order; nothing here runs on the leader's loop.
//
// An address may be a secret, and a receiver or a library may repeat it. So no error here quotes either.
package notify

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/egress"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// MonitorVariable holds an address that the leader calls for as long as it can fire.
	MonitorVariable = "BELFRY_HEARTBEAT_URL"
	pingEvery       = time.Minute
	callTimeout     = 20 * time.Second
	// sendTimeout bounds all the work for one notice, which the engine tries again after a minute.
	sendTimeout = 50 * time.Second
)

// Sender calls the addresses in a server's environment and in its projects' secrets.
type Sender struct {
	Server  events.NodeName
	Version string
	Getenv  func(string) string
	Secret  func(context.Context, events.ProjectName, events.SecretName) (events.SecretValue, error)
	// Tail reads at most so many bytes from the end of a step's output.
	Tail func(context.Context, events.ProjectName, events.RunID, events.StepID, int) ([]byte, error)
	// Allowed widens what a project's addresses may reach.
	Allowed egress.Allowed
	// Roots are the system's authorities if nil.
	Roots *x509.CertPool
	Log   *slog.Logger
}

// Answer is what a receiver said.
type Answer struct {
	// Status is such as "200 OK".
	Status string
	// RetryAfter is the wait that a refusal asked for.
	RetryAfter time.Duration
}

// Post delivers a notice, and has record commit the answer. If ctx ends first, the next leader sends it again.
func (s Sender) Post(ctx context.Context, post decide.Post, record func(context.Context, decide.AnswerNotice) error) {
	answer, err := s.Send(ctx, post.Project, post.Sink, post.Body)
	if ctx.Err() != nil {
		return
	}
	result := decide.AnswerNotice{Project: post.Project, Notice: post.ID, RetryAfter: answer.RetryAfter}
	if err != nil {
		result.Error = err.Error()
	}
	if err := record(ctx, result); err != nil && ctx.Err() == nil {
		s.Log.Warn("cannot record how an alert went, so it will be sent again", "error", err)
	}
}

// Send delivers a notice to any sink but a profile.
func (s Sender) Send(ctx context.Context, project events.ProjectName, sink events.AlertSink, body events.NoticeBody) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	address, err := s.address(ctx, project, sink)
	if err != nil {
		return Answer{}, err
	}
	body.Details = s.withLogs(ctx, project, body.Details, sink.LogLines)
	service, name := sink.Service()
	source := string(service) + ":" + name
	var answer Answer
	switch service {
	case events.ServiceEmail:
		answer, err = s.mail(ctx, address, sink, body)
	case events.ServiceWebhook:
		source = sink.Webhook.Variable()
		answer, err = s.call(ctx, operatorClient, webhookRequest(address, body))
	default:
		answer, err = s.callAll(ctx, formats[service](address, body))
	}
	if err != nil {
		return answer, fmt.Errorf("%s %w", source, err)
	}
	return answer, nil
}

// PingMonitor calls the outside monitor each minute while canFire holds, until ctx ends.
func (s Sender) PingMonitor(ctx context.Context, canFire func(context.Context) bool) {
	if s.Getenv(MonitorVariable) == "" {
		return
	}
	address, err := s.variable(MonitorVariable)
	if err != nil {
		s.Log.Warn("cannot send the heartbeat", "error", err)
		return
	}
	for wait := time.Duration(0); timing.Sleep(ctx, wait); {
		if !canFire(ctx) {
			wait = time.Second
			continue
		}
		wait = pingEvery
		if answer, err := s.call(ctx, operatorClient, request{method: http.MethodGet, url: address}); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot send the heartbeat", "error", fmt.Errorf("%s %w", MonitorVariable, err))
			wait = max(pingEvery/6, min(answer.RetryAfter, decide.MaxRetryAfter))
		}
	}
}
