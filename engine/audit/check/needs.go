package check

import (
	"cmp"

	"github.com/belfry/belfry/events"
)

// upstream names some of the steps that one needs, directly or not.
type upstream struct {
	// open has not ended, missing has ended and cannot be done without, and failed has failed or was stopped.
	open, missing, failed events.StepID
}

// upstream is worked out once, as it is asked for only when all those steps should have ended.
func (s *step) upstream() upstream {
	if len(s.Needs) == 0 {
		return upstream{}
	}
	if s.parent != nil {
		return s.parent.upstream()
	}
	if s.before != nil {
		return *s.before
	}
	u := new(upstream)
	s.before = u
	for _, id := range s.Needs {
		need := s.run.step(id)
		if need == nil || need.status == "" {
			u.open = id
			continue
		}
		above := need.upstream()
		u.open, u.missing, u.failed = cmp.Or(u.open, above.open), cmp.Or(u.missing, above.missing), cmp.Or(u.failed, above.failed)
		if need.isMissing() {
			u.missing = cmp.Or(u.missing, id)
		}
		if need.status == events.Failed || need.reason == events.RunEnded {
			u.failed = id
		}
	}
	return *u
}

// isMissing reports whether the step's work is not done, and its run may not do without it.
func (s *step) isMissing() bool {
	switch s.reason {
	case events.NeedsSkipped, events.NeedsFailed, events.RunEnded, events.Cancelled, events.Replaced:
		return true
	}
	switch s.status {
	case events.Succeeded:
		return false
	case events.Skipped:
		return s.reason != events.Condition && !s.Optional && s.Crew == ""
	}
	return s.status == "" || !s.Optional
}

// mayStart is for a step that is dispatched or expanded, or that asks for or is given approval.
func (c *Checker) mayStart(s *step) {
	switch u, r := s.upstream(), s.run; {
	case u.open != "":
		c.breaks(OnlyWhenDue, "step %s of run %s starts before step %s has ended", s.ID, c.about.Run, u.open)
	case r.rules < 1:
	case s.When == "" && u.missing != "":
		c.breaks(OnlyWhenDue, "step %s of run %s starts, and step %s, which it needs, %s", s.ID, c.about.Run, u.missing, pastTense[r.step(u.missing).status])
	case s.When == events.WhenFailure && u.failed == "":
		c.breaks(OnlyWhenDue, "step %s of run %s starts, and no step before it failed", s.ID, c.about.Run)
	case r.forced || r.stopped && s.When == "":
		c.breaks(OnlyWhenDue, "step %s of run %s starts after a failure or a cancel has stopped the run", s.ID, c.about.Run)
	}
}

var pastTense = map[events.Status]string{events.Failed: "failed", events.Skipped: "was skipped"}

// maySkip checks the reasons for a skip that have nothing to do with hosts. It does not evaluate an if.
func (c *Checker) maySkip(s *step, reason events.Reason) {
	var justified bool
	switch noHostToShare := s.SameHostAs != "" && s.sharedHost() == ""; reason {
	case events.NeedsSkipped, events.NeedsFailed:
		justified = s.When == "" && (s.upstream().missing != "" || noHostToShare)
	case events.Condition:
		justified = s.If != "" || s.When == events.WhenFailure && s.upstream().failed == "" || s.When != "" && noHostToShare
	case events.RunEnded:
		justified = s.expanded || s.run.forced || s.run.stopped && s.When == ""
	default:
		return
	}
	if !justified {
		c.breaks(Coherent, "step %s of run %s is skipped for %s, and should have run", s.ID, c.about.Run, reason)
	}
}

// sharedHost is where the step that same_host_as names ran.
func (s *step) sharedHost() events.HostID {
	if other := s.run.step(s.SameHostAs); other != nil {
		return other.host
	}
	return ""
}
