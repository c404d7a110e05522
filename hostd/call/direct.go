package call

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// direct carries plain HTTP calls on the lane's own goroutine. net/http still spells the request and reads the answer,
// but its transport hands each call through two more goroutines, which more than doubles the cost of a burst.
type direct struct {
	template *http.Request
	address  string
	head     []byte // the request up to the headers that differ from call to call

	mu       sync.Mutex
	idle     []*connection // longest idle first
	sweeping bool
}

type connection struct {
	*net.TCPConn
	raw       syscall.RawConn
	allowance io.LimitedReader // bounds an answer's headers too
	answers   *bufio.Reader
	request   []byte
	hangUp    func()
	idleSince time.Time
}

func newDirect(template *http.Request) (*direct, error) {
	var empty bytes.Buffer
	err := template.Write(&empty)
	head := bytes.Replace(bytes.TrimSuffix(empty.Bytes(), []byte("\r\n")), []byte("\r\nContent-Length: 0\r\n"), []byte("\r\n"), 1)
	return &direct{template: template, head: head, address: net.JoinHostPort(template.URL.Hostname(), cmp.Or(template.URL.Port(), "80"))}, err
}

func (d *direct) carry(c *Call) {
	conn, err := d.connectionFor(c)
	if err != nil {
		c.finish(unanswered(err))
		return
	}
	if !c.begin(conn.hangUp) {
		d.keep(conn)
		return
	}
	response, err := d.exchange(conn, c)
	if err != nil {
		conn.Close()
		c.finish(unanswered(err))
		return
	}
	result := readAnswer(response)
	// If the call was aborted meanwhile, the connection is being closed.
	if ours := c.finish(result) != nil; ours && !response.Close && !result.Cut && (result.Err == nil || response.Body == http.NoBody) {
		d.keep(conn)
	} else {
		conn.Close()
	}
}

func (d *direct) exchange(conn *connection, c *Call) (*http.Response, error) {
	request := append(append(append(conn.request[:0], d.head...), keyHeader+": "...), c.Key...)
	if d.template.Method == http.MethodGet {
		request = append(request, "\r\n\r\n"...)
	} else {
		request = strconv.AppendInt(append(request, "\r\nContent-Length: "...), int64(len(c.Body)), 10)
		request = append(append(request, "\r\n\r\n"...), c.Body...)
	}
	conn.request, conn.allowance.N = request, 8*MaxReply
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(conn.answers, d.template)
		if err != nil || response.StatusCode >= http.StatusOK {
			return response, err
		}
	}
}

func (d *direct) connectionFor(c *Call) (*connection, error) {
	for conn := d.takeIdle(); conn != nil; conn = d.takeIdle() {
		if conn.quiet() {
			return conn, nil
		}
		conn.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	if !c.begin(cancel) {
		return nil, context.Canceled
	}
	dialled, err := new(net.Dialer).DialContext(ctx, "tcp", d.address)
	if err != nil {
		return nil, err
	}
	conn := &connection{TCPConn: dialled.(*net.TCPConn), allowance: io.LimitedReader{R: dialled}, hangUp: func() { dialled.Close() }}
	conn.answers = bufio.NewReaderSize(&conn.allowance, 2048)
	conn.raw, err = conn.SyscallConn()
	return conn, err
}

// quiet reports whether the receiver has neither hung up nor sent anything since its last answer.
func (c *connection) quiet() (quiet bool) {
	_ = c.raw.Control(func(fd uintptr) {
		_, err := syscall.Read(int(fd), make([]byte, 1))
		quiet = err == syscall.EAGAIN
	})
	return quiet && c.answers.Buffered() == 0
}

func (d *direct) takeIdle() (conn *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.idle) - 1; last >= 0 {
		conn = d.idle[last]
		d.idle = slices.Delete(d.idle, last, last+1)
	}
	return conn
}

func (d *direct) keep(conn *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.idle) >= maxIdle {
		conn.Close()
		return
	}
	conn.idleSince, d.idle = time.Now(), append(d.idle, conn)
	if !d.sweeping {
		d.sweeping = true
		time.AfterFunc(idleTimeout, d.sweep)
	}
}

func (d *direct) sweep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeIdleFor(idleTimeout)
	if d.sweeping = len(d.idle) > 0; d.sweeping {
		time.AfterFunc(idleTimeout/4, d.sweep)
	}
}

func (d *direct) CloseIdleConnections() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeIdleFor(0)
}

func (d *direct) closeIdleFor(limit time.Duration) {
	d.idle = slices.DeleteFunc(d.idle, func(conn *connection) bool {
		stale := time.Since(conn.idleSince) >= limit
		if stale {
			conn.Close()
		}
		return stale
	})
}
