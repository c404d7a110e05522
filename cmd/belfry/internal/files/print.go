package files

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
)

var actionMarks = map[Action]string{Create: "+", Update: "~", Rename: "~", Publish: "^", Resume: ">", Delete: "-"}

// Text is the plan for people. Unless full is set, it only counts the new items past the first hundred;
// what it would change or delete is always shown.
func (p *Plan) Text(full bool) string {
	const maxCreates = 100
	var out text
	counts, noHost := map[Action]int{}, map[string]int{}
	for _, change := range p.Changes {
		counts[change.Action]++
		if full || change.Action != Create || counts[Create] <= maxCreates {
			change.describe(&out, p.now)
		} else if change.NoHost != "" {
			noHost[change.NoHost]++
		}
	}
	if hidden := counts[Create] - maxCreates; hidden > 0 && !full {
		out.line("+ %d more, which --dry-run lists", hidden)
		for _, why := range slices.Sorted(maps.Keys(noHost)) {
			out.line("    no host can run %d of them now: %s", noHost[why], why)
		}
	}
	for _, key := range p.Stale {
		out.line("%s keeps running its published copy, which differs from the drafts; --publish replaces it", key)
	}
	for _, paused := range p.Paused {
		out.line("schedule %s stays paused (%s, at %s); --resume lifts the pause", paused.Name, cmp.Or(paused.Message, "by "+string(paused.By)), words.Clock(paused.At))
	}
	if n := len(p.ServerOnly); n == 1 {
		out.line("%s has no file, and stays; --prune deletes it", p.ServerOnly[0])
	} else if n > 1 {
		out.line("%s and %d more have no file, and stay; --prune deletes them", p.ServerOnly[0], n-1)
	}
	if len(p.Changes) == 0 {
		out.line("No changes: %d unchanged.", p.Unchanged)
		return out.String()
	}
	var totals []string
	for _, action := range []Action{Create, Update, Rename, Publish, Resume, Delete} {
		if counts[action] > 0 {
			totals = append(totals, fmt.Sprintf("%d to %s", counts[action], action))
		}
	}
	out.line("Plan %s: %s, %d unchanged.", p.ID, strings.Join(totals, ", "), p.Unchanged)
	return out.String()
}

func (c Planned) describe(out *text, now time.Time) {
	out.line("%s %s", actionMarks[c.Action], c.ItemKey)
	schedule := c.item.Schedule
	if schedule != nil && c.Action == Create {
		out.line("    runs %s: %s", schedule.Target, schedule.Trigger)
	}
	if c.Action == Rename {
		out.line("    is renamed from %s, and keeps its history", c.RenamedFrom)
	}
	for _, diff := range c.Fields {
		out.line("    %s", diff)
	}
	for line := range strings.Lines(c.Diff) {
		out.line("    %s", strings.TrimSuffix(line, "\n"))
	}
	if c.Publishes {
		out.line("    is published from the drafts")
	}
	if c.Resumes {
		out.line("    is resumed")
	}
	if c.staysPaused {
		out.line("    next: none while it is paused")
	} else if schedule != nil {
		out.line("    next: %s", nextText(schedule, c.Next, now))
	}
	if !c.FiredAt.IsZero() {
		out.line("    it already fired at %s, and a new instant fires it again", words.Clock(c.FiredAt))
	}
	if c.NoHost != "" {
		out.line("    no host can run it now: %s", c.NoHost)
	} else if schedule != nil || c.item.Workflow != nil {
		out.line("    a host can run it")
	}
	if c.Reverts {
		out.line("    this replaces an edit made on the server since the last pull or push from here")
	}
}

func nextText(schedule *events.ScheduleDraft, next []time.Time, now time.Time) string {
	switch {
	case !*schedule.Enabled:
		return "never, as it is not enabled"
	case len(next) == 0 && len(schedule.Blackouts) > 0:
		return "none in sight, because of its blackouts"
	case len(next) == 0:
		return "never"
	case schedule.Trigger.Kind == trigger.Once && !next[0].After(now):
		return "at once, as its time has passed"
	}
	zone, err := trigger.Zone(schedule.Trigger.Timezone)
	if err != nil {
		zone = time.UTC
	}
	var times []string
	for _, at := range next {
		times = append(times, at.In(zone).Format("2006-01-02 15:04:05 MST"))
	}
	return strings.Join(times, ", ")
}

// Text is the report for people.
func (r PullReport) Text() string {
	const maxListed = 20
	var out text
	for _, group := range []struct {
		verb, why string
		paths     []string
		most      int
	}{
		{"wrote", "", r.Written, maxListed},
		{"removed", "", r.Removed, len(r.Removed)},
		{"kept", ": edited here, and not pushed", r.Kept, maxListed},
		{"kept", ": deleted on the server; --prune removes it", r.Orphaned, maxListed},
		{"conflict in", ": it differs from the server, and was left as it is", r.Conflicts, len(r.Conflicts)},
	} {
		for _, path := range group.paths[:min(len(group.paths), group.most)] {
			out.line("%s %s%s", group.verb, path, group.why)
		}
		if more := len(group.paths) - group.most; more > 0 {
			out.line("%s %d more", group.verb, more)
		}
	}
	out.line("%d written, %d removed, %d unchanged.", len(r.Written), len(r.Removed), r.Unchanged)
	return out.String()
}

// text gathers lines that are safe on a terminal, whatever the files hold.
type text struct{ strings.Builder }

func (t *text) line(format string, args ...any) {
	t.WriteString(events.Printable(fmt.Sprintf(format, args...)) + "\n")
}
