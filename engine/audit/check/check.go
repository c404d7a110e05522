// Package check reads a journal's events and reports each promise that they break.
//
// It keeps books of its own and states each rule afresh, so a fault in the engine's
// decisions or in the projections cannot hide itself. Only the calendar is shared.
package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const (
	// Chain is that each commit is whole and follows from the one before. Whoever reads the commits checks it.
	Chain wire.Rule = "chain"
	// NeverTwice is that no occurrence, event, attempt or placement starts twice.
	NeverTwice wire.Rule = "never_twice"
	// Accounted is that each due occurrence is fired, skipped or recorded as missed, and that what must follow a run or a step does.
	Accounted wire.Rule = "accounted_for"
	// OnlyWhenDue is that nothing fires early, while paused, or while firing is held.
	OnlyWhenDue wire.Rule = "only_when_due"
	// Overlap is that overlap policies, queue caps and locks hold.
	Overlap wire.Rule = "overlap"
	// Eligible is that each dispatch goes to a host that can take it.
	Eligible wire.Rule = "eligible_host"
	// Credentials is that tokens and sessions are distinct, and that none acts after its end.
	Credentials wire.Rule = "credentials"
	// Coherent is that each event concerns something that exists.
	Coherent wire.Rule = "coherent"
)

const mostViolations = 100

// Checker takes commits in order. Its memory holds what is live, and nothing of finished runs.
type Checker struct {
	findings wire.Findings
	// seq, at and about are of the event in hand.
	seq   uint64
	at    time.Time
	about *events.About

	projects  map[events.ProjectName]*project
	hosts     map[events.HostID]*host
	runs      map[events.RunID]*run
	recalled  map[stepKey]bool
	calendars map[trigger.Trigger]*trigger.Calendar
	zones     map[string]*zone
	recent    recentRuns
	// tokens and sessions are those that have not been ended, and actors all the names that any has had.
	tokens, sessions map[events.TokenID]*credential
	actors           map[events.Actor]*actor
	// expected are the runs that the commit in hand has yet to give to followers.
	expected map[events.RunID]followerRun

	held bool
	// rules are those that the leader said it keeps. Journals from before a rule are not held to it.
	rules int
	// ledSince is when the present leader was elected, and is zero once it has resigned.
	ledSince    time.Time
	silenceEnds map[events.SilenceID]time.Time
	// outageEnded is when a server last came back from a noticeableOutage.
	outageEnded time.Time
	// caughtUp is the latest commit by which the leader had had time for all that was due.
	caughtUp struct {
		seq uint64
		at  time.Time
	}
}

// New returns a Checker for a journal's first commit.
func New() *Checker {
	return &Checker{
		projects: map[events.ProjectName]*project{}, hosts: map[events.HostID]*host{}, runs: map[events.RunID]*run{},
		recalled: map[stepKey]bool{}, calendars: map[trigger.Trigger]*trigger.Calendar{}, zones: map[string]*zone{},
		expected: map[events.RunID]followerRun{},
		tokens:   map[events.TokenID]*credential{}, sessions: map[events.TokenID]*credential{}, actors: map[events.Actor]*actor{},
	}
}

const (
	// A commit with fewer events than smallCommit was not cut short in the middle of a burst.
	smallCommit = 100
	// grace is how long a new leader may take to settle in, and a due occurrence to be seen to.
	grace = time.Minute
)

// Commit checks the events of the commit made at that time.
func (c *Checker) Commit(seq uint64, at time.Time, all []events.Event) {
	c.seq, c.at = seq, at
	for _, event := range all {
		c.about = event.Concerns()
		c.take(event)
		c.checkActor()
	}
	c.requireFollowers()
	if len(all) < smallCommit && !c.held && !c.ledSince.IsZero() && at.Sub(c.ledSince) > grace {
		c.caughtUp.seq, c.caughtUp.at = seq, at
	}
}

// Findings returns what is wrong with the journal if it ends here. More commits may follow.
func (c *Checker) Findings() wire.Findings {
	f := c.findings
	f.Violations = append(append([]wire.Violation{}, f.Violations...), slices.Concat(c.overlooked(), c.lostTicks())...)
	slices.SortStableFunc(f.Violations, func(a, b wire.Violation) int { return int(int64(a.Commit - b.Commit)) })
	if extra := len(f.Violations) - mostViolations; extra > 0 {
		f.Violations, f.More = f.Violations[:mostViolations], f.More+extra
	}
	for _, name := range slices.Sorted(maps.Keys(c.zones)) {
		if change := c.zones[name].change; change.Count > 0 {
			f.ZoneChanges = append(f.ZoneChanges, change)
		}
	}
	return f
}

func (c *Checker) violation(rule wire.Rule, format string, args ...any) wire.Violation {
	return wire.Violation{Commit: c.seq, At: c.at, Rule: rule, About: *c.about, Message: fmt.Sprintf(format, args...)}
}

func (c *Checker) breaks(rule wire.Rule, format string, args ...any) {
	c.record(c.violation(rule, format, args...))
}

func (c *Checker) record(v wire.Violation) {
	if len(c.findings.Violations) == mostViolations {
		c.findings.More++
		return
	}
	c.findings.Violations = append(c.findings.Violations, v)
}

func (c *Checker) take(event events.Event) {
	switch e := event.(type) {
	case *events.RunCreated:
		c.createRun(e)
	case *events.StepDispatched:
		c.dispatch(e)
	case *events.StepFinished:
		c.freeSlots(&e.OfDispatch)
		c.onStep(e.Step, func(s *step) { c.finishStep(s, e) })
		if e.Dispatch != "" {
			c.hostTime(e.FinishedAt)
		}
	case *events.RunFinished:
		c.onRun(func(r *run) { c.finishRun(r, e.Ending) })
	case *events.RunSkipped:
		c.onSchedule(func(s *schedule) { c.skip(s, e) })
	case *events.PingReceived:
		c.onRun(func(r *run) { c.ping(r, e) })
	case *events.RunQueued:
		c.onRun(func(r *run) { c.move(r, e.Reason) })
	case *events.RunStarted:
		c.onRun(func(r *run) { c.move(r, "") })
	case *events.StepExpanded:
		c.onStep(e.Step, func(s *step) { c.expand(s, e) })
	case *events.CrewWaiting:
		c.onStep(e.Step, func(s *step) {
			if e.Reason == events.WaitApproval {
				c.mayStart(s)
			}
		})
	case *events.StepReviewed:
		c.onStep(e.Step, func(s *step) { c.review(s, e) })
	case *events.StepCarried:
		c.onRun(func(r *run) { c.carry(r, e) })
	case *events.RunStopping:
		c.onRun(func(r *run) { r.stopped, r.forced = true, r.forced || e.Forced })
	case *events.StepLocked:
		c.onStep(e.Step, func(s *step) { s.held = e.Locks; c.takeLocks(s.run.project, s.held) })
	case *events.StepRefused:
		c.onStep(e.Step, func(s *step) { c.refuse(s, e) })
	case *events.StepRetried:
		c.onStep(e.Step, func(s *step) { c.retryStep(s, e) })
	case *events.DispatchEnded:
		c.freeSlots(&e.OfDispatch)
	case *events.DispatchRecalled:
		c.recalled[stepKey{e.Run, e.Step}] = true

	case *events.LeaderElected:
		c.ledSince, c.rules = c.at, e.Rules
		if c.at.Sub(e.LastAlive) > noticeableOutage {
			c.outageEnded = c.at
		}
		for _, z := range c.zones {
			z.doubts, z.same = nil, false
		}
	case *events.LeaderResigned:
		c.ledSince = time.Time{}
	case *events.EpochOpened:
		for _, h := range c.hosts {
			c.forgetTicks(h, "")
		}
	case *events.FiringHeld:
		c.held = true
	case *events.FiringReleased:
		c.held = false
	default:
		c.takeForSchedule(event)
		c.takeForProject(event)
		c.takeForCard(event)
		c.takeForAlert(event)
		c.takeForCredential(event)
		c.takeForHost(event)
		c.takeForHostSchedule(event)
	}
}

// on passes use what the event concerns, or reports that there is no such thing.
func on[ID ~string, T any](c *Checker, kind string, all map[ID]*T, id ID, use func(*T)) {
	if found := all[id]; found != nil {
		use(found)
	} else {
		c.breaks(Coherent, "there is no %s %q", kind, id)
	}
}

// own copies a name, which would otherwise keep its whole line in memory.
func own[S ~string](text S) S { return S(strings.Clone(string(text))) }

func clock(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.UTC().Format(time.RFC3339Nano)
}
