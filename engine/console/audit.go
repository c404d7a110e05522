package console

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/explain"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

type eventLogPage struct {
	Filter  wire.EventFilter
	Events  listing[eventRow]
	Types   *field
	Problem string
}

type eventRow struct {
	events.Entry
	events.About
	Type events.Type
	Tone tone
	Text string
	JSON events.JSON
	// Edited is the definition that it changed, if any.
	Edited events.ItemKey
}

// mostEventBytes keeps a page of saved scripts small.
const mostEventBytes = 8 << 10

func eventRowOf(entry events.Entry) eventRow {
	row := eventRow{Entry: entry, About: *entry.Event.Concerns(), Type: events.TypeOf(entry.Event), Text: withoutCodes(explain.Sentence(entry.Event)), Edited: editedBy(entry.Event)}
	line, _ := events.AppendLine(nil, entry.Event) // It was decoded from this very form.
	row.JSON = events.JSON(line)
	if len(line) > mostEventBytes {
		inProject := " --project " + cmp.Or(row.Project, events.DefaultProject)
		row.JSON = events.JSON(fmt.Sprintf("%s\n\nIt has %d bytes; belfry events --json%s prints them all.", events.Clip(string(line)), len(line), inProject))
	}
	switch e := entry.Event.(type) {
	case *events.RunFinished:
		row.Tone = endingStanding(e.Ending).Tone
	case *events.CrewWaiting, *events.ScheduleMissed, *events.HostScheduleMissed:
		row.Tone = waiting
	case *events.AlertRaised, *events.HostOffline, *events.SandboxFailed, *events.FiringHeld:
		row.Tone = bad
	}
	return row
}

func editedBy(event events.Event) events.ItemKey {
	switch e := event.(type) {
	case *events.ScheduleCreated, *events.ScheduleUpdated, *events.ScheduleDeleted:
		return events.ItemKey{Kind: events.ItemSchedule, Name: string(e.Concerns().Schedule)}
	case *events.ScriptSaved:
		return events.ItemKey{Kind: events.ItemScript, Name: string(e.Name)}
	case *events.ScriptDeleted:
		return events.ItemKey{Kind: events.ItemScript, Name: string(e.Name)}
	case *events.WorkflowSaved:
		return events.ItemKey{Kind: events.ItemWorkflow, Name: string(e.Name)}
	case *events.WorkflowDeleted:
		return events.ItemKey{Kind: events.ItemWorkflow, Name: string(e.Name)}
	case *events.EndpointSaved:
		return events.ItemKey{Kind: events.ItemEndpoint, Name: e.String()}
	case *events.EndpointPublished:
		return events.ItemKey{Kind: events.ItemEndpoint, Name: e.String()}
	case *events.EndpointDeleted:
		return events.ItemKey{Kind: events.ItemEndpoint, Name: e.String()}
	case *events.ProjectConfigured:
		return events.ItemKey{Kind: events.ItemSettings}
	case *events.HostScheduleSaved:
		return events.ItemKey{Kind: wire.ItemHostSchedule, Name: string(e.Host) + "/" + string(e.Spec.ID)}
	case *events.SandboxSaved:
		return events.ItemKey{Kind: wire.ItemSandbox, Name: string(e.Spec.ID)}
	}
	return events.ItemKey{}
}

// throughSecond is the last instant of a typed second. Pages show times to the second, so all that they show at that time counts.
func throughSecond(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Truncate(time.Second).Add(time.Second - 1)
}

// through is the last instant of a typed range, which must not end before it begins.
func (f *form) through(since, until time.Time) time.Time {
	until = throughSecond(until)
	if !until.IsZero() && until.Before(since) {
		f.err = events.Problemf(events.Invalid, "", "“To” is before “From”").Try("swap them")
	}
	return until
}

func (v *visit) eventLog() error {
	f := v.form
	page := eventLogPage{Filter: wire.EventFilter{
		Schedule: textOf[events.ScheduleName](f, "schedule"), Run: textOf[events.RunID](f, "run"), Host: textOf[events.HostID](f, "host"),
		Actor: textOf[events.Actor](f, "actor"), Type: f.text("type"), Since: f.instant("since"), Until: f.instant("until"),
	}}
	if f.text("scope") == "" {
		page.Filter.Project, page.Filter.Fleet = v.project, true
	}
	query := wire.EventQuery{EventFilter: page.Filter, Paging: v.paging("cursor")}
	query.Until = f.through(query.Since, query.Until)
	found, err := v.api.Events(v.ctx, query)
	page.Problem, err = filterProblem(cmp.Or(f.err, err))
	if err != nil {
		return err
	}
	rows := wire.Page[eventRow]{Next: found.Next}
	for _, entry := range found.Items {
		rows.Items = append(rows.Items, eventRowOf(entry))
	}
	types := suggestions{}
	for _, kind := range events.Catalogue {
		family, _, _ := strings.Cut(string(kind.Type), ".")
		types.add("types", family)
		types.add("types", string(kind.Type))
	}
	page.Events, page.Types = listingOf(v, "cursor", rows), types.lists()[0]
	return v.render("audit", "Audit", page)
}
