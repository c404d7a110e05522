package history

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// View answers for live and finished things alike. It reads the state, waits until the
// history has come as far, and reads that. All that it returns is the caller's to keep.
type View struct {
	History *History
	// Read lends the live state to a function that only reads it.
	Read func(context.Context, func(*projections.State) error) error
}

// Look is Read, and returns once the history holds all that had finished in the state that look saw.
func (v View) Look(ctx context.Context, look func(*projections.State)) error {
	var seq uint64
	err := v.Read(ctx, func(s *projections.State) error {
		seq = s.Position.Seq
		look(s)
		return nil
	})
	if err != nil {
		return err
	}
	return v.History.Wait(ctx, seq)
}

// shortestPrefix keeps a search by the start of an id from reading much of the index.
const shortestPrefix = 6

// Run finds a run by its id, or by a start of it that no other run has. With no project, it looks in all.
func (v View) Run(ctx context.Context, project events.ProjectName, id events.RunID) (*projections.Run, error) {
	run, err := v.FindRun(ctx, id)
	if typed := strings.ToLower(string(id)); err == nil && run == nil && len(typed) >= shortestPrefix {
		run, err = v.runStarting(ctx, project, typed)
	}
	if err == nil && (run == nil || project != "" && run.Project != project) {
		return nil, events.Problemf(events.NotFound, "", "there is no run %.60q in %s", id, describe(project)).Try("list the runs to find its id")
	}
	return run, err
}

func describe(project events.ProjectName) string {
	if project == "" {
		return "any project"
	}
	return "project " + string(project)
}

// FindRun returns the run with exactly this id, whatever its project, or nil.
func (v View) FindRun(ctx context.Context, id events.RunID) (run *projections.Run, err error) {
	var seq uint64
	err = v.Read(ctx, func(s *projections.State) error {
		seq = s.Position.Seq
		if s.Runs[id] != nil {
			run = s.Runs[id].Copy()
		}
		return nil
	})
	if err != nil || run != nil {
		return run, err
	}
	if err := v.History.Wait(ctx, seq); err != nil {
		return nil, err
	}
	return v.History.finishedRun(ctx, id)
}

func (v View) runStarting(ctx context.Context, project events.ProjectName, prefix string) (*projections.Run, error) {
	var live []events.RunID
	err := v.Look(ctx, func(s *projections.State) {
		for id, run := range s.Runs {
			if strings.HasPrefix(string(id), prefix) && (project == "" || run.Project == project) {
				live = append(live, id)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	finished, err := v.History.finishedStarting(ctx, project, prefix)
	ids := slices.Compact(slices.Sorted(slices.Values(append(live, finished...))))
	switch {
	case err != nil || len(ids) == 0:
		return nil, err
	case len(ids) > 1:
		return nil, events.Problemf(events.Invalid, "", "more than one run's id starts with %q: %s and %s", prefix, ids[0], ids[1]).Try("give more of the id")
	}
	return v.FindRun(ctx, ids[0])
}

// DefaultLimit is the length of a page whose query gives none.
const DefaultLimit = 50

// A page ends early once it holds this much.
const (
	maxPageSteps     = 20_000
	maxPageCardBytes = 4 << 20
)

// pageRoom is what a page can still hold.
type pageRoom struct{ items, size int }

// take reports whether the page had room for another item. The item that fills it still fits.
func (r *pageRoom) take(size int) bool {
	fits := r.items > 0 && r.size > 0
	r.items, r.size = r.items-1, r.size-size
	return fits
}

// RunQuery selects the runs of a project, of one of its schedules, or of a host schedule.
type RunQuery struct {
	// Project may be left out for a host schedule.
	Project  events.ProjectName
	Schedule events.ScheduleID
	// Name is that schedule's, and spares a look at every live run of the project.
	Name         events.ScheduleName
	Host         events.HostID
	HostSchedule events.HostScheduleID
	Status       events.Status
	Phase        events.Phase
	// Before is the cursor of the last run of the previous page. With no Order, it is a time.
	Before projections.RunCursor
	// StartedBefore also leaves out the runs that were created before it and started later.
	StartedBefore time.Time
	Limit         int
	RunFilter
}

// Runs returns a page of runs, newest first, and whether more follow.
func (v View) Runs(ctx context.Context, q RunQuery) (runs []*projections.Run, more bool, err error) {
	q.Limit = cmp.Or(max(q.Limit, 0), DefaultLimit)
	var live, finished []*projections.Run
	err = v.Look(ctx, func(s *projections.State) {
		if cmp.Or(q.Status, events.Running) != events.Running || q.Phase == events.PhaseDone {
			return
		}
		room := pageRoom{q.Limit, maxPageSteps}
		for run := range q.candidates(s) {
			if run.CreatedAt.Before(q.Since) {
				break
			}
			if q.matches(run) {
				live = append(live, run.Copy())
				if !room.take(sizeOf(run)) {
					break
				}
			}
		}
	})
	if err == nil && q.Status != events.Running && cmp.Or(q.Phase, events.PhaseDone) == events.PhaseDone {
		finished, err = v.History.finishedRuns(ctx, q)
	}
	runs, more = newestRuns(live, finished, q.Limit)
	return runs, more, err
}

// costOfSorting is roughly how many runs can be passed over in the time that it takes to sort one.
const costOfSorting = 16

// candidates yields, newest first, live runs that include all that the query matches.
func (q RunQuery) candidates(s *projections.State) iter.Seq[*projections.Run] {
	var runs []*projections.Run
	if host := s.Hosts[q.Host]; host != nil && q.HostSchedule != "" {
		for _, dispatch := range host.Work {
			if id, _ := dispatch.ID.Parts(); dispatch.HostSchedule == q.HostSchedule && s.Runs[id] != nil {
				runs = append(runs, s.Runs[id])
			}
		}
	} else if project := s.Projects[q.Project]; project != nil {
		schedule := project.Schedule(q.Name)
		if schedule == nil || schedule.ID != q.Schedule || (schedule.Going().Len()+schedule.Queued().Len())*costOfSorting > project.RunCount() {
			return project.Runs(q.Before)
		}
		runs = schedule.Runs()
	}
	slices.SortFunc(runs, func(a, b *projections.Run) int { return b.Cursor().Compare(a.Cursor()) })
	return slices.Values(runs)
}

func (q RunQuery) matches(run *projections.Run) bool {
	switch {
	case q.Schedule != "" && run.ScheduleID != q.Schedule,
		q.HostSchedule != "" && (run.HostSchedule != q.HostSchedule || run.Host != q.Host),
		q.Project != "" && run.Project != q.Project,
		!q.isBefore(run), !q.passes(run):
		return false
	case q.Phase == "":
		return true
	}
	phase, _, _ := run.Standing()
	return phase == q.Phase
}

func (q RunQuery) isBefore(run *projections.Run) bool {
	return (q.Before.CreatedAt.IsZero() || run.Cursor().Compare(q.Before) < 0) && (q.StartedBefore.IsZero() || run.StartedAt().Before(q.StartedBefore))
}
