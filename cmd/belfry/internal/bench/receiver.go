package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events"
)

// receiver notes when each fire's call arrives.
type receiver struct {
	// profile is the entry of a host's file that makes the call.
	profile string
	close   func()
	// steps counts the calls that are of no schedule or item.
	steps atomic.Int64

	mu sync.Mutex
	// lastDue has, by each schedule's number, the latest occurrence that arrived.
	lastDue  map[int]time.Time
	lateness []time.Duration
	// arrivals are in Unix nanoseconds, which gives the collector nothing to scan.
	arrivals []int64
	repeats  int
}

// command is what a process profile runs. It writes a line, so that there is output to capture.
var command = []string{"echo", "done"}

func listen(call Call) (*receiver, error) {
	r := &receiver{lastDue: map[int]time.Time{}, close: func() {}}
	switch call {
	case HTTP:
		return r, r.listenHTTP()
	case NATS:
		return r, r.listenNATS()
	}
	r.profile = "{command: [" + strings.Join(command, ", ") + "]}"
	return r, nil
}

func (r *receiver) listenHTTP() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if body, err := io.ReadAll(request.Body); err == nil {
			_, _ = w.Write(r.receive(body)) // A lost answer shows as a failed run.
		}
	})}
	go web.Serve(listener) //nolint:errcheck // It ends when it is closed.
	r.profile, r.close = fmt.Sprintf(`{http: {url: "http://%s/"}}`, listener.Addr()), func() { web.Close() }
	return nil
}

func (r *receiver) listenNATS() error {
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	if err != nil {
		return err
	}
	broker.Start()
	if !broker.ReadyForConnections(waitTimeout) {
		return errors.New("the receiver's NATS server did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(broker))
	if err != nil {
		return err
	}
	r.profile, r.close = fmt.Sprintf(`{nats: {url: "%s", subject: fire}}`, broker.ClientURL()), func() { conn.Close(); broker.Shutdown() }
	_, err = conn.Subscribe("fire", func(message *nats.Msg) {
		_ = message.Respond(r.receive(message.Data)) // A lost answer shows as a failed run.
	})
	return errors.Join(err, conn.Flush())
}

// receive gives a step an output, to be recorded and passed on.
func (r *receiver) receive(body []byte) (answer []byte) {
	now := time.Now()
	var fire struct {
		Schedule events.ScheduleName `json:"schedule"`
		// An item is named as a schedule would be.
		Item  events.ScheduleName `json:"item"`
		DueAt time.Time           `json:"due_at"`
	}
	if events.Unmarshal(body, &fire) != nil {
		return nil
	}
	name := cmp.Or(fire.Schedule, fire.Item)
	if name == "" {
		return fmt.Appendf(nil, `{"n":%d}`, r.steps.Add(1))
	}
	r.record(name, fire.DueAt, now)
	return nil
}

func (r *receiver) record(schedule events.ScheduleName, due, arrived time.Time) {
	number, _ := strconv.Atoi(strings.TrimPrefix(string(schedule), namePrefix))
	r.mu.Lock()
	defer r.mu.Unlock()
	if !due.After(r.lastDue[number]) {
		r.repeats++
		return
	}
	r.lastDue[number], r.lateness = due, append(r.lateness, arrived.Sub(due))
	r.arrivals = append(r.arrivals, arrived.UnixNano())
}

func (r *receiver) arrived() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.lateness)
}

func (r *receiver) repeated() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.repeats
}

func (r *receiver) arrivalTimes() (times []time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, at := range r.arrivals {
		times = append(times, time.Unix(0, at))
	}
	return times
}

// sumUp adds the lateness and the faults to the figures, and returns the greatest lateness.
func (r *receiver) sumUp(figures *Figures, expected int) (time.Duration, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.lateness) == 0 {
		return 0, errors.New("nothing fired")
	}
	slices.Sort(r.lateness)
	figures.addMillis("late_min_ms", r.lateness[0])
	figures.addMillis("late_p50_ms", rank(r.lateness, 0.5))
	figures.addMillis("late_p99_ms", rank(r.lateness, 0.99))
	figures.addMillis("late_max_ms", rank(r.lateness, 1))
	figures.add("fired", float64(len(r.lateness)))
	figures.add(missed, float64(max(0, expected-len(r.lateness))))
	figures.add(duplicated, float64(r.repeats))
	return rank(r.lateness, 1), nil
}
