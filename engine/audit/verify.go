package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// FormatHead writes a head as Verify takes it back.
func FormatHead(head events.Head) string { return fmt.Sprintf("%d:%s", head.Seq, head.Hash) }

// parseHead gives no Seq for a bare hash.
func parseHead(text string) (head events.Head, err error) {
	text = strings.TrimSpace(text)
	seq, hash, numbered := strings.Cut(text, ":")
	if !numbered {
		seq, hash = "0", text
	}
	head.Seq, err = strconv.ParseUint(seq, 10, 64)
	if err != nil || head.Hash.UnmarshalText([]byte(hash)) != nil {
		return head, events.Problemf(events.Invalid, "head", "%.90q is not a head", text).Try("give what an earlier verify printed: SEQ:HASH, or the 64 digits of the hash")
	}
	return head, nil
}

// Verify checks the hash chain and every promise in the journal. What is wrong with
// the journal is in the answer; an error means that the check could not be made.
func (a *Auditor) Verify(ctx context.Context, q wire.VerifyQuery) (v wire.Verification, err error) {
	var earlier events.Head
	if q.Head != "" {
		earlier, err = parseHead(q.Head)
		if err != nil {
			return v, err
		}
	}
	if err := replays.Acquire(ctx, 1); err != nil {
		return v, err
	}
	defer replays.Release(1)
	end, err := a.head(ctx)
	if err != nil {
		return v, err
	}
	state, base, err := history.Start(ctx, a.journal)
	if err != nil {
		return v, fmt.Errorf("read the snapshot that the journal starts from: %w", err)
	}
	if earlier.Seq != 0 && earlier.Seq < base.Seq {
		return v, events.Problemf(events.Invalid, "head", "commit %d has been trimmed, and the journal now starts at %d", earlier.Seq, base.Seq).
			Try("give a later head, or check this one against an older export or backup")
	}
	var broken []wire.Violation
	breaks := func(seq uint64, format string, args ...any) {
		broken = append(broken, wire.Violation{Commit: seq, Rule: check.Chain, Message: fmt.Sprintf(format, args...)})
	}
	reach := func(head events.Head) {
		v.Head = head
		if q.Head != "" && head.Hash == earlier.Hash && cmp.Or(earlier.Seq, head.Seq) == head.Seq {
			v.Held = head.Seq
		}
	}
	checker := check.From(state)
	v.Base, v.At = base.Seq, state.Position.At
	reach(base)
	for commit, err := range a.decoded(ctx, base) {
		if damage, damaged := errors.AsType[*journal.DamageError](err); damaged {
			breaks(damage.Seq, "%s", damage.Problem)
			break
		}
		if err != nil {
			return v, err
		}
		checker.Commit(commit.Seq, commit.At, commit.Events)
		v.At = commit.At
		reach(commit.Head)
		a.report(commit.Seq, end.Seq)
		if commit.Seq == end.Seq && commit.Hash != end.Hash {
			breaks(end.Seq, "its hash is not the one given for the journal's head")
		}
		if a.server != nil && commit.Seq >= end.Seq {
			break
		}
	}
	switch {
	case q.Head == "" || v.Held != 0 || broken != nil:
	case earlier.Seq > v.Head.Seq:
		breaks(v.Head.Seq+1, "it is missing; the journal once reached commit %d", earlier.Seq)
	case earlier.Seq != 0:
		breaks(earlier.Seq, "its hash is not the one recorded earlier, so it or a commit before it has been rewritten")
	default:
		breaks(base.Seq+1, "no commit from here on has the hash recorded earlier, so the journal has been rewritten, cut short or trimmed past it")
	}
	v.Findings = checker.Findings()
	v.Violations = append(v.Violations, broken...)
	slices.SortStableFunc(v.Violations, func(a, b wire.Violation) int { return cmp.Compare(a.Commit, b.Commit) })
	v.OK = len(v.Violations) == 0
	return v, nil
}
