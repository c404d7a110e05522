package hosttest

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/internal/timing"
)

// throttle is a thin link between a host and its server. All connections share one queue each way, which has no limit.
type throttle struct {
	bitsPerSecond int
	// delay is added each way.
	delay       time.Duration
	up, down    direction
	connections atomic.Int64
}

type direction struct {
	bytes atomic.Int64

	mu     sync.Mutex
	freeAt time.Time
}

// throttled puts a thin link before the host, which must not have started.
func (f *fleet) throttled(bitsPerSecond int, delay time.Duration) *throttle {
	link := &throttle{bitsPerSecond: bitsPerSecond, delay: delay}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f.Cleanup(func() { listener.Close() })
	f.through = listener.Addr().String()
	go link.serve(listener, strings.TrimPrefix(f.server.NATS, "nats://"))
	return link
}

func (l *throttle) serve(listener net.Listener, target string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			near.Close()
			continue
		}
		l.connections.Add(1)
		go l.carry(&l.up, near, far)
		go l.carry(&l.down, far, near)
	}
}

func (l *throttle) carry(way *direction, from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1<<14)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The other direction notices a failure.
		}
	}()
	for {
		data := make([]byte, 1400)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		way.bytes.Add(int64(n))
		way.mu.Lock()
		way.freeAt = timing.Later(way.freeAt, time.Now()).Add(l.timeFor(n))
		due := way.freeAt.Add(l.delay)
		way.mu.Unlock()
		packets <- packet{data[:n], due}
	}
}

func (l *throttle) timeFor(bytes int) time.Duration {
	return time.Duration(8*bytes) * time.Second / time.Duration(l.bitsPerSecond)
}
