package edit

import (
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

type draft = events.ScheduleDraft

// TriggerFlags say when a schedule fires. They exclude each other.
var TriggerFlags = []string{"cron", "every", "at", "webhook", "stream", "after"}

// Schedule is every field of a schedule but its name.
func Schedule() []Field[draft] {
	return slices.Concat(
		Within(slices.Concat(triggerFields(), eventFields()), func(d *draft) *trigger.Trigger { return &d.Trigger }),
		Within(slices.Concat(Target(), monitorFields()), func(d *draft) *events.Target { return &d.Target }),
		Within(Inputs(), func(d *draft) *events.JSON { return &d.Inputs }),
		[]Field[draft]{
			One("description text", "description", "what it is for", Text, func(d *draft) *string { return &d.Description }),
			labels("a label, to filter lists and route alerts", func(d *draft) *events.Labels { return &d.Labels }),
			One("disabled", "enabled", "save it paused", Pointer(Not), func(d *draft) **bool { return &d.Enabled }),
		},
		Within(Execution(), func(d *draft) *execution { return &d.Execution }),
		overlapFields(), failureFields(), timeFields(), optionFields(),
	)
}

func triggerFields() []Field[trigger.Trigger] {
	whole := func(t *trigger.Trigger) *trigger.Trigger { return t }
	return []Field[trigger.Trigger]{
		{Flag: "cron expression", Path: "trigger.cron", Usage: "fire on a cron such as '0 2 * * *' or @daily", Set: func(t *trigger.Trigger, given []string) error {
			*t = trigger.Trigger{Kind: trigger.Cron, Cron: given[len(given)-1], Timezone: t.Timezone, RepeatHour: t.RepeatHour}
			if strings.Contains(t.Cron, "TZ=") {
				t.Timezone = ""
			}
			return nil
		}},
		One("every duration", "trigger.every_secs", "fire at an interval, from 10s to 24h", func(text string) (trigger.Trigger, error) {
			secs, err := Seconds(text)
			return trigger.Trigger{Kind: trigger.Interval, EverySecs: secs}, err
		}, whole).Required(),
		One("at time", "trigger.at", `fire once, at a time such as "tomorrow 09:00" or "in 2h"`, func(text string) (trigger.Trigger, error) {
			at, err := FutureTime(text)
			return trigger.Trigger{Kind: trigger.Once, At: at}, err
		}, whole).Required(),
		One("timezone zone", "trigger.timezone", "the cron's zone, such as Europe/London (default the server's)", Text, func(t *trigger.Trigger) *string { return &t.Timezone }),
		One("repeat-hour", "trigger.repeat_hour", "fire the cron in both passes of an hour that repeats", Bool, func(t *trigger.Trigger) *bool { return &t.RepeatHour }),
	}
}

func overlapFields() []Field[draft] {
	const usage = "if the last run is still going: skip (default), queue (default for events), parallel or replace"
	return []Field[draft]{
		{"on-overlap skip|queue|parallel|replace", "on_overlap", usage, func(d *draft, given []string) error {
			d.OnOverlap = new(events.Overlap(strings.ToLower(given[len(given)-1])))
			if *d.OnOverlap != events.OverlapQueue {
				d.QueueCap = nil
			}
			return nil
		}, func(d *draft) { d.OnOverlap, d.QueueCap = nil, nil }},
		One("queue-cap n", "queue_cap", "most runs that may be queued", Pointer(Int), func(d *draft) **int { return &d.QueueCap }),
	}
}

func failureFields() []Field[draft] {
	return []Field[draft]{
		One("max-attempts n", "max_attempts", "attempts for each occurrence, 1 (default) to 10", Pointer(Int), func(d *draft) **int { return &d.MaxAttempts }),
		One("retry-delay duration", "retry_backoff_secs", "wait before a retry (default 1m)", Pointer(Seconds), func(d *draft) **int { return &d.RetryBackoffSecs }),
	}
}

func timeFields() []Field[draft] {
	return []Field[draft]{
		One("catch-up", "catch_up", "after downtime, fire once for what was missed (default; =false to skip)", Pointer(Bool), func(d *draft) **bool { return &d.CatchUp }),
		Many("blackout window", "blackouts", `skip during 2027-12-25, "CRON for 2h" or FROM..TO; repeatable`, Windows, func(d *draft) *[]events.Window { return &d.Blackouts }),
		One("start-at time", "start_at", "nothing is due before this", FutureTime, func(d *draft) *time.Time { return &d.StartAt }),
		One("end-at time", "end_at", "nothing is due after this", FutureTime, func(d *draft) *time.Time { return &d.EndAt }),
	}
}

// optionFields has a flag for each of events.ScheduleOptions.
func optionFields() (fields []Field[draft]) {
	for _, o := range events.ScheduleOptions() {
		usage, number := strings.ToLower(o.Doc[:1])+o.Doc[1:], func(d *draft) *int { return o.Number(&d.Options) }
		switch o.Kind {
		case events.OptionChoice:
			fields = append(fields, One(o.Flag+" "+strings.Join(o.Choices, "|"), o.Name, usage, Word, func(d *draft) *string { return o.Word(&d.Options) }))
		case events.OptionList:
			fields = append(fields, Many(o.Flag+" numbers", o.Name, usage, Commas(Int), func(d *draft) *[]int { return o.Numbers(&d.Options) }))
		case events.OptionSwitch:
			fields = append(fields, One(o.Flag, o.Name, usage, Bool, func(d *draft) *bool { return o.Switch(&d.Options) }))
		case events.OptionDuration:
			fields = append(fields, One(o.Flag+" duration", o.Name, usage, Seconds, number))
		default:
			fields = append(fields, One(o.Flag+" n", o.Name, usage, Int, number))
		}
	}
	return fields
}
