package console

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/save"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// commandKind stands in the form beside the kinds of target. Its script is made and kept for it.
const commandKind events.TargetKind = "command"

// scheduleEditor is the form for a new or a saved schedule.
type scheduleEditor struct {
	wire.Schedule
	Saved bool
	// Command is the shell line of a schedule that was made from one.
	Command     string
	DefaultZone string
	Suggestions []*field
	// BlankWindows are copied by the buttons that add a blackout.
	Windows, BlankWindows []windowRow
}

// windowRow is one blackout's fields.
type windowRow struct {
	events.Window
	Path, Kind    string
	Opens, Closes *field
}

func (v *visit) windowRow(index, kind string, w events.Window) windowRow {
	path := "blackouts[" + index + "]"
	return windowRow{w, path, kind, v.Instant(path+".from", "Blackout from", w.From), v.Instant(path+".to", "Until", w.To)}
}

func windowKind(w events.Window) string {
	switch {
	case w.Cron != "":
		return "recurring"
	case w.Date != "":
		return "date"
	}
	return "range"
}

// Named is the target's name if it is of this kind, since each kind has a field of its own.
func (e scheduleEditor) Named(kind events.TargetKind) string {
	if e.Target.Kind != kind {
		return ""
	}
	return e.Target.Name
}

// A section of the form starts open if anything in it is set.

func (e scheduleEditor) SetsRetries() bool {
	return e.OnOverlap != "" && e.OnOverlap != events.OverlapSkip || e.MaxAttempts > 1 || e.SetsOption("retries")
}

func (e scheduleEditor) SetsPlacement() bool { return !reflect.ValueOf(e.Execution).IsZero() }

func (e scheduleEditor) SetsCalendar() bool {
	return !e.CatchUp || e.SetsOption("calendar") || len(e.Blackouts) > 0 || !e.StartAt.IsZero() || !e.EndAt.IsZero()
}

func (e scheduleEditor) SetsOption(section string) bool {
	return slices.ContainsFunc(optionFields(section, e.Options), func(f optionField) bool { return f.Value != "" })
}

// optionField is the control for one of events.ScheduleOptions.
type optionField struct {
	field
	Switch bool
}

// optionFields lists those of one section of the editor, or with none, all.
func optionFields(section string, options events.Options) (fields []optionField) {
	for _, o := range events.ScheduleOptions() {
		if section != "" && section != o.Section {
			continue
		}
		isSwitch := o.Kind == events.OptionSwitch
		f := optionField{field{Name: o.Name, Label: o.Label, Value: o.Text(&options, secs), Hint: sentence(o.Doc), Example: "None", Full: isSwitch}, isSwitch}
		switch o.Kind {
		case events.OptionDuration:
			f.Hint += " Such as `90s`, `15m` or `26h`."
		case events.OptionChoice:
			for _, word := range o.Choices {
				f.Options = append(f.Options, option{word, word})
			}
		}
		fields = append(fields, f)
	}
	return fields
}

// readOptions undoes optionFields.
func (f *form) readOptions(into *events.Options, section string) {
	for _, o := range events.ScheduleOptions() {
		switch {
		case section != "" && section != o.Section:
		case o.Kind == events.OptionChoice:
			*o.Word(into) = f.text(o.Name)
		case o.Kind == events.OptionList:
			*o.Numbers(into) = f.numbers(o.Name)
		case o.Kind == events.OptionSwitch:
			*o.Switch(into) = f.checked(o.Name)
		case o.Kind == events.OptionDuration:
			*o.Number(into) = f.seconds(o.Name)
		default:
			*o.Number(into) = f.number(o.Name)
		}
	}
}

func (v *visit) newSchedule() error {
	kind := events.TargetScript
	if v.Editor {
		kind = commandKind
	}
	return v.renderEditor("New schedule", scheduleEditor{Schedule: wire.Schedule{
		Enabled: true, CatchUp: true, Inputs: events.EmptyObject,
		Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: "0 2 * * *"},
		Target:  events.Target{Kind: cmp.Or(textOf[events.TargetKind](v.form, "kind"), kind), Name: v.form.text("name")},
	}})
}

func (v *visit) editSchedule() error {
	schedule, err := v.api.Schedule(v.ctx, v.project, v.scheduleName())
	if err != nil {
		return err
	}
	schedule.Enabled = *schedule.Draft().Enabled
	if schedule.OnOverlap == events.OverlapSkip && !schedule.Trigger.IsEvent() {
		schedule.OnOverlap = "" // As the default, it becomes queue if the trigger is changed to events.
	}
	editor := scheduleEditor{Schedule: schedule, Saved: true, Command: save.LineOf(v.saver().Command(v.ctx, schedule))}
	if editor.Command != "" && v.Editor {
		editor.Target = events.Target{Kind: commandKind}
	}
	return v.renderEditor("Edit "+string(schedule.Name), editor)
}

func (v *visit) renderEditor(title string, e scheduleEditor) error {
	e.DefaultZone, e.Suggestions = v.console.Node.Status().DefaultZone, v.editorSuggestions()
	for i, window := range e.Blackouts {
		e.Windows = append(e.Windows, v.windowRow(fmt.Sprint(i), windowKind(window), window))
	}
	for _, kind := range []string{"recurring", "date", "range"} {
		e.BlankWindows = append(e.BlankWindows, v.windowRow("", kind, events.Window{}))
	}
	return v.renderForm(events.RoleMember, "schedule-editor", title, e)
}

// renderForm draws a page that is a form. It is not live, so that what it would replace stays what the viewer saw.
func (v *visit) renderForm(needs events.Role, name, title string, data any) error {
	if err := v.session.May(v.project, needs); err != nil {
		return err
	}
	v.Live = false
	return v.render(name, title, data)
}

func (v *visit) createSchedule() error {
	draft, line := v.form.schedule(), v.form.command()
	err := v.form.err
	switch {
	case err != nil:
	case line == "":
		_, err = v.api.CreateSchedule(v.ctx, v.project, draft)
	case errorOf(v.api.Schedule(v.ctx, v.project, draft.Name)) == nil:
		err = events.Problemf(events.Conflict, "name", "schedule %q exists already", draft.Name).Try("edit that one, or choose another name")
	default:
		_, err = v.saver().Over(v.ctx, nil, draft, save.ShellLine(line))
	}
	return v.done(err, "Created "+string(draft.Name), "schedules/"+string(draft.Name))
}

func (v *visit) replaceSchedule() error {
	name, draft, line := v.scheduleName(), v.form.schedule(), v.form.command()
	unchanged := wire.Precondition{UpdatedAt: v.form.exact("updated_at")}
	err := v.form.err
	switch {
	case err != nil:
	case line == "":
		_, err = client.Do(v.ctx, v.api, op.ReplaceSchedule, op.Path{Project: v.project, Schedule: name}, op.Both(unchanged, draft))
	default:
		err = v.replaceCommand(draft, line, unchanged)
	}
	return v.done(err, "Saved "+string(name), "schedules/"+string(name))
}

// replaceCommand saves a schedule and its command together, unless either has changed since the form showed it.
func (v *visit) replaceCommand(draft events.ScheduleDraft, line string, unchanged wire.Precondition) error {
	saved, err := v.api.Schedule(v.ctx, v.project, v.scheduleName())
	if err != nil {
		return err
	}
	stored := save.LineOf(v.saver().Command(v.ctx, saved))
	if !saved.UpdatedAt.Equal(unchanged.UpdatedAt) || plainLines(stored) != plainLines(v.form.text("was.command")) {
		return events.Problemf(events.Conflict, "", "schedule %s changed after it was read", saved.Name).Try("read it again and repeat the edit")
	}
	draft.Name, draft.Target = saved.Name, saved.Target
	var command []string
	if line != plainLines(stored) {
		command = save.ShellLine(line)
	}
	return errorOf(v.saver().Over(v.ctx, &saved, draft, command))
}

// plainLines undoes what a browser does to the ends of lines.
func plainLines(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

// command is empty unless that is the kind of target.
func (f *form) command() string {
	if textOf[events.TargetKind](f, "target.kind") != commandKind {
		return ""
	}
	if !f.checked("command") {
		f.err = cmp.Or[error](f.err, events.Problemf(events.Invalid, "command", "is required").Try("type what a shell should run"))
	}
	return plainLines(f.text("command"))
}

func (f *form) target() events.Target {
	return events.Target{
		Kind: textOf[events.TargetKind](f, "target.kind"), Name: f.text("target.name"), Method: f.text("target.method"), Path: f.text("target.path"),
		GraceSecs: f.seconds("target.grace_secs"),
	}
}

func (f *form) schedule() events.ScheduleDraft {
	draft := events.ScheduleDraft{
		Name: textOf[events.ScheduleName](f, "name"), Target: f.target(), Inputs: f.object("inputs"),
		OnOverlap:        wire.OrNull(textOf[events.Overlap](f, "on_overlap")),
		QueueCap:         f.ifGiven("queue_cap", f.number),
		MaxAttempts:      f.ifGiven("max_attempts", f.number),
		RetryBackoffSecs: f.ifGiven("retry_backoff_secs", f.seconds),
		CatchUp:          new(f.checked("catch_up")),
		Options: events.Options{
			Description: f.values.Get("description"),
			Labels:      f.labels(),
			Execution:   f.execution(),
		},
	}
	f.readTiming(&draft)
	f.readOptions(&draft.Options, "")
	return draft
}

func (f *form) labels() events.Labels {
	labels, err := events.ParseLabels(f.text("labels"))
	f.err = cmp.Or(f.err, events.Within("labels", err))
	return labels
}

func (f *form) execution() events.Execution {
	execution := events.Execution{
		Repo: textOf[events.RepoName](f, "repo"), RunOn: textOf[events.RunOn](f, "runOn"), RunOnFallback: textOf[events.Fallback](f, "runOnFallback"),
		TimeoutSecs: f.seconds("timeout_secs"), MaxWaitSecs: f.seconds("max_wait_secs"), Locks: listOf[events.LockName](f, "locks"),
		Secrets: listOf[events.SecretName](f, "secrets"),
	}
	if f.checked("each_host") {
		execution.EachHost = &events.EachHost{MaxParallel: f.number("each_host.max_parallel")}
	}
	return execution
}

// readTiming reads the fields that decide when a schedule fires.
func (f *form) readTiming(draft *events.ScheduleDraft) {
	draft.Trigger = trigger.Trigger{
		Kind: textOf[trigger.Kind](f, "trigger.kind"), Cron: f.text("trigger.cron"), Timezone: f.text("trigger.timezone"),
		RepeatHour: f.checked("trigger.repeat_hour"), EverySecs: f.seconds("trigger.every_secs"), At: f.instant("trigger.at"),
		Verify: textOf[trigger.Verify](f, "trigger.verify"), Secret: f.text("trigger.secret"),
		URLSecret: f.text("trigger.url_secret"), Stream: f.text("trigger.stream"), Subject: f.text("trigger.subject"),
		Schedule: f.text("trigger.schedule"), On: textOf[trigger.On](f, "trigger.on"), If: strings.ReplaceAll(f.values.Get("trigger.if"), "\r\n", "\n"),
	}
	draft.Enabled = new(f.checked("enabled"))
	f.readOptions(&draft.Options, "calendar")
	draft.StartAt, draft.EndAt = f.instant("start_at"), f.instant("end_at")
	for {
		row := fmt.Sprintf("blackouts[%d].", len(draft.Blackouts))
		if !f.checked(row + "kind") {
			return
		}
		draft.Blackouts = append(draft.Blackouts, events.Window{
			Cron: f.text(row + "cron"), DurationSecs: f.seconds(row + "duration_secs"), Date: f.text(row + "date"),
			Timezone: f.text(row + "timezone"), From: f.instant(row + "from"), To: f.instant(row + "to"),
		})
	}
}
