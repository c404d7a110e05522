package call

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"unicode"

	"github.com/belfry/belfry/events"
)

const keyHeader = "Idempotency-Key"

type httpTarget struct {
	template *http.Request
	pool     *pool
	lanes    lanes
}

// HTTP returns a target that takes any 2xx as success and follows no redirect. Its errors quote no value, which may be secret.
func HTTP(method, address string, headers map[string]string, trust *tls.Config) (Target, error) {
	target, err := parseURL(address, "http", "https")
	if err != nil {
		return nil, err
	}
	template := &http.Request{Method: method, URL: target, Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"belfry"}}}
	if password, _ := target.User.Password(); target.User != nil {
		template.SetBasicAuth(target.User.Username(), password)
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := checkHeader(name, headers[name]); err != nil {
			return nil, err
		}
		template.Header.Set(name, headers[name])
	}
	template.Host = template.Header.Get("Host")
	template.Close = strings.EqualFold(template.Header.Get("Connection"), "close")

	t := &httpTarget{template: template, pool: newPool(target, trust)}
	t.lanes.run = t.send
	return t, nil
}

func parseURL(address string, schemes ...string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Hostname() == "" {
		return nil, events.Problemf(events.Invalid, "url", "is not a valid address").Try("write it like %s://HOST:PORT", schemes[0])
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return nil, events.Problemf(events.Invalid, "url", "has a port outside 1 to 65535")
	}
	if strings.Contains(parsed.RawQuery, " ") {
		return nil, events.Problemf(events.Invalid, "url", "has a space in its query").Try("write it as %%20")
	}
	return parsed, nil
}

// headerName is a token of RFC 9110.
var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func checkHeader(name, value string) error {
	field := "headers." + name
	switch {
	case !headerName.MatchString(name):
		return events.Problemf(events.Invalid, field, "%q is not a header's name", name).Try("use letters, digits and -, with no space or colon")
	case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		return events.Problemf(events.Invalid, field, "holds a line break or another control character").Try("remove it")
	}
	return nil
}

func (t *httpTarget) Start(c *Call) { t.lanes.start(c) }
func (t *httpTarget) Retire()       { t.pool.closeIdle(0) }

func (t *httpTarget) send(c *Call) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if !c.begin(cancel) {
		return
	}
	var written atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() {
		written.Store(true)
		c.markSent()
	}})
	for {
		conn, err := t.pool.get(ctx)
		if err != nil {
			c.finish(unanswered(err))
			return
		}
		response, err := conn.RoundTrip(t.request(ctx, c))
		if err == nil {
			result := readAnswer(response)
			response.Body.Close()
			t.pool.put(conn)
			c.finish(result)
			return
		}
		conn.Close()
		if conn.reused && ctx.Err() == nil {
			if !written.Load() {
				continue // The connection closed before any of the request left.
			}
			t.pool.suspendReuse()
		}
		c.finish(unanswered(err))
		return
	}
}

func (t *httpTarget) request(ctx context.Context, c *Call) *http.Request {
	request := t.template.WithContext(ctx)
	request.Header = maps.Clone(request.Header)
	request.Header[keyHeader] = []string{c.Key}
	if request.Method != http.MethodGet {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.Body)), int64(len(c.Body))
	}
	return request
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
	// An answer with no length ends with its connection, which is reset if the receiver left the request unread.
	if response.ContentLength < 0 && response.TransferEncoding == nil && errors.Is(err, syscall.ECONNRESET) {
		err = nil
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
