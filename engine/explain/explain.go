// Package explain says why something did or did not run, and what will.
// It reads the live state and the history's indexes, and changes neither.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// Explainer is safe for concurrent use.
type Explainer struct {
	open func(context.Context) (history.View, error)
	now  func() time.Time
}

// New returns the Explainer of a view, at the time that now gives.
func New(view history.View, now func() time.Time) Explainer {
	return Opening(func(context.Context) (history.View, error) { return view, nil }, now)
}

// Opening is New for a view that is made only when a question needs it.
func Opening(open func(context.Context) (history.View, error), now func() time.Time) Explainer {
	return Explainer{open, now}
}

// NoProject is the answer about a project that does not exist, or that the caller may not see.
func NoProject(name events.ProjectName) error {
	return events.Problemf(events.NotFound, "", "there is no project %.100q", name).Try("check it against the list of projects")
}

// maxList is the most items that a list of a replay, a diff or a forecast has.
const maxList = 10_000

// ListLimit is how many items such a list may have.
func ListLimit(asked int) int { return min(cmp.Or(max(asked, 0), wire.MaxPage), maxList) }

// Cursor names an event's place in the journal, for the next page of a list.
func Cursor(e events.Entry) string { return fmt.Sprintf("%d.%d", e.Commit, e.Index) }

// ParseCursor reads a Cursor. With none, the place is past the journal's end.
func ParseCursor(cursor string) (place events.Entry, err error) {
	if cursor == "" {
		return events.Entry{Commit: math.MaxInt64}, nil
	}
	if _, err := fmt.Sscanf(cursor, "%d.%d", &place.Commit, &place.Index); err != nil || Cursor(place) != cursor || place.Commit > math.MaxInt64 {
		return place, events.Problemf(events.Invalid, "cursor", "%.60q is not a cursor of this list", cursor).Try("pass the one that came with the last page, or none")
	}
	return place, nil
}
