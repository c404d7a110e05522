package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// preview says when a trigger will fire.
type preview struct {
	Words string
	// Zone is a cron's own, and ViewerZone is set if the viewer's is another.
	Zone, ViewerZone string
	Fires            []previewedFire
	Notes            []string
	ClockChanges     []trigger.ClockChange
}

type previewedFire struct {
	At          time.Time
	There, Here string
	BlackedOut  bool
}

// wallClock leaves out the year and the seconds where they say nothing.
func wallClock(t, now time.Time, zone *time.Location) string {
	layout := "Mon Jan 2, 15:04"
	t = t.In(zone)
	if t.Second() != 0 {
		layout += ":05"
	}
	if t.Sub(now).Abs() > 180*24*time.Hour {
		layout = "2006 " + layout
	}
	return t.Format(layout)
}

// previewOf takes the first due time as decide.Upcoming does.
func (v *visit) previewOf(spec events.ScheduleSpec, first time.Time) preview {
	p := preview{Words: spec.Trigger.Words(), Zone: spec.Trigger.Timezone}
	if p.Zone != v.Zone.String() {
		p.ViewerZone = v.Zone.String()
	}
	zone, err := trigger.Zone(cmp.Or(p.Zone, "UTC"))
	if err != nil {
		p.Notes = []string{sentence(err.Error())}
		return p
	}
	for _, due := range decide.Upcoming(&spec, v.Now, first, wire.DefaultPreviewCount) {
		p.Fires = append(p.Fires, previewedFire{
			At: due, There: wallClock(due, v.Now, zone), Here: wallClock(due, v.Now, v.Zone),
			BlackedOut: spec.BlackedOut(due),
		})
	}
	if calendar, err := spec.Trigger.Compile(); err == nil {
		p.ClockChanges = calendar.ClockChanges(v.Now, v.Now.AddDate(1, 0, 0))
	}
	note := func(applies bool, text string) {
		if applies {
			p.Notes = append(p.Notes, text)
		}
	}
	note(spec.Trigger.IsEvent(), "It has no times of its own: each event starts one run.")
	note(len(p.Fires) == 0 && !spec.Trigger.IsEvent(), "No future time matches, so it will never fire.")
	note(len(p.Fires) > 0 && p.Fires[0].At.Before(v.Now), "That time has passed, so it is due at once.")
	note(slices.ContainsFunc(p.Fires, func(f previewedFire) bool { return f.BlackedOut }), "Times that are struck out fall in a blackout.")
	note(spec.JitterSecs > 0, "Jitter delays each by less than "+secs(spec.JitterSecs)+".")
	note(!spec.Enabled, "While it is paused, none of these fires.")
	return p
}

// previewSchedule looks only at the fields that decide when a schedule fires, so that it works on a form half filled in.
func (v *visit) previewSchedule() error {
	draft := events.ScheduleDraft{Name: "preview", Target: events.Target{Kind: events.TargetProfile, Name: "preview"}, Inputs: events.EmptyObject}
	v.form.readTiming(&draft)
	spec, err := draft.Spec(v.console.Node.Status().DefaultZone, v.Now)
	if err = cmp.Or(v.form.err, err, decide.CheckTrigger(draft.Trigger)); err != nil {
		return err
	}
	// A saved schedule keeps its cron's meaning, so only a new one is checked here.
	if v.form.exact("updated_at").IsZero() {
		if err := new(spec.Draft()).CheckDialects(nil); err != nil {
			return err
		}
	}
	return v.fragment("preview", v.previewOf(spec, time.Time{}))
}
