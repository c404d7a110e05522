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

func short(version events.Digest) string { return string(version[:min(len(version), 12)]) }

// say makes a sentence. Each format starts with a word of its own, so that no name has its case changed.
func say(format string, args ...any) string {
	return strings.TrimRight(fmt.Sprintf(format, args...), ". \r\n") + "."
}

// because gives a reason with the message that spells it out.
func because(reason events.Reason, message string) string {
	if reason == events.SkipOverlap || reason == events.SkipQueueFull {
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
	verb := string(ending.Status)
	if ending.Status == events.Skipped {
		verb = "was skipped"
	}
	return verb + because(ending.Reason, ending.Message)
}

func theStep(id events.StepID) string {
	if id == events.MainStep {
		return "The work"
	}
	return "Step " + string(id)
}
