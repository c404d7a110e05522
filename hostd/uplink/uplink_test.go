package uplink_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/uplink"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

type host struct {
	*uplink.Link
	ledger *ledger.State
	spool  *uplink.Spool
}

func newHost(t *testing.T) host {
	output, err := uplink.OpenSpool(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(output.Close)
	state := ledger.New(time.UTC)
	return host{uplink.New("ledger", 1, state, output), state, output}
}

func (h host) begin(id events.DispatchID) {
	h.ledger.Admit(&hostproto.Dispatch{ID: id, Deadline: noon}, ledger.Plan{Members: make([]ledger.Member, 1), MaxWorkers: 1000}, noon)
	h.Started(id, noon, noon, time.Second)
}

func TestABatchIsRepeatedUntilAcknowledgedAndNoOtherIsSent(t *testing.T) {
	h := newHost(t)
	h.begin("quick")
	h.begin("slow")
	h.ledger.End("quick", &hostproto.WorkEnded{})
	first := h.Next(noon, false)
	if len(first.Reports) != 1 || first.Reports[0].Ended == nil || h.Next(noon, false) != nil {
		t.Fatalf("the first batch is %+v", first)
	}
	h.Heard(&hostproto.HostOrder{Introduce: true})
	later := noon.Add(time.Minute)
	if again := h.Next(later, false); again.Batch != first.Batch || len(again.Reports) != 1 || again.Offer == nil {
		t.Fatalf("the repeat is %+v", again)
	}
	h.Heard(&hostproto.HostOrder{Ack: first.Batch})
	second := h.Next(later, false)
	if len(second.Reports) != 1 || second.Reports[0].Dispatch != "slow" || !second.Reports[0].Started.Equal(noon) {
		t.Fatalf("the second batch is %+v", second)
	}
	h.Heard(&hostproto.HostOrder{Ack: second.Batch})
	if wake := h.Wake(); !h.Idle() || wake.Sub(later) >= hostproto.HeartbeatEvery || h.Next(wake, false).Batch != 0 {
		t.Errorf("no heartbeat follows at %v", wake)
	}
}

func TestBatchesFitAMessageAndAResultFollowsItsOutput(t *testing.T) {
	h := newHost(t)
	const runs, chunks = 12, 3
	for i := range runs {
		id := events.DispatchID(fmt.Sprint(i))
		h.begin(id)
		for range chunks {
			if err := h.spool.Add(hostproto.LogChunk{Dispatch: id, Data: make([]byte, uplink.MaxChunk)}, 1<<20); err != nil {
				t.Fatal(err)
			}
		}
		h.ledger.End(id, &hostproto.WorkEnded{Result: events.Result{Output: events.JSON(`"` + strings.Repeat("<", events.MaxStepOutputBytes) + `"`)}})
	}
	logged, ended := map[events.DispatchID]int{}, 0
	for message := h.Next(noon, false); message != nil; message = h.Next(noon, false) {
		if data, _ := events.Marshal(message); len(data) > hostproto.MaxMessageBytes {
			t.Fatalf("a batch has %d bytes", len(data))
		}
		for _, chunk := range message.Logs {
			logged[chunk.Dispatch]++
		}
		for _, report := range message.Reports {
			ended++
			if logged[report.Dispatch] != chunks {
				t.Fatalf("the result of %s overtakes its output", report.Dispatch)
			}
		}
		h.Heard(&hostproto.HostOrder{Ack: message.Batch})
	}
	if ended != runs {
		t.Errorf("%d results were sent", ended)
	}
}

func TestACardRequestWhoseAnswerIsLostIsAskedAgain(t *testing.T) {
	h := newHost(t)
	answers := 0
	h.Ask(&uplink.Ask{Answered: func(hostproto.CardAnswer) { answers++ }})
	h.Heard(&hostproto.HostOrder{Ack: h.Next(noon, false).Batch})
	again := h.Next(noon, false)
	order := &hostproto.HostOrder{Ack: again.Batch, CardAnswers: []hostproto.CardAnswer{{Ticket: again.Reports[0].Card.Ticket}}}
	h.Heard(order)
	h.Heard(order)
	if answers != 1 || h.Next(noon, false) != nil {
		t.Errorf("it was answered %d times", answers)
	}
}

func TestOrdersFromBeforeASleepAreStale(t *testing.T) {
	var clock uplink.Clock
	clock.Observe(noon, noon)
	woke := noon.Add(time.Hour)
	if clock.Observe(noon.Add(time.Second), woke) || !clock.Observe(woke, woke) {
		t.Error("an order that waited an hour passes for fresh, or a fresh one does not")
	}
	// The engine's clock is set back for good.
	if clock.Observe(noon, woke) || !clock.Observe(noon.Add(5*time.Second), woke.Add(5*time.Second)) || clock.Ahead != -time.Hour {
		t.Errorf("a lasting difference is not believed: %v", clock.Ahead)
	}
}

func TestATokenIsNotSentInClearWhenAnyServerIsOffLoopback(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// The unspecified address reaches this listener, and is not loopback by name.
	dialer, err := uplink.Connection{Servers: strings.Replace(listener.Addr().String(), "127.0.0.1", "0.0.0.0", 1), Token: "bf_secret"}.Dialer()
	if err != nil {
		t.Fatal(err)
	}
	received := make(chan string, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "INFO {\"max_payload\":1024}\r\n")
		line, _ := bufio.NewReader(conn).ReadString('\n')
		received <- line
	}()
	ctx, giveUp := context.WithCancelCause(t.Context())
	_, _ = dialer.Dial(ctx, "h", uplink.Handlers{Trouble: giveUp})
	if why := context.Cause(ctx); !strings.Contains(why.Error(), "in clear") {
		t.Fatalf("it gave up because %v", why)
	}
	if line := <-received; line != "" {
		t.Errorf("the server got %q", line)
	}
}
