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

// story is a "why", or the reason that there is none. The page around it stands either way.
type story struct {
	wire.Story
	Problem string
	// Unfolded shows its lines from the start.
	Unfolded bool
}

func (v *visit) storyOf(query wire.WhyQuery) story {
	told, err := v.api.Why(v.ctx, v.project, query)
	if err = cmp.Or(v.form.err, err); err != nil {
		return story{Problem: sentence(v.console.API.Explain(err).Error())}
	}
	return story{Story: told}
}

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
}

// mostEventBytes keeps a page of saved scripts small.
const mostEventBytes = 8 << 10

func eventRowOf(entry events.Entry) eventRow {
	row := eventRow{Entry: entry, About: *entry.Event.Concerns(), Type: events.TypeOf(entry.Event), Text: explain.Sentence(entry.Event)}
	line, _ := events.AppendLine(nil, entry.Event) // It was decoded from this very form.
	row.JSON = events.JSON(line)
	if len(line) > mostEventBytes {
		row.JSON = events.JSON(fmt.Sprintf("%s\n\nIt has %d bytes; belfry events --json prints them all.", events.Clip(string(line)), len(line)))
	}
	switch e := entry.Event.(type) {
	case *events.RunFinished:
		row.Tone = statuses[e.Status].Tone
	case *events.CrewWaiting, *events.ScheduleMissed, *events.HostScheduleMissed:
		row.Tone = waiting
	case *events.AlertRaised, *events.HostOffline, *events.SandboxFailed, *events.FiringHeld:
		row.Tone = bad
	}
	return row
}

func (v *visit) eventLog() error {
	f := v.form
	page := eventLogPage{Filter: wire.EventFilter{
		Schedule: textOf[events.ScheduleName](f, "schedule"), Run: textOf[events.RunID](f, "run"), Host: textOf[events.HostID](f, "host"),
		Actor: textOf[events.Actor](f, "actor"), Type: f.text("type"), Since: f.instant("since"), Until: f.instant("until"),
	}}
	if f.text("scope") == "" {
		page.Filter.Project = v.project
	}
	found, err := v.api.Events(v.ctx, wire.EventQuery{EventFilter: page.Filter, Paging: v.paging("cursor")})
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

type replayPage struct {
	Asked   time.Time
	Then    *wire.Replay
	Problem string
}

// replay reads the journal, so it runs only on request and is not live.
func (v *visit) replay() error {
	query := wire.ReplayQuery{At: v.form.instant("at"), Seq: uint64(max(0, v.form.number("seq"))), Prefix: v.form.text("prefix"), Limit: pageSize}
	page, err := replayPage{Asked: cmp.Or(query.At, v.Now.Add(-time.Hour).Truncate(time.Minute))}, v.form.err
	if err == nil && (!query.At.IsZero() || query.Seq > 0) {
		var then wire.Replay
		then, err = v.api.Replay(v.ctx, v.project, query, nil)
		page.Then, page.Asked = &then, cmp.Or(query.At, then.At)
	}
	page.Problem, err = filterProblem(err)
	if err != nil {
		return err
	}
	v.Live = false
	return v.render("replay", "State at a past time", page)
}
