package history

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

// Subject is something that has a trail: the events about it that belong to no run's steps.
type Subject string

// OfFleet is the subject of leadership, restores and holds.
const OfFleet Subject = "f"

// OfProject is the subject of a project's settings, pauses and notices.
func OfProject(project events.ProjectName) Subject { return "p/" + Subject(project) }

// OfSchedule covers every schedule that has had the name.
func OfSchedule(project events.ProjectName, name events.ScheduleName) Subject {
	return "s/" + Subject(project) + "/" + Subject(name)
}

// OfTarget is the subject of the edits of a script, a workflow or an endpoint.
func OfTarget(project events.ProjectName, target events.Target) Subject {
	return "d/" + Subject(project) + "/" + Subject(target.String())
}

// OfHost is the subject of a host's or a sandbox's comings and goings.
func OfHost(host events.HostID) Subject { return "h/" + Subject(host) }

// OfHostSchedule is the subject of a host schedule's edits and missed ticks.
func OfHostSchedule(host events.HostID, id events.HostScheduleID) Subject {
	return "l/" + Subject(host) + "/" + Subject(id)
}

// ofRun is for events that may come after their run has finished, and so be missing from its Commits.
func ofRun(id events.RunID) Subject { return "r/" + Subject(id) }

// SubjectOf is empty for an event that leaves no trail.
func SubjectOf(event events.Event) Subject {
	about := event.Concerns()
	source := func(kind events.TargetKind, name events.SourceName) Subject {
		return OfTarget(about.Project, events.Target{Kind: kind, Name: string(name)})
	}
	switch e := event.(type) {
	case *events.ScheduleCreated, *events.ScheduleUpdated, *events.ScheduleRenamed, *events.ScheduleDeleted, *events.SchedulePaused,
		*events.ScheduleResumed, *events.ScheduleReset, *events.ScheduleMissed, *events.RetryBooked, *events.RetryCleared:
		return OfSchedule(about.Project, about.Schedule)
	case *events.AlertRaised:
		if about.Schedule != "" {
			return OfSchedule(about.Project, about.Schedule)
		}
		return OfProject(about.Project)
	case *events.ProjectCreated, *events.ProjectDeleted, *events.ProjectConfigured, *events.ProjectPaused, *events.ProjectResumed,
		*events.AlertsSilenced, *events.AlertsUnsilenced, *events.AlertsGrouped, *events.NoticeAttempted, *events.NoticeAnswered:
		return OfProject(about.Project)
	case *events.ScriptSaved:
		return source(events.TargetScript, e.Name)
	case *events.ScriptDeleted:
		return source(events.TargetScript, e.Name)
	case *events.WorkflowSaved:
		return source(events.TargetWorkflow, e.Name)
	case *events.WorkflowDeleted:
		return source(events.TargetWorkflow, e.Name)
	case *events.EndpointPublished:
		return OfTarget(about.Project, e.Target())
	case *events.EndpointDeleted:
		return OfTarget(about.Project, e.Target())
	case *events.HostJoined, *events.HostRemoved, *events.HostOnline, *events.HostOffered, *events.HostOffline, *events.HostDrained,
		*events.HostShed, *events.SandboxSaved, *events.SandboxLaunching, *events.SandboxFailed, *events.SandboxStopped, *events.SandboxMaintenance:
		return OfHost(about.Host)
	case *events.HostScheduleSaved:
		return OfHostSchedule(about.Host, e.Spec.ID)
	case *events.HostScheduleHeard:
		return OfHostSchedule(about.Host, e.ID)
	case *events.HostScheduleRequested:
		return OfHostSchedule(about.Host, e.ID)
	case *events.HostScheduleMissed:
		return OfHostSchedule(about.Host, e.ID)
	case *events.LeaderElected, *events.LeaderResigned, *events.EpochOpened, *events.FiringHeld, *events.FiringReleased:
		return OfFleet
	case *events.DispatchEnded, *events.DispatchStopping, *events.DispatchRecalled, *events.RunErased:
		return ofRun(about.Run)
	}
	return ""
}

// Each type has a range of its own, so that a rare edit is found at once among many retries.
func trailKey(subject Subject, t events.Type) key {
	return in(tableTrail).text(string(subject)).text(string(t))
}

func (k key) line(commit uint64, index int) key {
	return binary.BigEndian.AppendUint32(k.number(commit), uint32(index))
}

const lineBytes = 12

// Pebble keeps a very large batch in memory long after it is flushed, so a large entry is written ahead of its batch.
// After a crash it is only written again.
const largeEntryBytes = 32 << 10

func (w *writes) addTrails(commit Commit) {
	var value key
	for i, event := range commit.Events {
		if subject := SubjectOf(event); subject != "" {
			value = append(value[:0].time(commit.At), commit.Lines[i]...)
			if e, renames := event.(*events.ScheduleRenamed); renames {
				subject = OfSchedule(e.Project, e.From) // It is copied from there.
			}
			k := trailKey(subject, events.TypeOf(event)).line(commit.Seq, i)
			if len(value) < largeEntryBytes {
				w.set(k, value)
			} else {
				w.note(w.db.Set(k, value, pebble.NoSync))
			}
		}
		switch e := event.(type) {
		case *events.ScheduleRenamed:
			w.makeReadable()
			w.rename(e)
		case *events.RunErased:
			w.makeReadable()
			w.markErased(commit.At, e)
		}
	}
}

func readEntry(k key, value []byte) (events.Entry, error) {
	event, err := events.Decode(value[timeBytes:])
	if err != nil {
		return events.Entry{}, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	line := k[len(k)-lineBytes:]
	return events.Entry{Commit: binary.BigEndian.Uint64(line), Index: int(binary.BigEndian.Uint32(line[8:])), At: readTime(value), Event: event}, nil
}

// TrailQuery selects part of a subject's trail.
type TrailQuery struct {
	Subject Subject
	// Types are all of them if left out.
	Types []events.Type
	// After and Before are commits that are themselves left out. Zero is no bound.
	After, Before uint64
	// Limit keeps the newest entries, or the oldest if Oldest is set. Zero is no limit.
	Limit  int
	Oldest bool
}

// Trail returns entries in the journal's order.
func (h *History) Trail(ctx context.Context, q TrailQuery) (entries []events.Entry, err error) {
	if q.Before != 0 && q.Before <= q.After+1 {
		return nil, nil
	}
	err = h.read(ctx, func(db *pebble.DB) error {
		it, err := under(db, in(tableTrail).text(string(q.Subject)))
		if err != nil {
			return err
		}
		for more := it.First(); more && err == nil; {
			lane := key(it.Key()[:len(it.Key())-lineBytes]).with()
			if t := events.Type(lane[len(q.Subject)+2 : len(lane)-1]); len(q.Types) == 0 || slices.Contains(q.Types, t) {
				entries, err = q.readLane(db, lane, entries)
			}
			more = it.SeekGE(lane.end())
		}
		return closing(it, err)
	})
	slices.SortFunc(entries, events.Entry.Compare)
	return q.Clip(entries), err
}

// Clip applies the query's limit to entries that are in order.
func (q TrailQuery) Clip(entries []events.Entry) []events.Entry {
	switch extra := len(entries) - q.Limit; {
	case q.Limit == 0 || extra <= 0:
		return entries
	case q.Oldest:
		return entries[:q.Limit]
	default:
		return entries[extra:]
	}
}

func (q TrailQuery) readLane(db *pebble.DB, lane key, entries []events.Entry) ([]events.Entry, error) {
	bounds := &pebble.IterOptions{LowerBound: lane.with().number(q.After + 1), UpperBound: lane.end()}
	if q.Before != 0 {
		bounds.UpperBound = lane.with().number(q.Before)
	}
	it, err := db.NewIter(bounds)
	if err != nil {
		return nil, err
	}
	first, next := it.Last, it.Prev
	if q.Oldest {
		first, next = it.First, it.Next
	}
	for n, more := 0, first(); more && err == nil && (q.Limit == 0 || n < q.Limit); n, more = n+1, next() {
		var entry events.Entry
		entry, err = readEntry(it.Key(), it.Value())
		if err == nil {
			entries = append(entries, entry)
		}
	}
	return entries, closing(it, err)
}

// addTime keeps the table true when a clock steps back: what was filed under later times is superseded.
func (w *writes) addTime(previous time.Time, commit Commit) {
	at := in(tableTime).time(commit.At)
	if commit.At.Before(previous) {
		w.deleteRange(at.with(0), in(tableTime).end())
	}
	w.set(at, key(nil).number(commit.Seq))
}

// LastBy returns the last commit whose time is at or before t, and that time. Both are zero if the view has none.
func (h *History) LastBy(ctx context.Context, t time.Time) (seq uint64, at time.Time, err error) {
	err = h.read(ctx, func(db *pebble.DB) error {
		return descend(db, []key{in(tableTime)}, key(nil).time(t).with(0), func(k key, value []byte) (bool, error) {
			seq, at = binary.BigEndian.Uint64(value), readTime(k[1:])
			return false, nil
		})
	})
	return seq, at, err
}

// SeqAt is LastBy without the time.
func (h *History) SeqAt(ctx context.Context, t time.Time) (uint64, error) {
	seq, _, err := h.LastBy(ctx, t)
	return seq, err
}

// RunEvents returns a run's events in order, apart from any that the journal has trimmed.
func (v View) RunEvents(ctx context.Context, run *projections.Run) ([]events.Entry, error) {
	late, err := v.History.Trail(ctx, TrailQuery{Subject: ofRun(run.ID)})
	if err != nil {
		return nil, err
	}
	var entries []events.Entry
	mark := []byte(run.ID)
	for _, seq := range run.Commits {
		commit, err := v.History.config.Journal.Commit(ctx, seq)
		if errors.Is(err, journal.ErrTrimmed) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for i, line := range commit.Lines {
			if !bytes.Contains(line, mark) {
				continue
			}
			event, err := events.Decode(line)
			if err != nil {
				return nil, err
			}
			// Other runs' events can name it too.
			if event.Concerns().Run == run.ID {
				entries = append(entries, events.Entry{Commit: seq, Index: i, At: commit.At, Event: event})
			}
		}
	}
	entries = append(entries, late...)
	slices.SortFunc(entries, events.Entry.Compare)
	return slices.CompactFunc(entries, func(a, b events.Entry) bool { return a.Compare(b) == 0 }), nil
}
