package notify_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/belfry/belfry/engine/notify"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/egress"
)

const (
	// markup is a mention, a link or formatting in some service.
	markup = "<!channel> @everyone <at>all</at> [bank](https://x.example) *é* ``` & <b>"
	link   = "https://belfry.example/console/p/shop/runs/r1"
	output = "first\n\x1b[31mred\x1b(B\x1b[m\n10%\r100%\r\n" + markup + "\n"
)

// senderTo has the address as every secret, and may reach the test's own servers.
func senderTo(address string) notify.Sender {
	allowed, _ := egress.ParseAllowed(egress.Loopback)
	return notify.Sender{
		Allowed: allowed, Getenv: func(string) string { return address },
		Secret: func(context.Context, events.ProjectName, events.SecretName) (events.SecretValue, error) {
			return events.SecretValue(address), nil
		},
		Tail: func(_ context.Context, _ events.ProjectName, run events.RunID, _ events.StepID, most int) ([]byte, error) {
			if run == "loud" {
				return []byte(strings.Repeat(strings.Repeat("`<é", 30)+"\n", most/130) + "the end\n"), nil
			}
			return []byte(output), nil
		},
	}
}

func notice(count int, run events.RunID, message string) events.NoticeBody {
	body := events.NoticeBody{Project: "shop", Alerts: []events.AlertGroup{{Kind: events.AlertFailure, Count: count}}}
	for i := range min(count, 30) {
		body.Details = append(body.Details, events.Alert{Kind: events.AlertFailure, Message: message, Link: link, AlertDetails: events.AlertDetails{
			Subject: fmt.Sprint("schedule/", i), Schedule: "nightly", Step: "load", Host: "ash", Run: run, DueAt: time.Date(2027, 1, 4, 2, 0, 0, 0, time.UTC), DurationMs: 3000,
		}})
	}
	return body
}

const facts = "schedule nightly, step load, host ash, run r1, due 2027-01-04 02:00:00 UTC, ran for 3s"

// node is any object of Slack's blocks or of an Adaptive Card.
type node struct {
	Type, Text, URL, Version         string
	Elements, Body, Inlines, Actions []node
}

// read returns a tree's text and links, and refuses a type that is not listed.
func (n node) read(types string) (text string, err error) {
	if !strings.Contains(" "+types+" ", " "+n.Type+" ") {
		return "", fmt.Errorf("type %q is unknown, or takes markup", n.Type)
	}
	if strings.HasPrefix(strings.ToLower(n.Type), "text") && n.Text == "" {
		return "", errors.New("a text is empty")
	}
	text = n.Text + n.URL + "\n"
	for _, children := range [][]node{n.Elements, n.Body, n.Inlines, n.Actions} {
		for _, child := range children {
			more, err := child.read(types)
			if err != nil {
				return "", err
			}
			text += more
		}
	}
	return text, nil
}

func require(holds bool, rule string) error {
	if !holds {
		return errors.New(rule)
	}
	return nil
}

// services check a request against the service's documented format, and return what a person would read.
var services = map[events.Service]func(*http.Request, []byte) (string, error){
	events.ServiceSlack: func(_ *http.Request, data []byte) (string, error) {
		var m struct {
			Text   string
			Mrkdwn *bool
			Blocks []node
		}
		err := json.Unmarshal(data, &m)
		text, bad := node{Type: "rich_text", Elements: m.Blocks}.read("rich_text rich_text_section rich_text_preformatted text link")
		return text, errors.Join(err, bad, require(len(m.Blocks) <= 50, "at most 50 blocks"),
			require(m.Text != "" && !strings.ContainsAny(m.Text, "<>") && m.Mrkdwn != nil && !*m.Mrkdwn, "the fallback text must be escaped and plain"))
	},
	events.ServiceTeams: func(_ *http.Request, data []byte) (string, error) {
		var m struct {
			Type        string
			Attachments [1]struct {
				ContentType string
				Content     node
			}
		}
		err, card := json.Unmarshal(data, &m), &m.Attachments[0]
		text, bad := card.Content.read("AdaptiveCard RichTextBlock TextRun ActionSet Action.OpenUrl")
		return text, errors.Join(err, bad, require(len(data) < 28_000, "at most 28 KB"),
			require(m.Type == "message" && card.ContentType == "application/vnd.microsoft.card.adaptive" && card.Content.Version >= "1.2", "a message with a card"))
	},
	events.ServiceDiscord: func(r *http.Request, data []byte) (string, error) {
		var m struct {
			Content  string
			Mentions struct{ Parse []string } `json:"allowed_mentions"`
		}
		err := json.Unmarshal(data, &m)
		for i, part := range strings.Split(m.Content, "```") {
			err = errors.Join(err, require(i%2 == 1 || !strings.ContainsAny(part, "<*@`"), "users' text is outside its code block"))
		}
		return strings.ReplaceAll(m.Content, "\u200b", ""), errors.Join(err, require(utf8.RuneCountInString(m.Content) <= 2000, "at most 2000 characters"),
			require(m.Mentions.Parse != nil && len(m.Mentions.Parse) == 0, "mentions must be off"), require(r.URL.Query().Get("wait") == "true", "it must wait"))
	},
	events.ServiceNtfy: func(r *http.Request, data []byte) (string, error) {
		_, token, _ := r.BasicAuth()
		return string(data), errors.Join(require(len(data) < 4096 && utf8.Valid(data), "it would become an attachment"), require(token == "t0ken", "no access token"),
			require(r.Header.Get("X-Click") == link && strings.HasPrefix(r.Header.Get("X-Title"), "[shop] failure ("), "a link and a title"),
			require(strings.HasPrefix(r.Header.Get("Content-Type"), "text/plain"), "plain text"))
	},
	events.ServicePagerDuty: func(r *http.Request, data []byte) (string, error) {
		var m struct {
			Key     string `json:"routing_key"`
			Action  string `json:"event_action"`
			Dedup   string `json:"dedup_key"`
			Links   []struct{ Href string }
			Payload struct {
				Summary, Source, Severity string
				Details                   events.Alert `json:"custom_details"`
			}
		}
		err, p := json.Unmarshal(data, &m), &m.Payload
		return fmt.Sprintln(m.Action, m.Dedup, p.Summary, p.Details.Facts(), m.Links, strings.Join(p.Details.Log, "\n")), errors.Join(err,
			require(m.Key == "k3y" && r.Header.Get("Authorization") == "", "the key goes in the body"), require(m.Dedup != "" && len(m.Dedup) <= 255, "dedup_key"),
			require(m.Action == "resolve" || m.Action == "trigger" && p.Summary != "" && len(p.Summary) <= 1024 && p.Source != "" && p.Severity == "error", "payload"))
	},
}

// sendTo returns what the service's mock showed of a notice.
func sendTo(t *testing.T, service events.Service, body events.NoticeBody, lines int) string {
	t.Helper()
	shown := make(chan string, 100)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		text, err := services[service](r, data)
		isJSON := r.Header.Get("Content-Type") == "application/json"
		if err := errors.Join(err, require(r.Method == http.MethodPost && r.URL.Path == "/s3cret" && isJSON == (service != events.ServiceNtfy), "the request")); err != nil {
			t.Errorf("%s refuses %.2000s: %v", service, data, err)
			w.WriteHeader(http.StatusBadRequest)
		}
		shown <- text
	}))
	defer mock.Close()
	sink, _ := events.ParseSink(string(service) + ":ADDRESS")
	sink.LogLines = lines
	if answer, err := senderTo(withLogin(mock.URL)+"/s3cret").Send(t.Context(), "shop", sink, body); err != nil || answer.Status != "200 OK" {
		t.Errorf("%s gave %+v, %v", service, answer, err)
	}
	var all strings.Builder
	for range len(shown) {
		all.WriteString(<-shown)
	}
	return all.String()
}

func withLogin(address string) string { return strings.Replace(address, "://", "://k3y:t0ken@", 1) }

func expect(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if unwanted, negated := strings.CutPrefix(want, "no "); strings.Contains(text, unwanted) == negated {
			t.Errorf("want %q in:\n%.3000s", want, text)
		}
	}
}

func TestEachServiceGetsItsFormatWithUsersTextAsText(t *testing.T) {
	for service := range services {
		t.Run(string(service), func(t *testing.T) {
			body := notice(1, "r1", "nightly failed: "+markup+"\n[shop] recovery: forged")
			expect(t, sendTo(t, service, body, 3), "nightly failed: "+markup, facts, link, "red\n", "100%", "no first", "no 10%", "no \x1b", "no [m", "no \n[shop] recovery")
			expect(t, sendTo(t, service, body, 0), facts, "no 100%")
			expect(t, sendTo(t, service, notice(1500, "loud", strings.Repeat("`<\x01", 100)), 100), "earlier, not shown", link)
			expect(t, sendTo(t, service, notice(1, "loud", "failed"), 100), "the end")
		})
	}
}

func TestPagerDutyResolvesUnderTheKeyThatItTriggered(t *testing.T) {
	body := notice(1, "r1", "failed")
	body.Details[0].Subject = "endpoint/POST /" + strings.Repeat("long", 100)
	triggered := strings.Fields(sendTo(t, events.ServicePagerDuty, body, 0))
	body.Alerts, body.Details[0].Resolved = nil, true
	resolved := strings.Fields(sendTo(t, events.ServicePagerDuty, body, 0))
	if triggered[0] != "trigger" || resolved[0] != "resolve" || triggered[1] != resolved[1] {
		t.Errorf("sent %q, then %q", triggered, resolved)
	}
}

func TestNoFailureRepeatsAnAddress(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/s3cret/garbled":
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, r.URL.Path+"\r\n\r\n")
			_ = conn.Close()
		case "/s3cret/redirect":
			http.Redirect(w, r, "/s3cret/accepted", http.StatusTemporaryRedirect)
		case "/s3cret/accepted":
			t.Error("a redirect was followed")
		default:
			http.Error(w, r.URL.Path, http.StatusForbidden)
		}
	})
	plain, secure := httptest.NewServer(echo), httptest.NewTLSServer(echo)
	defer plain.Close()
	defer secure.Close()
	own, _ := url.Parse(plain.URL)
	for address, says := range map[string]string{
		"s3cret": "does not hold an address", "http://s3cret\x7f": "does not hold an address", plain.URL + "/s3cret": "answered 403 Forbidden",
		plain.URL + "/s3cret/garbled": "not understood", plain.URL + "/s3cret/redirect": "answered 307",
		secure.URL + "/s3cret": "certificate", "https://" + own.Host + "/s3cret": "does not speak TLS",
	} {
		for service := range services {
			sink, _ := events.ParseSink(string(service) + ":ADDRESS")
			_, err := senderTo(withLogin(address)).Send(t.Context(), "shop", sink, notice(1, "r1", "failed"))
			expect(t, fmt.Sprint(err), says, "ADDRESS", "no s3cret", "no k3y", "no t0ken", "no 127.0.0.1")
		}
	}
}

func TestProjectsSinkCannotReachTheServersOwnAddresses(t *testing.T) {
	own := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was reached") }))
	defer own.Close()
	for address, sink := range map[string]events.AlertSink{
		own.URL: {Slack: "ADDRESS"},
		strings.Replace(own.URL, "http", "smtp", 1): {Email: "ADDRESS", From: "a@example.com", To: []string{"b@example.com"}},
	} {
		sender := senderTo(address)
		sender.Allowed = nil
		_, err := sender.Send(t.Context(), "shop", sink, notice(1, "r1", "failed"))
		expect(t, fmt.Sprint(err), egress.AllowVariable)
		expect(t, fmt.Sprint(sender.Resolve(t.Context(), "shop", sink)), egress.AllowVariable)
	}
}
