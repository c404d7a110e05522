package notify

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/egress"
)

const lookupTimeout = 3 * time.Second

// examples say what each service's secret holds.
var examples = map[events.Service]string{
	events.ServiceEmail:     "smtp://USER:PASSWORD@HOST:587 or smtps://USER:PASSWORD@HOST, percent-encoded; or with no login, smtp://HOST:25?tls=off",
	events.ServiceSlack:     "https://hooks.slack.com/services/…",
	events.ServiceTeams:     "the https:// URL of a workflow's webhook",
	events.ServiceDiscord:   "https://discord.com/api/webhooks/…",
	events.ServiceNtfy:      "https://ntfy.sh/TOPIC",
	events.ServicePagerDuty: "https://KEY@events.pagerduty.com/v2/enqueue",
}

func isWeb(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// suits reports whether the address has what the service needs. It must hold both the place and the credentials,
// so that no setting can send a secret to a place that its owner did not name.
func suits(service events.Service, u *url.URL) bool {
	switch service {
	case events.ServiceEmail:
		return u.Scheme == "smtps" && u.RawQuery == "" || u.Scheme == "smtp" && (u.RawQuery == "" || u.RawQuery == "tls=off" && u.User == nil)
	case events.ServicePagerDuty:
		return isWeb(u) && u.User.Username() != ""
	case events.ServiceNtfy:
		return isWeb(u) && path.Clean("/"+u.Path) != "/"
	}
	return isWeb(u)
}

func (s Sender) variable(name string) (*url.URL, error) {
	text := strings.TrimSpace(s.Getenv(name))
	if text == "" {
		return nil, events.Problemf(events.Invalid, "", "%s is not set on server %s", name, s.Server).Try("check the name, or give every server that variable")
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || !isWeb(address) {
		return nil, events.Problemf(events.Invalid, "", "%s on server %s is not an http or https address", name, s.Server)
	}
	return address, nil
}

// address finds where a sink leads. After an error that is no *events.Problem, the server cannot tell yet.
func (s Sender) address(ctx context.Context, project events.ProjectName, sink events.AlertSink) (*url.URL, error) {
	if sink.Webhook != "" {
		return s.variable(sink.Webhook.Variable())
	}
	value, err := s.Secret(ctx, project, sink.Secret())
	if problem, lasting := errors.AsType[*events.Problem](err); lasting {
		return nil, &events.Problem{Kind: events.Invalid, Rule: problem.Rule, Remedy: problem.Remedy}
	} else if err != nil {
		return nil, err
	}
	return parseAddress(sink, value)
}

func parseAddress(sink events.AlertSink, value events.SecretValue) (*url.URL, error) {
	service, name := sink.Service()
	address, err := url.Parse(strings.TrimSpace(string(value)))
	if err != nil || address.Hostname() == "" || !suits(service, address) {
		return nil, events.Problemf(events.Invalid, "", "secret %s does not hold an address for %s", name, service).Try("set it to %s", examples[service])
	}
	return address, nil
}

// Find reports a sink, other than a profile, whose address is missing or malformed.
func (s Sender) Find(ctx context.Context, project events.ProjectName, sink events.AlertSink) error {
	_, err := s.address(ctx, project, sink)
	return err
}

// Resolve is Find that also reports a secret's host that does not exist, or that a project may not reach. It sends nothing.
func (s Sender) Resolve(ctx context.Context, project events.ProjectName, sink events.AlertSink) error {
	address, err := s.address(ctx, project, sink)
	if err != nil || sink.Webhook != "" {
		return err
	}
	return s.lookUp(ctx, sink, address)
}

// ResolveValue is Resolve for a value that the sink's secret has yet to be given.
func (s Sender) ResolveValue(ctx context.Context, sink events.AlertSink, value events.SecretValue) error {
	address, err := parseAddress(sink, value)
	if err != nil {
		return err
	}
	return s.lookUp(ctx, sink, address)
}

func (s Sender) lookUp(ctx context.Context, sink events.AlertSink, address *url.URL) error {
	if proxy, _ := secureProxy(&http.Request{URL: address}); proxy != nil {
		return nil // Only the proxy may be able to resolve it.
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", address.Hostname())
	if dns, failed := errors.AsType[*net.DNSError](err); failed && dns.IsNotFound {
		return events.Problemf(events.Invalid, "", "the host name in secret %s does not resolve", sink.Secret()).Try("check its spelling")
	}
	// A resolver that is out of order says nothing about the name.
	if err == nil && !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return s.Allowed.Check(netip.AddrPortFrom(ip, 0).String()) == nil }) {
		return events.Problemf(events.Invalid, "", "secret %s leads to a loopback, link-local or unspecified address", sink.Secret()).
			Try("use another, or allow it with the servers' %s", egress.AllowVariable)
	}
	return nil
}

// unreachable says why a connection failed, without the error's own text.
func unreachable(err error) error {
	why := "the connection broke off, or the answer was not understood"
	if dns, is := errors.AsType[*net.DNSError](err); is {
		why = "its host name cannot be looked up"
		if dns.IsNotFound {
			why = "its host name does not resolve"
		}
	} else if errors.Is(err, egress.ErrForbidden) {
		why = fmt.Sprintf("%v, and %s does not list it", egress.ErrForbidden, egress.AllowVariable)
	} else if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		why = "its certificate has expired, is for another name, or is from an authority that the server does not trust"
	} else if _, is := errors.AsType[tls.RecordHeaderError](err); is || errors.Is(err, http.ErrSchemeMismatch) {
		why = "it does not speak TLS"
	} else if timeout, is := errors.AsType[net.Error](err); is && timeout.Timeout() {
		why = "it did not answer in time"
	} else if errno, is := errors.AsType[syscall.Errno](err); is {
		why = errno.Error()
	}
	return errors.New("cannot be reached: " + why)
}
