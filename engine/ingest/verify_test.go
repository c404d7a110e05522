package ingest

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/egress"
)

func TestVerify(t *testing.T) {
	const secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"data":{"id":"inner"},"id":"evt_1"}`
	now := time.Unix(1_800_000_000, 0)
	mac := func(text string) string {
		h := hmac.New(sha256.New, []byte(secret))
		h.Write([]byte(text))
		return fmt.Sprintf("%x", h.Sum(nil))
	}
	stripe := func(version string, age time.Duration) string {
		at := now.Add(-age).Unix()
		return fmt.Sprintf("Stripe-Signature: t=%d,v1=%s,%s=%s", at, mac("old"), version, mac(fmt.Sprint(at, ".", body)))
	}
	standard := func(id string, age time.Duration) string {
		signer, _ := standardwebhooks.NewWebhook(secret)
		signed, _ := signer.Sign("msg_1", now.Add(-age), []byte(body))
		return fmt.Sprintf("Webhook-Id: %s\nWebhook-Timestamp: %d\nWebhook-Signature: v1a,AAAA v1,bad %s", id, now.Add(-age).Unix(), signed)
	}
	const refused = "refused"
	for _, c := range []struct {
		verify      trigger.Verify
		headers, id string
	}{
		{trigger.GitHub, "X-Hub-Signature-256: sha256=" + mac(body) + "\nX-GitHub-Delivery: d1", "d1"},
		{trigger.GitHub, "X-Hub-Signature-256: sha256=" + mac(body), ""},
		{trigger.GitHub, "X-Hub-Signature-256: sha256=" + mac(body+" "), refused},
		{trigger.GitHub, "X-Hub-Signature-256: sha256=", refused},
		{trigger.GitHub, "X-Hub-Signature: sha1=" + mac(body), refused},
		{trigger.GitLab, "X-Gitlab-Token: " + secret + "\nIdempotency-Key: k\nX-Gitlab-Event-UUID: e", "k"},
		{trigger.GitLab, "X-Gitlab-Token: " + secret + "\nX-Gitlab-Event-UUID: e", fmt.Sprintf("e/%.12x", sha256.Sum256([]byte(body)))},
		{trigger.GitLab, "X-Gitlab-Token: " + secret[:10], refused},
		{trigger.GitLab, "Authorization: Bearer " + secret, refused},
		{trigger.Token, "Authorization: bearer " + secret + "\nIdempotency-Key: k", "k"},
		{trigger.Token, "Authorization: Basic " + secret, refused},
		{trigger.Token, "", refused},
		{trigger.Stripe, stripe("v1", tolerance), "evt_1"},
		{trigger.Stripe, stripe("v1", tolerance+time.Second), refused},
		{trigger.Stripe, stripe("v1", -time.Hour), refused},
		{trigger.Stripe, stripe("v0", 0), refused},
		{trigger.Stripe, "", refused},
		{trigger.Standard, standard("msg_1", time.Minute), "msg_1"},
		{trigger.Standard, standard("msg_2", 0), refused},
		{trigger.Standard, standard("msg_1", time.Hour), refused},
		{trigger.Standard, standard("msg_1", -time.Hour), refused},
		{"unknown", "", refused},
	} {
		h := http.Header{}
		for line := range strings.Lines(c.headers) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			h.Set(name, value)
		}
		signed, err := checkHeaders(c.verify, secret, h, now)
		if err == nil && signed != nil {
			signed.Write([]byte(body))
			err = signed.check()
		}
		got := deliveryID(c.verify, h, &upload{small: []byte(body)})
		if wire.Is(err, wire.Unauthenticated) {
			got = refused
		}
		if got != c.id {
			t.Errorf("%s with %q gave %q (%v), want %q", c.verify, c.headers, got, err, c.id)
		}
	}
}

func TestHeadersLoseTheirCredentials(t *testing.T) {
	h := http.Header{"X-Github-Event": {"push"}, "X-Author": {"ada", "bo\xff"}, "X-Echo": {"it is hunter22"}}
	for _, name := range []string{"Authorization", "Proxy-Authorization", "Cookie", "X-Gitlab-Token", "X-Hub-Signature", "Stripe-Signature", "X-Api-Key", "X-Auth"} {
		h.Set(name, "x")
	}
	kept, err := publicHeaders(h, "hunter22")
	members := kept.Members()
	if err != nil || len(members) != 2 || members["x-github-event"].Text() != "push" || members["x-author"].Text() != "ada, bo\ufffd" {
		t.Errorf("kept %s (%v)", kept, err)
	}
}

func TestAStalledUploadGivesWay(t *testing.T) {
	const size = 200 << 10
	all := &uploads{dir: t.TempDir(), room: func() int64 { return 3 * size / 2 }}
	stalled, sender := io.Pipe()
	ended := make(chan error)
	go func() {
		u, err := all.receive(stalled)
		u.close()
		ended <- err
	}()
	if _, err := sender.Write(make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	good, err := all.receive(strings.NewReader(strings.Repeat("x", size)))
	if whole, _ := good.load(); err != nil || string(whole) != strings.Repeat("x", size) {
		t.Fatalf("the good upload has %d bytes (%v)", len(whole), err)
	}
	good.close()
	sender.Close()
	if err := <-ended; !wire.Is(err, events.Busy) || all.bytes != 0 {
		t.Errorf("the stalled upload ended with %v, and left %d bytes counted", err, all.bytes)
	}
}

// It asks the dialer's own check, and connects to nothing.
func TestAProjectCannotReachTheServersOwnRanges(t *testing.T) {
	for _, c := range []struct{ allow, passes, refused string }{
		{"", "192.0.2.1 10.0.0.1 2001:db8::1", "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 0.0.0.0 0.1.2.3 :: 169.254.1.1 ::ffff:169.254.1.1 fe80::1%eth0 ff02::1"},
		{"Loopback", "127.0.0.1 ::1 ::ffff:127.0.0.1", "169.254.1.1 fe80::1 0.0.0.0"},
		{"169.254.7.0/24, 127.0.0.2", "169.254.7.7 127.0.0.2", "169.254.1.1 127.0.0.1"},
	} {
		allowed, err := egress.ParseAllowed(c.allow)
		var options nats.Options
		for _, option := range (&consumer{allowed: allowed}).options() {
			err = errors.Join(err, option(&options))
		}
		if err != nil {
			t.Fatal(err)
		}
		for list, want := range map[string]error{c.passes: nil, c.refused: egress.ErrForbidden} {
			for ip := range strings.FieldsSeq(list) {
				if got := options.CustomDialer.(*net.Dialer).Control("tcp", net.JoinHostPort(ip, "4222"), nil); !errors.Is(got, want) {
					t.Errorf("with %q allowed, %s gave %v", c.allow, ip, got)
				}
			}
		}
	}
	if _, err := egress.ParseAllowed("localhost"); err == nil {
		t.Error("a name was taken for a range")
	}
}
