package node

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

const home = events.DefaultProject

func (s site) until(what string, holds func() bool) {
	s.t.Helper()
	for !holds() {
		if !timing.Sleep(s.ctx, 5*time.Millisecond) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s site) holds(n *Node, look func(*projections.State) bool) (holds bool) {
	must(0, n.Read(s.ctx, func(state *projections.State) { holds = look(state) }))
	return holds
}

// pauseLoop keeps the loop inside a round until the returned function is called.
func (s site) pauseLoop(n *Node) (resume func()) {
	entered, resumed := make(chan struct{}), make(chan struct{})
	s.enqueue(n, "", func(*decide.Engine) error {
		close(entered)
		<-resumed
		return nil
	})
	<-entered
	return func() { close(resumed) }
}

func newRequest(project events.ProjectName, do func(*decide.Engine) error) *request {
	return &request{command: decide.Untyped(decide.PauseProject{Project: project}), project: project, decide: do, done: make(chan error, 1)}
}

func (s site) enqueue(n *Node, project events.ProjectName, do func(*decide.Engine) error) *request {
	r := newRequest(project, do)
	n.loop.requests <- r
	return r
}

// submitAll has the commands arrive for one round, and returns a function that waits for their errors.
func (s site) submitAll(n *Node, names ...events.ProjectName) func() error {
	errs, queued := make([]error, len(names)), len(n.loop.requests)+len(names)
	var senders sync.WaitGroup
	for i, name := range names {
		senders.Go(func() { _, errs[i] = Submit(s.ctx, n, "tester", decide.CreateProject{Name: name}) })
	}
	s.until("the commands are queued", func() bool { return len(n.loop.requests) == queued })
	return func() error {
		senders.Wait()
		return errors.Join(errs...)
	}
}

func dueNow(n *Node, name events.ScheduleName, target events.Target) decide.CreateSchedule {
	return decide.CreateSchedule{Project: home, Draft: events.ScheduleDraft{
		Name: name, Trigger: trigger.Trigger{Kind: trigger.Once, At: n.Now()}, Target: target, Inputs: events.EmptyObject,
	}}
}

func hasFired(state *projections.State, name events.ScheduleName) bool {
	schedule := state.Projects[home].Schedule(name)
	return schedule != nil && !schedule.LastDue.IsZero()
}

var someWork = events.Target{Kind: events.TargetProfile, Name: "work"}

func TestOneProjectsFloodHoldsUpNeitherTimersNorOtherProjects(t *testing.T) {
	s := newSite(t)
	n := s.start(Config{Name: "ash", Sole: true})
	resume := s.pauseLoop(n)
	const flood = 20
	var decided, beforeCommand, beforeFire int
	var last *request
	for range flood {
		last = s.enqueue(n, "noisy", func(*decide.Engine) error {
			if !hasFired(n.replica.state, "tick") {
				beforeFire++
			}
			decided++
			time.Sleep(inputBudget)
			return nil
		})
	}
	s.enqueue(n, home, func(e *decide.Engine) error {
		beforeCommand = decided
		command := dueNow(n, "tick", someWork)
		command.Draft.Trigger.At = n.Now().Add(-time.Second)
		must(decide.Do(e, "tester", command))
		return nil
	})
	resume()
	must(0, <-last.done)
	if beforeCommand > 1 || beforeFire > 3 {
		t.Errorf("of %d commands, %d went before another project's, and %d before its fire", flood, beforeCommand, beforeFire)
	}
}

func TestALeaderThatCompletesNoRoundIsNotReadyAndIsReplaced(t *testing.T) {
	s := newSite(t)
	stalled, other := s.start(Config{Name: "ash"}), s.start(Config{Name: "birch"})
	if !stalled.Status().Leading {
		stalled, other = other, stalled
	}
	resume := s.pauseLoop(stalled)
	stalled.loop.lastRound.Store(new(time.Now().Add(-roundLimit)))
	if err := stalled.Ready(s.ctx); !errors.Is(err, errStalled) {
		t.Errorf("its readiness is %v", err)
	}
	s.until("the other leads", func() bool { return other.Status().Leading })
	resume()
	must(0, stalled.AwaitReady(s.ctx))
}

func TestACommandThatPanicsFailsAloneAndIsNotDecidedAgain(t *testing.T) {
	s := newSite(t)
	n := s.start(Config{Name: "ash"})
	var tries int
	bad := func(e *decide.Engine) error {
		tries++
		must(decide.Do(e, "tester", decide.CreateProject{Name: "half"}))
		panic("a mistake")
	}
	resume := s.pauseLoop(n)
	before := s.submitAll(n, "before")
	first := s.enqueue(n, "", bad)
	after := s.submitAll(n, "after")
	resume()
	must(0, errors.Join(before(), after()))
	again := n.loop.send(s.ctx, newRequest("", bad))
	if err := <-first.done; !errors.Is(err, errEngineFault) || !errors.Is(again, errEngineFault) || tries != 1 || s.projects(n) != 3 {
		t.Errorf("got %v, then %v, after %d tries, and %d projects", err, again, tries, s.projects(n))
	}
}

func TestAFaultOfUnknownCauseIsTracedToOneInput(t *testing.T) {
	fs := faults{commands: map[events.Digest]refusedCommand{}}
	innocent, large := newRequest("a", nil), newRequest("b", nil)
	shared := &fault{cause: journal.ErrTooLarge}
	fs.note(shared, []input{{request: innocent}, {request: large}})
	fs.termOpened()
	if shared.request != nil || !fs.isolating() {
		t.Fatal("a command was blamed without proof, or rounds still take several")
	}
	fs.note(&fault{cause: journal.ErrTooLarge}, []input{{request: large}})
	if _, refused := errors.AsType[*events.Problem](fs.refusal(large)); !refused || fs.refusal(innocent) != nil {
		t.Errorf("the refusals are %v and %v", fs.refusal(large), fs.refusal(innocent))
	}
}

func TestAHostWhoseMessageCausedAFaultIsIgnoredUntilItRestarts(t *testing.T) {
	fs := faults{hosts: map[events.HostID]hostStart{}}
	from := func(host events.HostID, boot uint64) hostMessage {
		return hostMessage{host, &hostproto.HostMessage{Ledger: "ledger", Boot: boot}}
	}
	fs.note(&fault{input{message: from("ash", 1)}, errors.New("a mistake")}, nil)
	if !fs.ignores(from("ash", 1)) || fs.ignores(from("birch", 1)) || len(fs.needs()) != 1 {
		t.Errorf("the wrong host is ignored, or the needs are %+v", fs.needs())
	}
	if fs.ignores(from("ash", 2)) || len(fs.needs()) != 0 {
		t.Error("it is ignored after a restart")
	}
}

func TestAScheduleWhoseTimerPanicsIsPausedAndTheRestFire(t *testing.T) {
	s := newSite(t)
	n := s.start(Config{Name: "ash"})
	flow := decide.SaveWorkflow{Project: home, Name: "a/flow"}
	must(0, events.Unmarshal([]byte(`{"steps":[{"id":"a","profile":"work"}]}`), &flow.Spec))
	must(Submit(s.ctx, n, "tester", flow))
	bad := dueNow(n, "bad", events.Target{Kind: events.TargetWorkflow, Name: "a/flow"})
	// Firing is held until the state has been corrupted.
	must(Submit(s.ctx, n, "tester", decide.HoldFiring{ByHand: true}))
	must(Submit(s.ctx, n, "tester", bad))
	must(0, n.replica.lock.write(s.ctx, func() error {
		n.replica.state.Projects[home].Workflows["a/flow"].Steps[0].Needs = []events.StepID{"ghost"}
		return nil
	}))
	must(Submit(s.ctx, n, "tester", decide.ReleaseFiring{}))
	s.until("the schedule is paused", func() bool {
		return s.holds(n, func(state *projections.State) bool { return state.Projects[home].Schedule("bad").Paused != nil })
	})
	must(Submit(s.ctx, n, "tester", dueNow(n, "good", someWork)))
	s.until("the other has fired", func() bool {
		return s.holds(n, func(state *projections.State) bool { return hasFired(state, "good") })
	})
}

func TestALeaderOfGeneration2IsSentNoFieldThatItWouldDrop(t *testing.T) {
	type spec struct{ Title, Deadline string }
	type command struct {
		Project string
		Spec    []*spec
	}
	if err := checkForGeneration2("AddCard", command{"shop", []*spec{nil, {Title: "a"}}}); err != nil {
		t.Error(err)
	}
	if err := checkForGeneration2("AddCard", command{"shop", []*spec{{Deadline: "soon"}}}); err == nil || !strings.Contains(err.Error(), "no Deadline in AddCard") {
		t.Errorf("got %v", err)
	}

	s := newSite(t)
	s.start(Config{Name: "ash", Generation: 2})
	upgraded := s.start(Config{Name: "birch"})
	must(Submit(s.ctx, upgraded, "tester", dueNow(upgraded, "tick", someWork)))
}
