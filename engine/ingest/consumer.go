package ingest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/egress"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// A batch ends at either bound, or when the stream has no more.
	batchMessages, batchBytes = 256, 1 << 20
	batchWait                 = 5 * time.Millisecond
	// ackWait is how long the messages that a failed leader held take to come again.
	ackWait = 5 * time.Second
)

// consumer reads one source.
type consumer struct {
	source
	node    *node.Node
	allowed egress.Allowed
	log     *slog.Logger
	stop    context.CancelFunc
	// obsolete says that the schedule no longer reads this stream, so the durable consumer is to be deleted.
	obsolete atomic.Bool
	need     atomic.Pointer[events.Need]
}

func (c *consumer) durable() string { return "belfry-" + string(c.id) }

func (c *consumer) run(ctx context.Context) {
	for pause := time.Duration(0); timing.Sleep(ctx, pause); {
		began := time.Now()
		err := c.read(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > time.Minute {
			pause = 0
		}
		pause = min(max(2*pause, 100*time.Millisecond), 5*time.Second)
		c.report(err)
	}
}

func (c *consumer) report(err error) {
	why, remedy := c.explain(err)
	need := &events.Need{
		Kind: NeedSource, About: events.About{Project: c.Project, Schedule: c.Name}, Since: c.node.Now(),
		Message: fmt.Sprintf("%s cannot read stream %s: %s", c.Name, c.trigger.Stream, why), Remedy: remedy,
	}
	if known := c.need.Load(); known == nil || known.Message != need.Message {
		c.need.Store(need)
		c.log.Warn(need.Message, "project", c.Project)
	}
}

// explain never quotes an error of the connection, which may hold the URL.
func (c *consumer) explain(err error) (why, remedy string) {
	secret := "secret " + c.trigger.URLSecret
	_, noSecret := errors.AsType[*events.Problem](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case noSecret:
		return secret + " is not set, or cannot be read", "give it the NATS server's URL with `belfry secret set " + c.trigger.URLSecret + "`"
	case errors.Is(err, errNotURL):
		return secret + " does not hold a NATS URL", "give it one like tls://nats.example.com:4222, or name another secret"
	case errors.Is(err, egress.ErrForbidden):
		return "the URL in " + secret + " leads to a loopback or link-local address of the server", "use another address, or ask the operator to list it in " + egress.AllowVariable
	case errors.Is(err, nats.ErrAuthorization):
		return "the NATS server refuses the credentials", "put user:password@ or token@ in the URL in " + secret
	case untrusted:
		return "the NATS server's certificate is not trusted", "add its authority to those of Belfry's servers"
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return "the NATS server has no such stream", "create it, or change the trigger"
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, nats.ErrNoResponders):
		return "JetStream does not answer there", "enable it on the NATS server and for the account"
	case refused:
		return fmt.Sprintf("the NATS server refuses the consumer: %.200s", refusal.Description), "check the trigger's subject and the stream's limits"
	}
	return "the NATS server cannot be reached, or does not answer", "check that it runs, the URL in " + secret + ", and that its user may use $JS.API and $JS.ACK"
}

// options put every address behind the guard, also those that a cluster announces.
func (c *consumer) options() []nats.Option {
	return []nats.Option{
		nats.Name("belfry " + string(c.Project) + "/" + string(c.Name)), nats.SetCustomDialer(c.allowed.Dialer()),
		nats.MaxReconnects(2), nats.ReconnectWait(250 * time.Millisecond), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
}

var errNotURL = errors.New("not a NATS URL")

// isNATSURL keeps a member who names some other secret from having it looked up in DNS, or sent as a login:
// the client takes any text for a host name, and any scheme for its own.
func isNATSURL(list string) bool {
	servers := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(server string) bool {
		if scheme, rest, found := strings.Cut(server, "://"); found {
			return rest == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, strings.ToLower(scheme))
		}
		_, err := strconv.ParseUint(server[strings.LastIndexByte(server, ':')+1:], 10, 16)
		return err != nil || !strings.Contains(server, ":")
	})
}

// read returns when the source fails or ctx ends.
func (c *consumer) read(ctx context.Context) error {
	url, err := readSecret(ctx, c.node, c.Project, c.trigger.URLSecret)
	if err != nil {
		return err
	}
	if !isNATSURL(url) {
		return errNotURL
	}
	conn, err := nats.Connect(url, c.options()...)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	durable, err := js.CreateOrUpdateConsumer(ctx, c.trigger.Stream, jetstream.ConsumerConfig{
		Durable: c.durable(), Description: fmt.Sprintf("Belfry schedule %s/%s", c.Project, c.Name), FilterSubject: c.trigger.Subject,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
	})
	if err != nil {
		return err
	}
	messages, err := durable.Messages(
		jetstream.PullMaxMessagesWithBytesLimit(2*batchMessages, int(conn.MaxPayload())+batchBytes), jetstream.PullExpiry(10*time.Second), jetstream.PullHeartbeat(2*time.Second))
	if err != nil {
		return err
	}
	c.need.Store(nil)
	for err == nil {
		var batch []jetstream.Msg
		batch, err = nextBatch(ctx, messages)
		if err == nil {
			err = c.record(ctx, batch)
		}
	}
	messages.Stop()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if c.obsolete.Load() {
		_ = js.DeleteConsumer(last, c.trigger.Stream, c.durable()) // Or else it stays, for its owner to delete.
	}
	_ = conn.FlushWithContext(last) // What is not acknowledged comes again.
	return err
}

func nextBatch(ctx context.Context, messages jetstream.MessagesContext) (batch []jetstream.Msg, _ error) {
	for wait, size := jetstream.NextContext(ctx), 0; len(batch) < batchMessages && size < batchBytes; wait = jetstream.NextMaxWait(batchWait) {
		m, err := messages.Next(wait)
		if errors.Is(err, nats.ErrTimeout) {
			break
		}
		if err != nil {
			return nil, err
		}
		batch, size = append(batch, m), size+len(m.Data())
		if place, err := m.Metadata(); err != nil || place.NumPending == 0 {
			return batch, err
		}
	}
	return batch, nil
}

// record acknowledges each message once its run is committed. It waits for as long as the schedule is paused or full, or this server cannot write.
func (c *consumer) record(ctx context.Context, batch []jetstream.Msg) error {
	var prepared []decide.Incoming
	touched := time.Now()
	for pause := time.Duration(0); len(batch) > 0; {
		if !timing.Sleep(ctx, pause) {
			for _, m := range batch {
				_ = m.Nak() // It only spares the next consumer the wait.
			}
			return context.Cause(ctx)
		}
		var err error
		for err == nil && len(prepared) < len(batch) {
			var in decide.Incoming
			in, err = c.prepare(ctx, batch[len(prepared)])
			if err == nil {
				prepared = append(prepared, in)
			}
		}
		taken := c.submit(ctx, prepared)
		for _, m := range batch[:taken] {
			if err := m.Ack(); err != nil {
				return err
			}
		}
		batch, prepared = batch[taken:], prepared[taken:]
		if taken > 0 {
			pause = 0
		}
		pause = min(max(2*pause, 5*time.Millisecond), 500*time.Millisecond)
		if time.Since(touched) > ackWait/2 {
			touched = time.Now()
			for _, m := range batch {
				_ = m.InProgress() // Or else it comes again, and is dropped as a repeat.
			}
		}
	}
	return nil
}

// submit returns how many of the first events are known to be recorded. The rest are safe to submit again, as each has a key.
func (c *consumer) submit(ctx context.Context, incoming []decide.Incoming) int {
	if len(incoming) == 0 {
		return 0
	}
	delivered, _ := node.Submit(ctx, c.node, "", decide.Deliver{ScheduleRef: c.ScheduleRef, Trigger: c.trigger, Events: incoming})
	if delivered.Refusal != nil && decide.IsStaleKey(delivered.Refusal) {
		var keys []*decide.Key
		for _, in := range incoming[len(delivered.Receipts):] {
			keys = append(keys, in.Key)
		}
		_ = searchAgain(ctx, c.node, keys...) // Or else they are refused again.
	}
	return len(delivered.Receipts)
}

func (c *consumer) prepare(ctx context.Context, m jetstream.Msg) (in decide.Incoming, _ error) {
	place, err := m.Metadata()
	if err != nil {
		return in, err
	}
	// A stream that is made anew repeats its sequences, but not with the same times.
	key := fmt.Sprintf("%s %d %d", c.trigger.Stream, place.Sequence.Stream, place.Timestamp.UnixNano())
	in.Key, err = NewKey(ctx, c.node, c.Project, "nats "+string(c.id), key)
	if err != nil {
		return in, err
	}
	in.Event = events.Delivery{Kind: trigger.NATS, Subject: strings.ToValidUTF8(fmt.Sprintf("%.4096s", m.Subject()), "\ufffd"), Sequence: place.Sequence.Stream}
	in.Event.Headers, err = publicHeaders(m.Headers(), "")
	if err != nil || len(m.Data()) > events.MaxBodyBytes {
		in.Event.Bytes, in.TooLarge = len(m.Data()), true
		return in, nil //nolint:nilerr // It is recorded as skipped, or it would hold up the stream for ever.
	}
	return in, attachBody(ctx, c.node, c.Project, c.trigger, &in, &upload{small: m.Data(), size: int64(len(m.Data()))})
}
