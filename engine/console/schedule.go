package console

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func (v *visit) scheduleName() events.ScheduleName { return events.ScheduleName(v.r.PathValue("name")) }

// searchRounds bounds how many of the API's partial answers go into one page.
const searchRounds = 10

func (v *visit) scheduleListing() (listing[wire.Schedule], error) {
	query := wire.ScheduleQuery{Paging: v.paging("cursor"), Search: v.form.text("search")}
	switch show := v.form.text("show"); show {
	case "enabled", "off":
		query.Enabled = new(show == "enabled")
	case "troubled":
		query.Troubled = true
	}
	var found wire.Page[wire.Schedule]
	for range searchRounds {
		page, err := v.api.Schedules(v.ctx, v.project, query)
		if err != nil {
			return listing[wire.Schedule]{}, err
		}
		found.Items, found.Next = append(found.Items, page.Items...), page.Next
		query.Cursor, query.Limit = page.Next, pageSize-len(found.Items)
		if page.Next == "" || query.Limit == 0 {
			break
		}
	}
	return listingOf(v, "cursor", found), nil
}

// scheduleLists is the data of both pages that list schedules.
type scheduleLists struct {
	Schedules listing[wire.Schedule]
	Own       listing[hostScheduleRow]
}

func (v *visit) schedules() error {
	list, err := v.scheduleListing()
	if err != nil {
		return err
	}
	return v.render("schedules", "Schedules", scheduleLists{Schedules: list})
}

func (v *visit) allSchedules() error {
	list, noList := v.scheduleListing()
	own, noOwn := v.hostScheduleListing("")
	if err := cmp.Or(noList, noOwn); err != nil {
		return err
	}
	return v.render("all-schedules", "Every schedule", scheduleLists{list, own})
}

// recentRuns is how many runs the page of a schedule lists.
const recentRuns = 15

type schedulePage struct {
	wire.Schedule
	Runs    []wire.Run
	Preview preview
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
	if schedule.Enabled || schedule.Paused != nil {
		page.Preview = v.previewOf(timingOf(schedule))
	} else {
		page.Preview = preview{Words: schedule.Trigger.Words(), Notes: []string{"It has fired. Give it a new time to fire it again."}}
	}
	return v.render("schedule", string(schedule.Name), page)
}

// timingOf is what decides when a saved schedule fires, and its next occurrence if that is known.
func timingOf(s wire.Schedule) (spec events.ScheduleSpec, first time.Time) {
	if s.Enabled && s.RetryAttempt == 0 {
		first = wire.OrZero(s.NextDueAt)
	}
	return events.ScheduleSpec{Trigger: s.Trigger, Enabled: s.Paused == nil, Policy: events.Policy{Options: s.Options}}, first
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
		return v.done(v.api.DeleteSchedule(v.ctx, v.project, name), "Deleted "+string(name), "schedules")
	}
	return v.noPage()
}
