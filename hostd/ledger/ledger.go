// Package ledger is a host's state and its decisions: what it has started, what it has yet to report, and when its own
// schedules fire. It does no I/O and reads no clock.
//
// Every decision changes the state through records. The caller stores TakeRecords before it acts on a decision or
// sends a report, and rebuilds the state after a crash by applying the stored records in order.
package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// Record is one change. Exactly one field is set.
type Record struct {
	Begun    *Entry            `json:"begun,omitempty"`
	Progress *Progress         `json:"progress,omitempty"`
	Report   *hostproto.Report `json:"report,omitempty"`
	// Acknowledged is the last report that the engine has committed.
	Acknowledged events.ReportNumber `json:"acknowledged,omitempty"`
	Schedule     *Schedule           `json:"schedule,omitempty"`
	Shedding     *Shedding           `json:"shedding,omitempty"`
	Server       *Server             `json:"server,omitempty"`
}

// Server is what the host last learnt from the engine, for use while it is out of reach.
type Server struct {
	// Ahead is the engine's clock less the host's.
	Ahead time.Duration      `json:"ahead,omitempty"`
	Home  events.ProjectName `json:"home,omitempty"`
	hostproto.Membership
	// Ledger is the incarnation that the membership was told to.
	Ledger events.LedgerID `json:"ledger,omitempty"`
}

// State is the ledger. It is not safe for concurrent use.
type State struct {
	// Archived finds an entry that has left memory. The due time, which may be zero, only saves searching.
	Archived func(id events.DispatchID, due time.Time) *Entry

	entries map[events.DispatchID]*Entry
	latest  time.Time // the greatest Entry.At
	workers int
	busy    map[events.ProfileName]int

	outbox       []*hostproto.Report
	outboxBytes  int64
	lastReport   events.ReportNumber
	acknowledged events.ReportNumber
	shed         events.Shed // not yet reported

	zone      *time.Location
	schedules map[events.HostScheduleID]*Schedule
	earliest  time.Time // no schedule is due before this; zero if none ever is
	server    Server

	unsaved []Record
}

// New returns an empty ledger for a host whose local time is zone.
func New(zone *time.Location) *State {
	return &State{
		Archived:  func(events.DispatchID, time.Time) *Entry { return nil },
		entries:   map[events.DispatchID]*Entry{},
		busy:      map[events.ProfileName]int{},
		schedules: map[events.HostScheduleID]*Schedule{},
		zone:      zone,
	}
}

// Apply makes a stored change again.
func (s *State) Apply(r Record) {
	switch {
	case r.Begun != nil:
		s.applyBegun(r.Begun)
	case r.Progress != nil:
		s.applyProgress(r.Progress)
	case r.Report != nil:
		s.applyReport(r.Report)
	case r.Acknowledged != 0:
		s.applyAcknowledged(r.Acknowledged)
	case r.Schedule != nil:
		s.applySchedule(*r.Schedule)
	case r.Shedding != nil:
		s.applyShedding(r.Shedding)
	case r.Server != nil:
		s.server = *r.Server
	}
}

func (s *State) record(r Record) {
	s.Apply(r)
	s.unsaved = append(s.unsaved, r)
}

// TakeRecords returns the changes since the last call.
func (s *State) TakeRecords() []Record {
	records := s.unsaved
	s.unsaved = nil
	return records
}

// Server returns what was last learnt from the engine.
func (s *State) Server() Server { return s.server }

// Learn keeps what an order says of the engine, unless only its clock differs, by less than a second. To an engine
// that has a new record of the host or of its ledger, it reports every schedule, as none may fire unlisted.
func (s *State) Learn(order *hostproto.HostOrder, ahead time.Duration) {
	was, is := s.server, s.server
	is.Ahead, is.Home = ahead, cmp.Or(order.Home, was.Home)
	if order.Membership != nil {
		is.Membership, is.Ledger = *order.Membership, order.Ledger
	}
	isNew := is.Ledger != was.Ledger || !is.JoinedAt.Equal(was.JoinedAt)
	if isNew {
		s.reportSchedules()
	}
	if isNew || is.Home != was.Home || !slices.Equal(is.Projects, was.Projects) || (is.Ahead-was.Ahead).Abs() >= time.Second {
		s.record(Record{Server: &is})
	}
}

// Checkpoint returns records that rebuild the state, less the settled entries, which the caller is to archive and
// may then Forget. Nothing that it returns changes afterwards.
func (s *State) Checkpoint() (records []Record, settled []*Entry) {
	server := s.server
	records = append(records, Record{Server: &server}, Record{Acknowledged: s.acknowledged})
	for _, report := range s.outbox {
		records = append(records, Record{Report: report})
	}
	records = append(records, Record{Shedding: &Shedding{Unreported: s.shed, LastReport: s.lastReport}})
	for _, entry := range s.entries {
		if s.settled(entry) {
			settled = append(settled, entry)
		} else {
			records = append(records, Record{Begun: entry})
		}
	}
	for _, schedule := range s.schedules {
		held := *schedule
		records = append(records, Record{Schedule: &held})
	}
	return slices.Clip(records), settled
}

// Forget drops archived entries from memory.
func (s *State) Forget(settled []*Entry) {
	for _, entry := range settled {
		if s.entries[entry.ID] == entry {
			delete(s.entries, entry.ID)
		}
	}
}

// Unsaved reports whether TakeRecords has anything.
func (s *State) Unsaved() bool { return len(s.unsaved) > 0 }
