package projections

import (
	"cmp"
	"iter"
	"time"

	"github.com/tidwall/btree"

	"github.com/belfry/belfry/events"
)

// Project is a namespace and all that is live in it.
type Project struct {
	ID        events.ProjectID   `json:"id"`
	Name      events.ProjectName `json:"name"`
	Order     Order              `json:"order"`
	CreatedAt time.Time          `json:"created_at"`
	Settings  events.Settings    `json:"settings"`
	Paused    *events.Pause      `json:"paused,omitempty"`
	// DeletedAt is zero while the project exists.
	DeletedAt time.Time                       `json:"deleted_at,omitzero"`
	Scripts   map[events.SourceName]*Script   `json:"scripts"`
	Workflows map[events.SourceName]*Workflow `json:"workflows"`
	// Endpoints are keyed by Route.String.
	Endpoints map[string]*Endpoint `json:"endpoints"`
	Secrets   Secrets              `json:"secrets,omitzero"`
	// InlineCards is where a snapshot of format 1 has the cards. It is empty once that has loaded.
	InlineCards map[events.CardID]*Card `json:"cards"`
	// FailedCards are the latest, oldest first.
	FailedCards []FailedCard `json:"failed_cards,omitempty"`
	Usage       Usage        `json:"usage,omitzero"`
	Exhausted   *Exhaustion  `json:"exhausted,omitempty"`
	Alerts      Alerts       `json:"alerts"`
	// Unplaced are the latest runs with a step that no host took, oldest first.
	Unplaced []Unplaced `json:"unplaced,omitempty"`
	// KeptPlans are newest first. The list is replaced, never changed.
	KeptPlans []KeptPlan `json:"kept_plans,omitempty"`

	// Working counts the runs that hold a concurrency slot, and Parked those that wait for a machine.
	Working int `json:"-"`
	Parked  int `json:"-"`
	// Deferred are the steps that wait for a concurrency slot or for the end of a hold.
	Deferred Queue[*Step] `json:"-"`
	// Approvals are the steps that wait for a person.
	Approvals Queue[*Step] `json:"-"`
	// OpenItems counts the children of expanded steps that are not done.
	OpenItems int `json:"-"`
	// Consumers are the schedules that NATS messages start.
	Consumers Queue[*Schedule] `json:"-"`
	// EventRuns and EventBytes sum up the live runs that events started.
	EventRuns  int `json:"-"`
	EventBytes int `json:"-"`
	// Cards are the live cards that people added. Board has them oldest first, and Claimed those that someone holds.
	Cards   map[events.CardID]*Card `json:"-"`
	Board   Queue[*Card]            `json:"-"`
	Claimed Queue[*Card]            `json:"-"`

	listed    listed
	schedules btree.Map[events.ScheduleName, *Schedule]
	troubled  btree.Map[events.ScheduleName, *Schedule]
	// unattended are the troubled schedules that no person has paused.
	unattended btree.Map[events.ScheduleName, *Schedule]
	runs       *btree.BTreeG[*Run]
	follows    map[events.ScheduleName]events.ScheduleName
	webhooks   map[events.SecretName]*Queue[*Schedule]
	followers  map[events.ScheduleName]*Queue[*Schedule]
	// orphans are the live runs of deleted schedules, and reruns the live runs that repeat another.
	orphans map[events.ScheduleName]*Queue[*Run]
	reruns  map[events.RunID]*Queue[*Run]
	plans   map[events.Target]*Plan
	locks   map[events.LockName]*Lock
	// An open card waits for a worker, for its start, or for the placing of the run that it started.
	openCards, cardsToStart, placingCards map[CardGroup]*Queue[*Card]
}

func (s *State) createProject(at time.Time, e *events.ProjectCreated) {
	if deleted := s.Projects[e.Project]; deleted != nil {
		deleted.CreatedAt, deleted.DeletedAt = at, time.Time{}
		return
	}
	p := &Project{
		ID: e.ID, Name: e.Project, Order: s.nextOrder(), CreatedAt: at, Settings: events.DefaultSettings(),
		Scripts: map[events.SourceName]*Script{}, Workflows: map[events.SourceName]*Workflow{},
		Endpoints: map[string]*Endpoint{},
	}
	s.Projects[p.Name] = p
	s.adoptProject(p)
}

func (s *State) adoptProject(p *Project) {
	p.runs = btree.NewBTreeGOptions(func(a, b *Run) bool { return a.Cursor().Compare(b.Cursor()) < 0 }, btree.Options{NoLocks: true})
	p.orphans, p.reruns = map[events.ScheduleName]*Queue[*Run]{}, map[events.RunID]*Queue[*Run]{}
	p.follows, p.followers = map[events.ScheduleName]events.ScheduleName{}, map[events.ScheduleName]*Queue[*Schedule]{}
	p.webhooks = map[events.SecretName]*Queue[*Schedule]{}
	p.locks = map[events.LockName]*Lock{}
	p.Cards = map[events.CardID]*Card{}
	p.openCards, p.cardsToStart, p.placingCards = map[CardGroup]*Queue[*Card]{}, map[CardGroup]*Queue[*Card]{}, map[CardGroup]*Queue[*Card]{}
	p.adoptDefinitions()
	s.timers.set(p.Order, p, true)
	for _, card := range p.InlineCards {
		s.adoptCard(p, card)
	}
	p.InlineCards = map[events.CardID]*Card{}
}

// pauseProject changes when each of the project's schedules wakes.
func (s *State) pauseProject(p *Project, pause *events.Pause) {
	for schedule := range p.Schedules("") {
		s.indexSchedule(schedule, false)
	}
	p.Paused = pause
	for schedule := range p.Schedules("") {
		s.indexSchedule(schedule, true)
	}
}

// Schedule returns the named schedule, or nil.
func (p *Project) Schedule(name events.ScheduleName) *Schedule {
	schedule, _ := p.schedules.Get(name)
	return schedule
}

// ScheduleCount counts the project's schedules.
func (p *Project) ScheduleCount() int { return p.schedules.Len() }

// Schedules yields the schedules whose names sort after the given one.
func (p *Project) Schedules(after events.ScheduleName) iter.Seq[*Schedule] {
	return ascend(&p.schedules, after)
}

// Troubled is like Schedules, for those with a standing alert.
func (p *Project) Troubled(after events.ScheduleName) iter.Seq[*Schedule] {
	return ascend(&p.troubled, after)
}

// TroubledCount counts the schedules with a standing alert.
func (p *Project) TroubledCount() int { return p.troubled.Len() }

func ascend[K cmp.Ordered, T any](tree *btree.Map[K, T], after K) iter.Seq[T] {
	return func(yield func(T) bool) {
		tree.Ascend(after, func(key K, item T) bool { return key == after || yield(item) })
	}
}

// RunCount counts the project's live runs.
func (p *Project) RunCount() int { return p.runs.Len() }

// Runs yields the live runs before the cursor, newest first. A zero cursor means all.
func (p *Project) Runs(before RunCursor) iter.Seq[*Run] {
	return func(yield func(*Run) bool) {
		if before.CreatedAt.IsZero() {
			p.runs.Reverse(yield)
			return
		}
		p.runs.Descend(&Run{CreatedAt: before.CreatedAt, Order: before.Order}, func(r *Run) bool {
			return r.Cursor().Compare(before) == 0 || yield(r)
		})
	}
}

// Reruns returns the live runs that repeat this one, oldest first.
func (p *Project) Reruns(of events.RunID) []*Run { return p.reruns[of].Members() }

// HasSlot reports whether one more run may start work.
func (p *Project) HasSlot() bool {
	limit := p.Settings.Autonomy.Concurrency
	return limit == 0 || p.Working < limit
}
