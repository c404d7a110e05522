package decide_test

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// machine is a host in a story.
type machine struct {
	w       *world
	id      events.HostID
	offer   events.Offer
	ledger  events.LedgerID
	boot    uint64
	batch   uint64
	up      bool
	spokeAt time.Time
	// result, if set, ends each dispatch as soon as it starts.
	result *hostproto.WorkEnded
	// deaf machines lose their dispatches, and refusing ones refuse them.
	deaf     bool
	refusing events.Refusal

	started     []hostproto.Dispatch
	working     []hostproto.Dispatch
	stops       []events.DispatchID
	workerStops []hostproto.WorkerStop
	last        hostproto.HostOrder
	joiner      hostproto.Joiner
}

func exited(code int) *hostproto.WorkEnded {
	ended := &hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded}, Result: events.Result{ExitCode: &code}}
	if code != 0 {
		ended.Ending = events.Ending{Status: events.Failed, Reason: events.ExitCode, Message: "it exited with an error"}
	}
	return ended
}

// machine returns a host that has not connected. By default it has 4 workers and offers profile "job".
func (w *world) machine(id events.HostID, offerFields string) *machine {
	all := parse[map[string]json.RawMessage](`{"max_workers":4,"level":2,"profiles":[{"name":"job"}]}`)
	maps.Copy(all, parse[map[string]json.RawMessage]("{"+offerFields+"}"))
	text, _ := json.Marshal(all)
	w.hosts[id] = &machine{w: w, id: id, offer: parse[events.Offer](string(text)), ledger: "first"}
	return w.hosts[id]
}

// host joins a machine and starts it.
func (w *world) host(id events.HostID, offerFields string) *machine {
	w.t.Helper()
	do(w, decide.JoinHost{ID: id})
	return w.machine(id, offerFields).boots()
}

// quick returns a host whose work exits with this code at once.
func (w *world) quick(code int) *machine {
	m := w.host("ash", "")
	m.result = exited(code)
	return m
}

func (m *machine) boots() *machine {
	m.boot, m.batch, m.up = m.boot+1, 0, true
	m.offers("")
	return m
}

func (m *machine) offers(changes string) {
	if err := json.Unmarshal([]byte("{"+changes+"}"), &m.offer); err != nil {
		m.w.t.Fatal(err)
	}
	m.batch++
	m.send(hostproto.HostMessage{Batch: m.batch, Offer: &m.offer})
}

func (m *machine) leaves() *machine {
	m.send(hostproto.HostMessage{Goodbye: true})
	m.up = false
	return m
}

// fallsSilent returns once the engine has noticed.
func (m *machine) fallsSilent() {
	m.up = false
	m.w.pass(hostproto.SilenceLimit + hostproto.HeartbeatEvery)
}

func (m *machine) send(message hostproto.HostMessage) {
	message.Protocol, message.Ledger, message.Boot, m.spokeAt = hostproto.Version, m.ledger, m.boot, m.w.now
	m.w.deliver(m.w.round(func(e *decide.Engine) { e.Hear(m.id, overTheWire(m.w.t, &message)) }))
}

func (m *machine) reports(reports ...hostproto.Report) {
	m.batch++
	m.send(hostproto.HostMessage{Batch: m.batch, Reports: reports})
}

func (m *machine) obey(order hostproto.HostOrder) {
	m.joiner.Join(&order)
	m.last = order
	m.stops = append(m.stops, order.Stops...)
	m.workerStops = append(m.workerStops, order.WorkerStops...)
	var reports []hostproto.Report
	for _, d := range order.Dispatches {
		switch {
		case m.deaf || order.Ledger != m.ledger || slices.ContainsFunc(m.started, func(s hostproto.Dispatch) bool { return s.ID == d.ID }):
		case m.refusing != "":
			reports = append(reports, hostproto.Report{Dispatch: d.ID, Refused: &hostproto.Refused{Refusal: m.refusing}})
		case m.result != nil:
			m.started = append(m.started, d)
			reports = append(reports, hostproto.Report{Dispatch: d.ID, Ended: m.result})
		default:
			m.started, m.working = append(m.started, d), append(m.working, d)
			reports = append(reports, hostproto.Report{Dispatch: d.ID, Started: m.w.now})
		}
	}
	if len(reports) > 0 {
		m.reports(reports...)
	}
}

// ends reports the end of the oldest work.
func (m *machine) ends(ended *hostproto.WorkEnded) {
	m.w.t.Helper()
	if len(m.working) == 0 {
		m.w.t.Fatalf("%s has no work", m.id)
	}
	d := m.working[0]
	m.working = m.working[1:]
	m.reports(hostproto.Report{Dispatch: d.ID, Ended: ended})
}

func (m *machine) exits(code int) { m.w.t.Helper(); m.ends(exited(code)) }

// kills ends the oldest work, which the machine must have been told to stop.
func (m *machine) kills() {
	m.w.t.Helper()
	if len(m.working) == 0 || !slices.Contains(m.stops, m.working[0].ID) {
		m.w.t.Fatalf("%s was not told to stop", m.id)
	}
	m.ends(&hostproto.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Cancelled}})
}

// asks is a request from a worker of the oldest work.
func (m *machine) asks(request hostproto.CardRequest) hostproto.CardAnswer {
	m.w.t.Helper()
	request.Profile = "job"
	m.batch++
	message := &hostproto.HostMessage{Ledger: m.ledger, Boot: m.boot, Batch: m.batch, Reports: []hostproto.Report{{Dispatch: m.working[0].ID, Card: &request}}}
	batch := m.w.round(func(e *decide.Engine) { e.Hear(m.id, message) })
	m.w.deliver(batch)
	at := slices.IndexFunc(batch.Orders, func(o decide.Order) bool { return o.Host == m.id && o.Ack == message.Batch })
	return batch.Orders[at].CardAnswers[0]
}

// steps lists the steps that the machine has started.
func (m *machine) steps() (steps []events.StepID) {
	for _, d := range m.started {
		steps = append(steps, d.Work.Step)
	}
	return steps
}
