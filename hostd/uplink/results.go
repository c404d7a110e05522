package uplink

import (
	"cmp"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
)

// maxHeld bounds the results that later reports may pass, since each round looks at all of them.
const maxHeld = 1024

// addOutbox adds the outbox's reports in order, and reports whether none is left but those that are held.
//
// A result follows the last of its output. While that is being sent the result is held, and other reports pass it.
// Only the outcomes of one host schedule stay in order, as the latest says whether it is failing.
func (l *Link) addOutbox(b *batch) (all bool) {
	waiting := map[events.HostScheduleID]bool{}
	l.held = slices.DeleteFunc(l.held, func(result *hostproto.Report) bool {
		return !l.mustWait(result, waiting) && l.addResult(b, result)
	})
	outbox := l.ledger.Outbox()
	next, _ := slices.BinarySearchFunc(outbox, l.scanned+1, func(r *hostproto.Report, n events.ReportNumber) int { return cmp.Compare(r.Number, n) })
	b.message.Reports = slices.Grow(b.message.Reports, min(len(outbox)-next, b.capacity/ledger.Size(&hostproto.Report{})))
	all = true
	for _, report := range outbox[next:] {
		switch fire := report.Fired; {
		case fire != nil && waiting[fire.ID] && fire.Outcome.Status() == events.Failed:
			all = false
		case report.Ended == nil:
			all = b.add(report)
		case !l.mustWait(report, waiting):
			all = l.addResult(b, report)
		default:
			// Told that the work began, the engine does not send it again meanwhile.
			began := report.Ended.StartedAt
			all = len(l.held) < maxHeld && b.add(&hostproto.Report{Dispatch: report.Dispatch, Started: began, Accepted: began.IsZero()})
			if all {
				l.held = append(l.held, report)
			}
		}
		if !all {
			break
		}
		l.scanned = report.Number
	}
	b.through = l.scanned
	if len(l.held) > 0 {
		b.through = l.held[0].Number - 1
	}
	return all
}

func (l *Link) scheduleOf(result *hostproto.Report) events.HostScheduleID {
	if entry := l.ledger.Entry(result.Dispatch); entry != nil {
		return entry.Schedule
	}
	return ""
}

// mustWait reports whether a result has more output left than may go with it, or follows one that waits.
// waiting has the host schedules of those that do.
func (l *Link) mustWait(result *hostproto.Report, waiting map[events.HostScheduleID]bool) bool {
	schedule := l.scheduleOf(result)
	if l.spool.Backlog(result.Dispatch) <= l.stream.Window.Piece() && (schedule == "" || !waiting[schedule]) {
		return false
	}
	waiting[schedule] = true
	return true
}

// addResult adds a result with the rest of its output, and reports whether there was room.
func (l *Link) addResult(b *batch, result *hostproto.Report) bool {
	backlog := l.spool.Backlog(result.Dispatch)
	if !b.fits(backlog + ledger.Size(result)) {
		return false
	}
	if backlog > 0 {
		chunks, size := l.spool.Take(result.Dispatch, min(2*l.stream.Window.Piece(), batchBytes-b.size-ledger.Size(result)))
		b.message.Logs, b.size = append(b.message.Logs, chunks...), b.size+size
	}
	if l.spool.Backlog(result.Dispatch) > 0 {
		b.full = true
		return false
	}
	b.put(result)
	return true
}
