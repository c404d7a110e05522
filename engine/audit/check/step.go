package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

type stepKey struct {
	run  events.RunID
	step events.StepID
}

type step struct {
	// Step has what it left out filled in from its schedule.
	events.Step
	run                 *run
	attempt, placements int
	// retryAt is the end of the backoff before this attempt.
	retryAt time.Time
	// on is the dispatch that may be doing the work.
	on events.DispatchID
	// host has the present attempt, or else is earlierHost, which had the one before.
	host, earlierHost    events.HostID
	held                 []events.LockName
	approved, cardFailed bool
	// status is empty until the step has ended.
	status events.Status
	reason events.Reason
	// before is nil until upstream has been asked.
	before *upstream

	// parent is set for the step of one item or host.
	parent   *step
	expanded bool
	// unsuccessful counts the children that have yet to succeed, and onHosts those that a host has.
	unsuccessful, onHosts int
}

// setDispatch keeps the parent's count.
func (s *step) setDispatch(id events.DispatchID) {
	switch {
	case s.parent == nil || (id == "") == (s.on == ""):
	case id == "":
		s.parent.onHosts--
	default:
		s.parent.onHosts++
	}
	s.on = id
}

func (s *step) end(ending events.Ending) {
	s.setDispatch("")
	s.status, s.reason = ending.Status, ending.Reason
	if s.parent != nil && s.status == events.Succeeded {
		s.parent.unsuccessful--
	}
	if s.parent == nil && s.status == events.Failed && s.isMissing() && !s.run.plan.keepGoing {
		s.run.stopped = true
	}
}

func (s *step) adopt(child *step) {
	child.parent, s.expanded = s, true
	s.unsuccessful++
}

// dropStaleResult forgets a carried result that is for another item.
func (s *step) dropStaleResult(item events.JSON) {
	var digest events.Digest
	if item != "" && item != "null" {
		digest = events.DigestOf([]byte(item))
	}
	if s.run.carried[s.ID].Item != digest {
		delete(s.run.carried, s.ID)
	}
}

func (c *Checker) expand(s *step, e *events.StepExpanded) {
	if s.expanded || s.status != "" {
		c.breaks(NeverTwice, "step %s of run %s is expanded again", s.ID, e.Run)
		return
	}
	c.mayStart(s)
	if s.ForEach != "" && s.ForEach.Expression() == "" && e.Items != events.JSON(s.ForEach) {
		c.breaks(Coherent, "step %s of run %s is expanded over other items than it lists", s.ID, e.Run)
	}
	s.expanded = true
	definition := s.Step
	definition.Locks, definition.ForEach = nil, ""
	items, _ := e.Items.Items() // There are none for hosts.
	for i, item := range items {
		definition.ID = events.ItemID(s.ID, i)
		child := s.run.add(definition)
		s.adopt(child)
		child.dropStaleResult(item)
	}
	for _, host := range e.Hosts {
		definition.ID, definition.RunOn, definition.RunOnFallback = s.ID+"@"+events.StepID(host), events.RunOnHost(host), ""
		s.adopt(s.run.add(definition))
	}
}

func (s *step) maxParallel() int {
	if s.EachHost != nil {
		return s.EachHost.MaxParallel
	}
	return s.MaxParallel
}

func (c *Checker) dispatch(e *events.StepDispatched) {
	c.findings.Dispatches++
	if c.runs[e.Run] == nil {
		c.breaks(NeverTwice, "%s is dispatched, and its run is not going", e.Dispatch)
		return
	}
	c.onStep(e.Step, func(s *step) {
		s.placements++
		switch _, carried := s.run.carried[s.ID]; {
		case s.status != "":
			c.breaks(NeverTwice, "%s is dispatched after its step has ended", e.Dispatch)
		case s.on != "":
			c.breaks(NeverTwice, "%s is dispatched, and no host has refused %s", e.Dispatch, s.on)
		case c.recalled[stepKey{e.Run, e.Step}]:
			c.breaks(NeverTwice, "%s is dispatched, and a host had started its step before the restore", e.Dispatch)
		case carried:
			c.breaks(NeverTwice, "%s is dispatched, and its result was carried over", e.Dispatch)
		case e.Dispatch != events.NewDispatchID(e.Run, e.Step, s.attempt, s.placements):
			c.breaks(NeverTwice, "%s is not the id of placement %d of attempt %d", e.Dispatch, s.placements, s.attempt)
		case s.expanded || s.ForEach != "" || s.Approval != nil:
			c.breaks(Coherent, "%s is dispatched, and its step has no work of its own", e.Dispatch)
		case slices.ContainsFunc(s.Secrets, func(name events.SecretName) bool { return !s.run.project.secrets[name] }):
			c.breaks(Coherent, "%s is dispatched, and one of its secrets is not set", e.Dispatch)
		case c.held:
			c.breaks(OnlyWhenDue, "%s is dispatched while firing is held", e.Dispatch)
		case c.at.Before(s.retryAt):
			c.breaks(OnlyWhenDue, "%s is dispatched before its backoff ends at %s", e.Dispatch, clock(s.retryAt))
		case s.run.queued != "":
			c.breaks(Overlap, "%s is dispatched while its run is queued", e.Dispatch)
		case len(s.Locks) > len(s.held):
			c.breaks(Overlap, "%s is dispatched without its locks", e.Dispatch)
		case s.parent != nil && s.parent.maxParallel() > 0 && s.parent.onHosts >= s.parent.maxParallel():
			c.breaks(Overlap, "%s is dispatched past the max_parallel of %d", e.Dispatch, s.parent.maxParallel())
		default:
			c.mayStart(s)
		}
		s.setDispatch(e.Dispatch)
		s.host, s.cardFailed = e.Host, false
		c.place(s, e)
	})
}

// unclaimedAttempts is how often a step is placed, at once and whatever its max_attempts, while no worker claims its card.
const unclaimedAttempts = 3

func (c *Checker) retryStep(s *step, e *events.StepRetried) {
	limit := s.MaxAttempts
	if e.Reason == events.CardUnclaimed {
		limit = max(limit, unclaimedAttempts)
	} else {
		s.retryAt = c.at.Add(s.backoff())
	}
	switch {
	case s.on == "" || e.Status != events.Failed:
		c.breaks(NeverTwice, "step %s of run %s is retried, and attempt %d has not failed on a host", s.ID, e.Run, s.attempt)
	case s.attempt >= limit:
		c.breaks(NeverTwice, "step %s of run %s is retried after attempt %d, past max_attempts", s.ID, e.Run, s.attempt)
	case e.Reason == events.HostLost && !s.RetryLost:
		c.breaks(NeverTwice, "step %s of run %s is retried without retry_lost, and its work may still be going", s.ID, e.Run)
	case e.Reason == events.ExitCode && e.ExitCode != nil && slices.Contains(s.NoRetryExitCodes, *e.ExitCode):
		c.breaks(NeverTwice, "step %s of run %s is retried after exit code %d, which is in no_retry_exit_codes", s.ID, e.Run, *e.ExitCode)
	}
	s.setDispatch("")
	s.attempt, s.placements, s.earlierHost = s.attempt+1, 0, s.host
}

// backoff is the wait after the present attempt.
func (s *step) backoff() time.Duration {
	wait := events.Seconds(cmp.Or(s.RetryBackoffSecs, 60))
	for i := 1; i < s.attempt && s.RetryBackoff == events.BackoffExponential; i++ {
		wait = min(2*wait, 24*time.Hour)
	}
	return wait
}

func (c *Checker) review(s *step, e *events.StepReviewed) {
	if s.Approval == nil || s.status != "" || e.By == "" {
		c.breaks(Coherent, "step %s of run %s is reviewed, and that takes an open approval and a reviewer", s.ID, e.Run)
	}
	c.mayStart(s)
	s.approved = e.Approved
}

func (c *Checker) carry(r *run, e *events.StepCarried) {
	if s := r.step(e.Step); !r.failedOnly || s != nil && s.When != "" {
		c.breaks(Coherent, "step %s is carried over into run %s, which must run it", e.Step, e.Run)
	}
	if r.carried == nil {
		r.carried = map[events.StepID]events.Carried{}
	}
	r.carried[e.Step] = e.Carried
}

func (c *Checker) finishStep(s *step, e *events.StepFinished) {
	if s.status != "" {
		c.breaks(NeverTwice, "step %s of run %s ends a second time", s.ID, e.Run)
		return
	}
	if e.Carried {
		carried, found := s.run.carried[s.ID]
		if !found {
			c.breaks(Coherent, "step %s of run %s takes over a result that was not carried", s.ID, e.Run)
		}
		s.host, s.approved = carried.RanOn, carried.Review != nil && carried.Review.Approved
	}
	switch {
	case e.Status == events.Skipped:
		c.maySkip(s, e.Reason)
	case e.Status != events.Succeeded:
	case s.Approval != nil && !s.approved:
		c.breaks(Coherent, "step %s of run %s succeeds, and nobody approved it", s.ID, e.Run)
	case s.unsuccessful > 0 && s.run.rules >= 1:
		c.breaks(Coherent, "step %s of run %s succeeds, and %d of its items or hosts did not", s.ID, e.Run, s.unsuccessful)
	case s.on != "" && e.Dispatch == "" && s.run.rules >= 1:
		c.breaks(Coherent, "step %s of run %s succeeds before its work on %s has exited", s.ID, e.Run, s.host)
	case s.cardFailed:
		c.breaks(Coherent, "step %s of run %s succeeds, and its card failed", s.ID, e.Run)
	case s.upstream().open != "":
		c.breaks(OnlyWhenDue, "step %s of run %s succeeds before step %s has ended", s.ID, e.Run, s.upstream().open)
	}
	s.run.project.releaseLocks(s.held)
	s.held = nil
	s.end(e.Ending)
}
