package chaos

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
)

const eventEvery = 25 * time.Millisecond

// senders keep webhooks and messages coming. Each has a number, which is its delivery id or its sequence.
type senders struct {
	*cluster
	source  jetstream.JetStream
	durable string
	token   string
	sent    map[events.ScheduleName]*int
	running sync.WaitGroup
}

// startSenders sends until ctx ends.
func (c *cluster) startSenders(ctx context.Context) *senders {
	source := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: c.t.TempDir(), NoSigs: true, NoLog: true}))
	source.Start()
	c.t.Cleanup(source.Shutdown)
	source.ReadyForConnections(time.Minute)
	conn := must(nats.Connect(source.ClientURL()))
	c.t.Cleanup(conn.Close)
	s := &senders{cluster: c, source: must(jetstream.New(conn)), token: events.NewTokenSecret(), sent: map[events.ScheduleName]*int{"hook": new(0), "messages": new(0)}}
	must(s.source.CreateStream(ctx, jetstream.StreamConfig{Name: "source"}))
	check(c.api.SetSecret(ctx, events.DefaultProject, "TOKEN", events.SecretValue(s.token)))
	check(c.api.SetSecret(ctx, events.DefaultProject, "SOURCE", events.SecretValue(source.ClientURL())))
	must(c.api.CreateSchedule(ctx, events.DefaultProject, calling("hook", trigger.Trigger{Kind: trigger.Webhook, Verify: trigger.Token, Secret: "TOKEN"}, events.OverlapParallel)))
	reader := calling("messages", trigger.Trigger{Kind: trigger.NATS, URLSecret: "SOURCE", Stream: "source"}, events.OverlapParallel)
	s.durable = "belfry-" + string(must(c.api.CreateSchedule(ctx, events.DefaultProject, reader)).ID)
	for name, send := range map[events.ScheduleName]func(int){"hook": s.sendWebhook, "messages": s.publish} {
		s.running.Go(func() {
			for timing.Sleep(ctx, eventEvery) {
				*s.sent[name]++
				send(*s.sent[name])
			}
		})
	}
	return s
}

// bodyOf is now and then too large for the journal.
func bodyOf(number int) string {
	if number%20 == 0 {
		return strings.Repeat(strconv.Itoa(number), events.MaxInlineBodyBytes)
	}
	return strconv.Itoa(number)
}

// sendWebhook goes round the servers until two requests have been accepted, so that every delivery is repeated.
func (s *senders) sendWebhook(number int) {
	sender := http.Client{Timeout: 2 * time.Second}
	for try, accepted := number, 0; accepted < 2 && s.t.Context().Err() == nil; try++ {
		request := must(http.NewRequest(http.MethodPost, s.servers[try%3].URL+wire.WebhookPath(events.DefaultProject, "hook"), strings.NewReader(bodyOf(number))))
		request.Header = http.Header{"Authorization": {"Bearer " + s.token}, "Idempotency-Key": {strconv.Itoa(number)}}
		response, err := sender.Do(request)
		if err == nil {
			response.Body.Close()
		}
		if err == nil && response.StatusCode == http.StatusAccepted {
			accepted++
		} else {
			time.Sleep(eventEvery)
		}
	}
}

func (s *senders) publish(number int) {
	must(s.source.Publish(context.Background(), "source", []byte(bodyOf(number)), jetstream.WithExpectLastSequence(uint64(number-1))))
}

// finish waits until all that was sent is recorded, and returns it.
func (s *senders) finish() (all []occurrence) {
	s.running.Wait()
	harness.Eventually(s.t, func() error {
		consumer, err := s.source.Consumer(s.t.Context(), "source", s.durable)
		if err == nil && consumer.CachedInfo().AckFloor.Stream < uint64(*s.sent["messages"]) {
			err = fmt.Errorf("%d of %d messages are acknowledged", consumer.CachedInfo().AckFloor.Stream, *s.sent["messages"])
		}
		return err
	})
	for name, count := range s.sent {
		s.t.Logf("%d events were sent to %s", *count, name)
		for number := range *count {
			all = append(all, occurrence{schedule: name, event: number + 1})
		}
	}
	return all
}

func occurrenceOf(schedule events.ScheduleName, due time.Time, event *events.Delivery) occurrence {
	if event == nil {
		return occurrence{schedule: schedule, due: due.UnixNano()}
	}
	id, _ := strconv.Atoi(event.ID) // A message has none.
	return occurrence{schedule: schedule, event: id + int(event.Sequence)}
}
