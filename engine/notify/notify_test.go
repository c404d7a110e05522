package notify_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/notify"
	"github.com/belfry/belfry/events"
)

func post(t *testing.T, address string) (answer decide.AnswerNotice) {
	sender := notify.Sender{Server: "a", Getenv: func(string) string { return address }, Log: slog.New(slog.DiscardHandler)}
	notice := events.Notice{ID: "n1", Sink: events.AlertSink{Webhook: "ops"}}
	sender.Post(t.Context(), decide.Post{Project: "default", Notice: notice}, func(_ context.Context, a decide.AnswerNotice) error {
		answer = a
		return nil
	})
	if answer.Notice != notice.ID {
		t.Fatalf("the answer is %+v", answer)
	}
	return answer
}

func TestRetryAfterIsReadInBothForms(t *testing.T) {
	for _, c := range []struct {
		status int
		header string
		want   time.Duration
	}{
		{http.StatusTooManyRequests, "120", 2 * time.Minute},
		{http.StatusServiceUnavailable, "Wed, 21 Oct 2015 07:28:30 GMT", 30 * time.Second},
		{http.StatusServiceUnavailable, "Wed, 21 Oct 2015 07:00:00 GMT", 0},
		{http.StatusTooManyRequests, "99999999999999999999999", (1<<32 - 1) * time.Second},
		{http.StatusTooManyRequests, "-5", 0},
		{http.StatusTooManyRequests, "soon", 0},
		{http.StatusOK, "120", 0},
	} {
		sink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "Wed, 21 Oct 2015 07:28:00 GMT")
			w.Header().Set("Retry-After", c.header)
			w.WriteHeader(c.status)
		}))
		if answer := post(t, sink.URL); answer.RetryAfter != c.want || (answer.Error == "") != (c.status == http.StatusOK) {
			t.Errorf("%d with %q gave %+v", c.status, c.header, answer)
		}
		sink.Close()
	}
}

func TestErrorsNameTheVariableAndNotTheAddress(t *testing.T) {
	sink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/s3cret/hang-up" {
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer sink.Close()
	for _, address := range []string{"", "s3cret", "http://s3cret\x7f", sink.URL + "/s3cret/hang-up", sink.URL + "/s3cret/redirect"} {
		if problem := post(t, address).Error; !strings.Contains(problem, "BELFRY_WEBHOOK_OPS") || strings.Contains(problem, "s3cret") {
			t.Errorf("%q gave %q", address, problem)
		}
	}
}
