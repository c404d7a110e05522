package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/transfer"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/hostd/worktree"
	"github.com/belfry/belfry/internal/timing"
)

func failed(reason events.Reason, message string) events.Ending {
	return events.Ending{Status: events.Failed, Reason: reason, Message: message}
}

// endedBy is the end of work that was broken off or could not start.
func endedBy(cause error) *hostproto.WorkEnded {
	reason := reasonFor(cause, events.StartFailed)
	return &hostproto.WorkEnded{Ending: failed(reason, cause.Error()), FetchFailed: reason == events.StartFailed && errors.Is(cause, worktree.ErrFetch)}
}

func reasonFor(cause error, otherwise events.Reason) events.Reason {
	switch {
	case errors.Is(cause, errCancelled):
		return events.Cancelled
	case errors.Is(cause, errTimeout):
		return events.Timeout
	case errors.Is(cause, errInterrupted):
		return events.Interrupted
	case errors.Is(cause, transfer.ErrFetch):
		return events.FilesUnavailable
	}
	return otherwise
}

// log puts masked output in the outbox. A crew's members share one log, with a heading where the writer changes.
func (r *Runner) log(m *member, output []byte) {
	w := m.run
	if len(output) == 0 {
		return
	}
	if len(w.members) > 1 && w.writer != m {
		w.writer, output = m, append(fmt.Appendf(nil, "[%s]\n", m.name()), output...)
	}
	offset := r.ledger.Entry(w.id).Logged
	for data := range slices.Chunk(output, uplink.MaxChunk) {
		r.daemon.Spool(hostproto.LogChunk{Dispatch: w.id, Offset: offset, Data: data, Member: m.index, AtMs: time.Now().UnixMilli()})
		offset += int64(len(data))
	}
	r.ledger.Note(ledger.Progress{ID: w.id, Logged: offset})
}

func (m *member) name() string { return fmt.Sprintf("%s #%d", m.Profile, m.index+1) }

func (r *Runner) endMember(m *member, ended *hostproto.WorkEnded) {
	w := m.run
	if ended.FinishedAt.IsZero() {
		ended.FinishedAt = time.Now().UTC()
	}
	m.ended = ended
	w.left--
	if w.left > 0 {
		r.reportExit(m)
		return
	}
	result := w.result()
	result.Workers = w.workers()
	result.StartedAt, result.Message = w.started, events.Clip(w.masker.String(result.Message))
	r.ledger.End(w.id, result)
	r.trace.LogAttrs(context.Background(), slog.LevelDebug, "work has ended",
		slog.String("dispatch", string(w.id)), slog.String("status", string(result.Status)), slog.String("message", result.Message))
	delete(r.runs, w.id)
	for i := range w.members {
		if m := &w.members[i]; !m.Call {
			delete(r.processes, r.mark(m))
			// Until the result is stored, the keeper and the files are what a later daemon would learn it from.
			r.daemon.AfterCommit(func() {
				r.supervisor.Forget(r.mark(m))
				r.trees.Release(r.mark(m))
				go scratchOf(m).remove()
			})
		}
	}
}

// result is the first failure among the members, or else their success, with the first output that any gave.
func (w *run) result() *hostproto.WorkEnded {
	if len(w.members) == 1 {
		return w.members[0].ended
	}
	result := *w.members[0].ended
	if at := slices.IndexFunc(w.members, func(m member) bool { return m.ended.Status != events.Succeeded }); at >= 0 {
		result = *w.members[at].ended
		result.Message = w.members[at].name() + ": " + result.Message
	}
	result.Cost = w.cost()
	for _, m := range w.members {
		result.FinishedAt = timing.Later(result.FinishedAt, m.ended.FinishedAt)
		result.Files = cmp.Or(result.Files, m.ended.Files)
		if result.Output == "" && result.Status == events.Succeeded {
			result.Output = m.ended.Output
		}
		// A result names one worktree, so it is one that was kept. The output names them all.
		if tree := m.ended.Worktree; tree != nil && (result.Worktree == nil || result.Worktree.Path == "" && tree.Path != "") {
			result.Worktree = tree
		}
	}
	return &result
}

// cost is the members' sum, or the first that is no number, which the server reports.
func (w *run) cost() (total events.JSON) {
	var sum float64
	for _, m := range w.members {
		if m.ended.Cost == "" {
			continue
		}
		cost, err := strconv.ParseFloat(string(m.ended.Cost), 64)
		if sum+cost < sum || math.IsInf(sum+cost, 0) || err != nil {
			return m.ended.Cost
		}
		sum += cost
		total = events.JSON(strconv.FormatFloat(sum, 'f', -1, 64))
	}
	return total
}

// outputOf is a step's result, masked.
func (w *run) outputOf(text []byte, mostBytes int) (events.JSON, error) {
	if w.secretsLost && len(text) > 0 {
		return "", errSecretsLost
	}
	output, err := events.JSON(text).Canonical(mostBytes)
	if err != nil {
		return "", err
	}
	if masked := events.JSON(w.masker.JSON([]byte(output))); masked != output {
		output, err = masked.Canonical(mostBytes)
	}
	if err != nil {
		return "", err
	}
	return output, nil
}
