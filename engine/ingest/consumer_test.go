package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/engine/ingest"
	"github.com/belfry/belfry/events"
)

const orders = `"trigger":{"kind":"nats","url_secret":"SOURCE","stream":"ORDERS","subject":"orders.paid"}`

var ordersStream = jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}}

// startSource runs a NATS server of the user's own.
func startSource(t *testing.T) (url string, _ jetstream.JetStream) {
	source := must(natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), Authorization: "hunter2", NoSigs: true, NoLog: true}))
	source.Start()
	t.Cleanup(source.Shutdown)
	same(t, "the source is ready", source.ReadyForConnections(time.Minute), true)
	url = "nats://hunter2@" + source.Addr().String()
	conn := must(nats.Connect(url))
	t.Cleanup(conn.Close)
	return url, must(jetstream.New(conn))
}

func (s site) awaitTrouble(text string) {
	s.t.Helper()
	s.until("Needs you says "+text, func() bool {
		var said string
		for _, need := range must(s.api.NeedsYou(s.t.Context())) {
			if need.Kind == ingest.NeedSource {
				said += need.Message + need.Remedy
			}
		}
		same(s.t, said+" shows the URL", strings.Contains(said, "hunter") || strings.Contains(said, "127.0"), false)
		return strings.Contains(said, text) && (text == "") == (said == "")
	})
}

func TestEachMessageHasOneRun(t *testing.T) {
	s, ctx := start(t), t.Context()
	url, js := startSource(t)
	s.create("paid", orders)
	s.awaitTrouble("secret SOURCE is not set")
	check(s.api.SetSecret(ctx, project, "SOURCE", events.SecretValue(strings.Replace(url, "hunter2", "hunter3", 1))))
	s.awaitTrouble("refuses the credentials")
	check(s.api.SetSecret(ctx, project, "SOURCE", events.SecretValue(url)))
	s.awaitTrouble("no such stream")

	stream := must(js.CreateStream(ctx, ordersStream))
	must(js.Publish(ctx, "orders.other", nil))
	must(js.Publish(ctx, "orders.paid", make([]byte, 500<<10)))
	must(js.PublishMsg(ctx, &nats.Msg{Subject: "orders.paid", Header: nats.Header{"Long": {strings.Repeat("x", events.MaxHeadersBytes)}}}))
	must(js.PublishMsg(ctx, &nats.Msg{Subject: "orders.paid", Header: nats.Header{"Shop": {"a"}}, Data: []byte("{}")}))
	durable := "belfry-" + string(must(s.api.Schedule(ctx, project, "paid")).ID)
	acknowledged := func(seq uint64) func() bool {
		return func() bool {
			c, err := js.Consumer(ctx, "ORDERS", durable)
			return err == nil && c.CachedInfo().AckFloor.Stream == seq
		}
	}
	s.until("all are acknowledged", acknowledged(4))
	s.awaitTrouble("")
	runs := s.runs("paid")
	same(t, "runs", fmt.Sprintln(len(runs), runs[0].Event.Headers, runs[1].Reason, runs[2].Event.Bytes), `3 {"shop":"a"} too_large 512000`+"\n")

	check(stream.DeleteConsumer(ctx, durable))
	s.until("all are delivered again", acknowledged(4))
	same(t, "runs after a redelivery", len(s.runs("paid")), 3)

	check(js.DeleteStream(ctx, "ORDERS"))
	must(js.CreateStream(ctx, ordersStream))
	must(js.Publish(ctx, "orders.other", nil))
	must(js.Publish(ctx, "orders.paid", nil))
	s.until("a new stream's message is taken", acknowledged(2))
	same(t, "runs after the stream was made anew", len(s.runs("paid")), 4)

	check(s.api.DeleteSchedule(ctx, project, "paid"))
	s.until("the consumer is deleted", func() bool { return must(js.Stream(ctx, "ORDERS")).CachedInfo().State.Consumers == 0 })
}

func TestATriggerConnectsOnlyWithASecretThatIsANATSURL(t *testing.T) {
	s := start(t)
	url, _ := startSource(t)
	s.create("paid", orders)
	bare := strings.TrimPrefix(url, "nats://")
	for _, c := range []struct{ refused, taken string }{
		{"smtp://" + bare, url},
		{"hunter2@127.0.0.1", bare},
		{url + ",https://" + bare, url + ", " + url + ","},
	} {
		check(s.api.SetSecret(t.Context(), project, "SOURCE", events.SecretValue(c.refused)))
		s.awaitTrouble("does not hold a NATS URL")
		check(s.api.SetSecret(t.Context(), project, "SOURCE", events.SecretValue(c.taken)))
		s.awaitTrouble("no such stream")
	}
}

func TestMessagesWaitForAPauseAndAFullQueue(t *testing.T) {
	s, ctx := start(t), t.Context()
	url, js := startSource(t)
	check(s.api.SetSecret(ctx, project, "SOURCE", events.SecretValue(url)))
	must(js.CreateStream(ctx, ordersStream))
	for range 6 {
		must(js.Publish(ctx, "orders.paid", nil))
	}
	s.create("paid", orders+`,"queue_cap":1,"enabled":false`)
	durable := "belfry-" + string(must(s.api.Schedule(ctx, project, "paid")).ID)
	held := func(n int) func() bool {
		return func() bool {
			c, err := js.Consumer(ctx, "ORDERS", durable)
			return err == nil && c.CachedInfo().NumAckPending == n
		}
	}
	s.until("all are held", held(6))
	same(t, "runs while paused", len(s.runs("paid")), 0)
	must(s.api.ResumeSchedule(ctx, project, "paid"))
	for taken := 2; taken <= 6; taken++ {
		s.until("the queue is full", held(6-taken))
		runs := s.runs("paid")
		same(t, "runs", len(runs), taken)
		same(t, "sequence", runs[0].Event.Sequence, uint64(taken))
		must(s.api.CancelRun(ctx, project, runs[1].ID))
	}
}

func TestAProjectsConsumersAreBounded(t *testing.T) {
	s := start(t)
	var changes []events.Change
	for i := range events.MaxConsumers + 1 {
		var item events.Item
		check(events.Unmarshal(fmt.Appendf(nil, `{"name":"s%d",%s,"target":{"kind":"profile","name":"job"},"inputs":{}}`, i, orders), &item.Schedule))
		changes = append(changes, events.Change{ItemKey: item.Key(), Save: &item})
	}
	const refusal = "at most 100 NATS triggers"
	same(t, "a push is refused", strings.Contains(fmt.Sprint(s.api.Push(t.Context(), project, changes)), refusal), true)
	check(s.api.Push(t.Context(), project, changes[1:]))
	_, err := s.api.CreateSchedule(t.Context(), project, *changes[0].Save.Schedule)
	same(t, "one more is refused", strings.Contains(fmt.Sprint(err), refusal), true)
	must(s.api.ReplaceSchedule(t.Context(), project, *changes[1].Save.Schedule))
}
