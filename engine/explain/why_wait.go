package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// nameReleaser finds the run whose end let this one go on, among the events just before in the same commit.
func (t *inquiry) nameReleaser(line *wire.StoryLine, entry events.Entry, run *projections.Run, locks []events.LockName) {
	commit, err := t.view.History.Journal().Commit(t.ctx, entry.Commit)
	if err != nil {
		if !errors.Is(err, journal.ErrTrimmed) {
			t.fail(err)
		}
		return
	}
	shares := func(held []events.LockName) bool {
		return slices.ContainsFunc(held, func(name events.LockName) bool { return slices.Contains(locks, name) })
	}
	for _, raw := range slices.Backward(commit.Lines[max(0, entry.Index-20):entry.Index]) {
		event, _ := events.Decode(raw) // What cannot be read names no run.
		var other *projections.Run
		var held []events.LockName
		switch e := event.(type) {
		case *events.RunFinished:
			other = t.run(e.Run)
			if other != nil {
				held = other.Locks
			}
		case *events.StepFinished:
			other = t.run(e.Run)
			if other != nil && other.Step(e.Step) != nil {
				held = other.Step(e.Step).Locks
			}
		}
		if other != nil && (shares(held) || other.ID != run.ID && other.Status != events.Running && other.Schedule != "" && other.Schedule == run.Schedule) {
			line.Run, line.Details = other.ID, []string{say("It had waited for run %s of %s", other.ID, workOfRun(other))}
			return
		}
	}
}

func (t *inquiry) tellLiveWaits(id events.RunID) {
	t.look(func(s *projections.State, p *projections.Project) {
		run := s.Runs[id]
		if run == nil {
			return
		}
		if owner := run.Owner(); run.Queued == events.WaitOverlap && owner != nil && owner.Active() != nil {
			t.atPresent("It is behind run %s, in a queue of %d", owner.Active().ID, owner.Queued().Len())
			if owner.Policy.OnOverlap == events.OverlapParallel {
				t.atPresent("A large backfill is let in gradually, even under on_overlap parallel")
			}
		}
		if run.Queued == events.WaitLock {
			t.tellLock(p, projections.Claimant{Run: run})
		}
		// A step's items all ask the same of a host.
		told := map[events.StepID]bool{}
		for _, step := range run.Steps {
			switch rule := projections.RuleFor(step.WaitsFor()); {
			case len(t.story.Now) >= events.MaxListedHosts:
				return
			case step.IsItem() && (rule == nil || told[step.Parent]):
			case step.WaitsFor() == events.WaitApproval:
				t.atPresent("To answer step %s, run %s", step.ID, step.ApprovalRemedy())
			case step.WaitsFor() == events.WaitLock:
				t.tellLock(p, projections.Claimant{Run: run, Step: step})
			case step.WaitsFor() == events.WaitConcurrency:
				t.atPresent("The project has %s at work, and a concurrency of %d", words.Count(p.Working, "run"), p.Settings.Autonomy.Concurrency)
			case rule != nil:
				told[step.Parent] = true
				survey := s.Survey(step.Demand())
				t.atPresent("%s has no host: %s. To move it on, %s", theStep(step.ID), survey.Summary(t.now), projections.Remedy(rule.Reason, survey.Explain(t.now, 1).Hosts))
			}
		}
	})
}

func (t *inquiry) tellLock(p *projections.Project, claimant projections.Claimant) {
	name, taken := p.LockInTheWay(claimant)
	if !taken {
		return
	}
	names := func(line *projections.Queue[projections.Claimant], before projections.Order) (names []string) {
		for c := range line.After(0) {
			if c.Order() >= before || len(names) == 100 {
				break
			}
			names = append(names, fmt.Sprintf("run %s of %s", c.Run.ID, workOfRun(c.Run)))
		}
		return names
	}
	lock := p.Lock(name)
	t.atPresent("Lock %s is held by %s%s", name, cmp.Or(list(names(&lock.Holders, 1<<63)), "nothing"), after("; ahead in its queue: ", list(names(&lock.Waiters, claimant.Order()))))
}
