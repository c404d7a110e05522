package audit

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// seqOf is the last commit that counts at a time or a sequence. With neither, it is the journal's end.
func (a *Auditor) seqOf(ctx context.Context, at time.Time, seq uint64) (uint64, error) {
	head, err := a.head(ctx)
	if err != nil {
		return 0, err
	}
	base, err := a.base(ctx)
	switch end := cmp.Or(head.Seq, math.MaxUint64); {
	case err != nil:
		return 0, err
	case seq != 0 && !at.IsZero():
		return 0, events.Problemf(events.Invalid, "seq", "a moment is a time or a commit, not both").Try("leave one out")
	case seq > end:
		return 0, events.Problemf(events.Invalid, "seq", "there is no commit %d", seq).Try("give one up to %d", end)
	case at.IsZero():
		seq = cmp.Or(seq, end)
	case a.server != nil || a.archived != nil:
		seq, err = a.seqAt(ctx, at)
	default:
		seq, err = a.scanFor(ctx, base, at)
	}
	if err == nil && seq < base.Head.Seq {
		err = events.Problemf(events.Invalid, "", "the journal has been trimmed, and starts at commit %d, made at %s", base.Head.Seq, words.Clock(base.At)).
			Try("ask about a later moment, or read an older export or backup with --file")
	}
	return seq, err
}

// scanFor reads to the end, because a clock that was set back brings earlier times again.
func (a *Auditor) scanFor(ctx context.Context, base journal.SnapshotHeader, at time.Time) (found uint64, err error) {
	seq := base.Head.Seq
	if !base.At.After(at) {
		found = seq
	}
	for raw, err := range a.journal.Messages(ctx, seq) {
		if err != nil {
			return 0, err
		}
		seq++
		if !headerOf(raw).At.After(at) {
			found = seq
		}
	}
	return found, nil
}

// startFor returns the latest state that is to hand from at or before a commit.
func (a *Auditor) startFor(ctx context.Context, seq uint64) (*projections.State, events.Head, error) {
	if a.archived != nil && seq <= a.horizon {
		return a.archive.StateBefore(ctx, seq)
	}
	if a.server != nil {
		for _, path := range a.snapshots.Paths() {
			if state, head := a.fromSnapshot(ctx, path, seq); state != nil {
				return state, head, nil
			}
		}
		return history.Start(ctx, a.live)
	}
	return history.Start(ctx, a.journal)
}

// fromSnapshot returns nil for a snapshot that will not do, whatever the reason: the journal always will.
func (a *Auditor) fromSnapshot(ctx context.Context, path string, seq uint64) (state *projections.State, head events.Head) {
	if snapshot, err := journal.OpenSnapshotFile(path); err == nil {
		defer snapshot.Close()
		head = snapshot.Head
		if head.Seq <= seq && a.live.Holds(ctx, head) == nil {
			state, _ = projections.LoadWithout(snapshot, a.dropper)
		}
	}
	return state, head
}

// hasSnapshotBetween reports whether a replay can skip some of the way from one commit to a later one.
func (a *Auditor) hasSnapshotBetween(from, to uint64) bool {
	if a.archived != nil { // It has a snapshot near each.
		return true
	}
	return a.server != nil && slices.ContainsFunc(a.snapshots.Paths(), func(path string) bool {
		snapshot, err := journal.OpenSnapshotFile(path)
		if err != nil {
			return false
		}
		defer snapshot.Close()
		return from+1 < snapshot.Head.Seq && snapshot.Head.Seq <= to
	})
}

// replay folds the journal into a state of its own, and shows that to look at each of the commits, which must not descend.
// That state lacks the text of scripts and cards, which can be most of its size, apart from the one that dropper keeps.
func (a *Auditor) replay(ctx context.Context, look func(*projections.State), stops ...uint64) error {
	if len(stops) > 1 && a.hasSnapshotBetween(stops[0], stops[1]) {
		return cmp.Or(a.replay(ctx, look, stops[0]), a.replay(ctx, look, stops[1:]...))
	}
	if err := replays.Acquire(ctx, 1); err != nil {
		return err
	}
	defer replays.Release(1)
	state, from, err := a.startFor(ctx, stops[0])
	if err != nil {
		return err
	}
	for _, p := range state.Projects {
		for _, script := range p.Scripts {
			a.dropper.DropScript(script)
		}
		for _, card := range p.Cards {
			a.dropper.DropCard(card)
		}
	}
	last := stops[len(stops)-1]
	// done shows the state at each stop before a commit, and reports whether none is left.
	done := func(next uint64) bool {
		for ; len(stops) > 0 && stops[0] < next; stops = stops[1:] {
			look(state)
		}
		return len(stops) == 0
	}
	if done(from.Seq + 1) {
		return nil
	}
	for commit, err := range a.decoded(ctx, from) {
		if err != nil || done(commit.Seq) {
			return err
		}
		if _, err := history.Fold(state, commit); err != nil || done(commit.Seq+1) {
			return err
		}
		a.dropText(state, commit)
		a.report(commit.Seq-from.Seq, last-from.Seq)
	}
	for range stops {
		look(state)
	}
	return nil
}

var spaces = sync.OnceValue(func() string { return strings.Repeat(" ", events.MaxScriptBytes) })

// textDropper drops the text of all cards, and of all scripts but one.
type textDropper struct{ kept events.SourceName }

func (textDropper) DropCard(card *projections.Card) { card.Body = "" }

// DropScript keeps a script's length, on which it depends which plans a project keeps.
func (d textDropper) DropScript(script *projections.Script) {
	if script.Name != d.kept && len(script.Source) <= len(spaces()) {
		script.Source = spaces()[:len(script.Source)]
	}
}

// dropText takes the text from the scripts and cards that a commit saved.
func (a *Auditor) dropText(state *projections.State, commit history.Commit) {
	for _, event := range commit.Events {
		switch e := event.(type) {
		case *events.ScriptSaved:
			if p := state.Projects[e.Project]; p != nil && p.Scripts[e.Name] != nil {
				a.dropper.DropScript(p.Scripts[e.Name])
			}
		case *events.CardAdded:
			if p := state.Projects[e.Project]; p != nil && p.Cards[e.Card] != nil {
				a.dropper.DropCard(p.Cards[e.Card])
			}
		}
	}
}

// Replay shows a project as it stood.
func (a *Auditor) Replay(ctx context.Context, project events.ProjectName, q wire.ReplayQuery) (then wire.Replay, err error) {
	seq, err := a.seqOf(ctx, q.At, q.Seq)
	if err != nil {
		return then, err
	}
	var missing error
	err = a.replay(ctx, func(s *projections.State) {
		then = portray(s, project, q)
		if s.Projects[project] == nil && project != events.DefaultProject {
			missing = events.Problemf(events.NotFound, "", "there was no project %.100q at that moment", project).Try("check its name, or ask about a later one")
		}
	}, seq)
	return then, cmp.Or(err, missing)
}

func momentOf(s *projections.State) wire.Moment {
	return wire.Moment{Seq: s.Position.Seq, At: s.Position.At}
}

// schedulesOf yields the schedules whose names have the prefix.
func schedulesOf(p *projections.Project, prefix string) iter.Seq[*projections.Schedule] {
	return func(yield func(*projections.Schedule) bool) {
		if exact := p.Schedule(events.ScheduleName(prefix)); exact != nil && !yield(exact) {
			return
		}
		for s := range p.Schedules(events.ScheduleName(prefix)) {
			if !strings.HasPrefix(string(s.Name), prefix) || !yield(s) {
				return
			}
		}
	}
}

func portray(s *projections.State, project events.ProjectName, q wire.ReplayQuery) wire.Replay {
	then := wire.Replay{
		Moment: momentOf(s), Leader: s.Leader, Hold: s.Hold,
		Schedules: []wire.Schedule{}, Hosts: []wire.PastHost{}, Runs: []wire.Run{}, Cards: []wire.Card{}, Eligibility: []wire.Placement{},
	}
	p := s.Projects[project]
	if p == nil {
		return then
	}
	limit, surveyed := explain.ListLimit(q.Limit), map[projections.Demand]bool{}
	survey := func(d projections.Demand) {
		if !surveyed[d] && len(surveyed) < limit {
			surveyed[d], then.Eligibility = true, append(then.Eligibility, explain.Placement(s.Survey(d), cmp.Or(q.At, s.Position.At)))
		}
	}
	then.Paused, then.Definitions = p.Paused, definitionsOf(p, limit)
	for schedule := range schedulesOf(p, q.Prefix) {
		then.SchedulesTotal++
		if then.SchedulesTotal <= limit {
			then.Schedules = append(then.Schedules, view.Schedule(p.ID, schedule))
			demands, _ := explain.Demands(p, schedule.Target, &schedule.Policy.Execution) // A target that was gone asked nothing of hosts.
			for _, demand := range demands {
				survey(demand)
			}
		}
	}
	for run := range p.Runs(projections.RunCursor{}) {
		if !strings.HasPrefix(string(run.Schedule), q.Prefix) {
			continue
		}
		then.RunsTotal++
		if then.RunsTotal <= limit {
			then.Runs = append(then.Runs, pastRun(run))
			for _, step := range run.Steps {
				if step.Wait != nil && step.Approval == nil {
					survey(step.Demand())
				}
			}
		}
	}
	then.CardsTotal, then.OverBudget = p.Board.Len(), wire.OrZero(p.Exhausted).Message
	for card := range p.Board.Before(0) {
		if len(then.Cards) == limit {
			break
		}
		then.Cards = append(then.Cards, pastCard(card))
	}
	for _, h := range s.Fleet {
		if h.Serves(project) {
			then.Hosts = append(then.Hosts, pastHost(h, project))
		}
	}
	return then
}

// pastRun lists at least the steps under way of a run that is too large for a list to have them all.
func pastRun(run *projections.Run) wire.Run {
	row := view.RunRow(run)
	if row.Steps != nil {
		return row
	}
	const most = 20
	var open []*projections.Step
	for _, step := range run.Steps {
		if step.Parent == "" && view.StepStatus(step) == events.Running && len(open) < most {
			open = append(open, step)
		}
	}
	row.Steps = view.Steps(run, open)
	return row
}

// pastCard leaves out the large parts, which the card itself still has.
func pastCard(card *projections.Card) wire.Card {
	brief := *card
	brief.Body, brief.Attempts = "", nil
	return view.Card(&brief)
}

// offerTo is what a host offers one project. It names no other.
func offerTo(h *projections.Host, project events.ProjectName) events.Offer {
	allowed := func(all []events.ProfileOffer) (kept []events.ProfileOffer) {
		for _, profile := range all {
			if profile.Allows(project) {
				profile.Projects = nil
				kept = append(kept, profile)
			}
		}
		return kept
	}
	offer := wire.OrZero(h.Offer)
	offer.Projects, offer.Profiles, offer.Crews = nil, allowed(offer.Profiles), allowed(offer.Crews)
	return offer
}

func pastHost(h *projections.Host, project events.ProjectName) wire.PastHost {
	offer := offerTo(h, project)
	past := wire.PastHost{ID: h.ID, Online: h.Online, Sentence: h.Absence(), Used: h.Used, MaxWorkers: offer.MaxWorkers}
	for _, profile := range slices.Concat(offer.Profiles, offer.Crews) {
		past.Profiles = append(past.Profiles, profile.Name)
	}
	for _, schedule := range h.LiveSchedules() {
		past.Schedules = append(past.Schedules, schedule.Spec)
	}
	return past
}
