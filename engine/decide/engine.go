// Package decide makes Belfry's decisions. It takes the time as an argument and
// does no I/O, so production and simulation run the same code.
//
// A leader calls Begin, then Do and Hear for whatever has arrived, then End. The
// engine applies each event to the state as it decides it; the caller commits
// the batch's events before it lets anyone see the state or acts on the rest.
package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// Config is what a deployment decides.
type Config struct {
	// DefaultZone is stored into each cron that names none. Empty means UTC.
	DefaultZone string
	// Simulated spares drafting what each dispatch would tell its host, which a forecast does not read.
	Simulated bool
	// PublicURL is where people reach the server. Notices link to its console.
	PublicURL string
}

// Batch is what one round decided.
type Batch struct {
	// At is the time of its commit.
	At time.Time
	// Timed says that the round acted on timers.
	Timed  bool
	Events []events.Event
	Orders []Order
	Posts  []Post
}

// Order is for one host. Each fits in a NATS message.
type Order struct {
	Host events.HostID
	hostproto.HostOrder
}

// Post is a notice that the leader sends itself. Its sender answers with AnswerNotice.
type Post struct {
	Project events.ProjectName
	events.Notice
}

// Engine decides for one term of leadership. What it holds beside the state is
// either a cache or knowledge that hosts will repeat.
type Engine struct {
	state  *projections.State
	config Config

	// now is the time of the round's decisions.
	now   time.Time
	batch Batch
	// by is the actor of the command in hand.
	by     events.Actor
	idsCut int64
	broken error

	// waking and moving are the timer and the run in hand, and setAside the timers that are passed over.
	waking   projections.Timed
	moving   *projections.Run
	setAside map[Culprit]bool

	upstream struct {
		of *projections.Step
		upstream
	}
	keys        recentKeys
	closedCards closedCards
	// moreStarts says that the last round left cards that could have started.
	moreStarts bool
	agenda     agenda
	surveys    surveys
	spans      map[spanKey]span
	links      links
	// sessionClaims are when each ClaimSession runs out.
	sessionClaims map[events.TokenID]time.Time
}

// New returns an engine that owns changes to the state.
func New(state *projections.State, config Config) *Engine {
	config.DefaultZone = cmp.Or(config.DefaultZone, "UTC")
	return &Engine{
		state: state, config: config, spans: map[spanKey]span{}, links: newLinks(),
		keys: recentKeys{since: state.Position.Seq}, closedCards: closedCards{since: state.Position.Seq},
		agenda: agenda{byProject: map[events.ProjectName]*projectAgenda{}},
	}
}

// Begin opens a round.
func (e *Engine) Begin(now time.Time) {
	previous := e.now
	e.now, e.idsCut = now.UTC().Round(0), 0
	e.agenda.round++
	e.upstream.of = nil
	clear(e.spans)
	e.surveys.forgetExplanations()
	e.extendHostDeadlines(previous)
}

// timersPerRound keeps a burst's first dispatches from waiting for its last decisions. It grows
// with the fleet, because each host that a round reaches costs an order, an fsync and a report.
func (e *Engine) timersPerRound() int { return min(500+10*len(e.state.Fleet), 10000) }

// End acts on what has come due and closes the round. After an error, the state is not to be
// trusted: discard it and read the journal again. If the error is a *TimerFault, see SetAside.
func (e *Engine) End() (Batch, error) {
	if e.broken == nil {
		e.sweepSilentHosts()
		e.runTimers()
	}
	if e.broken == nil {
		e.noteCleared()
	}
	batch := e.batch
	batch.At, batch.Orders = e.now, e.takeOrders()
	e.batch = Batch{}
	return batch, e.broken
}

func (e *Engine) runTimers() {
	e.waking, e.moving = nil, nil
	defer func() { e.blame(recover()) }()
	e.settle()
	e.wakeDue()
	e.startCards()
}

func (e *Engine) wakeDue() {
	decidedBefore := len(e.batch.Events)
	for range e.timersPerRound() {
		due := e.nextTimer()
		if due.IsZero() || due.After(e.now) || e.broken != nil || len(e.batch.Events)-decidedBefore > 4*e.timersPerRound() {
			return
		}
		decided := len(e.batch.Events)
		e.waking, e.batch.Timed = e.nextTimed(), true
		e.wake(e.waking)
		e.settle()
		if len(e.batch.Events) == decided {
			e.broken = fmt.Errorf("it came due at %s and nothing was decided", due)
		}
	}
}

// Wake is when the next round is needed if nothing arrives. It can be in the
// past, and is zero for never.
func (e *Engine) Wake() time.Time {
	if len(e.agenda.busy) > 0 || e.moreStarts {
		return e.now
	}
	return timing.Earliest(e.nextTimer(), e.links.sweepAt)
}

func (e *Engine) nextTimer() time.Time {
	timed := e.nextTimed()
	if timed == nil || e.state.Hold != nil {
		return time.Time{}
	}
	if at := timed.WakeAt(); len(e.links.awaited) == 0 || at.After(e.links.awaitUntil) {
		return at
	}
	return e.links.awaitUntil
}

func (e *Engine) wake(timed projections.Timed) {
	switch timed := timed.(type) {
	case *projections.Schedule:
		e.wakeSchedule(timed)
	case *projections.Run:
		e.wakeRun(timed)
	case *projections.Step:
		e.wakeStep(timed)
	case *projections.Card:
		e.wakeCard(timed)
	case *projections.Host:
		e.wakeHost(timed)
	case *projections.Project:
		e.checkBudget(timed)
		e.wakeAlerts(timed)
	}
}

func (e *Engine) emit(event events.Event) {
	e.batch.Events = append(e.batch.Events, event)
	if err := e.state.Apply(e.now, event); err != nil && e.broken == nil {
		e.broken = err
	}
}

// freshID is unique without being random: no two rounds share a previous commit and a time.
func freshID[ID ~string](e *Engine) ID {
	e.idsCut++
	return events.DeriveID[ID](e.state.Position.Hash, int64(e.state.Position.Seq), e.now.UnixNano(), e.idsCut)
}

func (e *Engine) reached(t time.Time) bool { return !t.IsZero() && !t.After(e.now) }

func failure(reason events.Reason, format string, args ...any) events.Ending {
	return events.Ending{Status: events.Failed, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
