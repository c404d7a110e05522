package console

import (
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// stopped is the tone of work that was ended from outside.
const stopped tone = "stopped"

var stopWords = map[events.Reason]string{events.Cancelled: "Cancelled", events.Replaced: "Replaced", events.RunEnded: "Stopped"}

// statusFilter is a list's Status field. It has Stopped apart from Failed, which in the API are one status.
type statusFilter string

func (f statusFilter) status() events.Status {
	if f == "stopped" {
		return events.Failed
	}
	return events.Status(f)
}

// mostSifted bounds how many of the API's pages are read for one of the console's.
const mostSifted = 10

// sift reads pages until it has enough of what the filter wants. Its page can be empty and still have a next.
func sift[T any](f statusFilter, paging wire.Paging, list func(wire.Paging) (wire.Page[T], error), reason func(T) events.Reason) (found wire.Page[T], _ error) {
	if f.status() != events.Failed {
		return list(paging)
	}
	for range mostSifted {
		page, err := list(paging)
		if err != nil {
			return found, err
		}
		found.Items = append(found.Items, slices.DeleteFunc(page.Items, func(item T) bool { return reason(item).Stops() != (f == "stopped") })...)
		found.Next, paging.Cursor = page.Next, page.Next
		if page.Next == "" || len(found.Items) >= paging.Limit/2 {
			break
		}
	}
	return found, nil
}

// endingStanding does not call work failed that was only stopped.
func endingStanding(ending events.Ending) standing {
	switch {
	case ending.WasStopped():
		return standing{stopped, stopWords[ending.Reason]}
	case ending.Reason == events.Cancelled:
		return standing{statuses[ending.Status].Tone, "Cancelled"}
	case ending.Reason == events.Rejected:
		return standing{bad, "Rejected"}
	case ending.Reason == events.NeedsSkipped:
		return standing{waiting, "Needs a skipped step"}
	}
	return lookUp(statuses, ending.Status)
}

func workStanding(phase events.Phase, status events.Status, reason events.Reason) standing {
	switch {
	case reason == events.WaitApproval:
		return standing{waiting, "Awaits approval"}
	case reason == events.WaitRetry:
		return standing{waiting, "Retrying"}
	case phase != events.PhaseDone:
		return lookUp(phases, phase)
	}
	return endingStanding(events.Ending{Status: status, Reason: reason})
}

func runStanding(run wire.Run) standing {
	if run.CleaningUp {
		return standing{busy, "Cleaning up"}
	}
	if run.Status == events.Succeeded && run.Unplaced > 0 {
		return standing{waiting, "Steps skipped"}
	}
	return workStanding(run.Phase, run.Status, run.Reason)
}

func stepStanding(step wire.Step) standing { return workStanding(step.Phase, step.Status, step.Reason) }

func recentStanding(s wire.Schedule, place int) standing {
	if slices.Contains(s.RecentStopped, place) {
		return standing{stopped, "Stopped"}
	}
	return statuses[s.Recent[place]]
}

// bars is a strip of a schedule's results. A list has hundreds, which a template would draw slowly.
func bars(s wire.Schedule) template.HTML {
	var html strings.Builder
	for place := range s.Recent {
		html.WriteString(`<i class="` + string(recentStanding(s, place).Tone) + `"></i>`)
	}
	return template.HTML(html.String())
}

// tally says a strip in words.
func tally(s wire.Schedule) string {
	counts := map[tone]int{}
	for place := range s.Recent {
		counts[recentStanding(s, place).Tone]++
	}
	return fmt.Sprintf("%d succeeded, %d failed, %d stopped, %d skipped; the latest %s",
		counts[good], counts[bad], counts[stopped], counts[idle], strings.ToLower(recentStanding(s, len(s.Recent)-1).Word))
}
