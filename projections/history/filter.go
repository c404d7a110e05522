package history

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// RunFilter narrows a project's runs. The zero value passes all.
type RunFilter struct {
	// Since and Until bound when a run was created, and are both included.
	Since, Until time.Time
	// RanOn is a host that some attempt of some step was sent to.
	RanOn events.HostID
	// Target is a target's name, or an endpoint's path.
	Target string
	Cause  events.Cause
	// Only is one run, which Since and Until should close in on.
	Only events.RunID
	// Schedules, unless nil, are the only ones whose runs pass, apart from the runs of the targets in OrTargets.
	Schedules map[events.ScheduleID]bool
	OrTargets map[string]bool
}

// needsIndex is false if the keys of the runs themselves can answer.
func (f RunFilter) needsIndex() bool {
	return f.Only != "" || f.RanOn != "" || f.Target != "" || f.Cause != "" || f.Schedules != nil
}

func (f RunFilter) passes(run *projections.Run) bool {
	return !run.CreatedAt.Before(f.Since) && (f.Until.IsZero() || !run.CreatedAt.After(f.Until)) &&
		(f.Only == "" || run.ID == f.Only) && (f.Cause == "" || run.Cause == f.Cause) && (f.Target == "" || targetName(run.Target) == f.Target) &&
		(f.Schedules == nil || f.Schedules[run.ScheduleID] || f.OrTargets[targetName(run.Target)]) &&
		(f.RanOn == "" || ranOn(run, f.RanOn))
}

func ranOn(run *projections.Run, host events.HostID) bool {
	return run.Host == host || slices.ContainsFunc(run.Steps, func(step *projections.Step) bool {
		return step.Host == host || slices.ContainsFunc(step.Earlier, func(try events.Try) bool { return try.Host == host })
	})
}

// bounds are the places that the filter's times leave: from one, and below the other, which is nil if there is none.
func (f RunFilter) bounds(cursor projections.RunCursor) (from, before []byte) {
	if end := (projections.RunCursor{CreatedAt: f.Until.Add(1)}); !f.Until.IsZero() && (cursor.CreatedAt.IsZero() || end.Compare(cursor) < 0) {
		cursor = end
	}
	return key(nil).place(projections.RunCursor{CreatedAt: f.Since}), below(cursor)
}

func within(place, from, before []byte) bool {
	return bytes.Compare(place, from) >= 0 && (before == nil || bytes.Compare(place, before) < 0)
}

// tagFilter passes one row of each run that a query matches. Since tags are short hashes, it may pass other runs too.
type tagFilter struct {
	classes          class
	cause            int
	byHost, byTarget bool
	host, target     uint32
	// orTargets is sorted.
	orTargets []uint32
	// owners has a bit for each value of an owner's low bits. It is nil if any owner will do.
	owners *[ownerBits / 64]uint64
}

const ownerBits = 1 << 22

func (q RunQuery) tagFilter() *tagFilter {
	f := &tagFilter{
		classes: cmp.Or(statusClass[q.Status], anyStatus), cause: slices.Index(Causes, q.Cause),
		byHost: q.RanOn != "", host: short(hashOf(q.RanOn)), byTarget: q.Target != "", target: short(hashOf(q.Target)),
	}
	for name := range q.OrTargets {
		f.orTargets = append(f.orTargets, short(hashOf(name)))
	}
	slices.Sort(f.orTargets)
	if owners := q.owners(); owners != nil {
		f.owners = new([ownerBits / 64]uint64)
		for owner := range owners {
			bit := short(owner) % ownerBits
			f.owners[bit/64] |= 1 << (bit % 64)
		}
	}
	return f
}

// owners is nil if the query takes any.
func (q RunQuery) owners() map[uint64]bool {
	if q.Schedule != "" && q.Schedules == nil || q.HostSchedule != "" {
		return map[uint64]bool{ownerOf(&projections.Run{ScheduleID: q.Schedule, Host: q.Host, HostSchedule: q.HostSchedule}): true}
	}
	if q.Schedules == nil {
		return nil
	}
	owners := make(map[uint64]bool, len(q.Schedules))
	for id := range q.Schedules {
		if q.Schedule == "" || id == q.Schedule {
			owners[hashOf(id)] = true
		}
	}
	return owners
}

func (f *tagFilter) matches(t *tags) bool {
	switch {
	case f.byHost && t.host() != f.host,
		f.byTarget && t.target() != f.target,
		f.cause >= 0 && int(t.cause()) != f.cause,
		!f.classes.overlaps(t.class()),
		!f.byHost && extraHost.overlaps(t.class()):
		return false
	}
	bit := t.owner() % ownerBits
	return f.owners == nil || f.owners[bit/64]&(1<<(bit%64)) != 0 || f.alsoTakes(t.target())
}

func (f *tagFilter) alsoTakes(target uint32) bool {
	_, found := slices.BinarySearch(f.orTargets, target)
	return found
}

// indexedRuns is finishedRuns for a query that needs the index.
func (h *History) indexedRuns(ctx context.Context, q RunQuery) (runs []*projections.Run, err error) {
	from, before := q.bounds(q.Before)
	room := pageRoom{q.Limit, maxPageSteps}
	err = h.readIndex(ctx, func(db *pebble.DB) error {
		return scanBlocks(db, q.Project, from, before, q.tagFilter().matches, func(rows []row) (bool, error) {
			slices.SortFunc(rows, byPlace)
			for _, r := range slices.Backward(rows) {
				if !within(r[:placeBytes], from, before) {
					continue
				}
				run, err := load[projections.Run](db, r.recordKey(q.Project))
				if err != nil {
					return false, err
				}
				if run == nil || !q.matches(run) {
					continue
				}
				runs = append(runs, run)
				if err := takeLatestNames(db, run); err != nil || !room.take(sizeOf(run)) {
					return false, err
				}
			}
			return true, ctx.Err()
		})
	})
	return runs, err
}

// schedulesPerLook bounds how long a walk over a project's schedules holds up firing.
const schedulesPerLook = 5000

// EachSchedule lends visit each of a project's schedules, by name. The state may change between two of them.
func (v View) EachSchedule(ctx context.Context, project events.ProjectName, visit func(*projections.Schedule)) (err error) {
	var after events.ScheduleName
	for seen := schedulesPerLook; seen == schedulesPerLook && err == nil; {
		seen = 0
		err = v.Read(ctx, func(s *projections.State) error {
			if s.Projects[project] == nil {
				return nil
			}
			for schedule := range s.Projects[project].Schedules(after) {
				visit(schedule)
				after, seen = schedule.Name, seen+1
				if seen == schedulesPerLook {
					break
				}
			}
			return nil
		})
	}
	return err
}

// DeletedSchedules returns the ids of the schedules that had this name when they were deleted.
func (h *History) DeletedSchedules(ctx context.Context, project events.ProjectName, name events.ScheduleName) (map[events.ScheduleID]bool, error) {
	ids := map[events.ScheduleID]bool{}
	if name.Check() != nil {
		return ids, nil //nolint:nilerr // No schedule has had such a name.
	}
	entries, err := h.Trail(ctx, TrailQuery{Subject: OfSchedule(project, name), Types: []events.Type{"schedule.created", "schedule.deleted"}, Limit: mostGathered})
	var created events.ScheduleID
	for _, entry := range entries {
		switch e := entry.Event.(type) {
		case *events.ScheduleCreated:
			created = e.ID
		case *events.ScheduleDeleted:
			ids[cmp.Or(e.ID, created)] = true
		}
	}
	delete(ids, "")
	return ids, err
}
