package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// fault is a mistake of the engine's own. Nothing of its round is recorded. The input is the one at fault, if that is known.
type fault struct {
	input
	cause error
}

func (f *fault) Error() string { return f.cause.Error() }

var errEngineFault = errors.New("the engine failed while it decided this, and recorded nothing; the server's log says why")

// refusal is the answer to the command at fault.
func (f *fault) refusal() error {
	if errors.Is(f.cause, journal.ErrTooLarge) {
		return events.Problemf(events.Invalid, "", "nothing was recorded, because %v", f.cause).Try("make the change smaller")
	}
	return errEngineFault
}

const (
	// refuseFor is how long a command that caused a fault is refused without being decided again.
	refuseFor = 10 * time.Minute
	// isolateFor is how long rounds take one input each, after a fault that any of several may have caused.
	isolateFor = 5 * time.Second
)

// faults remembers what made the engine fail, since each failure costs every project a reload of the state.
type faults struct {
	mu       sync.Mutex
	timers   []*decide.TimerFault
	recorded []*decide.TimerFault // those that the opening round has set aside for good
	// hosts holds the start of each host whose messages are ignored.
	hosts        map[events.HostID]hostStart
	commands     map[events.Digest]refusedCommand
	isolateNext  bool // from the start of the next term
	isolateUntil time.Time
}

type hostStart struct {
	ledger events.LedgerID
	boot   uint64
}

type refusedCommand struct {
	refusal error
	until   time.Time
}

// note finds what is at fault among a round's inputs, and reports whether the next round will be different for it.
func (fs *faults) note(f *fault, taken []input) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if timer, ok := errors.AsType[*decide.TimerFault](f.cause); ok {
		known := slices.ContainsFunc(fs.timers, func(t *decide.TimerFault) bool { return t.Culprit == timer.Culprit })
		if !known {
			fs.timers = append(fs.timers, timer)
		}
		return !known
	}
	if f.input == (input{}) && len(taken) == 1 {
		f.input = taken[0]
	}
	switch m := f.message; {
	case f.request != nil:
		fs.commands[f.request.digest()] = refusedCommand{f.refusal(), time.Now().Add(refuseFor)}
	case m.HostMessage != nil:
		fs.hosts[m.sender] = hostStart{m.Ledger, m.Boot}
	case len(taken) > 1:
		fs.isolateNext = true
	default:
		return false
	}
	return true
}

func (fs *faults) setAsideTimers(e *decide.Engine) {
	fs.recorded = nil
	for _, timer := range fs.timers {
		if e.SetAside(timer) {
			fs.recorded = append(fs.recorded, timer)
		}
	}
}

// termOpened follows the commit of the round that called setAsideTimers.
func (fs *faults) termOpened() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.timers = slices.DeleteFunc(fs.timers, func(t *decide.TimerFault) bool { return slices.Contains(fs.recorded, t) })
	if fs.isolateNext {
		fs.isolateNext, fs.isolateUntil = false, time.Now().Add(isolateFor)
	}
}

func (fs *faults) isolating() bool { return time.Now().Before(fs.isolateUntil) }

// ignores reports whether a message comes from a host that caused a fault and has not restarted.
// Dropping only the batch at fault would lose its results; this way they stay in the host's outbox.
func (fs *faults) ignores(m hostMessage) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	start, found := fs.hosts[m.sender]
	if found && start == (hostStart{m.Ledger, m.Boot}) {
		return true
	}
	delete(fs.hosts, m.sender)
	return false
}

// refusal is the answer that the same command got when it caused a fault, or nil.
func (fs *faults) refusal(r *request) error {
	fs.mu.Lock()
	some := len(fs.commands) > 0
	fs.mu.Unlock()
	if !some {
		return nil
	}
	digest := r.digest()
	fs.mu.Lock()
	defer fs.mu.Unlock()
	maps.DeleteFunc(fs.commands, func(_ events.Digest, c refusedCommand) bool { return time.Now().After(c.until) })
	return fs.commands[digest].refusal
}

// needs lists what is set aside with no record in the journal.
func (fs *faults) needs() (needs []events.Need) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, timer := range fs.timers {
		needs = append(needs, events.Need{
			Kind: NeedEngineFault, About: timer.About, Message: fmt.Sprintf("the engine failed while it decided about %s, whose timer is now passed over", timer.Culprit),
			Remedy: "please report this, with the leader's log; restart the leader to try again",
		})
	}
	for _, host := range slices.Sorted(maps.Keys(fs.hosts)) {
		needs = append(needs, events.Need{
			Kind: NeedEngineFault, About: events.About{Host: host}, Message: fmt.Sprintf("the engine failed on a message from host %s, which it now ignores; the host keeps its results", host),
			Remedy: "please report this, with the leader's log; restart the host or the leader to try again",
		})
	}
	const most = 20 // They travel in heartbeats.
	return needs[:min(len(needs), most)]
}
