package archive

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// catalog is one listing of the archive.
type catalog struct {
	manifest
	// chain leads from the first commit to the last: merged segments and any gaps between them, and then logs.
	chain []segment
	// merged counts those that come before the logs.
	merged int
	// covered are the segments that others have replaced.
	covered []segment
}

// list makes a new catalog, and keeps it for readers.
func (a *Archive) list(ctx context.Context) (*catalog, error) {
	m, err := a.readManifest(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := a.store.list(ctx, segmentsDir, "")
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	known := map[object]*atomic.Pointer[contents]{}
	for _, s := range cmp.Or(a.listed, new(catalog)).chain {
		known[s.object] = s.loaded
	}
	var segments []segment
	for _, o := range objects {
		if s, ok := parseSegment(o); ok {
			s.loaded = cmp.Or(known[o], s.loaded)
			segments = append(segments, s)
		}
	}
	a.listed = newCatalog(m, segments)
	return a.listed, nil
}

func newCatalog(m manifest, segments []segment) *catalog {
	c := &catalog{manifest: m}
	slices.SortFunc(segments, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.last, a.last), cmp.Compare(b.level, a.level))
	})
	next := max(m.Base.Seq, 1)
	add := func(s segment) {
		if s.first > next {
			c.chain = append(c.chain, segment{first: next, last: s.first - 1, loaded: new(atomic.Pointer[contents])})
		}
		c.chain = append(c.chain, s)
	}
	for _, s := range segments {
		switch {
		case s.level == logLevel:
		case s.last < next:
			c.covered = append(c.covered, s)
		default:
			add(s)
			next = s.last + 1
		}
	}
	c.merged = len(c.chain)
	for _, s := range segments {
		switch {
		case s.level != logLevel:
		case s.first < next:
			c.covered = append(c.covered, s)
		case len(c.chain) == c.merged:
			add(s)
		default:
			c.chain[len(c.chain)-1].last = s.first - 1
			c.chain = append(c.chain, s)
		}
	}
	return c
}

// mergedEnd is the last commit that a merged segment has.
func (c *catalog) mergedEnd() uint64 {
	if c.merged == 0 {
		return 0
	}
	return c.chain[c.merged-1].last
}

// find is the place in the chain of the segment that should have a message.
func (c *catalog) find(seq uint64) int {
	return sort.Search(len(c.chain), func(i int) bool { return c.chain[i].last >= seq })
}

// upTo is the chain as far as the segment that has a message.
func (c *catalog) upTo(seq uint64) []segment { return c.chain[:min(c.find(seq)+1, len(c.chain))] }

// read runs do with the catalog. A merge replaces segments under a reader, so what looks like damage is tried again with a new one.
func (a *Archive) read(ctx context.Context, do func(*catalog) error) (err error) {
	a.mu.Lock()
	c := a.listed
	a.mu.Unlock()
	for range 3 {
		if c == nil {
			c, err = a.list(ctx)
		}
		if c != nil {
			err = do(c)
		}
		if !journal.IsDamage(err) {
			break
		}
		c = nil
	}
	if _, named := errors.AsType[*ReadError](err); err != nil && !named {
		return &ReadError{a.url, err}
	}
	return err
}

// locate returns the segment and the block that have a message.
func (a *Archive) locate(ctx context.Context, c *catalog, seq uint64) (o opened, block int, err error) {
	if seq < c.Base.Seq {
		return o, 0, journal.ErrTrimmed
	}
	at := c.find(seq)
	if at == len(c.chain) {
		return o, 0, missing(seq, seq)
	}
	o, err = a.open(ctx, c.chain[at])
	if err != nil {
		return o, 0, err
	}
	block = o.blockOf(seq)
	switch {
	case block < len(o.Blocks):
		return o, block, nil
	case o.last == openEnded:
		return o, 0, missing(seq, seq)
	}
	return o, 0, missing(o.head().Seq+1, o.last)
}

// headOf is the head of a chain's last segment.
func (a *Archive) headOf(ctx context.Context, chain []segment) (events.Head, error) {
	if len(chain) == 0 {
		return events.Head{}, nil
	}
	c, err := a.contentsOf(ctx, chain[len(chain)-1])
	if err != nil {
		return events.Head{}, err
	}
	return c.head(), nil
}

// mostRequests is how many a reader has in flight.
const mostRequests = 32

// backward yields what look finds in each segment, the newest first. It works ever further ahead, in parallel, and goes on past errors.
func backward[T any](ctx context.Context, a *Archive, chain []segment, look func(opened) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for left, width := chain, 2; len(left) > 0; width = min(4*width, mostRequests) {
			batch := left[max(0, len(left)-width):]
			left = left[:len(left)-len(batch)]
			found, errs := make([]T, len(batch)), make([]error, len(batch))
			var requests sync.WaitGroup
			for i, s := range batch {
				requests.Go(func() {
					o, err := a.open(ctx, s)
					if err == nil {
						found[i], err = look(o)
					}
					errs[i] = err
				})
			}
			requests.Wait()
			for i := range slices.Backward(batch) {
				if !yield(found[i], errs[i]) {
					return
				}
			}
		}
	}
}

func (a *Archive) newestFirst(ctx context.Context, chain []segment) iter.Seq2[opened, error] {
	return backward(ctx, a, chain, func(o opened) (opened, error) { return o, nil })
}
