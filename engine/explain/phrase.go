package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// span says how long something took, to a precision that suits its size.
func span(d time.Duration) string {
	if d.Abs() < 10*time.Second {
		return d.Round(time.Millisecond).String()
	}
	if days := d.Hours() / 24; days >= 3 {
		return fmt.Sprintf("%.0f days", days)
	}
	text := strings.Replace(d.Truncate(time.Second).String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}

// list names the first few and counts the rest.
func list[S ~string](names []S) string {
	const most = 8
	var texts []string
	for _, name := range names[:min(len(names), most)] {
		texts = append(texts, string(name))
	}
	if len(names) > most {
		texts = append(texts, fmt.Sprintf("%d more", len(names)-most))
	}
	if last := len(texts) - 1; last > 0 {
		return strings.Join(texts[:last], ", ") + " and " + texts[last]
	}
	return strings.Join(texts, "")
}

// after is lead and text together, or nothing if there is no text.
func after[S ~string](lead string, text S) string {
	if text == "" {
		return ""
	}
	return lead + string(text)
}

func by(actor events.Actor) string { return after(" by ", actor) }

func at(lead string, t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return lead + words.Clock(t)
}

// say makes a sentence. Each format starts with a word of its own, so that no name has its case changed.
func say(format string, args ...any) string {
	text := strings.TrimRight(fmt.Sprintf(format, args...), ". \r\n")
	if strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

// because gives a reason with the message that spells it out.
func because[R ~string](reason R, message string) string {
	if r := events.Reason(reason); r == events.SkipOverlap || r == events.SkipQueueFull {
		message = strings.Replace(message, " is still going", " was still going", 1)
	}
	if message == "" {
		message = outcomes[events.Outcome(reason)]
	}
	if reason != "" {
		return " (" + string(reason) + ")" + after(": ", message)
	}
	return after(": ", message)
}

func ended(ending events.Ending) string {
	if ending.Status == events.Skipped {
		return "was skipped" + because(ending.Reason, ending.Message)
	}
	return verb(ending) + because(ending.Reason, ending.Message)
}

// verb does not call work failed that was only stopped.
func verb(ending events.Ending) string {
	if ending.WasStopped() {
		return "was stopped"
	}
	return string(ending.Status)
}

func theStep(id events.StepID) string {
	if id == events.MainStep {
		return "The work"
	}
	return "Step " + string(id)
}

var queuedFor = map[events.Reason]string{events.WaitOverlap: "for an earlier run of its schedule to end", events.WaitLock: "for its locks"}

func creation(e *events.RunCreated) string {
	switch {
	case e.Cause == events.CausePing:
		return "A ping began the run"
	case e.Target.Kind == events.TargetPing:
		return "The grace of the ping due at " + words.Clock(e.DueAt) + " ran out"
	}
	return causeOf(e) + ", to run " + e.Target.String() + after(" at version ", fmt.Sprintf("%.12s", e.Version)) + after("; it waits ", queuedFor[e.Queued])
}

func causeOf(e *events.RunCreated) string {
	switch e.Cause {
	case events.CauseWebhook, events.CauseNATS, events.CauseAfter:
		return "Started by " + theEvent(e.Event)
	case events.CauseSchedule:
		return "Fired for " + words.Clock(e.DueAt)
	case events.CauseRetry:
		return fmt.Sprintf("Attempt %d began", e.Attempt)
	case events.CauseRerun:
		if e.FailedOnly {
			return fmt.Sprintf("What failed in run %s was run again%s for %s", e.RerunOf, by(e.By), words.Clock(e.DueAt))
		}
		return "Run again" + by(e.By) + after(", as a rerun of ", e.RerunOf) + " for " + words.Clock(e.DueAt)
	case events.CauseBackfill:
		return "Backfilled" + by(e.By) + " for " + words.Clock(e.DueAt)
	case events.CauseCard:
		return "Started by card " + string(e.Card)
	case events.CauseEndpoint:
		return "Called over HTTP" + by(e.By)
	case events.CauseAlert:
		return "Started to deliver an alert"
	case events.CauseLaunch:
		return "Started to launch a sandbox"
	}
	return "Started by hand" + by(e.By)
}

var droppedFor = map[events.Reason]string{
	events.WasPaused: "the schedule was paused", events.WasEdited: "the schedule was edited",
	events.ManualSuccess: "a run by hand succeeded", events.Replaced: "a newer run replaced it",
}

// endsAtOnce is for the record of a reason that no step waits for. The step's end follows it.
func endsAtOnce(w events.Wait) bool {
	return w.Reason != events.WaitApproval && w.RetryAt.IsZero() && !w.GiveUpAt.IsZero()
}

// waiting goes after the name of a step.
func waiting(w events.Wait) string {
	switch {
	case w.Reason == events.WaitApproval:
		return strings.Replace(w.Message, "waits", "waits"+at(" until ", w.GiveUpAt), 1)
	case w.Reason == events.WaitRetry:
		return "waits until " + words.Clock(w.RetryAt) + " to be tried again, as " + w.Message
	case endsAtOnce(w):
		return "has no host" + because(w.Reason, w.Message)
	}
	return "waits" + because(w.Reason, w.Message) + at("; it gives up at ", w.GiveUpAt)
}

func expansion(e *events.StepExpanded) string {
	if len(e.Hosts) > 0 {
		return fmt.Sprintf("is to run on each of %s: %s", words.Count(len(e.Hosts), "host"), list(e.Hosts))
	}
	items, _ := e.Items.Items() // The leader has checked the list.
	if len(items) == 0 {
		return "has an empty list, and nothing to run"
	}
	return "is to run for " + words.Count(len(items), "item")
}

func filesOf(files *events.Files) string {
	return fmt.Sprintf("%s (%s)", words.Count(files.Count, "file"), words.Count(int(files.Bytes), "byte"))
}

func resultOf(r events.Result) (text string) {
	if !r.StartedAt.IsZero() && !r.FinishedAt.IsZero() {
		text = " after " + span(r.FinishedAt.Sub(r.StartedAt))
	}
	switch {
	case r.Signal != "":
		text += " on signal " + r.Signal
	case r.ExitCode != nil:
		text += fmt.Sprintf(" with exit code %d", *r.ExitCode)
	case r.HTTPStatus != 0:
		text += fmt.Sprintf(" with HTTP status %d", r.HTTPStatus)
	}
	if r.Files != nil {
		text += ", leaving " + filesOf(r.Files)
	}
	return text + after(", as ", r.Outcome)
}

var refusals = map[events.Refusal]string{
	events.RefusedCap: "it had no room", events.RefusedLate: "the dispatch came too late",
	events.RefusedUnable: "it could no longer do it", events.RefusedStopped: "it was stopping",
}

func occurrences(n int, noun string, from, to time.Time) string {
	if n == 1 {
		return fmt.Sprintf("The %s due at %s was", noun, words.Clock(from))
	}
	return fmt.Sprintf("The %d %ss from %s to %s were", n, noun, words.Clock(from), words.Clock(to))
}

var outcomes = map[events.Outcome]string{
	events.OutcomeSkippedBusy: "a worker of that profile was still running", events.OutcomeRefusedCap: "all of its workers were busy",
	events.OutcomeRefusedCron: "the cron is not valid", events.OutcomeRefusedDir: "the host does not offer that directory",
	events.OutcomeRefusedProfile: "the host has no such profile", events.OutcomeRefusedDisabled: "the schedule was switched off",
}
