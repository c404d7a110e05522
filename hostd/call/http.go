package call

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// idleTimeout is under that of common servers. A call that crosses a server's hang-up cannot be sent again.
	idleTimeout = 1500 * time.Millisecond
	maxIdle     = 1024
	keyHeader   = "Idempotency-Key"
)

// carrier takes a call to the receiver, unless it is over already.
type carrier interface {
	carry(*Call)
	CloseIdleConnections()
}

type httpTarget struct {
	carrier carrier
	lanes   lanes
}

// HTTP returns a target that takes any 2xx as success and follows no redirect.
func HTTP(method, address string, headers map[string]string, trust *tls.Config) (Target, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Host == "" {
		return nil, errors.New("is not an HTTP address; write it like http://127.0.0.1:9000/tick")
	}
	template := &http.Request{Method: method, URL: target, Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"belfry"}}}
	if password, _ := target.User.Password(); target.User != nil {
		template.SetBasicAuth(target.User.Username(), password)
	}
	for name, value := range headers {
		template.Header.Set(name, value)
	}
	template.Host = template.Header.Get("Host")
	template.Header.Del(keyHeader)

	t := new(httpTarget)
	if proxy, _ := http.ProxyFromEnvironment(template); proxy != nil || target.Scheme == "https" {
		t.carrier = newTransport(template, trust)
	} else if t.carrier, err = newDirect(template); err != nil {
		return nil, err
	}
	t.lanes.run = t.carrier.carry
	return t, nil
}

// Expect dials nothing: a receiver that serves one connection at a time would stall on a silent one.
func (t *httpTarget) Expect() {}

func (t *httpTarget) Start(c *Call) { t.lanes.start(c) }
func (t *httpTarget) Retire()       { t.carrier.CloseIdleConnections() }

// transport carries the calls that need TLS or a proxy.
type transport struct {
	*http.Transport
	template *http.Request
}

func newTransport(template *http.Request, trust *tls.Config) transport {
	return transport{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     trust,
		TLSHandshakeTimeout: dialTimeout,
		DisableCompression:  true,
		MaxIdleConnsPerHost: maxIdle,
		IdleConnTimeout:     idleTimeout,
		// A request with no body cannot be kept from being repeated on a reused connection.
		DisableKeepAlives: template.Method == http.MethodGet,
	}, template}
}

func (t transport) carry(c *Call) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if !c.begin(cancel) {
		return
	}
	request := t.template.WithContext(ctx)
	request.Header = maps.Clone(request.Header)
	request.Header[keyHeader] = []string{c.Key}
	if request.Method != http.MethodGet {
		// With no GetBody, the transport cannot quietly send it again when a reused connection breaks.
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.Body)), int64(len(c.Body))
	}
	response, err := t.RoundTrip(request)
	if err != nil {
		c.finish(unanswered(err))
		return
	}
	defer response.Body.Close()
	c.finish(readAnswer(response))
}

func unanswered(cause error) Result {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("the receiver hung up")
	}
	return Result{Err: fmt.Errorf("no answer: %w", cause)}
}

func readAnswer(response *http.Response) Result {
	result := Result{HTTPStatus: response.StatusCode}
	var err error
	if response.Body != http.NoBody {
		result.Reply, err = io.ReadAll(io.LimitReader(response.Body, MaxReply+1))
		result.Cut = len(result.Reply) > MaxReply
	}
	switch {
	case response.StatusCode/100 == 3:
		result.Err = fmt.Errorf("answered %s, and redirects are not followed; put the final address in the profile", response.Status)
	case response.StatusCode/100 != 2:
		result.Err = fmt.Errorf("answered %s", response.Status)
	case err != nil:
		result.Err = fmt.Errorf("the answer broke off: %w", err)
	}
	return result
}
