package console

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/save"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
)

func (v *visit) scheduleName() events.ScheduleName { return events.ScheduleName(v.r.PathValue("name")) }

// recentRuns is how many runs the page of a schedule lists.
const recentRuns = 15

type schedulePage struct {
	wire.Schedule
	Runs    []wire.Run
	Trend   *trend
	Preview preview
	// Command is the shell line of a schedule that was made from one.
	Command string
	At      time.Time
	Story   story
	// URL is where its webhooks or pings go. A viewer does not get a monitor's.
	URL string
}

func (v *visit) urlOf(s wire.Schedule) string {
	switch {
	case s.Trigger.Kind == trigger.Webhook:
		return api.Origin(v.r) + wire.WebhookPath(v.project, s.Name)
	case s.Target.Kind == events.TargetPing:
		if key, err := v.api.PingKey(v.ctx, v.project, s.Name); err == nil {
			return api.Origin(v.r) + wire.PingPath(key.Key)
		}
	}
	return ""
}

func (v *visit) schedule() error {
	schedule, noSchedule := v.api.Schedule(v.ctx, v.project, v.scheduleName())
	runs, noRuns := v.api.Runs(v.ctx, v.project, wire.RunQuery{Paging: wire.Paging{Limit: recentRuns}, Schedule: v.scheduleName()})
	page := schedulePage{Schedule: schedule, Runs: runs.Items, At: v.form.instant("at")}
	if err := cmp.Or(noSchedule, noRuns); err != nil {
		return err
	}
	page.URL = v.urlOf(schedule)
	page.Story = v.storyOf(wire.WhyQuery{Name: string(schedule.Name), At: page.At})
	page.Preview, page.Command = v.schedulePreview(schedule), save.LineOf(v.saver().Command(v.ctx, schedule))
	if len(page.Runs) > 0 {
		var err error
		page.Trend, err = v.trendOf(schedule.Name, page.Runs)
		if err != nil {
			return err
		}
	}
	return v.render("schedule", string(schedule.Name), page)
}

func (v *visit) saver() save.Schedules { return save.Schedules{API: v.api, Project: v.project} }

// CanBackfill reports whether the schedule has past occurrences to run.
func (p schedulePage) CanBackfill() bool {
	return p.Target.Kind != events.TargetPing && (p.Trigger.Kind == trigger.Cron || p.Trigger.Kind == trigger.Interval)
}

func (v *visit) backfill(previewOnly bool) (wire.Backfilled, error) {
	asked := wire.Backfill{From: v.form.instant("from"), To: v.form.instant("to"), MaxRuns: v.form.number("max_runs"), Preview: previewOnly}
	if v.form.err != nil {
		return wire.Backfilled{}, v.form.err
	}
	return client.Do(v.ctx, v.api, op.BackfillSchedule, op.Path{Project: v.project, Schedule: v.scheduleName()}, asked)
}

func (v *visit) previewBackfill() error {
	if !v.form.checked("from") || !v.form.checked("to") {
		return v.fragment("backfill-preview", nil)
	}
	found, err := v.backfill(true)
	if err != nil {
		return err
	}
	var summary struct {
		Runs        int
		First, Last time.Time
	}
	if n := len(found.Due); n > 0 {
		summary.Runs, summary.First, summary.Last = n, found.Due[0], found.Due[n-1]
	}
	return v.fragment("backfill-preview", summary)
}

func (v *visit) driveSchedule() error {
	name := v.scheduleName()
	switch v.r.PathValue("verb") {
	case "run":
		return v.started(v.api.TriggerSchedule(v.ctx, v.project, name, wire.RunOptions{}))
	case "pause":
		return v.done(errorOf(v.api.PauseSchedule(v.ctx, v.project, name)), "Paused "+string(name), "")
	case "resume":
		return v.done(errorOf(v.api.ResumeSchedule(v.ctx, v.project, name)), "Resumed "+string(name), "")
	case "replace-key":
		return v.done(errorOf(v.api.ReplacePingKey(v.ctx, v.project, name)), "Replaced the key of "+string(name), "")
	case "delete":
		return v.done(v.saver().Delete(v.ctx, name), "Deleted "+string(name), "schedules")
	case "rename":
		renamed, err := v.api.RenameSchedule(v.ctx, v.project, name, wire.Rename{Name: textOf[events.ScheduleName](v.form, "name")})
		return v.done(err, "Renamed "+string(name)+" to "+string(renamed.Name), "schedules/"+string(renamed.Name))
	case "preview-backfill":
		return v.previewBackfill()
	case "backfill":
		started, err := v.backfill(false)
		return v.done(err, "Started "+words.Count(len(started.Runs), "run"), "")
	}
	return v.noPage()
}
