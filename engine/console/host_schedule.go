package console

import (
	"cmp"
	"net/http"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func (v *visit) hostScheduleID() events.HostScheduleID {
	return events.HostScheduleID(v.r.PathValue("id"))
}

type hostScheduleRow struct {
	wire.HostSchedule
	Editable bool
	NextRun  *time.Time
	// NamesHost is set in a list of several hosts' schedules.
	NamesHost bool
}

// rowOf goes by the host's last word on the next run, and once that has passed, by the definition that the host is known to have.
func (v *visit) rowOf(s wire.HostSchedule, editable bool) hostScheduleRow {
	row := hostScheduleRow{HostSchedule: s, Editable: editable && !s.Deleted}
	switch {
	case s.Halted != "" || s.NextRunAt == nil:
	case s.NextRunAt.After(v.Now):
		row.NextRun = s.NextRunAt
	case s.Heard:
		if fires := hostFires(s.Cron, s.Timezone, v.Now); len(fires) > 0 {
			row.NextRun = &fires[0].At
		}
	}
	return row
}

// hostFires is empty for a zone with no name, since the times could be wrong.
func hostFires(cron, zone string, now time.Time) []events.ComingFire {
	spec := events.ScheduleSpec{Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: cron, Timezone: zone}, Enabled: true}
	return decide.FiresAfterSaving(nil, spec, now, wire.DefaultPreviewCount)
}

func (r hostScheduleRow) Words() string {
	return trigger.Trigger{Kind: trigger.Cron, Cron: r.Cron}.Words()
}

// hostScheduleListing lists a host's schedules, or with no host, every host's.
func (v *visit) hostScheduleListing(host events.HostID) (listing[hostScheduleRow], error) {
	page, err := v.api.FiringHostSchedules(v.ctx, host, v.paging("own"))
	rows := wire.Page[hostScheduleRow]{Next: page.Next}
	var owner wire.Host
	for _, schedule := range page.Items {
		if owner.ID != schedule.Host {
			owner, _ = v.api.Host(v.ctx, schedule.Host) // One that has just gone offers nothing to edit.
		}
		row := v.rowOf(schedule, owner.Editable)
		row.NamesHost = host == ""
		rows.Items = append(rows.Items, row)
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
	// Its runs are in one project, whose pages the links must lead to.
	if schedule.Project != "" && schedule.Project != v.project {
		http.Redirect(v.w, v.r, projectPath(schedule.Project)+v.page, http.StatusFound)
		return nil
	}
	page := hostSchedulePage{hostScheduleRow: v.rowOf(schedule, host.Editable), Runs: runs.Items}
	page.Story = v.storyOf(wire.WhyQuery{Name: string(host.ID) + "/" + string(schedule.ID), At: v.form.instant("at")})
	fires, err := v.hostPreview(host.Timezone, schedule.Cron, schedule.Enabled, schedule.Halted)
	if err != nil {
		fires.Notes = []string{sentence(err.Error())}
	}
	fires.note(!schedule.Heard && len(fires.Fires) > 0, "These hold once the host has heard of the edit.")
	page.Preview = fires
	return v.render("host-schedule", string(schedule.Profile)+" on "+string(host.ID), page)
}

type hostSchedulePage struct {
	hostScheduleRow
	Runs    []wire.Run
	Preview preview
	Story   story
}

func (v *visit) hostPreview(zone, cron string, enabled bool, halted string) (preview, error) {
	when, err := trigger.Trigger{Kind: trigger.Cron, Cron: cron}.Normalize("UTC", v.Now)
	if err != nil {
		return preview{}, events.Within("", err)
	}
	p := preview{Words: when.Words()}
	switch _, unnamed := trigger.Zone(zone); {
	case !enabled:
		p.note(true, "It does not fire while it is paused.")
	case halted != "":
		p.note(true, "It does not fire for now: "+halted+".")
	case unnamed != nil:
		p.note(true, "The host has not named its time zone, so only it can work out the times.")
	default:
		when.Timezone = zone
		p = v.previewOf(when, hostFires(when.Cron, zone, v.Now))
		p.note(len(p.Fires) == 0, "No future time matches, so it will never fire.")
	}
	return p, nil
}

func (v *visit) previewHostSchedule() error {
	host, noHost := v.api.Host(v.ctx, v.hostID())
	fires, badCron := v.hostPreview(host.Timezone, v.form.text("cron"), v.form.checked("enabled"), "")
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

func (v *visit) patchHostSchedule() error {
	f := v.form
	_, err := v.api.PatchHostSchedule(v.ctx, v.hostID(), v.hostScheduleID(), wire.HostSchedulePatch{
		Profile: new(textOf[events.ProfileName](f, "profile")), Cron: new(f.text("cron")), Dir: new(f.text("dir")), Enabled: new(f.checked("enabled")),
		IfVersion: events.EditVersion(f.number("version")),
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
