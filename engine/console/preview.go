package console

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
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
	// Attempt is above 1 for a retry.
	Attempt int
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

// previewOf lays out the fires that the engine expects of a trigger.
func (v *visit) previewOf(when trigger.Trigger, fires []events.ComingFire) preview {
	p := preview{Words: when.Words(), Zone: when.Timezone}
	if p.Zone != v.Zone.String() {
		p.ViewerZone = v.Zone.String()
	}
	zone, err := trigger.Zone(cmp.Or(p.Zone, "UTC"))
	if err != nil {
		p.Notes = []string{sentence(err.Error())}
		return p
	}
	for _, fire := range fires {
		p.Fires = append(p.Fires, previewedFire{fire.At, wallClock(fire.At, v.Now, zone), wallClock(fire.At, v.Now, v.Zone), fire.Attempt})
	}
	if calendar, err := when.Compile(); err == nil && len(fires) > 0 {
		p.ClockChanges = calendar.ClockChanges(v.Now, v.Now.AddDate(1, 0, 0))
	}
	return p
}

func (p *preview) note(applies bool, text string) {
	if applies {
		p.Notes = append(p.Notes, text)
	}
}

// schedulePreview takes a schedule with its Upcoming, and says why a time that its trigger matches may be missing.
func (v *visit) schedulePreview(s wire.Schedule) preview {
	p := v.previewOf(s.Trigger, s.Upcoming)
	switch none := len(p.Fires) == 0; {
	case s.Paused != nil:
		p.note(true, "It does not fire while it is paused.")
	case s.Halted != "":
		p.note(true, "It does not fire for now: "+s.Halted+".")
	case s.Trigger.IsEvent():
		p.note(true, "It has no times of its own: each event starts one run.")
	case !s.Enabled:
		p.note(true, "It has fired. Give it a new time to fire it again.")
	case none && !s.EndAt.IsZero() && s.EndAt.Before(v.Now):
		p.note(true, "It ended at "+words.Clock(s.EndAt)+".")
	case none && len(s.Blackouts) > 0:
		p.note(true, "No time outside its blackouts was found, so it may never fire.")
	case none:
		p.note(true, "No future time matches, so it will never fire.")
	default:
		p.note(p.Fires[0].At.Before(v.Now), "That time has passed, so it is due at once.")
		p.note(len(s.Blackouts) > 0, "Times that fall in a blackout are left out.")
		p.note(s.MaxRunsPerDay > 0, "Times past its daily limit are left out.")
		p.note(s.JitterSecs > 0 && s.ID == "", "Jitter will delay each by less than "+secs(s.JitterSecs)+".")
		p.note(s.JitterSecs > 0 && s.ID != "", "These include its jitter.")
	}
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
	var old *projections.Schedule
	shown := wire.Schedule{Enabled: true, Trigger: spec.Trigger, Options: spec.Options}
	if err := v.console.Node.Read(v.ctx, func(state *projections.State) {
		p := state.Projects[v.project]
		if p == nil {
			return
		}
		shown.Halted = state.Halted(p)
		if saved := p.Schedule(textOf[events.ScheduleName](v.form, "name")); saved != nil && !v.form.exact("updated_at").IsZero() {
			old = saved.Copy()
		}
	}); err != nil {
		return err
	}
	if old != nil {
		shown.ID, shown.Enabled = old.ID, !old.Spent || old.Trigger != spec.Trigger
	} else if err := new(spec.Draft()).CheckDialects(nil); err != nil { // A saved schedule keeps its cron's meaning.
		return err
	}
	// These were left out above, since the rest of the form may not be valid yet.
	spec.OnOverlap = cmp.Or(textOf[events.Overlap](v.form, "on_overlap"), spec.OnOverlap)
	spec.MaxAttempts, spec.MaxRunsPerDay = v.form.number("max_attempts"), v.form.number("max_runs_per_day")
	shown.MaxRunsPerDay = spec.MaxRunsPerDay
	if !spec.Enabled {
		shown.Paused = new(events.Pause)
	}
	if shown.Halted == "" {
		shown.Upcoming = decide.FiresAfterSaving(old, spec, v.Now, wire.DefaultPreviewCount)
	}
	return v.fragment("preview", v.schedulePreview(shown))
}
