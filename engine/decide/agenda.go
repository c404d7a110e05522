package decide

import (
	"container/heap"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// task is a step or a queued run that may be able to move.
type task struct {
	projections.Claimant
	// recheck looks at a waiting step as if its timer had come.
	recheck bool
}

// tasks is a heap, oldest first.
type tasks []task

func (t tasks) Len() int           { return len(t) }
func (t tasks) Less(i, j int) bool { return t[i].Order() < t[j].Order() }
func (t tasks) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *tasks) Push(item any)     { *t = append(*t, item.(task)) }
func (t *tasks) Pop() any {
	last := len(*t) - 1
	(*t)[last], *t = task{}, (*t)[:last]
	return nil
}

// tasksPerRound bounds what one project can ask of a round. The rest of its tasks wait for the next, while other projects' go ahead.
const tasksPerRound = 2500

// needsPerTask is how many edges a search for a step's upstream can follow in the time of placing one.
const needsPerTask = 200

// agenda holds each project's tasks. Only the head of a queue is put on it; one that moves brings the
// next. So a freed slot or lock goes to the oldest taker, at a cost that does not depend on how many wait.
type agenda struct {
	byProject map[events.ProjectName]*projectAgenda
	// busy are those that have tasks.
	busy  []*projectAgenda
	round uint64
}

type projectAgenda struct {
	tasks tasks
	// spent counts the tasks done in round.
	spent int
	round uint64
}

func (a *agenda) add(t task) {
	p := a.byProject[t.Run.Project]
	if p == nil {
		p = new(projectAgenda)
		a.byProject[t.Run.Project] = p
	}
	if len(p.tasks) == 0 {
		a.busy = append(a.busy, p)
	}
	p.tasks = append(p.tasks, t)
	heap.Fix(&p.tasks, len(p.tasks)-1)
}

// take returns the oldest task of the projects that have not had their share of the round.
func (a *agenda) take() (next task, found bool) {
	oldest := -1
	for i, p := range a.busy {
		if p.round != a.round {
			p.round, p.spent = a.round, 0
		}
		if p.spent < tasksPerRound && (oldest < 0 || p.tasks[0].Order() < next.Order()) {
			oldest, next = i, p.tasks[0]
		}
	}
	if oldest < 0 {
		return next, false
	}
	p := a.busy[oldest]
	heap.Pop(&p.tasks)
	p.spent += 1 + next.Run.Needs()/needsPerTask
	if len(p.tasks) == 0 {
		a.busy = slices.Delete(a.busy, oldest, oldest+1)
	}
	return next, true
}

// charge counts more work against the share of the project whose task is in hand.
func (a *agenda) charge(project events.ProjectName, tasks int) {
	if p := a.byProject[project]; p != nil {
		p.spent += tasks
	}
}

func (e *Engine) consider(step *projections.Step) {
	if step != nil {
		e.agenda.add(task{Claimant: projections.Claimant{Run: step.Run(), Step: step}})
	}
}

// settle moves all that can move in this round. Every input ends with it.
func (e *Engine) settle() {
	for e.broken == nil {
		if e.surveys.wokenAt != e.state.FleetVersion {
			e.surveys.wokenAt = e.state.FleetVersion
			clear(e.surveys.reserved)
			for _, queue := range e.state.WaitQueues() {
				e.consider(queue.First())
			}
		}
		next, found := e.agenda.take()
		if !found {
			e.endReservations()
			next, found = e.agenda.take()
		}
		if !found {
			return
		}
		e.moving = next.Run
		if next.Step != nil {
			e.place(next.Step, next.recheck)
		} else {
			e.admit(next.Run)
		}
	}
}

// resumeAgenda finds again the tasks that the last leader may have left for its next round.
func (e *Engine) resumeAgenda() {
	for _, p := range e.state.Projects {
		e.offerSlot(p)
		e.offerLocks(p, p.LockNames())
	}
	for _, run := range e.state.Runs {
		if run.Queued == "" {
			e.begin(run)
		}
	}
}

// offerRoom follows the end of work on a host. Settle notices other changes in the fleet by itself.
func (e *Engine) offerRoom(h *projections.Host) {
	for queue := range e.state.RoomQueues(h) {
		e.consider(queue.First())
	}
}

// offerSlot follows anything that may free one of the project's concurrency slots.
func (e *Engine) offerSlot(p *projections.Project) {
	if p.Deferred.Len() > 0 && p.HasSlot() && e.state.Hold == nil {
		e.consider(p.Deferred.First())
	}
}

// offerLocks follows any change in who holds these locks or heads their queues.
func (e *Engine) offerLocks(p *projections.Project, locks []events.LockName) {
	for _, name := range locks {
		if lock := p.Lock(name); lock != nil && lock.Waiters.Len() > 0 {
			e.agenda.add(task{Claimant: lock.Waiters.First()})
		}
	}
}
