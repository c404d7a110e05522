package console

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func (v *visit) hostScheduleID() events.HostScheduleID {
	return events.HostScheduleID(v.r.PathValue("id"))
}

type hostScheduleRow struct {
	wire.HostSchedule
	Editable bool
	// NamesHost is set in a list of several hosts' schedules.
	NamesHost bool
}

func (r hostScheduleRow) Words() string {
	return trigger.Trigger{Kind: trigger.Cron, Cron: r.Cron}.Words()
}

// hostScheduleListing lists a host's schedules, or with no host, every host's.
func (v *visit) hostScheduleListing(host events.HostID) (listing[hostScheduleRow], error) {
	page, err := v.api.HostSchedules(v.ctx, host, v.paging("own"))
	rows := wire.Page[hostScheduleRow]{Next: page.Next}
	var owner wire.Host
	for _, schedule := range page.Items {
		if owner.ID != schedule.Host {
			owner, _ = v.api.Host(v.ctx, schedule.Host) // One that has just gone offers nothing to edit.
		}
		rows.Items = append(rows.Items, hostScheduleRow{schedule, owner.Editable, host == ""})
	}
	return listingOf(v, "own", rows), err
}

func (v *visit) hostSchedule() error {
	host, noHost := v.api.Host(v.ctx, v.hostID())
	schedule, noSchedule := v.api.HostSchedule(v.ctx, v.hostID(), v.hostScheduleID())
	runs, noRuns := v.api.Runs(v.ctx, v.project, wire.RunQuery{Paging: wire.Paging{Limit: recentRuns}, Host: v.hostID(), HostSchedule: v.hostScheduleID()})
	if err := cmp.Or(noHost, noSchedule, noRuns); err != nil {
		return err
	}
	fires, err := v.hostPreview(host, schedule.Cron, schedule.Enabled)
	if err != nil {
		fires.Notes = []string{sentence(err.Error())}
	}
	return v.render("host-schedule", string(schedule.Profile)+" on "+string(host.ID), struct {
		hostScheduleRow
		Runs    []wire.Run
		Preview preview
	}{hostScheduleRow{HostSchedule: schedule, Editable: host.Editable}, runs.Items, fires})
}

// hostPreview gives no times for a host whose zone has no name, since they could be wrong.
func (v *visit) hostPreview(host wire.Host, cron string, enabled bool) (preview, error) {
	when, err := trigger.Trigger{Kind: trigger.Cron, Cron: cron}.Normalize("UTC", v.Now)
	if err != nil {
		return preview{}, events.Within("", err)
	}
	if _, err := trigger.Zone(host.Timezone); err == nil {
		when.Timezone = host.Timezone
		return v.previewOf(events.ScheduleSpec{Trigger: when, Enabled: enabled}, time.Time{}), nil
	}
	return preview{Words: when.Words(), Notes: []string{"The host has not named its time zone, so only it can work out the times."}}, nil
}

func (v *visit) previewHostSchedule() error {
	host, noHost := v.api.Host(v.ctx, v.hostID())
	fires, badCron := v.hostPreview(host, v.form.text("cron"), v.form.checked("enabled"))
	// A cron that is already stored keeps its meaning.
	if cron := v.form.text("cron"); cron != v.form.text("was.cron") {
		badCron = cmp.Or(badCron, events.Within("", trigger.CheckDialect(cron)))
	}
	if err := cmp.Or(noHost, badCron); err != nil {
		return err
	}
	return v.fragment("preview", fires)
}

type hostScheduleEditor struct {
	wire.HostSchedule
	Profiles, Directories []string
}

func (v *visit) editHostSchedule() error {
	host, err := v.api.Host(v.ctx, v.hostID())
	editor, title := hostScheduleEditor{Directories: host.Directories}, "New host schedule"
	editor.Host, editor.Cron, editor.Enabled, editor.Timezone = host.ID, "0 * * * *", true, host.Timezone
	if id := v.hostScheduleID(); id != "" && err == nil {
		editor.HostSchedule, err = v.api.HostSchedule(v.ctx, host.ID, id)
		title = "Edit host schedule"
	}
	if err != nil {
		return err
	}
	for _, profile := range host.Profiles {
		editor.Profiles = append(editor.Profiles, string(profile.Name))
	}
	return v.renderForm(events.RoleMember, "host-schedule-editor", title, editor)
}

func (v *visit) createHostSchedule() error {
	_, err := v.api.CreateHostSchedule(v.ctx, v.hostID(), wire.NewHostSchedule{
		Profile: textOf[events.ProfileName](v.form, "profile"), Cron: v.form.text("cron"), Dir: v.form.text("dir"), Enabled: new(v.form.checked("enabled")),
	})
	return v.done(err, "Added the schedule", "hosts/"+string(v.hostID()))
}

// ifEdited is nil for a field that is as the form showed it, so that someone else's edit of it stands.
func ifEdited[T any](f *form, name string, value T) *T {
	if f.text(name) == f.text("was."+name) {
		return nil
	}
	return &value
}

func (v *visit) patchHostSchedule() error {
	f := v.form
	_, err := v.api.PatchHostSchedule(v.ctx, v.hostID(), v.hostScheduleID(), wire.HostSchedulePatch{
		Profile: ifEdited(f, "profile", textOf[events.ProfileName](f, "profile")), Cron: ifEdited(f, "cron", f.text("cron")),
		Dir: ifEdited(f, "dir", f.text("dir")), Enabled: ifEdited(f, "enabled", f.checked("enabled")),
	})
	return v.done(err, "Saved the schedule", "hosts/"+string(v.hostID()))
}

func (v *visit) driveHostSchedule() error {
	host, id := v.hostID(), v.hostScheduleID()
	switch v.r.PathValue("verb") {
	case "run":
		return v.done(errorOf(v.api.RunHostSchedule(v.ctx, host, id)), "Asked "+string(host)+" to run it now", "")
	case "pause":
		return v.done(errorOf(v.api.PatchHostSchedule(v.ctx, host, id, wire.HostSchedulePatch{Enabled: new(false)})), "Paused the schedule", "")
	case "resume":
		return v.done(errorOf(v.api.PatchHostSchedule(v.ctx, host, id, wire.HostSchedulePatch{Enabled: new(true)})), "Resumed the schedule", "")
	case "delete":
		return v.done(v.api.DeleteHostSchedule(v.ctx, host, id), "Deleted the schedule", "hosts/"+string(host))
	}
	return v.noPage()
}
