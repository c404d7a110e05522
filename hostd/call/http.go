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
)

type httpTarget struct {
	template  http.Request
	transport *http.Transport
	lanes     lanes
}

// HTTP returns a target that takes any 2xx as success and follows no redirect.
func HTTP(method, address string, headers map[string]string, trust *tls.Config) (Target, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Host == "" {
		return nil, errors.New("is not an HTTP address; write it like http://127.0.0.1:9000/tick")
	}
	t := &httpTarget{
		template: http.Request{Method: method, URL: target, Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"belfry"}}},
		transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSClientConfig:     trust,
			TLSHandshakeTimeout: dialTimeout,
			DisableCompression:  true,
			MaxIdleConnsPerHost: maxIdle,
			IdleConnTimeout:     idleTimeout,
			// A request with no body cannot be kept from being repeated on a reused connection.
			DisableKeepAlives: method == http.MethodGet,
		},
	}
	if password, _ := target.User.Password(); target.User != nil {
		t.template.SetBasicAuth(target.User.Username(), password)
	}
	for name, value := range headers {
		t.template.Header.Set(name, value)
	}
	t.template.Host = t.template.Header.Get("Host")
	t.lanes.run = t.send
	return t, nil
}

func (t *httpTarget) Start(c *Call) { t.lanes.start(c) }
func (t *httpTarget) Retire()       { t.transport.CloseIdleConnections() }

func (t *httpTarget) send(c *Call) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if !c.begin(cancel) {
		return
	}
	request := t.template.WithContext(ctx)
	request.Header = maps.Clone(request.Header)
	request.Header["Idempotency-Key"] = []string{c.Key}
	if request.Method != http.MethodGet {
		// With no GetBody, the transport cannot quietly send it again when a reused connection breaks.
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.Body)), int64(len(c.Body))
	}
	response, err := t.transport.RoundTrip(request)
	if err != nil {
		c.finish(Result{Err: fmt.Errorf("no answer: %w", err)})
		return
	}
	c.finish(readAnswer(response))
}

func readAnswer(response *http.Response) Result {
	defer response.Body.Close()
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
