package explain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// mostStopsTold bounds the stops of one sandbox that a story looks at.
const mostStopsTold = 20

// withSandboxStops adds to a run's events each stop of a sandbox that had work of the run's at the time, which then did not succeed.
func (t *inquiry) withSandboxStops(run *projections.Run, entries []events.Entry) []events.Entry {
	cutShort := map[events.HostID][]events.Try{}
	for _, step := range run.Steps {
		for _, try := range append(slices.Clip(step.Earlier), step.Try) {
			if try.Dispatch != "" && try.Status != events.Succeeded {
				cutShort[try.Host] = append(cutShort[try.Host], try)
			}
		}
	}
	if len(entries) == 0 {
		return entries
	}
	began := entries[0].Commit
	for _, host := range slices.Sorted(maps.Keys(cutShort)) {
		for _, stop := range t.following(history.OfHost(host), began, mostStopsTold, "sandbox.stopped") {
			if slices.ContainsFunc(cutShort[host], func(try events.Try) bool {
				return !stop.At.Before(try.DispatchedAt) && !endedBefore(entries, try, stop)
			}) {
				entries = append(entries, stop)
				t.conclude("Sandbox %s was stopped%s, which ends the work on it", host, by(stop.Event.Concerns().By))
			}
		}
	}
	slices.SortStableFunc(entries, events.Entry.Compare)
	return entries
}

// endedBefore goes by the journal's order, as a host's clock may be wrong. An item's end is not among the entries, so its time must do.
func endedBefore(entries []events.Entry, try events.Try, stop events.Entry) bool {
	finished, _ := first(entries, func(e *events.StepFinished) bool { return e.Dispatch == try.Dispatch })
	retried, _ := first(entries, func(e *events.StepRetried) bool { return e.Dispatch == try.Dispatch })
	if end := cmp.Or(finished, retried); end != nil {
		return end.Compare(stop) < 0
	}
	return !try.FinishedAt.IsZero() && try.FinishedAt.Before(stop.At)
}
