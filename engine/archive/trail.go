package archive

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// subjectsOf lists the trails that an event is filed under.
func subjectsOf(event events.Event) []history.Subject {
	subject := history.SubjectOf(event)
	if e, renames := event.(*events.ScheduleRenamed); renames {
		return []history.Subject{subject, history.OfSchedule(e.Project, e.From)}
	}
	if subject == "" {
		return nil
	}
	return []history.Subject{subject}
}

// stretch is what is filed under a subject from one place in the journal until just before another.
type stretch struct {
	subject  history.Subject
	from, to events.Entry
}

var journalEnd = events.Entry{Commit: math.MaxInt64}

func inOrder(entries []events.Entry) []events.Entry {
	slices.SortFunc(entries, events.Entry.Compare)
	return slices.CompactFunc(entries, func(a, b events.Entry) bool { return a.Compare(b) == 0 })
}

// Trail completes what the history found for a query. That is right past the horizon, and may lack entries before it.
func (p *Past) Trail(ctx context.Context, q history.TrailQuery, found []events.Entry) ([]events.Entry, error) {
	filled := q.Limit > 0 && !q.Oldest && len(found) == q.Limit && found[0].Commit > p.Horizon
	if filled || q.After >= p.Horizon {
		return found, nil
	}
	stretches, err := p.stretchesOf(ctx, q.Subject)
	if err != nil {
		return found, err
	}
	all := slices.Clone(found)
	for _, s := range stretches {
		older, err := p.scan(ctx, s, q)
		if err != nil {
			return found, err
		}
		all = append(all, older...)
	}
	return q.Clip(inOrder(all)), nil
}

// scan returns a stretch's entries that a query wants, whatever its subject.
func (p *Past) scan(ctx context.Context, s stretch, q history.TrailQuery) (found []events.Entry, err error) {
	q.Subject = s.subject
	after, last := max(q.After, max(s.from.Commit, 1)-1), min(cmp.Or(q.Before, math.MaxInt64)-1, s.to.Commit, p.Horizon)
	if after >= last {
		return nil, nil
	}
	err = p.each(ctx, search{trails: true, keys: trailKeys(q), after: after, last: last, oldestFirst: q.Oldest}, func(h hit) (bool, error) {
		entries, err := h.trail(ctx, s.subject)
		for _, e := range entries {
			within := e.Commit > after && e.Commit <= last && e.Compare(s.from) >= 0 && e.Compare(s.to) < 0
			if within && (len(q.Types) == 0 || slices.Contains(q.Types, events.TypeOf(e.Event))) {
				found = append(found, e)
			}
		}
		found = inOrder(found)
		return q.Limit > 0 && len(found) >= q.Limit, err
	})
	return q.Clip(found), err
}

// stretchesOf follows renames as the history does: for all its life, a schedule's trail is found under the name that it took later.
func (p *Past) stretchesOf(ctx context.Context, subject history.Subject) (all []stretch, err error) {
	if known, found := p.stretches[subject]; found {
		return known, nil
	}
	recent, err := p.history.Trail(ctx, history.TrailQuery{Subject: subject, Types: []events.Type{"schedule.created", "schedule.renamed"}, After: p.Horizon})
	if err != nil {
		return nil, err
	}
	// latest finds the last event before a place by which a schedule, or with no id any, came to have a name.
	latest := func(name history.Subject, id events.ScheduleID, before events.Entry, t events.Type) (events.Entry, error) {
		older, err := p.scan(ctx, stretch{subject: name, to: before}, history.TrailQuery{Types: []events.Type{t}})
		for _, e := range slices.Backward(append(older, recent...)) {
			if e.Compare(before) < 0 && events.TypeOf(e.Event) == t && history.SubjectOf(e.Event) == name && (id == "" || id == scheduleIn(e.Event)) {
				return e, err
			}
		}
		return events.Entry{}, err
	}
	for to := journalEnd; to.Commit != 0; {
		renamed, err := latest(subject, "", to, "schedule.renamed")
		all, to = append(all, stretch{subject, renamed, to}), renamed
		// This ends at the schedule's creation, or at the zero entry if the archive starts after that.
		for e, more := to.Event.(*events.ScheduleRenamed); more && err == nil; e, more = to.Event.(*events.ScheduleRenamed) {
			name := history.OfSchedule(e.Project, e.From)
			var from events.Entry
			from, err = latest(name, e.ID, to, "schedule.renamed")
			if from.Event == nil && err == nil {
				from, err = latest(name, e.ID, to, "schedule.created")
			}
			all, to = append(all, stretch{name, from, to}), from
		}
		if err != nil {
			return nil, err
		}
	}
	if p.stretches == nil {
		p.stretches = map[history.Subject][]stretch{}
	}
	p.stretches[subject] = all
	return all, nil
}

func scheduleIn(event events.Event) events.ScheduleID {
	switch e := event.(type) {
	case *events.ScheduleCreated:
		return e.ID
	case *events.ScheduleRenamed:
		return e.ID
	}
	return ""
}

// leavesTrail spares decoding the events of runs, which are most of a block.
var leavesTrail = func() map[events.Type]bool {
	types := map[events.Type]bool{}
	for _, kind := range events.Catalogue {
		types[kind.Type] = history.SubjectOf(kind.New()) != ""
	}
	return types
}()

// trail returns the block's events about a subject.
func (h hit) trail(ctx context.Context, subject history.Subject) (entries []events.Entry, err error) {
	messages, err := h.messages(ctx, h.block)
	if err != nil {
		return nil, err
	}
	chain := journal.NewChain(h.before(h.block))
	for _, raw := range messages {
		commit, _, err := chain.Add(raw)
		if err != nil {
			return nil, err
		}
		for i, line := range commit.Lines {
			if t, _ := events.LineType(line); !leavesTrail[t] {
				continue
			}
			event, err := events.Decode(line)
			if err != nil {
				return nil, err
			}
			if slices.Contains(subjectsOf(event), subject) {
				entries = append(entries, events.Entry{Commit: commit.Seq, Index: i, At: commit.At, Event: event})
			}
		}
	}
	return entries, nil
}
