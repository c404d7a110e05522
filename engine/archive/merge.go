package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

const (
	// Logs are merged this often, or sooner once they hold enough events for this many snapshots.
	mergeEvery        = 20 * time.Minute
	snapshotsPerMerge = 6
	// fanIn is how many segments of one level make one of the next.
	fanIn = 16
	// A merge takes segments until they add up to fullSize, and its result is then final.
	fullSize = 24 << 20
	// finalBytes is about how much of the journal that is.
	finalBytes = 384 << 20
)

// merger is what the Archiver remembers between merges.
type merger struct {
	// merged is when logs were last merged, and events counts those that had been by then.
	merged time.Time
	events uint64
	// perSnapshot is eventsPerSnapshot of the last state that was seen.
	perSnapshot uint64
	// retryAt is the end of the pause after a failure.
	retryAt time.Time
}

func (r *Archiver) keepMerging(ctx context.Context) {
	ticks := time.Tick(checkEvery)
	for {
		select {
		case <-r.mergeDue:
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if r.merging.Acquire(ctx, 1) != nil {
			return
		}
		s, m := r.snapshot(), r.merger
		r.merging.Release(1)
		due := time.Since(m.merged) > mergeEvery || s.head.Events > m.events+snapshotsPerMerge*max(m.perSnapshot, snapshotEvents)
		if s.leads && s.failures[copyTask] == nil && (due || s.failures[mergeTask] != nil) && time.Now().After(m.retryAt) {
			_ = r.Merge(ctx) // It reports its own failure.
		}
	}
}

// Merge copies, merges all the logs, and then whatever else is due. It also writes missing segments again, if the journal has their commits.
func (r *Archiver) Merge(ctx context.Context) error {
	if err := r.merging.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.merging.Release(1)
	return r.merge(ctx)
}

func (r *Archiver) merge(ctx context.Context) (err error) {
	if err := r.Copy(ctx); err != nil || !r.snapshot().leads {
		return err
	}
	head, began := r.snapshot().head, time.Now()
	defer func() {
		if err != nil {
			r.merger.retryAt = time.Now().Add(max(checkEvery/2, 10*time.Since(began)))
		}
		if ctx.Err() == nil {
			r.report(mergeTask, err)
		}
	}()
	// What cannot be repaired is reported, and does not stop the rest.
	var damage error
	skip := map[job]bool{}
	for {
		c, err := r.archive.list(ctx)
		if err != nil {
			return err
		}
		next, found := c.nextJob(head.Seq, skip)
		if !found {
			r.merger.merged, r.merger.events = time.Now(), head.Events
			return cmp.Or(r.sweep(ctx, c), damage)
		}
		skip[next] = true
		if err := r.write(ctx, next); journal.IsDamage(err) {
			damage = cmp.Or(damage, err)
		} else if err != nil {
			return err
		}
	}
}

// job is a merged segment that is to be written.
type job struct {
	first, last uint64
	level       int
}

// nextJob puts the logs up to a head first, then gaps, and then the oldest run of one level that is long enough.
func (c *catalog) nextJob(head uint64, skip map[job]bool) (job, bool) {
	var jobs []job
	if end := c.mergedEnd(); end < head {
		logs, size := job{end + 1, head, 1}, int64(0)
		for _, s := range c.chain[c.merged:] {
			size += s.size
			if size >= fullSize && s.last < head {
				logs.last, logs.level = s.last, finalLevel
				break
			}
		}
		jobs = append(jobs, logs)
	}
	var from int
	var size int64
	for i, s := range c.chain[:c.merged] {
		if s.isGap() {
			jobs = append(jobs, job{s.first, s.last, 1})
		}
		if s.level != c.chain[from].level {
			from, size = i, 0
		}
		size += s.size
		switch {
		case s.isGap() || s.level == finalLevel:
		case size >= fullSize && i > from:
			jobs = append(jobs, job{c.chain[from].first, s.last, finalLevel})
			from, size = i+1, 0
		case i+1-from == fanIn:
			jobs = append(jobs, job{c.chain[from].first, s.last, s.level + 1})
			from, size = i+1, 0
		}
	}
	at := slices.IndexFunc(jobs, func(j job) bool { return !skip[j] })
	if at < 0 {
		return job{}, false
	}
	return jobs[at], true
}

// write takes commits from the live journal wherever that has them, so it also heals damage to the segments that it replaces.
func (r *Archiver) write(ctx context.Context, j job) error {
	state, from, snapshotted, err := r.startFor(ctx, j.first-1)
	if err != nil {
		return err
	}
	b := newBuilder(from, state, snapshotted)
	for record, err := range records(from, r.Journal.between(ctx, from.Seq, j.last, opened.readBlock)) {
		if err == nil {
			record.Commit, err = history.DecodeOne(record.Commit.Commit)
		}
		switch {
		case err != nil:
		case record.Seq < j.first:
			_, err = history.Fold(state, record.Commit)
			b.After = record.Head
		default:
			err = b.add(record)
		}
		if err != nil {
			return err
		}
	}
	if b.isEmpty() {
		return missing(j.first, j.last)
	}
	r.merger.perSnapshot = eventsPerSnapshot(state)
	_, err = r.archive.save(ctx, b, j.level)
	return err
}

// startFor returns a state from at or before a commit, and how many events came before the archive's latest snapshot by then.
func (r *Archiver) startFor(ctx context.Context, seq uint64) (state *projections.State, from events.Head, snapshotted uint64, err error) {
	base, err := journal.BaseHead(ctx, r.Journal)
	if err != nil {
		return nil, from, 0, err
	}
	from, err = r.archive.snapshotBefore(ctx, seq, 0)
	snapshotted = from.Events
	if err == nil && (from.Seq > base.Seq || base.Seq > seq) {
		state, from, err = history.Start(ctx, Span{archive: r.archive, Start: from})
	}
	if base.Seq <= seq && (journal.IsDamage(err) || err == nil && state == nil) {
		state, from, err = history.Start(ctx, r.Journal)
	}
	return state, from, snapshotted, err
}

// sweep removes the segments that others cover, once those have been read back.
func (r *Archiver) sweep(ctx context.Context, c *catalog) error {
	sound := map[int]bool{}
	for _, s := range c.covered {
		at := c.find(s.first)
		if at >= c.merged || c.chain[at].isGap() {
			continue
		}
		if cover := c.chain[at]; !sound[at] {
			if err := r.readBack(ctx, cover, cover.first-1, cover.last); err != nil {
				return err
			}
			sound[at] = true
		}
		if err := r.archive.store.remove(ctx, s.path()); err != nil {
			return err
		}
	}
	return nil
}

// readBack reads from the store a segment's index, and its blocks and snapshots between two commits. If those are damaged, it writes the segment again.
func (r *Archiver) readBack(ctx context.Context, s segment, after, last uint64) error {
	err := r.check(ctx, s, after, last)
	if !journal.IsDamage(err) {
		return err
	}
	r.Log.Warn("a segment of the archive is written again", "why", err)
	if unwritten := r.write(ctx, job{s.first, s.last, max(s.level, 1)}); unwritten != nil {
		return cmp.Or(ctx.Err(), err)
	}
	c, err := r.archive.list(ctx)
	if err != nil {
		return err
	}
	return r.check(ctx, c.chain[c.find(s.last)], after, last)
}

func (r *Archiver) check(ctx context.Context, s segment, after, last uint64) error {
	s.loaded.Store(nil)
	o, err := r.archive.open(ctx, s)
	if err != nil {
		return err
	}
	first := o.blockOf(after + 1)
	if first > 0 {
		if err := o.checkIndex(ctx); err != nil {
			return err
		}
	}
	// A block's messages lead to the hash that the contents list for it, which must be the journal's own.
	for i := first; i < len(o.Blocks) && o.before(i).Seq < last; i++ {
		if _, err := o.checkBlock(ctx, i); err != nil {
			return err
		}
		if err := r.holds(ctx, o.Blocks[i].Head); err != nil && !errors.Is(err, errParted) {
			return err
		}
	}
	return nil
}

// Secure returns nil once the commits after one sequence, up to another, are in merged segments and have been read back from there.
func (r *Archiver) Secure(ctx context.Context, after, last uint64) error {
	if err := r.merging.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.merging.Release(1)
	if err := r.Copy(ctx); err != nil {
		return err
	}
	err := r.secure(ctx, after, last)
	if ctx.Err() == nil {
		r.report(readBackTask, err)
	}
	return err
}

func (r *Archiver) secure(ctx context.Context, after, last uint64) error {
	c, err := r.archive.list(ctx)
	if err == nil && c.mergedEnd() < last {
		// Damage to older segments fails a merge that has still taken in the logs.
		unmerged := r.merge(ctx)
		c, err = r.archive.list(ctx)
		if err == nil && c.mergedEnd() < last {
			err = cmp.Or(unmerged, missing(c.mergedEnd()+1, last))
		}
	}
	if err != nil {
		return err
	}
	for _, s := range c.upTo(last)[c.find(after+1):] {
		if err := r.readBack(ctx, s, after, last); err != nil {
			return err
		}
	}
	return nil
}
