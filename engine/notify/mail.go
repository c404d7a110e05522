package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"net/url"
	"strings"

	"github.com/wneessen/go-mail"

	"github.com/belfry/belfry/events"
)

// mail sends a notice as plain text. Unless the address turns TLS off, nothing is sent without it.
func (s Sender) mail(ctx context.Context, address *url.URL, sink events.AlertSink, body events.NoticeBody) (Answer, error) {
	message := mail.NewMsg()
	message.Subject(title(body))
	message.SetUserAgent("belfry/" + s.Version)
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, body.FullText()+"\n")
	if cmp.Or(message.From(sink.From), message.To(sink.To...)) != nil {
		return Answer{}, errors.New("has a sender or a recipient that is not an e-mail address")
	}
	// Ending it closes the connection, which the client leaves open if its greeting or login fails.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := mail.NewClient(address.Hostname(), s.mailOptions(ctx, address)...)
	if err != nil {
		return Answer{}, errors.New("is not an address that can be called")
	}
	err = client.DialAndSendWithContext(ctx, message)
	if message.IsDelivered() {
		return Answer{Status: "250 accepted"}, nil // A goodbye that fails takes nothing back.
	}
	return Answer{}, mailFailure(err)
}

func (s Sender) mailOptions(ctx context.Context, address *url.URL) []mail.Option {
	config := &tls.Config{ServerName: address.Hostname(), RootCAs: s.Roots, MinVersion: tls.VersionTLS12}
	options, port := []mail.Option{mail.WithTimeout(callTimeout), mail.WithTLSConfig(config), mail.WithTLSPolicy(mail.TLSMandatory)}, "587"
	implicit := address.Scheme == "smtps"
	if implicit {
		options, port = append(options, mail.WithSSL()), "465"
	} else if address.RawQuery == "tls=off" {
		options, port = append(options, mail.WithTLSPolicy(mail.NoTLS)), "25"
	}
	if address.User != nil {
		password, _ := address.User.Password()
		options = append(options, mail.WithUsername(address.User.Username()), mail.WithPassword(password),
			mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin, mail.SMTPAuthSCRAMSHA256, mail.SMTPAuthCramMD5))
	}
	return append(options, mail.WithDialContextFunc(func(dialing context.Context, network, _ string) (net.Conn, error) {
		conn, err := s.Allowed.Dialer().DialContext(dialing, network, net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)))
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		if implicit {
			return tls.Client(conn, config), nil
		}
		return conn, nil
	}))
}

// mailFailure gives the code of a refusal, and not its text.
func mailFailure(err error) error {
	if refusal, is := errors.AsType[*mail.SendError](err); is && refusal.ErrorCode() > 0 {
		return fmt.Errorf("answered %d when %s", refusal.ErrorCode(), refusal.Reason)
	}
	if refusal, is := errors.AsType[*textproto.Error](err); is {
		if refusal.Code == 535 {
			return errors.New("answered 535: it refuses the user name or password")
		}
		return fmt.Errorf("answered %d before taking the message", refusal.Code)
	}
	// The client has no error values for these.
	switch text := fmt.Sprint(err); {
	case strings.Contains(text, "does not support STARTTLS"):
		return errors.New("does not offer STARTTLS, so nothing was sent")
	case strings.Contains(text, "SMTP AUTH"):
		return errors.New("offers no way to log in that Belfry knows")
	}
	return unreachable(err)
}
