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

// CommitsOfSchedule returns, in order, the commits that hold events about a schedule or its runs.
// It returns none if the history cannot tell, or not quickly.
func (v View) CommitsOfSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) ([]uint64, error) {
	q := RunQuery{Project: project, Name: name, Limit: mostGathered}
	err := v.Look(ctx, func(s *projections.State) {
		if p := s.Projects[project]; p != nil && p.Schedule(name) != nil {
			q.Schedule = p.Schedule(name).ID
		}
	})
	if err != nil || q.Schedule == "" {
		return nil, err
	}
	if many, err := v.History.hasMoreRuns(ctx, q.Schedule, mostGathered); many || err != nil {
		return nil, err
	}
	trail, err := v.History.Trail(ctx, TrailQuery{Subject: OfSchedule(project, name), Limit: mostGathered})
	// An earlier schedule of that name has its runs under another id.
	isDeletion := func(e Entry) bool { _, is := e.Event.(*events.ScheduleDeleted); return is }
	if err != nil || len(trail) == mostGathered || slices.ContainsFunc(trail, isDeletion) {
		return nil, err
	}
	runs, more, err := v.Runs(ctx, q)
	if more || err != nil {
		return nil, err
	}
	return v.commitsOf(ctx, trail, runs...)
}

// CommitsOfRun is CommitsOfSchedule for the run with exactly this id.
func (v View) CommitsOfRun(ctx context.Context, id events.RunID) ([]uint64, error) {
	run, err := v.FindRun(ctx, id)
	if run == nil {
		return nil, err
	}
	return v.commitsOf(ctx, nil, run)
}

func (v View) commitsOf(ctx context.Context, entries []Entry, runs ...*projections.Run) (seqs []uint64, err error) {
	for _, run := range runs {
		late, err := v.History.Trail(ctx, TrailQuery{Subject: ofRun(run.ID)})
		if err != nil {
			return nil, err
		}
		seqs, entries = append(seqs, run.Commits...), append(entries, late...)
	}
	for _, entry := range entries {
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
