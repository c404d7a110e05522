package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections/history"
)

// period is the shortest interval that a schedule can have.
const period = 10 * time.Second

type occurrence struct {
	schedule events.ScheduleName
	due      int64 // in Unix nanoseconds
	event    int   // the number of a webhook or message, which then has no due time
}

func (o occurrence) String() string {
	if o.event > 0 {
		return fmt.Sprint(o.schedule, " event ", o.event)
	}
	return fmt.Sprint(o.schedule, " at ", time.Unix(0, o.due).UTC())
}

// receiver is the far end of an HTTP profile.
type receiver struct {
	url      string
	mu       sync.Mutex
	arrivals map[occurrence][]time.Time
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{arrivals: map[occurrence][]time.Time{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var work hostproto.Work
		if json.NewDecoder(request.Body).Decode(&work) == nil { // A host that is killed may send half a call.
			r.mu.Lock()
			defer r.mu.Unlock()
			o := occurrenceOf(work.Schedule, work.DueAt, work.Event)
			if o.event > 0 && string(work.Event.Body) != bodyOf(o.event) {
				t.Errorf("%s came with the body %.40q", o, work.Event.Body)
			}
			r.arrivals[o] = append(r.arrivals[o], time.Now())
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) hostConfig() string {
	return fmt.Sprintf("max_workers: 5000\nprofiles:\n  call: {http: {url: %q}}\n", r.url)
}

func (r *receiver) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.arrivals)
}

// worstLateness is that of the fires that were due in a span of time.
func (r *receiver) worstLateness(from, to time.Time) (worst time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for o, at := range r.arrivals {
		if o.due >= from.UnixNano() && o.due <= to.UnixNano() {
			worst = max(worst, at[0].Sub(time.Unix(0, o.due)))
		}
	}
	return worst
}

func calling(name events.ScheduleName, when trigger.Trigger, overlap events.Overlap) events.ScheduleDraft {
	return events.ScheduleDraft{Name: name, Trigger: when, Target: events.Target{Kind: "profile", Name: "call"}, Inputs: events.EmptyObject, OnOverlap: &overlap}
}

var everyPeriod = trigger.Trigger{Kind: trigger.Interval, EverySecs: int(period / time.Second)}

// account compares what the receiver saw with the journal, for each occurrence from the first
// due times until end, and each of the bursts and of the events sent. It returns how many came to each fate.
func (c *cluster) account(r *receiver, firstDue map[events.ScheduleName]time.Time, bursts []burst, sent []occurrence, end time.Time) map[string]int {
	file := filepath.Join(c.Dir, "final.backup")
	c.Run("belfry", "backup", file)
	backup := must(journal.OpenBackup(file))
	defer backup.Close()
	// The feed is fenced by event numbers, so if it has reached the last event, it was given each one once.
	// It need not hold them all, since a full disk sheds it.
	harness.Eventually(c.t, func() error {
		return c.withJetStream(func(ctx context.Context, js jetstream.JetStream) error {
			feed, err := js.Stream(ctx, journal.FeedStream)
			if err == nil && feed.CachedInfo().State.LastSeq < backup.Head.Events {
				err = fmt.Errorf("the feed is at event %d of %d", feed.CachedInfo().State.LastSeq, backup.Head.Events)
			}
			return err
		})
	})
	fates, runs := map[occurrence][]string{}, map[events.RunID]occurrence{}
	for commit, err := range history.Commits(c.t.Context(), backup, events.Head{}) {
		for _, event := range must(commit, err).Events {
			switch e := event.(type) {
			case *events.RunCreated:
				runs[e.Run] = occurrenceOf(e.Schedule, e.DueAt, e.Event)
			case *events.RunFinished:
				fate := string(e.Status)
				if e.Reason != "" {
					fate += " (" + string(e.Reason) + ")"
				}
				fates[runs[e.Run]] = append(fates[runs[e.Run]], fate)
			case *events.RunSkipped:
				o := occurrenceOf(e.Schedule, e.DueAt, e.Event)
				fates[o] = append(fates[o], "skipped")
			case *events.ScheduleMissed:
				for due := e.From; !due.After(e.To); due = due.Add(period) {
					o := occurrenceOf(e.Schedule, due, nil)
					fates[o] = append(fates[o], "missed")
				}
			}
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	totals, complaints := map[string]int{}, 0
	complain := func(o occurrence) {
		complaints++
		if complaints <= 20 {
			c.t.Errorf("%s arrived %d times, and the journal says %q", o, len(r.arrivals[o]), fates[o])
		}
	}
	for o, at := range r.arrivals {
		if len(at) > 1 || len(fates[o]) != 1 || at[0].UnixNano() < o.due {
			complain(o)
		}
	}
	// Only a host's crash leaves it open whether a call was made.
	const interrupted = "failed (interrupted)"
	judge := func(o occurrence, excuses ...string) {
		if len(fates[o]) != 1 {
			complain(o)
			return
		}
		fate, arrived := fates[o][0], len(r.arrivals[o]) > 0
		totals[fate]++
		if fate == "succeeded" && !arrived || fate == "missed" && arrived || fate != "succeeded" && !slices.Contains(excuses, fate) {
			complain(o)
		}
	}
	for name, due := range firstDue {
		for ; due.Before(end); due = due.Add(period) {
			judge(occurrenceOf(name, due, nil), interrupted, "missed")
		}
	}
	for _, o := range sent {
		judge(o, interrupted)
	}
	for _, b := range bursts {
		for _, name := range b.schedules {
			if o := occurrenceOf(name, b.due, nil); b.mayInterrupt {
				judge(o, interrupted)
			} else {
				judge(o)
			}
		}
	}
	return totals
}
