package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// request is one HTTP call. By default it is a POST of JSON.
type request struct {
	method string
	url    *url.URL
	header map[string]string
	body   []byte
	// refusal, if set, is text by which an answer of 200 says that it failed.
	refusal string
}

// operatorClient calls the addresses in the server's environment, which may lead anywhere.
// A redirected POST would arrive as a GET with no body, and count as delivered.
var operatorClient = &http.Client{Timeout: callTimeout, CheckRedirect: func(r *http.Request, via []*http.Request) error {
	if r.Method != via[0].Method || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}}

// secureProxy keeps plain HTTP from a proxy, which would reach addresses that the server has not checked.
func secureProxy(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}

// callAll makes calls to a project's address, in order, and stops at the first that fails. It follows no redirect.
func (s Sender) callAll(ctx context.Context, requests []request) (answer Answer, err error) {
	client := &http.Client{
		Timeout:       callTimeout,
		Transport:     &http.Transport{Proxy: secureProxy, DialContext: s.Allowed.Dialer().DialContext, TLSClientConfig: &tls.Config{RootCAs: s.Roots}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	for i := 0; i < len(requests) && err == nil; i++ {
		answer, err = s.call(ctx, client, requests[i])
	}
	return answer, err
}

func (s Sender) call(ctx context.Context, client *http.Client, r request) (Answer, error) {
	call, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodPost), r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return Answer{}, errors.New("is not an address that can be called")
	}
	call.Header.Set("User-Agent", "belfry/"+s.Version)
	if r.body != nil {
		call.Header.Set("Content-Type", "application/json")
	}
	for name, value := range r.header {
		call.Header.Set(name, value)
	}
	response, err := client.Do(call)
	if err != nil {
		return Answer{}, unreachable(err)
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // The status is what counts.
	answer := Answer{Status: strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))}
	switch {
	case response.StatusCode/100 != 2:
		answer.RetryAfter = retryAfter(response.Header)
		return answer, errors.New("answered " + answer.Status)
	case r.refusal != "" && bytes.Contains(said, []byte(r.refusal)):
		return answer, errors.New("answered that it could not post the message")
	}
	return answer, nil
}

// retryAfter reads seconds or a date. A date is taken against the receiver's clock, which may differ from this one.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
