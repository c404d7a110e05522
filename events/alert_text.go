package events

import (
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/internal/words"
)

// Headline is the alert on one line.
func (a *Alert) Headline(project ProjectName) string {
	line := fmt.Sprintf("[%s] %s: %s", project, a.Kind, Printable(a.Message))
	if !a.Since.IsZero() {
		line += " (standing since " + words.Clock(a.Since) + ")"
	}
	return line
}

// Facts says on one line which work the alert is about. It is empty if it is about none.
func (a *Alert) Facts() string {
	var due, took string
	if !a.DueAt.IsZero() {
		due = words.Clock(a.DueAt)
	}
	if a.DurationMs > 0 {
		took = words.Duration(time.Duration(a.DurationMs) * time.Millisecond)
	}
	var facts []string
	for _, fact := range [][2]string{{"schedule", string(a.Schedule)}, {"step", string(a.Step)}, {"host", string(a.Host)}, {"run", string(a.Run)}, {"due", due}, {"ran for", took}} {
		if fact[1] != "" {
			facts = append(facts, fact[0]+" "+Printable(fact[1]))
		}
	}
	return strings.Join(facts, ", ")
}

// Omitted has a line for each kind of which the notice spells out only some.
func (b NoticeBody) Omitted() (lines []string) {
	for _, group := range b.Alerts {
		omitted := group.Count
		for i := range b.Details {
			if b.Details[i].Kind == group.Kind && !b.Details[i].Resolved {
				omitted--
			}
		}
		if omitted > 0 {
			lines = append(lines, fmt.Sprintf("[%s] %s: %d earlier, not shown", b.Project, group.Kind, omitted))
		}
	}
	return lines
}

// FullText is Text with each alert's facts, link and output indented below it.
func (b NoticeBody) FullText() string {
	if len(b.Details) == 0 {
		return b.Text
	}
	lines := b.Omitted()
	for _, alert := range b.Details {
		lines = append(lines, alert.Headline(b.Project))
		for _, line := range []string{alert.Facts(), alert.Link} {
			if line != "" {
				lines = append(lines, "  "+line)
			}
		}
		for _, line := range alert.Log {
			lines = append(lines, "  | "+line)
		}
	}
	return strings.Join(lines, "\n")
}
