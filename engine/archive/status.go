package archive

import (
	"cmp"
	"errors"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// Topic is that of the archive's check.
const Topic doctor.Topic = "archive"

// slowAfter is a lag that no single slow request explains.
const slowAfter = 15 * time.Second

// task is work that fails and recovers by itself.
type task int

const (
	copyTask task = iota
	readBackTask
	mergeTask
	tasks
)

type status struct {
	leads bool
	// head is the last commit known to be in the archive, and current is when the archive last had every commit.
	head     events.Head
	current  time.Time
	failures [tasks]error
}

func (r *Archiver) snapshot() status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

func (r *Archiver) update(change func(*status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
	if !r.status.leads { // The rest is the leader's to report.
		r.status.current, r.status.failures[readBackTask], r.status.failures[mergeTask] = time.Now(), nil, nil
	}
}

func (r *Archiver) report(t task, err error) {
	var was error
	r.update(func(s *status) { was, s.failures[t] = s.failures[t], err })
	switch {
	case err != nil && was == nil:
		check := r.Check()
		r.Log.Error("the archive "+check.Detail, "remedy", check.Remedy)
	case err == nil && was != nil:
		r.Log.Info("the archive works again")
	}
}

// Lag is how long ago the archive last had every commit. It is zero on a server that does not lead.
func (r *Archiver) Lag() time.Duration {
	if s := r.snapshot(); s.leads {
		return time.Since(s.current)
	}
	return 0
}

// Check never waits for the store.
func (r *Archiver) Check() doctor.Check {
	s, url, lag := r.snapshot(), r.archive.url, r.Lag().Round(time.Second)
	const meanwhile = "; firing goes on, and the journal is not trimmed meanwhile"
	err := cmp.Or(s.failures[:]...)
	if unread, is := errors.AsType[*ReadError](err); is {
		err = unread.Err
	}
	damage, damaged := errors.AsType[*journal.DamageError](err)
	switch {
	case errors.Is(err, errForeign), errors.Is(err, errParted):
		return doctor.Fail(Topic, "%s is not written to: %v", url, err).Try("restart the server with an empty directory or prefix as its --archive, and keep this one for its history")
	case errors.Is(err, errVanished):
		return doctor.Fail(Topic, "%s is not written to: %v", url, err).Try("mount it or put it back; if it is lost for good, restart the server with another --archive")
	case errors.Is(err, errUncopied):
		return doctor.Warn(Topic, "%s is behind: %v", url, err).Try("give every server the same --archive")
	case damaged:
		return doctor.Fail(Topic, "%s is damaged at commit %d: %s", url, damage.Seq, damage.Problem).
			Try("put the segment back from a copy or an earlier version, or restart the server with another --archive")
	case s.failures[copyTask] != nil && s.leads:
		return doctor.Fail(Topic, "%s is %s behind, as it cannot be written to: %v", url, lag, err).Try("check the store and its credentials" + meanwhile)
	case err != nil:
		return doctor.Fail(Topic, "%s cannot be used: %v", url, err).Try("check the store, and that its credentials may read, write, list and delete" + meanwhile)
	case lag > slowAfter:
		return doctor.Warn(Topic, "%s is %s behind, and has commits up to %d", url, lag, s.head.Seq).Try("check the store and the link to it" + meanwhile)
	case s.head.Seq == 0:
		return doctor.Note(Topic, "%s has no commit yet", url)
	}
	return doctor.Pass(Topic, "%s has commits up to %d", url, s.head.Seq)
}
