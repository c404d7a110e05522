package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/trigger"
)

func TestNothingOfABurstStartsBeforeItIsDue(t *testing.T) {
	t.Parallel()
	const fires = 600
	type arrival struct {
		hostproto.Work
		at time.Time
	}
	arrivals := make(chan arrival, 2*fires)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		call := arrival{at: time.Now()}
		if err := json.NewDecoder(r.Body).Decode(&call.Work); err != nil {
			t.Error(err)
		}
		arrivals <- call
	}))
	t.Cleanup(receiver.Close)
	site := harness.NewSite(t)
	server := site.Server()
	site.Host(server, "h", fmt.Sprintf(`{id: h, max_workers: 1000, profiles: {
		call: {http: {url: %q}},
		process: {command: [sh, -c, 'curl -sS -d "{\"schedule\": \"s0\"}" %[1]s']}}}`, receiver.URL))

	due := time.Now().Add(4 * time.Second)
	changes := make([]events.Change, fires)
	for i := range changes {
		draft := &events.ScheduleDraft{
			Name: events.ScheduleName(fmt.Sprint("s", i)), Trigger: trigger.Trigger{Kind: trigger.Once, At: due},
			Target: events.Target{Kind: events.TargetProfile, Name: "call"}, Inputs: events.EmptyObject,
		}
		if i == 0 {
			draft.Target.Name = "process"
		}
		changes[i] = events.Change{ItemKey: events.ItemKey{Kind: events.ItemSchedule, Name: string(draft.Name)}, Save: &events.Item{Schedule: draft}}
	}
	if err := server.API.Push(t.Context(), events.DefaultProject, changes); err != nil {
		t.Fatal(err)
	}
	for seen := map[events.ScheduleName]bool{}; len(seen) < fires; {
		select {
		case call := <-arrivals:
			if seen[call.Schedule] || call.at.Before(due.Truncate(time.Millisecond)) {
				t.Fatalf("%s arrived %s after it was due; it had come before: %t", call.Schedule, call.at.Sub(due), seen[call.Schedule])
			}
			seen[call.Schedule] = true
		case <-time.After(harness.Timeout):
			t.Fatalf("only %d fires arrived", len(seen))
		}
	}
}
