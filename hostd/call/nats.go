package call

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

type natsTarget struct {
	url, subject string
	options      []nats.Option

	mu      sync.Mutex
	waiting []*Call
	sending bool
	session *session
	retired bool
}

// session is one connection. It does not reconnect, as a request buffered through an outage could arrive after its
// run had failed. The next call dials again.
type session struct {
	conn    *nats.Conn
	inbox   string
	last    uint64
	pending map[uint64]*Call // guarded by the target's lock
}

// NATS returns a target that takes any reply as success, unless it reports an error in one of NATS's own ways.
func NATS(servers, subject, credentials string, trust *tls.Config) (Target, error) {
	for server := range strings.SplitSeq(servers, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		if _, err := parseURL(server, "nats", "tls", "ws", "wss"); err != nil {
			return nil, err
		}
	}
	t := &natsTarget{url: servers, subject: subject, options: []nats.Option{nats.Name("belfry host"), nats.NoReconnect(), nats.Timeout(dialTimeout)}}
	if credentials != "" {
		t.options = append(t.options, nats.UserCredentials(credentials))
	}
	if trust != nil {
		t.options = append(t.options, nats.Secure(trust))
	}
	return t, nil
}

func (t *natsTarget) Start(c *Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting = append(t.waiting, c)
	if !t.sending {
		t.sending = true
		go t.sendWaiting()
	}
}

func (t *natsTarget) Retire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retired = true
	t.closeIfUnused()
}

func (t *natsTarget) closeIfUnused() {
	if s := t.session; t.retired && !t.sending && s != nil && len(s.pending) == 0 {
		t.session = nil
		go s.conn.Close()
	}
}

// sendWaiting publishes without waiting for replies, so any number of requests need one goroutine.
func (t *natsTarget) sendWaiting() {
	for {
		t.mu.Lock()
		calls, s := t.waiting, t.session
		t.waiting, t.sending = nil, len(calls) > 0
		t.closeIfUnused()
		t.mu.Unlock()
		if len(calls) == 0 {
			return
		}
		var err error
		if s == nil || s.conn.IsClosed() {
			s, err = t.connect()
		}
		for _, c := range calls {
			if err != nil {
				c.finish(Result{Err: fmt.Errorf("cannot reach NATS: %w", err)})
			} else {
				t.send(s, c)
			}
		}
	}
}

func (t *natsTarget) connect() (*session, error) {
	s := &session{inbox: nats.NewInbox() + ".", pending: map[uint64]*Call{}}
	var err error
	s.conn, err = nats.Connect(t.url, append(t.options,
		nats.ClosedHandler(func(conn *nats.Conn) {
			t.failAll(s, fmt.Errorf("the connection to NATS ended before the reply: %w", cmp.Or(conn.LastError(), nats.ErrConnectionClosed)))
		}),
		// Such as a subject that is not permitted, after which no reply will come.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { t.failAll(s, err) }),
	)...)
	if err != nil {
		return nil, err
	}
	replies, err := s.conn.Subscribe(s.inbox+"*", func(reply *nats.Msg) {
		number, _ := strconv.ParseUint(reply.Subject[len(s.inbox):], 10, 64)
		if c := t.take(s, number); c != nil {
			c.finish(Result{Reply: reply.Data, Cut: len(reply.Data) > MaxReply, Err: t.errorIn(reply)})
		}
	})
	if err == nil {
		err = replies.SetPendingLimits(-1, -1)
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.session = s
	return s, nil
}

func (t *natsTarget) send(s *session, c *Call) {
	t.mu.Lock()
	s.last++
	number := s.last
	s.pending[number] = c
	t.mu.Unlock()
	if !c.begin(func() { t.take(s, number) }) || !c.markSent() {
		t.take(s, number)
	} else if err := s.conn.PublishRequest(t.subject, s.inbox+strconv.FormatUint(number, 10), c.Body); err != nil {
		c.Abort(err)
	}
}

func (t *natsTarget) take(s *session, number uint64) *Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := s.pending[number]
	delete(s.pending, number)
	t.closeIfUnused()
	return c
}

func (t *natsTarget) failAll(s *session, cause error) {
	t.mu.Lock()
	pending := s.pending
	s.pending = map[uint64]*Call{}
	t.mu.Unlock()
	for _, c := range pending {
		c.finish(Result{Err: cause})
	}
}

// errorIn knows the errors of the NATS server, of JetStream and of NATS services.
func (t *natsTarget) errorIn(reply *nats.Msg) error {
	status, _ := strconv.Atoi(reply.Header.Get("Status"))
	failure := strings.TrimSpace(reply.Header.Get("Nats-Service-Error-Code") + " " + reply.Header.Get("Nats-Service-Error"))
	switch {
	case failure != "":
		return errors.New("the service answered with an error: " + failure)
	case status == 503 && len(reply.Data) == 0:
		return fmt.Errorf("no responders: nothing is subscribed to %s", t.subject)
	case status >= 400:
		return errors.New(strings.TrimSpace(fmt.Sprintf("answered %d %s", status, reply.Header.Get("Description"))))
	}
	return jetStreamError(reply.Data)
}

// jetStreamError reads the refusal of a publish or of an API request. Another responder's "error" field is its own business.
func jetStreamError(body []byte) error {
	var reply struct {
		Stream *string        `json:"stream"`
		Type   string         `json:"type"`
		Error  *nats.APIError `json:"error"`
	}
	if !bytes.Contains(body, []byte(`"error"`)) || json.Unmarshal(body, &reply) != nil || reply.Error == nil || reply.Error.Code == 0 {
		return nil //nolint:nilerr // A reply of any other form is no refusal.
	}
	if reply.Error.ErrorCode == 0 && reply.Stream == nil && !strings.HasPrefix(reply.Type, "io.nats.") {
		return nil
	}
	return fmt.Errorf("JetStream refused it: %s (%d)", reply.Error.Description, cmp.Or(int(reply.Error.ErrorCode), reply.Error.Code))
}
