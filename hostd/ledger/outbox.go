package ledger

import (
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// Shedding records what a full outbox gave up.
type Shedding struct {
	// Reports are the numbers that leave the outbox, in order.
	Reports []events.ReportNumber `json:"reports,omitempty"`
	// Unreported is all that the engine has yet to be told was shed.
	Unreported events.Shed         `json:"unreported,omitzero"`
	LastReport events.ReportNumber `json:"last_report,omitempty"`
}

// Outbox is the reports that the engine has not committed, oldest first. It is valid until the next change.
func (s *State) Outbox() []*hostproto.Report { return s.outbox }

// OutboxBytes is about how much room the reports take.
func (s *State) OutboxBytes() int64 { return s.outboxBytes }

// Acknowledge records that the engine has committed every report up to this one.
func (s *State) Acknowledge(through events.ReportNumber) {
	if through > s.acknowledged {
		s.record(Record{Acknowledged: through})
	}
}

// ShedOutput counts output that the outbox had no room for.
func (s *State) ShedOutput(bytes int64) {
	unreported := s.shed
	unreported.LogBytes += bytes
	s.record(Record{Shedding: &Shedding{Unreported: unreported}})
}

// ShedResults drops the oldest finished fires of host schedules until the outbox is down to the given size. Reports up
// to sent may already have arrived, and stay. So does whatever the engine is waiting for, and every edit.
func (s *State) ShedResults(host events.HostID, sent events.ReportNumber, downTo int64) {
	shedding := Shedding{Unreported: s.shed}
	dropped := map[events.DispatchID]bool{}
	size := s.outboxBytes
	for _, report := range s.outbox {
		drop := report.Ended != nil && dropped[report.Dispatch]
		if (report.Fired != nil || report.Missed != nil) && report.Number > sent && size > downTo {
			drop = true
			if fire := report.Fired; fire != nil {
				id := FireDispatch(host, fire)
				entry := s.entries[id]
				drop = fire.Request == "" && entry == nil
				dropped[id] = drop
			}
			if drop {
				shedding.Unreported.Results++
			}
		}
		if drop {
			size -= int64(Size(report))
			shedding.Reports = append(shedding.Reports, report.Number)
		}
	}
	if len(shedding.Reports) > 0 {
		s.record(Record{Shedding: &shedding})
	}
}

// ReportShed tells the engine what has been shed. Waiting for a link keeps a long outage to one such report.
func (s *State) ReportShed() {
	if shed := s.shed; shed != (events.Shed{}) {
		s.record(s.numbered(hostproto.Report{Shed: &shed}))
		s.record(Record{Shedding: &Shedding{}})
	}
}

// Size is an upper bound on a report's JSON.
func Size(r *hostproto.Report) int {
	const fixed, worstEscape = 330, len(`\u0000`)
	text, encoded := 0, 0
	switch {
	case r.Ended != nil:
		text, encoded = len(r.Ended.Message), len(r.Ended.Output)
		if r.Ended.Files != nil || r.Ended.Worktree != nil {
			text += events.MaxTextBytes
		}
	case r.Refused != nil:
		text = len(r.Refused.Message)
	case r.Card != nil:
		text = len(r.Card.Profile) + len(r.Card.Card) + len(r.Card.Message) + len(r.Card.Output)
	case r.Holds != nil:
		text = len(r.Holds.Spec.Profile) + len(r.Holds.Spec.Cron) + len(r.Holds.Spec.Dir)
	case r.Fired != nil:
		text = len(r.Fired.Profile) + len(r.Fired.Message)
	}
	return fixed + len(r.Dispatch) + worstEscape*text + encoded
}

func (s *State) numbered(report hostproto.Report) Record {
	report.Number = s.lastReport + 1
	return Record{Report: &report}
}

func (s *State) applyReport(report *hostproto.Report) {
	s.outbox = append(s.outbox, report)
	s.outboxBytes += int64(Size(report))
	s.lastReport = max(s.lastReport, report.Number)
	if report.Ended != nil || report.Refused != nil {
		s.applyFinal(report)
	}
}

func (s *State) applyAcknowledged(through events.ReportNumber) {
	s.acknowledged = through
	for len(s.outbox) > 0 && s.outbox[0].Number <= through {
		s.outboxBytes -= int64(Size(s.outbox[0]))
		s.outbox[0], s.outbox = nil, s.outbox[1:]
	}
}

func (s *State) applyShedding(shedding *Shedding) {
	s.shed, s.lastReport = shedding.Unreported, max(s.lastReport, shedding.LastReport)
	if len(shedding.Reports) == 0 {
		return
	}
	s.outbox = slices.DeleteFunc(s.outbox, func(report *hostproto.Report) bool {
		_, shed := slices.BinarySearch(shedding.Reports, report.Number)
		if shed {
			s.outboxBytes -= int64(Size(report))
		}
		return shed
	})
}
