package chaos

import (
	"net"
	"sync"
	"testing"
)

// proxy carries one server's connections to another. While it is cut it drops
// every byte and closes nothing, as a broken network does.
type proxy struct {
	address string

	mu      sync.Mutex
	cut     bool
	spoiled map[net.Conn]bool
}

// With no target, it hangs up on everyone.
func newProxy(t *testing.T, target string) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	p := &proxy{address: listener.Addr().String(), spoiled: map[net.Conn]bool{}}
	go func() {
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
			go p.carry(near, far)
			go p.carry(far, near)
		}
	}()
	return p
}

func (p *proxy) carry(from, to net.Conn) {
	defer from.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if p.drops(to) {
			n = 0
		} else if err != nil {
			to.Close()
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (p *proxy) drops(to net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut {
		p.spoiled[to] = true
	}
	return p.cut
}

// setCut also ends, on healing, the connections that lost bytes.
func (p *proxy) setCut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	for conn := range p.spoiled {
		conn.Close()
	}
	clear(p.spoiled)
}
