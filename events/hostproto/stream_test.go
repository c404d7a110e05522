package hostproto_test

import (
	"bytes"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events/hostproto"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func TestAStreamDeliversEveryMessageInOrderThroughLossesAndNewReceivers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		out, in, now := hostproto.NewOutgoing(), new(hostproto.Incoming), noon
		var pushed, up, down [][]byte
		delivered := 0
		send := func(*rapid.T) {
			now = now.Add(300 * time.Millisecond)
			for segment := out.Next(now); segment != nil; segment = out.Next(now) {
				up = append(up, segment.Encode())
			}
		}
		receive := func(t *rapid.T) {
			if len(up) == 0 {
				return
			}
			segment, _, _ := hostproto.DecodeFrame(up[0])
			receipt, message, _ := in.Take(segment)
			up, down = up[1:], append(down, receipt.Encode())
			if n := int(segment.Message); message != nil {
				if n > delivered+1 || !bytes.Equal(message, pushed[n-1]) {
					t.Fatalf("message %d, of %d bytes, follows message %d", n, len(message), delivered)
				}
				delivered = max(delivered, n)
			}
		}
		hear := func(*rapid.T) {
			if len(down) > 0 {
				_, receipt, _ := hostproto.DecodeFrame(down[0])
				down = down[1:]
				out.Heard(receipt, now)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				message := make([]byte, rapid.SampledFrom([]int{1, 3000, 50_000}).Draw(t, "size"))
				for i := range message {
					message[i] = byte(i%251 + len(pushed))
				}
				pushed = append(pushed, message)
				out.Push(message)
			},
			"send": send, "receive": receive, "hear": hear,
			"lose a segment":       func(*rapid.T) { up = up[min(1, len(up)):] },
			"lose a receipt":       func(*rapid.T) { down = down[min(1, len(down)):] },
			"replace the receiver": func(*rapid.T) { in = new(hostproto.Incoming) },
		})
		for rounds := 0; !out.Idle() && rounds < 10_000; rounds++ {
			send(t)
			for len(up)+len(down) > 0 {
				receive(t)
				hear(t)
			}
		}
		if !out.Idle() || delivered != len(pushed) {
			t.Fatalf("%d of %d messages have arrived", delivered, len(pushed))
		}
	})
}

// The link has one queue of no limit, as a modem with a large buffer nearly does.
func TestAStreamFillsALinkAndKeepsItsQueueShort(t *testing.T) {
	for _, link := range []struct {
		bitsPerSecond     int
		delay, mostQueued time.Duration
	}{
		{64_000, 300 * time.Millisecond, 3 * time.Second},
		{256_000, 0, time.Second},
		{256_000, 300 * time.Millisecond, time.Second},
		{1_000_000, 20 * time.Millisecond, time.Second},
		{20_000_000, 50 * time.Millisecond, time.Second},
	} {
		type answer struct {
			at time.Time
			*hostproto.Receipt
		}
		out, in, now, free := hostproto.NewOutgoing(), new(hostproto.Incoming), noon, noon
		var answers []answer
		var queued time.Duration
		const seconds = 30
		for range 4 * seconds {
			out.Push(make([]byte, link.bitsPerSecond/8/4))
		}
		for ; !out.Idle(); now = now.Add(time.Millisecond) {
			for len(answers) > 0 && !answers[0].at.After(now) {
				out.Heard(answers[0].Receipt, now)
				answers = answers[1:]
			}
			for segment := out.Next(now); segment != nil; segment = out.Next(now) {
				if free.Before(now) {
					free = now
				}
				free = free.Add(time.Duration(8*len(segment.Encode())) * time.Second / time.Duration(link.bitsPerSecond))
				receipt, _, _ := in.Take(segment)
				answers, queued = append(answers, answer{free.Add(2 * link.delay), receipt}), max(queued, free.Sub(now))
			}
		}
		if took := now.Sub(noon); took > seconds*time.Second*115/100 || queued > link.mostQueued {
			t.Errorf("%+v: %d s of data take %s, and the queue reaches %s", link, seconds, took, queued)
		}
	}
}

func TestAReceiptForAPlaceThatTheStreamLacksIsIgnored(t *testing.T) {
	out := hostproto.NewOutgoing()
	out.Push([]byte("hello"))
	stream := out.Next(noon).Stream
	for _, place := range []hostproto.Position{{}, {Message: 1, At: -1}, {Message: 1, At: 5}, {Message: 2, At: 1}, {Message: 3}} {
		out.Heard(&hostproto.Receipt{Stream: stream, Position: place, Gap: true}, noon)
		if out.Idle() || out.Next(noon) != nil {
			t.Errorf("a receipt for %+v is believed", place)
		}
	}
}
