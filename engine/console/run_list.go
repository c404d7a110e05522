package console

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// runFilters are the fields that narrow runs, as they were typed.
type runFilters struct {
	wire.RunFilter
	Causes  *field
	Problem string
}

// runScope reads the fields. The scope's end is that of the typed second.
func (v *visit) runScope() (runFilters, wire.RunScope) {
	f := v.form
	filter := wire.RunFilter{
		Search: f.text("search"), Since: f.instant("since"), Until: f.instant("until"), Cause: textOf[events.Cause](f, "cause"), Labels: listOf[string](f, "label"),
	}
	scope := wire.RunScope{Schedule: textOf[events.ScheduleName](f, "schedule"), Host: textOf[events.HostID](f, "host"), RunFilter: filter}
	scope.Until = f.through(filter.Since, filter.Until)
	return runFilters{RunFilter: filter, Causes: causeField(filter.Cause)}, scope
}

type runsPage struct {
	runFilters
	Runs listing[wire.Run]
}

func (v *visit) runs() error {
	f := v.form
	filter, scope := v.runScope()
	status := textOf[statusFilter](f, "status")
	found, err := sift(status, v.paging("cursor"), func(paging wire.Paging) (wire.Page[wire.Run], error) {
		return v.api.Runs(v.ctx, v.project, wire.RunQuery{
			Paging: paging, RunFilter: scope.RunFilter, Schedule: scope.Schedule, Host: scope.Host,
			Status: status.status(), HostSchedule: textOf[events.HostScheduleID](f, "host_schedule"),
		})
	}, func(run wire.Run) events.Reason { return run.Reason })
	if err == nil && len(found.Items) == 0 && filter.Search != "" {
		// The list also shows the start of each run's id.
		if run, notRun := v.api.Run(v.ctx, v.project, events.RunID(strings.ToLower(filter.Search))); notRun == nil {
			found.Items = []wire.Run{run}
		}
	}
	page := runsPage{filter, listingOf(v, "cursor", found)}
	page.Problem, err = filterProblem(cmp.Or(f.err, err))
	if err != nil {
		return err
	}
	return v.render("runs", "Runs", page)
}

type outputSearchPage struct {
	runFilters
	Found *wire.LogMatches
	Lines listing[wire.LogMatch]
}

// searchOutput reads all that the chosen runs printed, so it runs only on request and is not live.
func (v *visit) searchOutput() error {
	filter, scope := v.runScope()
	page, find := outputSearchPage{runFilters: filter}, v.Query.Get("find")
	if len(v.Query) == 0 {
		page.Since = v.Now.Add(-day).Truncate(time.Minute)
	}
	err := v.form.err
	if err == nil && find != "" {
		var found wire.LogMatches
		found, err = v.api.SearchLogs(v.ctx, v.project, wire.LogSearch{Grep: regexp.QuoteMeta(find), IgnoreCase: true, RunScope: scope, Limit: pageSize, Cursor: v.Query.Get("cursor")}, nil)
		page.Found, page.Lines = &found, listingOf(v, "cursor", wire.Page[wire.LogMatch]{Items: found.Matches, Next: found.Next})
	}
	page.Problem, err = filterProblem(err)
	if err != nil {
		return err
	}
	v.Live = false
	return v.render("search-output", "Search output", page)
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
