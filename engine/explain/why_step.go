package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// stepIndex finds a copied run's steps, of which there may be tens of thousands.
type stepIndex map[events.StepID]*projections.Step

func indexSteps(run *projections.Run) stepIndex {
	steps := make(stepIndex, len(run.Steps))
	for _, step := range run.Steps {
		steps[step.ID] = step
	}
	return steps
}

// aboutItem reports whether an event concerns one item of a for_each.
func (steps stepIndex) aboutItem(event events.Event) bool {
	e, ofStep := event.(interface{ StepID() events.StepID })
	return ofStep && steps.isItem(steps[e.StepID()])
}

func (steps stepIndex) isItem(step *projections.Step) bool {
	return step != nil && step.Parent != "" && steps[step.Parent].ForEach != ""
}

// whyItRuns gives the parts of a step's definition that let it begin.
func whyItRuns(step *projections.Step) (details []string) {
	if step.Parent != "" {
		return nil
	}
	switch step.When {
	case events.WhenAlways:
		details = append(details, "It runs whatever became of the steps before it (when: always).")
	case events.WhenFailure:
		details = append(details, "It runs because a step before it failed or was stopped (when: failure).")
	}
	if step.If != "" {
		details = append(details, say("Its condition is true: %s", step.If))
	}
	if step.SameHostAs != "" {
		details = append(details, say("It runs on the host of step %s", step.SameHostAs))
	}
	if step.MaxParallel > 0 {
		details = append(details, say("It runs %d at a time", step.MaxParallel))
	}
	return details
}

// afterStep says what a step's end means for its attempts and its run.
func afterStep(run *projections.Run, step *projections.Step) (details []string) {
	if step.CarriedFrom != "" && step.Review != nil {
		details = append(details, say("It was approved%s at %s%s", by(step.Review.By), words.Clock(step.Review.At), after(": ", step.Review.Comment)))
	}
	if step.CarriedFrom != "" && step.Files != nil {
		details = append(details, say("It keeps %s", filesOf(step.Files)))
	}
	if step.Status == events.Failed && step.MaxAttempts > 1 && !step.Expanded {
		why := cmp.Or(finalFailure(step, step.NoRetryExitCodes, step.RetryLost), attemptsUsed(step.Attempt, step.MaxAttempts))
		if why == "" && step.Unplaced() {
			why = "only an attempt that reached a host is"
		}
		details = append(details, say("It was not tried again: %s", cmp.Or(why, "its run was being stopped, or a step that ends so never is")))
	}
	if step.Status != events.Succeeded && step.Reason != events.Condition && step.Excused() && step.Parent == "" && len(run.Steps) > 1 {
		details = append(details, "The run goes on without it, as it is optional or a crew's.")
	}
	return details
}

// finalFailure says why a retry policy excludes the way that a step ended, if it does.
func finalFailure(step *projections.Step, noRetryExitCodes []int, retryLost bool) string {
	switch {
	case step.ExitCode != nil && slices.Contains(noRetryExitCodes, *step.ExitCode):
		return fmt.Sprintf("exit code %d is in no_retry_exit_codes", *step.ExitCode)
	case step.Reason == events.HostLost && !retryLost:
		return "its work may still be going, and retry_lost is off"
	}
	return ""
}

func attemptsUsed(attempt, most int) string {
	if attempt < most {
		return ""
	}
	return fmt.Sprintf("all %d attempts were used", most)
}

// mostItemsNamed bounds the items that a story tells of one by one, for each step.
const mostItemsNamed = 5

// sumUpItems counts how a step's items stand, and names the first that failed, wait or were retried.
func sumUpItems(run *projections.Run, parent events.StepID) []string {
	standings := []string{"succeeded", "succeeded after a retry", "carried over", "failed", "stopped", "skipped", "under way", "waiting", "yet to begin"}
	counts, total := map[string]int{}, 0
	var troubled, retried []string
	for _, item := range run.Steps {
		if item.Parent != parent {
			continue
		}
		standing := standingOf(item)
		counts[standing]++
		total++
		name := func() string { return fmt.Sprintf("Item %s (%.80s)", item.ID, cmp.Or(item.Item, "null")) }
		switch {
		case len(troubled) < mostItemsNamed && item.Wait != nil:
			troubled = append(troubled, say("%s %s", name(), waiting(*item.Wait)))
		case len(troubled) < mostItemsNamed && item.Status == events.Failed && item.Reason != events.Cancelled && item.Reason != events.RunEnded:
			troubled = append(troubled, say("%s %s", name(), endOfItem(item)))
		case len(retried) < mostItemsNamed && item.Status == events.Succeeded && len(item.Earlier) > 0:
			last := item.Earlier[len(item.Earlier)-1]
			retried = append(retried, say("%s %s; the one before %s", name(), endOfItem(item), ended(last.Ending)))
		}
	}
	if total == 0 {
		return nil
	}
	var parts []string
	for _, standing := range standings {
		if n := counts[standing]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", standing))
		}
	}
	named := slices.Concat(troubled, retried)
	return append([]string{say("Step %s has %s: %s", parent, words.Count(total, "item"), list(parts))}, named[:min(len(named), mostItemsNamed)]...)
}

func standingOf(item *projections.Step) string {
	switch {
	case item.CarriedFrom != "":
		return "carried over"
	case item.Status == events.Succeeded && item.Attempt > 1:
		return "succeeded after a retry"
	case item.Phase == events.PhaseDone:
		return item.Word()
	case item.OnHost():
		return "under way"
	case item.Wait != nil:
		return "waiting"
	}
	return "yet to begin"
}

func endOfItem(item *projections.Step) string {
	text := string(item.Status) + after(" on ", item.Host)
	if item.Attempt > 1 {
		text += fmt.Sprintf(" in attempt %d", item.Attempt)
	}
	return text + because(item.Reason, item.Message)
}

func worktreeOf(tree *events.Worktree) (details []string) {
	if tree == nil {
		return nil
	}
	details = append(details, say("It worked on branch %s of %s, from commit %.12s%s", tree.Branch, tree.Repo, tree.Commit, after(" to ", fmt.Sprintf("%.12s", tree.Head))))
	if tree.Path != "" {
		details = append(details, say("Its tree is kept in %s%s%s", tree.Path, at(" until ", tree.KeptUntil), after(": ", tree.KeptBecause)))
	}
	return details
}
