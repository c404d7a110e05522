package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

// Webhook verifies a request and records it. After an error other than node.ErrOutcomeUnknown it has no run.
func (s *Service) Webhook(r *http.Request, to decide.ScheduleRef) (decide.Receipt, error) {
	receipt, err := s.webhook(r, to)
	return receipt, s.countRefusal(r, err)
}

// countRefusal answers an address that sends too many bad requests with a Busy.
func (s *Service) countRefusal(r *http.Request, err error) error {
	if !wire.Is(err, wire.Unauthenticated) && !wire.Is(err, events.NotFound) {
		return err
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if s.refusals.allow(address, s.node.Now(), refusalsPerAddress) {
		return err
	}
	return events.Problemf(events.Busy, "", "more than %d requests a second from this address were refused", refusalsPerAddress).Try("check the URL and the secret")
}

func (s *Service) webhook(r *http.Request, to decide.ScheduleRef) (none decide.Receipt, _ error) {
	ctx := r.Context()
	t, secret, err := s.findWebhook(ctx, to)
	if err != nil {
		return none, err
	}
	if r.ContentLength > events.MaxBodyBytes {
		return none, errBodyTooLarge
	}
	signed, err := checkHeaders(t.Verify, secret, r.Header, s.node.Now())
	if err != nil {
		return none, err
	}
	var content io.Reader = r.Body
	if signed != nil {
		content = io.TeeReader(content, signed)
	}
	body, err := s.uploads.receive(content)
	defer body.close()
	if err == nil {
		err = signed.check()
	}
	if err != nil {
		return none, err
	}
	if !s.webhooks.allow(to.Project, s.node.Now(), webhooksPerProject) {
		return none, busy("project %s has had more than %d webhooks in a second", to.Project, webhooksPerProject)
	}
	headers, err := publicHeaders(r.Header, secret)
	if err != nil {
		return none, err
	}
	if body.size > events.MaxInlineBodyBytes {
		release, err := s.memory.reserve(ctx, to.Project, memoryFor(t, body.size))
		if err != nil {
			return none, err
		}
		defer release()
	}
	id := deliveryID(t.Verify, r.Header, body)
	in := decide.Incoming{Event: events.Delivery{Kind: trigger.Webhook, ID: strings.ToValidUTF8(id, "\ufffd"), Headers: headers}}
	in.Key, err = NewKey(ctx, s.node, to.Project, "webhook "+string(to.Name), id)
	if err == nil {
		err = attachBody(ctx, s.node, to.Project, t, &in, body)
	}
	if err != nil {
		return none, err
	}
	return s.deliver(ctx, decide.Deliver{ScheduleRef: to, Trigger: t, Events: []decide.Incoming{in}})
}

// deliver deletes a stored body if the leader refuses its event, since a sender that tries again would fill the disk with copies.
func (s *Service) deliver(ctx context.Context, one decide.Deliver) (none decide.Receipt, _ error) {
	in, refused := one.Events[0], false
	defer func() {
		if refused && in.Event.BodyFile != nil {
			_ = s.node.Transfers().Discard(ctx, *in.Event.BodyFile) // Or else it stays until it is shed or expires.
		}
	}()
	return Once(ctx, s.node, in.Key, func() (decide.Receipt, error) {
		delivered, err := node.Submit(ctx, s.node, "", one)
		refused = delivered.Refusal != nil || wire.Is(err, events.Busy) || wire.Is(err, events.NotFound)
		switch {
		case err != nil:
			return none, err
		case delivered.Refusal != nil:
			return none, delivered.Refusal
		}
		return delivered.Receipts[0], nil
	})
}

// memoryFor is small for a body that is only copied to storage, a chunk at a time.
func memoryFor(t trigger.Trigger, size int64) int64 {
	if t.If == "" && t.Verify != trigger.Stripe {
		return min(size, 2<<20)
	}
	return size
}

// findWebhook gives one answer whether the project, the schedule or its webhook is missing.
func (s *Service) findWebhook(ctx context.Context, to decide.ScheduleRef) (t trigger.Trigger, secret string, _ error) {
	err := s.node.Read(ctx, func(state *projections.State) {
		if schedule := scheduleIn(state, to); schedule != nil {
			t = schedule.Trigger
		}
	})
	if err != nil {
		return t, "", err
	}
	if t.Kind != trigger.Webhook {
		return t, "", events.Problemf(events.NotFound, "", "there is no such webhook").Try("use the URL that `belfry schedule show` gives")
	}
	secret, err = readSecret(ctx, s.node, to.Project, t.Secret)
	if _, lasting := errors.AsType[*events.Problem](err); lasting {
		err = events.Problemf(wire.Unauthenticated, "", "the trigger's secret is not set, or cannot be read").Try("see `belfry secret list`")
	}
	return t, secret, err
}

func scheduleIn(state *projections.State, ref decide.ScheduleRef) *projections.Schedule {
	if p := state.Projects[ref.Project]; p != nil {
		return p.Schedule(ref.Name)
	}
	return nil
}

// storeTimeout outlasts an election in NATS.
const storeTimeout = 15 * time.Second

// readSecret drops the space around a value, such as the line end of the file that it came from.
func readSecret(ctx context.Context, n *node.Node, project events.ProjectName, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	value, err := n.Secrets().Get(ctx, project, events.SecretName(name))
	text := strings.TrimSpace(string(value))
	if err == nil && text == "" {
		err = events.Problemf(events.Conflict, "", "secret %s is blank", name)
	}
	return text, orUnavailable(err)
}

// orUnavailable marks a failure that came before anything was recorded.
func orUnavailable(err error) error {
	if _, refused := errors.AsType[*events.Problem](err); err == nil || refused || errors.Is(err, node.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", node.ErrUnavailable, err)
}

// attachBody evaluates the trigger's condition, and puts the body in the event or in storage. A known repeat needs neither.
func attachBody(ctx context.Context, n *node.Node, project events.ProjectName, t trigger.Trigger, in *decide.Incoming, body *upload) error {
	if in.Key != nil && in.Key.Found {
		return nil
	}
	in.Event.Bytes = int(body.size)
	if t.If != "" {
		whole, err := body.load()
		if err != nil {
			return err
		}
		in.Verdict = decide.Judge(t, in.Event, whole)
	}
	if body.size <= events.MaxInlineBodyBytes {
		in.Event.Body = body.small
		return nil
	}
	files, err := n.Transfers().StoreFile(ctx, project, storageID(events.BodyStep), events.BodyFileName, body.open())
	in.Event.BodyFile = &files
	return orUnavailable(err)
}

// storageID names a body that is stored before its run is known.
func storageID(step events.StepID) events.DispatchID {
	return events.NewDispatchID(events.RunID(uuid.NewString()), step, 1, 1)
}
