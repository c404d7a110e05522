package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Tally sums up finished runs.
type Tally struct {
	// Failed leaves out the runs that were Stopped.
	Succeeded, Failed, Stopped, Skipped int
	duration, lateness                  distribution
}

func (t *Tally) add(r *row) {
	switch status := r.tags().class() & anyStatus; {
	case status == classSucceeded:
		t.Succeeded++
	case r.tags().stopped():
		t.Stopped++
	case status == classFailed:
		t.Failed++
	default:
		t.Skipped++
	}
	t.duration.add(r.figures().duration())
	t.lateness.add(r.figures().lateness())
}

// Runs counts them all.
func (t *Tally) Runs() int { return t.Succeeded + t.Failed + t.Stopped + t.Skipped }

// Duration is nil if no run's work began.
func (t *Tally) Duration() *Percentiles { return t.duration.percentiles() }

// Lateness is nil if no occurrence's work began.
func (t *Tally) Lateness() *Percentiles { return t.lateness.percentiles() }

// Group is the runs of one schedule or host schedule, or those of one target that have neither.
type Group struct {
	Tally
	// Schedule is that of a schedule that still exists.
	Schedule events.ScheduleName
	Target   events.Target
	// Sample is one of the runs of any other group.
	Sample *projections.Run

	sample row
	// rank is the schedule's place by name. The other groups follow.
	rank uint64
}

// GroupOrder names a way to order groups. All but the name put the greatest first.
type GroupOrder string

// GroupOrders says what each order compares.
var GroupOrders = map[GroupOrder]func(*Group) int64{
	"name":     func(*Group) int64 { return 0 },
	"runs":     func(g *Group) int64 { return int64(g.Runs()) },
	"failed":   func(g *Group) int64 { return int64(g.Failed) },
	"duration": func(g *Group) int64 { return cmp.Or(g.Duration(), &Percentiles{P95: -1}).P95 },
	"lateness": func(g *Group) int64 { return cmp.Or(g.Lateness(), &Percentiles{P95: -1}).P95 },
}

// StatsQuery sums up the finished runs that RunQuery matches. Its Limit is of groups.
type StatsQuery struct {
	RunQuery
	Order GroupOrder
	// Skip is how many groups come before the page.
	Skip int
	// Bucket, unless zero, also sums up each stretch of that length from Since to Until, which must both be set.
	Bucket time.Duration
}

// Stats answers a StatsQuery.
type Stats struct {
	Total Tally
	// Groups is a page of the GroupCount that have runs.
	Groups     []*Group
	GroupCount int
	Buckets    []Tally
}

// Stats reads only the index, and a run for each group on the page that is not a schedule's.
func (v View) Stats(ctx context.Context, q StatsQuery) (*Stats, error) {
	if err := v.Look(ctx, func(*projections.State) {}); err != nil {
		return nil, err
	}
	stats, groups, err := v.History.tally(ctx, q)
	if err != nil {
		return nil, err
	}
	var rank uint64
	name := func(s *projections.Schedule) {
		rank++
		if g := groups[hashOf(s.ID)]; g != nil {
			g.Schedule, g.Target, g.rank = s.Name, s.Target, rank
		}
	}
	if q.Schedule == "" {
		err = v.EachSchedule(ctx, q.Project, name)
	} else {
		err = v.Look(ctx, func(s *projections.State) {
			if p := s.Projects[q.Project]; p != nil && p.Schedule(q.Name) != nil {
				name(p.Schedule(q.Name))
			}
		})
	}
	if err != nil {
		return nil, err
	}
	ordered := inOrder(slices.Collect(maps.Values(groups)), GroupOrders[cmp.Or(q.Order, "name")])
	stats.Groups, stats.GroupCount = ordered[min(q.Skip, len(ordered)):min(q.Skip+q.Limit, len(ordered))], len(ordered)
	return stats, v.History.read(ctx, func(db *pebble.DB) (err error) {
		for _, g := range stats.Groups {
			if g.Schedule == "" && err == nil {
				g.Sample, err = load[projections.Run](db, g.sample.recordKey(q.Project))
				err = cmp.Or(err, takeLatestNames(db, g.Sample))
			}
		}
		return err
	})
}

func inOrder(groups []*Group, measure func(*Group) int64) []*Group {
	type measured struct {
		*Group
		value int64
		rank  uint64
	}
	all := make([]measured, len(groups))
	for i, g := range groups {
		all[i] = measured{g, measure(g), g.rank}
	}
	slices.SortFunc(all, func(a, b measured) int { return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.rank, b.rank)) })
	for i := range all {
		groups[i] = all[i].Group
	}
	return groups
}

func (h *History) tally(ctx context.Context, q StatsQuery) (*Stats, map[uint64]*Group, error) {
	stats, groups := new(Stats), map[uint64]*Group{}
	if q.Bucket > 0 {
		stats.Buckets = make([]Tally, q.Until.Sub(q.Since)/q.Bucket+1)
	}
	from, before := q.bounds(projections.RunCursor{})
	filter, owners := q.tagFilter(), q.owners()
	return stats, groups, h.readIndex(ctx, func(db *pebble.DB) error {
		return scanBlocks(db, q.Project, from, before, filter.matches, func(rows []row) (bool, error) {
			for i := range rows {
				r, owner := &rows[i], rows[i].figures().owner()
				if !within(r[:placeBytes], from, before) || owners != nil && !owners[owner] && !filter.alsoTakes(r.tags().target()) {
					continue
				}
				g := groups[owner]
				if g == nil {
					g = &Group{sample: *r, rank: owner | 1<<63}
					groups[owner] = g
				}
				g.add(r)
				stats.Total.add(r)
				if q.Bucket > 0 {
					stats.Buckets[readTime(r[:]).Sub(q.Since)/q.Bucket].add(r)
				}
			}
			return true, ctx.Err()
		})
	})
}
