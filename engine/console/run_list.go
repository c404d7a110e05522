package console

import (
	"cmp"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

type runsPage struct {
	Runs    listing[wire.Run]
	Filter  wire.RunFilter
	Cause   *field
	Problem string
}

func (v *visit) runs() error {
	f := v.form
	filter := wire.RunFilter{
		Search: f.text("search"), Since: f.instant("since"), Until: f.instant("until"), Cause: textOf[events.Cause](f, "cause"), Labels: listOf[string](f, "label"),
	}
	query := wire.RunQuery{
		Paging: v.paging("cursor"), RunFilter: filter, Status: textOf[events.Status](f, "status"), Schedule: textOf[events.ScheduleName](f, "schedule"),
		Host: textOf[events.HostID](f, "host"), HostSchedule: textOf[events.HostScheduleID](f, "host_schedule"),
	}
	query.Until = f.through(filter.Since, filter.Until)
	found, err := v.api.Runs(v.ctx, v.project, query)
	if err == nil && len(found.Items) == 0 && filter.Search != "" {
		// The list also shows the start of each run's id.
		if run, notRun := v.api.Run(v.ctx, v.project, events.RunID(strings.ToLower(filter.Search))); notRun == nil {
			found.Items = []wire.Run{run}
		}
	}
	page := runsPage{Runs: listingOf(v, "cursor", found), Filter: filter, Cause: causeField(filter.Cause)}
	page.Problem, err = filterProblem(cmp.Or(f.err, err))
	if err != nil {
		return err
	}
	return v.render("runs", "Runs", page)
}

func causeField(chosen events.Cause) *field {
	return &field{Name: "cause", Label: "Started by", Value: string(chosen), Options: []option{
		{"", "Anything"}, {string(events.CauseSchedule), "Its schedule"}, {string(events.CauseRetry), "A retry"}, {string(events.CauseManual), "Hand"},
		{string(events.CauseRerun), "A rerun"}, {string(events.CauseBackfill), "A backfill"}, {string(events.CauseEndpoint), "A call to an endpoint"},
		{string(events.CauseWebhook), "A webhook"}, {string(events.CauseNATS), "A message"}, {string(events.CauseAfter), "Another schedule"},
		{string(events.CausePing), "A ping"}, {string(events.CauseCard), "A card"}, {string(events.CauseAlert), "An alert"},
		{string(events.CauseLaunch), "A sandbox's launch"}, {string(events.CauseHostSchedule), "A host schedule"},
	}}
}
