package hostd_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/hostd/config"
)

// BenchmarkBurst is a host's whole cost for one dispatch, from order to acknowledged result, with its receiver's.
// The engine is scripted: it decides nothing and stores nothing.
func BenchmarkBurst(b *testing.B) {
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	if err != nil {
		b.Fatal(err)
	}
	broker.Start()
	defer broker.Shutdown()
	broker.ReadyForConnections(time.Minute)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer receiver.Close()

	for name, profile := range map[string]config.Profile{
		"http":    {HTTP: &config.HTTP{URL: receiver.URL}},
		"nats":    {NATS: &config.NATS{URL: broker.ClientURL(), Subject: "work"}},
		"process": {Command: []string{"true"}},
	} {
		b.Run(name, func(b *testing.B) {
			e := startHost(b, broker.ClientURL(), profile)
			b.ReportAllocs()
			b.ResetTimer()
			for left := b.N; left > 0; left -= burstSize {
				e.burst(min(left, burstSize))
			}
		})
	}
}

const (
	burstSize = 10000
	orderSize = 750
	benchHost = events.HostID("bench")
)

type scriptedEngine struct {
	*testing.B
	conn    *nats.Conn
	header  hostproto.HostOrder
	results chan int
	sent    int64
}

func startHost(b *testing.B, url string, profile config.Profile) *scriptedEngine {
	conn, err := nats.Connect(url)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(conn.Close)
	e := &scriptedEngine{B: b, conn: conn, results: make(chan int, burstSize)}
	responder, _ := conn.Subscribe("work", func(m *nats.Msg) { _ = m.Respond(nil) })
	_ = responder.SetPendingLimits(-1, -1)
	introduced := make(chan hostproto.HostOrder, 1)
	var taken uint64
	var stream hostproto.Incoming
	_, _ = conn.Subscribe(hostproto.MessageSubject(benchHost), func(m *nats.Msg) {
		if segment, _, _ := hostproto.DecodeFrame(m.Data); segment != nil {
			var receipt *hostproto.Receipt
			receipt, m.Data, _ = stream.Take(segment)
			_ = conn.Publish(hostproto.OrderSubject(benchHost), receipt.Encode())
		}
		message, err := hostproto.DecodeMessage(m.Data)
		if err != nil {
			return
		}
		answer := hostproto.HostOrder{Protocol: hostproto.OrderVersion, Ledger: message.Ledger, Boot: message.Boot, Ack: message.Batch}
		e.send(answer)
		if message.Batch <= taken {
			return
		} else if taken == 0 {
			introduced <- answer
		}
		taken = message.Batch
		ended := 0
		for _, report := range message.Reports {
			if report.Refused != nil || report.Ended != nil && report.Ended.Status != events.Succeeded {
				b.Errorf("%+v %+v", report.Refused, report.Ended)
			}
			if report.Started.IsZero() {
				ended++
			}
		}
		e.results <- ended
	})

	host := config.Defaults()
	host.ID, host.MaxWorkers, host.Profiles = benchHost, burstSize, map[events.ProfileName]config.Profile{"work": profile}
	daemon, err := hostd.Open(hostd.Options{Dir: b.TempDir(), Config: host, Connection: hostd.Connection{Servers: url, Token: "any"}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- daemon.Run(ctx) }()
	b.Cleanup(func() { stop(); <-stopped })
	e.header = <-introduced
	return e
}

func (e *scriptedEngine) send(order hostproto.HostOrder) {
	order.Now = time.Now().UTC()
	data, _ := events.Marshal(&order)
	_ = e.conn.Publish(hostproto.OrderSubject(benchHost), data)
}

func (e *scriptedEngine) burst(count int) {
	order, due := e.header, time.Now().UTC()
	for i := 1; i <= count; i++ {
		e.sent++
		run := events.DeriveID[events.RunID]("run", e.sent)
		order.Dispatches = append(order.Dispatches, hostproto.Dispatch{
			ID: events.NewDispatchID(run, events.MainStep, 1, 1), Deadline: due.Add(hostproto.DispatchDeadline), Kind: events.WorkProfile, Name: "work",
			Work: hostproto.Work{Run: run, Request: run, Project: events.DefaultProject, Schedule: events.ScheduleName(fmt.Sprint("s", i)), Step: events.MainStep, DueAt: due, Attempt: 1, Inputs: events.EmptyObject},
		})
		if i%orderSize == 0 || i == count {
			e.send(order)
			order.Dispatches = order.Dispatches[:0]
		}
	}
	for count > 0 {
		count -= <-e.results
	}
}
