// Package client calls Belfry's HTTP API. A refusal comes back as an *events.Problem.
package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/trust"
)

// Config says how to reach Belfry.
type Config struct {
	// URL is one address, or a cluster's separated by commas. One with no scheme uses TLS unless it is loopback.
	URL   string
	Token string
	// CAFile names the authorities to trust, in place of the one that the token pins or the system's.
	CAFile string
	// AllowCleartext lets the token go over http:// to another machine.
	AllowCleartext bool
	// Patience is how long to keep asking a cluster that is choosing a leader. The default is 15 seconds.
	Patience time.Duration
}

// Client is safe for concurrent use.
type Client struct {
	Operations
	addresses     []string
	authorization string
	retryFor      time.Duration
	http          *http.Client
	// preferred is the index of the address to try first.
	preferred atomic.Int64
	// tokenExpires is the latest wire.TokenExpiresHeader.
	tokenExpires atomic.Pointer[time.Time]
}

// ErrUnreachable is in the error of a request that no server received.
var ErrUnreachable = errors.New("cannot reach Belfry")

const (
	connectTimeout = 5 * time.Second
	// answerTimeout leaves a server that has hung. A healthy one answers or refuses sooner.
	answerTimeout = 45 * time.Second
	retryPause    = 200 * time.Millisecond
)

// New checks the configuration. It makes no connection.
func New(config Config) (*Client, error) {
	secret, pin := trust.SplitToken(config.Token)
	c := &Client{retryFor: cmp.Or(config.Patience, 15*time.Second)}
	c.Operations = c.perform
	if secret != "" {
		c.authorization = "Bearer " + secret
	}
	for address := range strings.SplitSeq(config.URL, ",") {
		base, err := baseURL(strings.TrimSpace(address), config.AllowCleartext || secret == "")
		if err != nil {
			return nil, err
		}
		c.addresses = append(c.addresses, base)
	}
	tlsConfig, err := trust.Client(pin, config.CAFile)
	if err != nil {
		return nil, err
	}
	c.http = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig: tlsConfig, TLSHandshakeTimeout: connectTimeout, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second,
		},
		// A redirect would turn a write into a read, or take the token elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

func baseURL(address string, allowCleartext bool) (string, error) {
	given, hasScheme := address, strings.Contains(address, "://")
	if !hasScheme {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("%q is not the address of Belfry's API; write it like http://127.0.0.1:7420 or https://belfry.example:7420", given)
	}
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	if loopback && !hasScheme {
		u.Scheme = "http"
	}
	if u.Scheme == "http" && !loopback && !allowCleartext {
		return "", fmt.Errorf("%s would send the token to another machine unencrypted; use https://%s", given, u.Host)
	}
	return strings.TrimSuffix(u.String(), "/"), nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// TokenExpires is zero until a server has warned that the token is in its last week.
func (c *Client) TokenExpires() time.Time { return wire.OrZero(c.tokenExpires.Load()) }

// request is one call. Its path is already escaped.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	// effects marks a GET that changes something.
	effects bool
	// slow is added to the time that the server has to answer.
	slow time.Duration
}

// send returns a successful response, whose body the caller closes. It moves to
// another server only when that cannot make a change twice.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	giveUpAt := time.Now().Add(c.retryFor)
	for {
		var unreached []error
		var unavailable error
		for range c.addresses {
			at := c.preferred.Load()
			response, connected, err := c.attempt(ctx, c.addresses[at], r)
			_, refused := errors.AsType[*events.Problem](err)
			switch {
			case err == nil:
				return response, nil
			case ctx.Err() != nil:
				return nil, context.Cause(ctx)
			case wire.Is(err, wire.Unavailable), wire.Is(err, events.Busy):
				unavailable = err
			case refused:
				return nil, err
			default:
				unreached = append(unreached, fmt.Errorf("%s: %w", c.addresses[at], err))
			}
			c.preferred.CompareAndSwap(at, (at+1)%int64(len(c.addresses)))
			if !refused && connected && (r.method != http.MethodGet || r.effects) {
				return nil, events.Problemf(wire.OutcomeUnknown, "", "%s did not answer, and may have made the change: %v", c.addresses[at], err).
					Try("check whether it did before you repeat it")
			}
		}
		if unavailable == nil {
			return nil, fmt.Errorf("%w at %w", ErrUnreachable, errors.Join(unreached...))
		}
		if time.Now().After(giveUpAt) || !timing.Sleep(ctx, retryPause) {
			return nil, unavailable
		}
	}
}

// attempt reports whether a connection was made, since from then on the server may have the request.
func (c *Client) attempt(ctx context.Context, address string, r request) (_ *http.Response, connected bool, err error) {
	var gotConnection atomic.Bool
	ctx, cancel := context.WithCancelCause(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { gotConnection.Store(true) },
	}))
	defer func() {
		if err != nil {
			cancel(err)
		}
	}()
	defer time.AfterFunc(answerTimeout+r.slow, func() { cancel(errors.New("no answer in time")) }).Stop()
	out, err := http.NewRequestWithContext(ctx, r.method, address+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, false, err
	}
	out.URL.RawQuery = r.query.Encode()
	if r.effects && r.method == http.MethodGet {
		// The transport resends a GET when a reused connection breaks, unless it has a body that cannot be rewound.
		out.Body, out.GetBody, out.ContentLength = io.NopCloser(bytes.NewReader(r.body)), nil, int64(len(r.body))
	}
	if c.authorization != "" {
		out.Header.Set("Authorization", c.authorization)
	}
	if r.body != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(out)
	if failure, wrapped := errors.AsType[*url.Error](err); wrapped {
		return nil, gotConnection.Load(), failure.Err
	}
	if at, err := time.Parse(time.RFC3339, response.Header.Get(wire.TokenExpiresHeader)); err == nil {
		c.tokenExpires.Store(&at)
	}
	response.Body = closeAlso{response.Body, func() { cancel(nil) }}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, true, refusal(response)
	}
	return response, true, nil
}

type closeAlso struct {
	io.ReadCloser
	also func()
}

func (c closeAlso) Close() error {
	defer c.also()
	return c.ReadCloser.Close()
}

// refusal reads a problem document. Any other answer is not Belfry's, so it says nothing of what Belfry did.
func refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var problem events.Problem
	if events.Unmarshal(body, &problem) == nil && problem.Kind != "" {
		return &problem
	}
	answer := fmt.Sprintf("the answer was %s, %.200q", response.Status, bytes.TrimSpace(body))
	if response.StatusCode < http.StatusInternalServerError {
		return events.Problemf(events.Invalid, "", "%s", answer).Try("check that %s://%s is Belfry's API", response.Request.URL.Scheme, response.Request.URL.Host)
	}
	return errors.New(answer)
}
