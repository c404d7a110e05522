package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// stretch is the commits after one sequence, up to and including another.
type stretch struct{ after, last uint64 }

// stretchOf narrows the journal to where the filter's events can be.
func (a *Auditor) stretchOf(ctx context.Context, f *filter) (s stretch, err error) {
	base, err := a.base(ctx)
	if err != nil {
		return s, err
	}
	head, err := a.head(ctx)
	s = stretch{base.Head.Seq, cmp.Or(head.Seq, math.MaxUint64)}
	if a.server == nil && a.archived == nil || err != nil {
		return s, err
	}
	if !f.Since.IsZero() {
		var before uint64
		before, err = a.seqAt(ctx, f.Since.Add(-1))
		if a.server != nil && err == nil {
			// After a clock was set back the two can differ, and the earlier leaves less out.
			var after uint64
			after, err = a.live.Search(ctx, func(h journal.Header) bool { return !h.At.Before(f.Since) })
			before = min(before, after)
		}
		s.after = max(s.after, before)
	}
	if !f.Until.IsZero() && err == nil {
		s.last, err = a.seqAt(ctx, f.Until)
	}
	if f.Project != "" && f.Schedule != "" && a.archived == nil && err == nil {
		var created []events.Entry
		created, err = a.view.History.Trail(ctx, history.TrailQuery{Subject: history.OfSchedule(f.Project, f.Schedule), Limit: 1, Oldest: true})
		if len(created) > 0 && events.TypeOf(created[0].Event) == "schedule.created" && s.after < created[0].Commit && base.Head.Seq == 0 {
			s.after = created[0].Commit - 1
		}
	}
	if f.Run != "" && err == nil {
		s.after = max(s.after+1, a.firstCommitOf(ctx, f.Run)) - 1
	}
	return s, err
}

// commitsIn yields each whole commit that ends in the stretch.
func (a *Auditor) commitsIn(ctx context.Context, s stretch) iter.Seq2[journal.Commit, error] {
	return func(yield func(journal.Commit, error) bool) {
		if s.after >= s.last {
			return
		}
		messages := a.between(ctx, s.after, s.last)
		// The stretch may begin inside a commit of several messages, and then it is read from that commit's start.
		var inside uint64
		journal.NewChainAfter(s.after).Commits(func(next func([]byte, error) bool) {
			isFirst := true
			for raw, err := range messages {
				if isFirst && err == nil && a.server != nil {
					inside = uint64(headerOf(raw).Part)
				}
				isFirst = false
				if inside > 0 || !next(raw, err) {
					return
				}
			}
		})(yield)
		if inside > 0 {
			journal.NewChainAfter(s.after - inside).Commits(a.between(ctx, s.after-inside, s.last))(yield)
		}
	}
}

// headerOf checks nothing. It is zero for a message that has no header, which a chain then refuses.
func headerOf(message []byte) (header journal.Header) {
	line, _, _ := bytes.Cut(message, []byte("\n"))
	_ = events.Unmarshal(line, &header)
	return header
}

// chunkBytes is about how much a stream holds while it waits for its reader.
const chunkBytes = 256 << 10

// stream writes the stretch's matching events, oldest first. A server holds none of the journal while write blocks.
func (a *Auditor) stream(ctx context.Context, s stretch, f *filter, write func(events.Entry) error) error {
	for more := true; more; {
		var chunk []events.Entry
		take := write
		if a.server != nil {
			take = func(entry events.Entry) error { chunk = append(chunk, entry); return nil }
		}
		var unread error
		more, unread = a.readChunk(ctx, &s, f, take)
		for _, entry := range chunk {
			if err := write(entry); err != nil {
				return err
			}
		}
		if unread != nil {
			return unread
		}
	}
	return nil
}

// readChunk moves the stretch's start past what it has read. A file can only be read in one pass, so it is one chunk.
func (a *Auditor) readChunk(ctx context.Context, s *stretch, f *filter, take func(events.Entry) error) (more bool, err error) {
	if err := searches.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer searches.Release(1)
	size, lines := 0, 0
	for commit, err := range a.commitsIn(ctx, *s) {
		for i := 0; err == nil && i < len(commit.Lines) && f.covers(commit.At); i++ {
			var found *events.Entry
			found, err = f.pick(commit, i)
			if found != nil {
				size, err = size+len(commit.Lines[i]), take(*found)
			}
		}
		if err != nil {
			return false, err
		}
		a.report(commit.Seq, s.last)
		s.after, lines = commit.Seq, lines+len(commit.Lines)+linesPerMessage
		if a.server != nil && (size > chunkBytes || lines > linesPerPage) {
			return true, nil
		}
	}
	return false, nil
}

// commitsFor returns the only commits that can match, in order, if the history knows them.
func (a *Auditor) commitsFor(ctx context.Context, f *filter) ([]uint64, error) {
	switch {
	case f.Run != "":
		return a.view.CommitsOfRun(ctx, f.Run)
	case f.Schedule != "":
		return a.view.CommitsOfSchedule(ctx, f.Project, f.Schedule)
	}
	return nil, nil
}

const (
	// linesPerPage bounds the search for one page on a server. A page that ends for that reason still has a cursor.
	linesPerPage = 30_000
	// After linesBeforeAsking the matches are sparse, and it pays to ask the history where they are.
	linesBeforeAsking = 2000
	// linesPerMessage is what fetching one costs.
	linesPerMessage = 20
)

// Events returns a page of the events that the caller may see, newest first.
func (a *Auditor) Events(ctx context.Context, access Access, q wire.EventQuery) (page wire.Page[events.Entry], err error) {
	limit := min(cmp.Or(max(q.Limit, 0), wire.DefaultEventsPage), wire.MaxPage)
	before, err := explain.ParseCursor(q.Cursor)
	if err != nil {
		return page, err
	}
	f, err := a.newFilter(ctx, access, q.EventFilter)
	if err != nil {
		return page, err
	}
	left, err := a.stretchOf(ctx, f)
	if err != nil {
		return page, err
	}
	left.last = min(left.last, before.Commit)
	if err := searches.Acquire(ctx, 1); err != nil {
		return page, err
	}
	defer searches.Release(1)
	found := matches{limit: limit}
	var known []uint64
	// The journal is read forwards, so it is taken from the end in windows, each sized by the one before.
	for lines, width, asked := 0, uint64(1), false; left.after < left.last && !found.full(); {
		if !asked && lines >= linesBeforeAsking && a.server != nil && a.archived == nil {
			known, err = a.commitsFor(ctx, f)
			if err != nil {
				return page, err
			}
			asked = true
		}
		if known != nil {
			next, _ := slices.BinarySearch(known, left.last+1)
			if next == 0 || known[next-1] <= left.after {
				break
			}
			left.last, width = known[next-1], 1
		}
		if lines >= linesPerPage {
			page.Next = explain.Cursor(events.Entry{Commit: left.last, Index: math.MaxInt32})
			break
		}
		window := left
		if a.server != nil {
			window.after = left.last - min(width, left.last-left.after)
		}
		newest, read, err := a.newestIn(ctx, window, f, before, limit)
		if errors.Is(err, journal.ErrTrimmed) {
			break
		}
		if err != nil {
			return page, err
		}
		found.add(newest...)
		left.last, lines = window.after, lines+read
		// A quiet stretch can end in a burst, so the window stays small enough for one.
		width = min(4*width, 256)
		if read > linesPerPage/10 {
			width = max(1, width/8)
		}
	}
	page.Items = []events.Entry{}
	for _, m := range found.all {
		page.Items = append(page.Items, m.Entry)
	}
	if found.full() {
		page.Items = page.Items[:len(page.Items)-1]
		page.Next = explain.Cursor(page.Items[len(page.Items)-1])
	}
	return page, nil
}

// pageBytes ends a page of large events before its limit.
const pageBytes = 8 << 20

// match is an event and the length of its line.
type match struct {
	events.Entry
	size int
}

// matches are a page of events, and when full, one more that shows that another page follows.
type matches struct {
	all         []match
	limit, size int
}

func (m *matches) full() bool { return len(m.all) > m.limit || len(m.all) > 1 && m.size > pageBytes }

func (m *matches) add(more ...match) {
	for i := 0; i < len(more) && !m.full(); i++ {
		m.all, m.size = append(m.all, more[i]), m.size+more[i].size
	}
}

// newestIn returns the last few matching events before a place, newest first, and how many lines it looked at.
func (a *Auditor) newestIn(ctx context.Context, s stretch, f *filter, before events.Entry, limit int) (newest []match, lines int, err error) {
	// Commits are held back and then gone through from the end, so that few are decoded.
	var held []journal.Commit
	heldBytes := 0
	sift := func() error {
		found := matches{limit: limit}
		for _, commit := range slices.Backward(held) {
			for i := len(commit.Lines) - 1; i >= 0 && !found.full() && f.covers(commit.At); i-- {
				entry, err := f.pick(commit, i)
				if err != nil {
					return err
				}
				if entry != nil && entry.Compare(before) < 0 {
					found.add(match{*entry, len(commit.Lines[i])})
				}
			}
		}
		found.add(newest...)
		newest, held, heldBytes = found.all, nil, 0
		return nil
	}
	for commit, err := range a.commitsIn(ctx, s) {
		held, lines = append(held, commit), lines+len(commit.Lines)+linesPerMessage
		for _, line := range commit.Lines {
			heldBytes += len(line)
		}
		if err == nil && heldBytes > pageBytes {
			err = sift()
		}
		if err != nil {
			return nil, 0, err
		}
		a.report(commit.Seq, s.last)
	}
	err = sift()
	return newest, lines, err
}

// Follow checks the query, and returns what writes matching events as a server commits them, one a line.
// That goes on until an error, or a commit past the query's Until.
func (a *Auditor) Follow(ctx context.Context, access Access, q wire.FollowQuery) (func(io.Writer) error, error) {
	f, err := a.newFilter(ctx, access, q.EventFilter)
	if err != nil {
		return nil, err
	}
	s, err := a.stretchOf(ctx, f)
	if q.After != 0 {
		s.after = max(s.after, q.After)
	} else if q.Since.IsZero() {
		s.after = s.last
	}
	return func(w io.Writer) error {
		for h := a.view.History; ; s.after = s.last {
			if err := h.Wait(ctx, s.after+1); err != nil {
				return err
			}
			s.last = max(s.after, h.Head().Seq)
			over := !q.Until.IsZero() && a.now().After(q.Until)
			clear(f.served)
			if err := a.writeLines(ctx, w, s, f); err != nil || over {
				return err
			}
			// On a busy server, one read then takes many commits.
			time.Sleep(20 * time.Millisecond)
		}
	}, err
}
