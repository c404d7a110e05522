package history

import (
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// mostGathered bounds the runs that are read to find a schedule's commits.
const mostGathered = 3000

// CommitsOfSchedule returns, in order, the commits that hold events about a schedule or its runs. With no
// project, that is in any. It returns none if the history cannot tell, or not quickly.
func (v View) CommitsOfSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) ([]uint64, error) {
	var queries []RunQuery
	err := v.Look(ctx, func(s *projections.State) {
		for _, p := range s.Projects {
			q := RunQuery{Project: p.Name, Name: name}
			if schedule := p.Schedule(name); schedule != nil {
				q.Schedule = schedule.ID
			}
			if project == "" || project == p.Name {
				queries = append(queries, q)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var found gathered
	for _, q := range queries {
		if whole, err := v.gather(ctx, q, &found); !whole || err != nil {
			return nil, err
		}
	}
	return v.commitsOf(ctx, found)
}

type gathered struct {
	entries []events.Entry
	runs    []*projections.Run
}

// gather adds one project's schedule, and reports whether it found all of that.
func (v View) gather(ctx context.Context, q RunQuery, into *gathered) (whole bool, err error) {
	trail, err := v.History.Trail(ctx, TrailQuery{Subject: OfSchedule(q.Project, q.Name), Limit: mostGathered})
	// A schedule that has left the name has its runs under another id.
	leaves := func(e events.Entry) bool {
		t := events.TypeOf(e.Event)
		return t == "schedule.deleted" || t == "schedule.renamed"
	}
	if err != nil || len(trail) == mostGathered || slices.ContainsFunc(trail, leaves) {
		return false, err
	}
	into.entries = append(into.entries, trail...)
	if q.Schedule == "" {
		return true, nil
	}
	q.Limit = max(1, mostGathered-len(into.runs))
	if many, err := v.History.hasMoreRuns(ctx, q.Schedule, q.Limit); many || err != nil {
		return false, err
	}
	runs, more, err := v.Runs(ctx, q)
	into.runs = append(into.runs, runs...)
	return !more, err
}

// CommitsOfRun is CommitsOfSchedule for the run with exactly this id.
func (v View) CommitsOfRun(ctx context.Context, id events.RunID) ([]uint64, error) {
	run, err := v.FindRun(ctx, id)
	if run == nil {
		return nil, err
	}
	return v.commitsOf(ctx, gathered{runs: []*projections.Run{run}})
}

func (v View) commitsOf(ctx context.Context, found gathered) (seqs []uint64, err error) {
	for _, run := range found.runs {
		late, err := v.History.Trail(ctx, TrailQuery{Subject: ofRun(run.ID)})
		if err != nil {
			return nil, err
		}
		seqs, found.entries = append(seqs, run.Commits...), append(found.entries, late...)
	}
	for _, entry := range found.entries {
		seqs = append(seqs, entry.Commit)
	}
	slices.Sort(seqs)
	return slices.Compact(seqs), nil
}

// hasMoreRuns counts a schedule's finished runs without reading them.
func (h *History) hasMoreRuns(ctx context.Context, schedule events.ScheduleID, than int) (more bool, err error) {
	prefix, _ := in(tableOwner).owner(schedule, "", "")
	err = h.read(ctx, func(db *pebble.DB) error {
		return scan(db, prefix, func(key, []byte) (bool, error) { than--; return than >= 0, nil })
	})
	return than < 0, err
}
