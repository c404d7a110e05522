// Package render lays out what the API returns, for people.
package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
)

// when is the text if the condition holds, and otherwise empty, which leaves a field out.
func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// joined puts commas between the parts that are not empty.
func joined(parts ...string) (all string) {
	for _, part := range parts {
		all += when(all != "" && part != "", ", ") + part
	}
	return all
}

func seconds(n int) string { return when(n > 0, "%s", display.Exact(events.Seconds(n))) }

func byWhom(p *display.Printer, at time.Time, by events.Actor) string {
	return p.When(at) + when(by != "", " by %s", by)
}

func paused(p *display.Printer, pause *events.Pause) string {
	if pause == nil {
		return ""
	}
	return byWhom(p, pause.At, pause.By) + when(pause.Message != "", ": %s", pause.Message)
}

func scheduleState(s wire.Schedule) display.State {
	switch {
	case s.Paused != nil:
		return "paused"
	case s.ActiveRuns > 0:
		return "running"
	case s.RetryAttempt > 0:
		return "retrying"
	case s.Ended():
		return "finished"
	case s.Obstacle != "":
		return "broken"
	case s.Halted != "":
		return "held"
	}
	return "active"
}

// nextFire is zero for a schedule that will not fire as things stand.
func nextFire(s wire.Schedule) time.Time {
	if len(s.Upcoming) == 0 {
		return time.Time{}
	}
	return s.Upcoming[0].At
}

func nextFireNote(s wire.Schedule) string {
	return when(len(s.Upcoming) > 0 && s.Upcoming[0].Attempt > 1, ", a retry")
}

// NextFire says in a sentence when a schedule fires next.
func NextFire(p *display.Printer, s wire.Schedule) string {
	switch next := nextFire(s); {
	case s.Paused != nil:
		return "It is paused."
	case s.Halted != "":
		return "It will not fire for now: " + s.Halted + "."
	case !next.IsZero() && s.Target.Kind == events.TargetPing:
		return "Next ping due: " + p.When(next) + nextFireNote(s) + "."
	case !next.IsZero():
		return "Next fire: " + p.When(next) + nextFireNote(s) + "."
	case s.Trigger.IsEvent():
		return "It waits for an event."
	case s.LastFiredAt != nil && s.Trigger.Kind == trigger.Once:
		return "It has fired."
	}
	if s.NextDueAt != nil {
		return "Next fire: none was found, since each time to come falls in a blackout."
	}
	return "It has no time to come, so it will not fire."
}

// Trigger says when a trigger fires, in words and as it was written.
func Trigger(t trigger.Trigger) string {
	switch t.Kind {
	case trigger.Cron:
		return fmt.Sprintf("%s (%s)%s", t.Words(), t, when(t.RepeatHour, ", in both passes of a repeated hour"))
	case trigger.Once:
		return "Once, at " + display.Time(t.At)
	}
	return joined(t.Words(), when(t.Subject != "", "on subject %s", t.Subject), when(t.If != "", "if %s", t.If))
}

func recent(statuses []events.Status) string {
	marks := map[events.Status]string{events.Succeeded: "✓", events.Failed: "✗", events.Skipped: "·"}
	var strip strings.Builder
	for _, status := range statuses[max(0, len(statuses)-10):] {
		strip.WriteString(marks[status])
	}
	return strip.String()
}

// Schedules is a table.
func Schedules(p *display.Printer, schedules []wire.Schedule) {
	table := p.Table("NAME", "WHEN", "RUNS", "STATE", "NEXT", "LAST", "RECENT")
	for _, s := range schedules {
		table.Row(s.Name, s.Trigger, s.Target, scheduleState(s), nextFire(s), wire.OrZero(s.LastFiredAt), recent(s.Recent))
	}
	table.Print()
}

// Schedule is every field that is set. The command is that of a schedule made from one, and the URL that of its webhooks or pings.
func Schedule(p *display.Printer, s wire.Schedule, command, url string) {
	t := p.Table()
	t.Field("Schedule", s.Name)
	t.Field("Description", s.Description)
	t.Field("Labels", s.Labels.String())
	t.Field("State", scheduleState(s))
	t.Field("Paused", paused(p, s.Paused))
	t.Field("Held", s.Halted)
	t.Field("Cannot run", s.Obstacle)
	t.Field("When", Trigger(s.Trigger))
	t.Field("Trigger's secret", s.Trigger.Secret+s.Trigger.URLSecret)
	t.Field("URL", url)
	t.Field("Grace", seconds(s.Target.GraceSecs))
	t.Field("Next fire", p.When(nextFire(s))+nextFireNote(s))
	t.Field("Runs", s.Target)
	t.Field("Command", command)
	t.Field("Inputs", when(s.Inputs != events.EmptyObject, "%s", s.Inputs))
	t.Field("Execution", Execution(s.Execution))
	t.Field("On overlap", joined(string(s.OnOverlap), when(s.QueueCap != nil, "at most %d", wire.OrZero(s.QueueCap))))
	t.Field("Attempts", joined(fmt.Sprint(s.MaxAttempts), when(s.MaxAttempts > 1, "%s apart", seconds(s.RetryBackoffSecs))))
	t.Field("Catch-up", when(!s.Trigger.IsEvent() && s.Target.Kind != events.TargetPing, "%s", cmp.Or(when(s.CatchUp, "fires once after downtime"), "off")))
	t.Field("Starts", s.StartAt)
	t.Field("Ends", s.EndAt)
	for _, blackout := range s.Blackouts {
		t.Field("Blackout", window(blackout))
	}
	for _, o := range events.ScheduleOptions() {
		t.Field(o.Label, o.Text(&s.Options, seconds))
	}
	t.Field("Now", joined(when(s.ActiveRuns > 0, "%d going", s.ActiveRuns), when(s.QueuedRuns > 0, "%d queued", s.QueuedRuns)))
	t.Field("Last fire", wire.OrZero(s.LastFiredAt))
	t.Field("Last success", s.LastSuccessAt)
	for _, alert := range s.Alerts {
		t.Field("Alert", alert.Message)
	}
	t.Field("Updated", byWhom(p, s.UpdatedAt, s.UpdatedBy))
	t.Print()
}

// Execution says in a line where and how work runs.
func Execution(x events.Execution) string {
	parallel := wire.OrZero(x.EachHost).MaxParallel
	return joined(
		when(x.RunOn != "", "on %s", x.RunOn), when(x.RunOnFallback != "", "fallback %s", x.RunOnFallback), when(x.Repo != "", "in %s", x.Repo),
		when(x.EachHost != nil, "each host"), when(parallel > 0, "%d at a time", parallel),
		when(x.TimeoutSecs > 0, "timeout %s", seconds(x.TimeoutSecs)), when(x.MaxWaitSecs > 0, "waits at most %s", seconds(x.MaxWaitSecs)),
		when(len(x.Locks) > 0, "locks %s", display.List(x.Locks)), when(len(x.Secrets) > 0, "secrets %s", display.List(x.Secrets)))
}

// window is in the form that flags take.
func window(w events.Window) string {
	if !w.From.IsZero() {
		return display.Time(w.From) + ".." + display.Time(w.To)
	}
	return cmp.Or(w.Date, w.Cron+" for "+seconds(w.DurationSecs)) + " in " + w.Timezone
}

// Upcoming is a cron's next fires, in its zone and, if that differs, the reader's.
func Upcoming(p *display.Printer, u wire.Upcoming) {
	p.Line("%s, in %s", u.Words, u.Timezone)
	zone, err := trigger.Zone(u.Timezone)
	if err != nil {
		zone = time.UTC
	}
	table := p.Table()
	for _, at := range u.Upcoming {
		elsewhere := at.In(zone).Format(time.DateTime) != at.Local().Format(time.DateTime)
		table.Row("  "+at.In(zone).Format("Mon ")+display.TimeIn(at, zone), p.Relative(at)+when(elsewhere, ", at %s here", display.Time(at)))
	}
	table.Print()
	if len(u.Upcoming) == 0 {
		p.Line("It has no time to come, so it would never fire.")
	}
	for _, change := range u.ClockChanges {
		p.Line("%s", change.Sentence)
	}
}

// Backfill lists the due times, and the runs if there are any.
func Backfill(p *display.Printer, b wire.Backfilled) {
	table := p.Table()
	for i, due := range b.Due {
		if i < len(b.Runs) {
			table.Row(display.Time(due), words.ShortID(b.Runs[i]))
		} else {
			table.Row(display.Time(due))
		}
	}
	table.Print()
}
