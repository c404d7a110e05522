package check

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const (
	// keyKept is how long a repeated delivery must get the first one's run.
	keyKept = 24 * time.Hour
	// keysKept bounds each of the two generations of recentRuns.
	keysKept = 1 << 20
)

// recentRuns remembers when the runs with derived ids were made, by a hash of the id.
type recentRuns struct {
	newer, older map[uint64]int64
	newerSince   time.Time
}

var hashSeed = maphash.MakeSeed()

// add reports whether the run was already made within keyKept.
func (r *recentRuns) add(id events.RunID, now time.Time) (repeat bool) {
	if r.newer == nil || len(r.newer) == keysKept || now.Sub(r.newerSince) > keyKept {
		r.older, r.newer, r.newerSince = r.newer, map[uint64]int64{}, now
	}
	hash := maphash.String(hashSeed, string(id))
	made := max(r.newer[hash], r.older[hash])
	r.newer[hash] = now.Unix()
	return now.Sub(time.Unix(made, 0)) < keyKept
}

func (c *Checker) onlyOnce() {
	if c.recent.add(c.about.Run, c.at) {
		c.breaks(NeverTwice, "run %s is made a second time for one event or key", c.about.Run)
	}
}

// followerRun is a run that a follower must be given before the commit ends.
type followerRun struct {
	follower events.About
	followed events.RunID
	due      time.Time
}

// setTrigger keeps the project's index of followers.
func (s *schedule) setTrigger(t trigger.Trigger) {
	followers := s.project.followers
	if old := events.ScheduleName(s.trigger.Schedule); old != "" {
		followers[old] = slices.DeleteFunc(followers[old], func(other *schedule) bool { return other == s })
	}
	s.trigger = t
	if followed := events.ScheduleName(t.Schedule); followed != "" {
		followers[followed] = append(followers[followed], s)
	}
}

// expectFollowers is for the end of a schedule's run.
func (c *Checker) expectFollowers(r *run, ending events.Ending) {
	s := r.schedule
	if s == nil || s.deleted || ending.Reason == events.Replaced || ending.Reason == events.SkipLogOnly {
		return
	}
	followers := s.project.followers[s.name]
	if len(followers) == 0 || slices.ContainsFunc(s.retries, func(retry events.Retry) bool { return retry.Request == r.request }) {
		return
	}
	c.expectAfter(s, ending, r.request, c.about.Run, r.due)
}

// clearRetry expects followers if the run that failed becomes the last attempt.
func (c *Checker) clearRetry(s *schedule, e *events.RetryCleared) {
	if retry, booked := s.takeRetry(e.Request); booked && e.Final {
		c.expectAfter(s, events.Ending{Status: events.Failed}, retry.Request, retry.Failed(), retry.DueAt)
	}
}

func (c *Checker) expectAfter(s *schedule, ending events.Ending, request, last events.RunID, due time.Time) {
	failed := ending.Status == events.Failed && ending.Reason != events.Cancelled
	for _, f := range s.project.followers[s.name] {
		if on := f.trigger.On; on == trigger.OnAny || on == trigger.OnFailure && failed || on == trigger.OnSuccess && ending.Status == events.Succeeded {
			c.expected[events.FollowerRunID(f.id, request)] = followerRun{events.About{Project: f.project.name, Schedule: f.name}, last, due}
		}
	}
}

// requireFollowers is for the end of a commit.
func (c *Checker) requireFollowers() {
	if len(c.expected) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(c.expected)) {
		d := c.expected[id]
		c.about = &d.follower
		c.breaks(Accounted, "it follows run %s, and has neither a run nor a reason for none", d.followed)
	}
	clear(c.expected)
}

// takeEvent is for the run of a webhook, a message or a followed run, whether or not that was skipped.
func (c *Checker) takeEvent(s *schedule, event *events.Delivery, due time.Time) {
	if event == nil || event.Kind != s.trigger.Kind {
		c.breaks(OnlyWhenDue, "run %s has no event of the kind that its trigger, %s, waits for", c.about.Run, s.trigger.Kind)
		return
	}
	if event.Kind != trigger.After {
		return
	}
	switch d, found := c.expected[c.about.Run]; {
	case !found || d.followed != event.Run:
		c.breaks(OnlyWhenDue, "run %s follows %s, which has not just ended its last attempt in %s", c.about.Run, event.Run, s.trigger.On)
	case !d.due.Equal(due):
		c.breaks(Coherent, "run %s follows %s, and does not keep its due time", c.about.Run, event.Run)
	}
	delete(c.expected, c.about.Run)
}
