package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

const (
	// searchRounds bounds how many of the API's partial answers go into one page.
	searchRounds = 10
	// mostMatched bounds how many matches of a filter are counted, and how many schedules one action takes.
	mostMatched = 1000
)

// scheduleLists is the data of both pages that list schedules.
type scheduleLists struct {
	Schedules listing[wire.Schedule]
	Own       listing[hostScheduleRow]
	Problem   string
	// Filtered lists have Matched of the project's schedules, or with More, at least so many.
	Filtered, More bool
	Matched        int
	// Names has all that match, with spaces between, if they are known and some are on other pages.
	Names string
	// Selectable lists have a checkbox in each row.
	Selectable bool
}

func (v *visit) scheduleQuery() wire.ScheduleQuery {
	query := wire.ScheduleQuery{Paging: v.paging("cursor"), Search: v.form.text("search")}
	if labels := v.form.text("label"); labels != "" {
		query.Labels = events.LabelSelector{labels}
	}
	switch show := v.form.text("show"); show {
	case "enabled", "off":
		query.Enabled = new(show == "enabled")
	case "troubled":
		query.Troubled = true
	}
	return query
}

// findSchedules fills a page, though the API may answer a search in parts.
func (v *visit) findSchedules(query wire.ScheduleQuery) (found wire.Page[wire.Schedule], _ error) {
	for range searchRounds {
		page, err := v.api.Schedules(v.ctx, v.project, query)
		if err != nil {
			return found, err
		}
		found.Items, found.Next = append(found.Items, page.Items...), page.Next
		query.Cursor, query.Limit = page.Next, query.Limit-len(page.Items)
		if page.Next == "" || query.Limit == 0 {
			break
		}
	}
	return found, nil
}

func (v *visit) schedules() error {
	query := v.scheduleQuery()
	page, err := v.findSchedules(query)
	lists := scheduleLists{Schedules: listingOf(v, "cursor", page), Filtered: query.Filtered(), Matched: len(page.Items), Selectable: v.Member}
	if onePage := query.Cursor == "" && page.Next == ""; err == nil && !onePage && (lists.Filtered || v.Project.Schedules <= mostMatched) {
		query.Paging = wire.Paging{Limit: mostMatched}
		page, err = v.findSchedules(query)
		lists.Matched, lists.More = len(page.Items), page.Next != ""
		if !lists.More {
			lists.Names = namesOf(page.Items)
		}
	}
	lists.Problem, err = filterProblem(err)
	if err != nil {
		return err
	}
	return v.render("schedules", "Schedules", lists)
}

func namesOf(schedules []wire.Schedule) string {
	names := make([]string, len(schedules))
	for i, schedule := range schedules {
		names[i] = string(schedule.Name)
	}
	return strings.Join(names, " ")
}

func (v *visit) allSchedules() error {
	page, noPage := v.findSchedules(v.scheduleQuery())
	own, noOwn := v.hostScheduleListing("")
	if err := cmp.Or(noPage, noOwn); err != nil {
		return err
	}
	return v.render("all-schedules", "Every schedule", scheduleLists{Schedules: listingOf(v, "cursor", page), Own: own})
}

// bulkAction returns what a verb does to one schedule, and its past tense.
func (v *visit) bulkAction(verb string) (done string, act func(events.ScheduleName) error) {
	switch verb {
	case "pause":
		return "Paused", func(name events.ScheduleName) error { return errorOf(v.api.PauseSchedule(v.ctx, v.project, name)) }
	case "resume":
		return "Resumed", v.resumeIfPaused
	case "run":
		return "Started", func(name events.ScheduleName) error {
			return errorOf(v.api.TriggerSchedule(v.ctx, v.project, name, wire.RunOptions{}))
		}
	case "delete":
		return "Deleted", func(name events.ScheduleName) error { return v.saver().Delete(v.ctx, name) }
	case "label", "unlabel":
		labels := v.form.labels()
		if len(labels) == 0 {
			v.form.err = cmp.Or[error](v.form.err, events.Problemf(events.Invalid, "labels", "is required").Try("write it like team=data"))
		}
		return "Relabelled", func(name events.ScheduleName) error { return v.relabel(name, labels, verb == "label") }
	}
	return "", nil
}

// resumeIfPaused leaves alone a once that has fired, which a resume would fire again.
func (v *visit) resumeIfPaused(name events.ScheduleName) error {
	schedule, err := v.api.Schedule(v.ctx, v.project, name)
	if err != nil || schedule.Paused == nil {
		return err
	}
	return errorOf(v.api.ResumeSchedule(v.ctx, v.project, name))
}

// relabel sets labels, or removes them. A key alone removes the label whatever its value.
func (v *visit) relabel(name events.ScheduleName, labels events.Labels, set bool) error {
	schedule, err := v.api.Schedule(v.ctx, v.project, name)
	if err != nil {
		return err
	}
	draft := schedule.Draft()
	draft.Labels = events.Labels{}
	maps.Copy(draft.Labels, schedule.Labels)
	for key, value := range labels {
		if set {
			draft.Labels[key] = value
		} else if value == "" || value == draft.Labels[key] {
			delete(draft.Labels, key)
		}
	}
	return errorOf(client.Do(v.ctx, v.api, op.ReplaceSchedule, op.Path{Project: v.project, Schedule: name}, op.Both(wire.Precondition{UpdatedAt: schedule.UpdatedAt}, draft)))
}

// driveSchedules acts on each schedule that was ticked. One that refuses does not stop the rest.
func (v *visit) driveSchedules() error {
	done, act := v.bulkAction(v.r.PathValue("verb"))
	names := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(v.form.values["schedule"], " "))))
	if err := cmp.Or(v.session.May(v.project, events.RoleMember), v.form.err); err != nil {
		return err
	}
	switch {
	case act == nil:
		return v.noPage()
	case len(names) == 0 || len(names) > mostMatched:
		return events.Problemf(events.Invalid, "", "%d schedules are selected", len(names)).Try("select from 1 to %d", mostMatched)
	}
	var refusals []string
	for _, name := range names {
		if err := act(events.ScheduleName(name)); err != nil {
			refusals = append(refusals, fmt.Sprintf("%.100s: %s", name, v.console.API.Explain(err)))
		}
	}
	notice := done + " " + words.Count(len(names)-len(refusals), "schedule")
	if len(refusals) > 0 {
		return v.fragment("bulk-refusals", struct {
			Notice   string
			Refusals []string
		}{notice, refusals})
	}
	return v.done(nil, notice, "")
}
