package uplink_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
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
	h.Heard(&hostproto.HostOrder{Introduce: true}, noon)
	later := noon.Add(time.Minute)
	if again := h.Next(later, false); again.Batch != first.Batch || len(again.Reports) != 1 || again.Offer == nil {
		t.Fatalf("the repeat is %+v", again)
	}
	h.Heard(&hostproto.HostOrder{Ack: first.Batch}, noon)
	second := h.Next(later, false)
	if len(second.Reports) != 1 || second.Reports[0].Dispatch != "slow" || !second.Reports[0].Started.Equal(noon) {
		t.Fatalf("the second batch is %+v", second)
	}
	h.Heard(&hostproto.HostOrder{Ack: second.Batch}, noon)
	if wake := h.Wake(); !h.Idle() || wake.Sub(later) >= hostproto.HeartbeatEvery || h.Next(wake, false).Batch != 0 {
		t.Errorf("no heartbeat follows at %v", wake)
	}
}

// engine is the far end of a host's stream.
type engine struct {
	*testing.T
	stream hostproto.Incoming
	logged map[events.DispatchID]int
	// ended has the results in order, and loggedAtEnd how much output each had by then.
	ended       []events.DispatchID
	loggedAtEnd map[events.DispatchID]int
}

func (e *engine) drain(h host) {
	e.logged, e.loggedAtEnd = map[events.DispatchID]int{}, map[events.DispatchID]int{}
	for !h.Idle() {
		frames, err := h.Frames(noon, false)
		if err != nil || len(frames) == 0 {
			e.Fatal("the host has stopped sending", err)
		}
		for _, frame := range frames {
			if segment, _, _ := hostproto.DecodeFrame(frame); segment != nil {
				e.take(h, segment)
			}
		}
	}
}

func (e *engine) take(h host, segment *hostproto.Segment) {
	receipt, data, err := e.stream.Take(segment)
	if err != nil || len(data) > hostproto.MaxMessageBytes {
		e.Fatalf("a message has %d bytes: %v", len(data), err)
	}
	h.Receipt(receipt, noon)
	if data == nil {
		return
	}
	message, err := hostproto.DecodeMessage(data)
	if err != nil {
		e.Fatal(err)
	}
	for _, chunk := range message.Logs {
		if chunk.Offset != int64(e.logged[chunk.Dispatch]) {
			e.Fatalf("offset %d of %s follows %d", chunk.Offset, chunk.Dispatch, e.logged[chunk.Dispatch])
		}
		e.logged[chunk.Dispatch] += len(chunk.Data)
	}
	for _, report := range message.Reports {
		if report.Ended != nil {
			e.ended, e.loggedAtEnd[report.Dispatch] = append(e.ended, report.Dispatch), e.logged[report.Dispatch]
		}
	}
	if message.Batch > 0 {
		h.Heard(&hostproto.HostOrder{Ack: message.Batch}, noon)
	}
}

func (h host) print(t *testing.T, id events.DispatchID, bytes int) {
	for offset := 0; offset < bytes; offset += uplink.MaxChunk {
		if err := h.spool.Add(hostproto.LogChunk{Dispatch: id, Offset: int64(offset), Data: make([]byte, min(bytes-offset, uplink.MaxChunk))}, 1<<20); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBatchesFitAMessageAndAResultFollowsItsOutput(t *testing.T) {
	h, e := newHost(t), engine{T: t}
	const runs, bytes = 12, 3 * uplink.MaxChunk
	for i := range runs {
		id := events.DispatchID(fmt.Sprint(i))
		h.begin(id)
		h.print(t, id, bytes)
		h.ledger.End(id, &hostproto.WorkEnded{Result: events.Result{Output: events.JSON(`"` + strings.Repeat("<", events.MaxStepOutputBytes) + `"`)}})
	}
	e.drain(h)
	for id, logged := range e.loggedAtEnd {
		if logged != bytes {
			t.Errorf("the result of %s overtakes its output", id)
		}
	}
	h.Tidy()
	if len(e.ended) != runs || h.spool.Size() != 0 {
		t.Errorf("%d results were sent, and the spool has %d bytes", len(e.ended), h.spool.Size())
	}
}

func TestAResultPassesTheOutputOfOtherWork(t *testing.T) {
	h, e := newHost(t), engine{T: t}
	end := func(id events.DispatchID, bytes int) {
		h.begin(id)
		h.print(t, id, bytes)
		h.ledger.End(id, &hostproto.WorkEnded{})
	}
	for i := range 20 {
		end(events.DispatchID(fmt.Sprint(i)), 400<<10)
	}
	end("medium", 50<<10)
	end("short", 10)
	e.drain(h)
	if len(e.ended) != 22 || e.ended[0] != "short" || e.ended[1] != "medium" {
		t.Errorf("the results come as %v", e.ended)
	}
}

func TestTheResultsOfAHostScheduleStayInOrder(t *testing.T) {
	h, e := newHost(t), engine{T: t}
	fire := func(schedule events.HostScheduleID, request events.RunID, bytes int) events.DispatchID {
		h.ledger.Edit(events.HostScheduleSpec{ID: schedule, Profile: "p", Cron: "* * * * *", Enabled: true}, noon)
		firing, plan := ledger.Firing{ID: schedule, Request: request, Deadline: noon.Add(time.Minute)}, ledger.Plan{Members: make([]ledger.Member, 1), MaxWorkers: 1}
		id := ledger.FireDispatch("h", h.ledger.Fire("h", firing, plan, "", noon))
		h.print(t, id, bytes)
		h.ledger.End(id, &hostproto.WorkEnded{})
		return id
	}
	noisy, next, other := fire("a", "1", 200<<10), fire("a", "2", 10), fire("b", "3", 10)
	e.drain(h)
	if want := []events.DispatchID{other, noisy, next}; !slices.Equal(e.ended, want) {
		t.Errorf("the results come as %v, want %v", e.ended, want)
	}
}

func TestACardRequestWhoseAnswerIsLostIsAskedAgain(t *testing.T) {
	h := newHost(t)
	answers := 0
	h.Ask(&uplink.Ask{Answered: func(hostproto.CardAnswer) { answers++ }})
	h.Heard(&hostproto.HostOrder{Ack: h.Next(noon, false).Batch}, noon)
	again := h.Next(noon, false)
	order := &hostproto.HostOrder{Ack: again.Batch, CardAnswers: []hostproto.CardAnswer{{Ticket: again.Reports[0].Card.Ticket}}}
	h.Heard(order, noon)
	h.Heard(order, noon)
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
