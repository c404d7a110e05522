package hosttest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/trigger"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestAHostKilledJustBeforeASharedInstantRunsEveryFireOnce(t *testing.T) {
	t.Parallel()
	const fires = 600
	var mutex sync.Mutex
	arrivals := map[int64][]events.RunID{} // by due time
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var work hostproto.Work
		if at := time.Now(); json.NewDecoder(r.Body).Decode(&work) == nil && at.Before(work.DueAt) {
			t.Errorf("%s arrived %s early", work.Schedule, work.DueAt.Sub(at))
		}
		mutex.Lock()
		defer mutex.Unlock()
		arrivals[work.DueAt.Unix()] = append(arrivals[work.DueAt.Unix()], work.Run)
	}))
	t.Cleanup(receiver.Close)
	site := harness.NewSite(t)
	server := site.Server()
	host := site.Host(server, "h", fmt.Sprintf(`{id: h, max_workers: 5000, profiles: {call: {http: {url: %q}}}}`, receiver.URL))

	// On a busy machine the kill can come too late, and is then tried further ahead of another instant.
	var due time.Time
	for margin, inTime := 5*time.Millisecond, false; !inTime; margin *= 4 {
		due = time.Now().Add(3*time.Second + 20*margin).Truncate(time.Second)
		changes := make([]events.Change, fires)
		for i := range changes {
			draft := &events.ScheduleDraft{
				Name: events.ScheduleName(fmt.Sprint("s", due.Unix(), "-", i)), Trigger: trigger.Trigger{Kind: trigger.Once, At: due},
				Target: events.Target{Kind: events.TargetProfile, Name: "call"}, Inputs: events.EmptyObject,
			}
			changes[i] = events.Change{ItemKey: events.ItemKey{Kind: events.ItemSchedule, Name: string(draft.Name)}, Save: &events.Item{Schedule: draft}}
		}
		if err := server.API.Push(t.Context(), home, changes); err != nil && time.Now().Before(due) {
			t.Fatal(err)
		}
		time.Sleep(time.Until(due) - margin)
		host.Signal(syscall.SIGKILL)
		inTime = time.Now().Before(due)
		host.Kill()
		site.Restart(host)
	}

	arrived := func() []events.RunID {
		mutex.Lock()
		defer mutex.Unlock()
		return arrivals[due.Unix()]
	}
	harness.Eventually(t, func() error {
		if count := len(arrived()); count < fires {
			return fmt.Errorf("%d fires have arrived", count)
		}
		return nil
	})
	seen := map[events.RunID]bool{}
	for _, id := range arrived() {
		seen[id] = true
		harness.Eventually(t, func() error {
			run, err := server.API.Run(t.Context(), home, id)
			if err == nil && (run.Status != events.Succeeded || run.StartedAt.Before(due)) {
				err = fmt.Errorf("run %s is %s, and started %s after it was due", id, run.Status, run.StartedAt.Sub(due))
			}
			return err
		})
	}
	if len(seen) != fires || len(arrived()) != fires {
		t.Errorf("%d runs made %d calls", len(seen), len(arrived()))
	}
}
