package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func TestAPageOfLargeRunsEndsEarly(t *testing.T) {
	var live []*projections.Run
	for i := range 5 {
		run := &projections.Run{Steps: slices.Repeat([]*projections.Step{{}}, maxPageSteps/2)}
		run.ID, run.CreatedAt = events.RunID(fmt.Sprint(i)), time.Unix(int64(i+1), 0)
		live = append(live, run)
	}
	if page, more := newestRuns(live, nil, 50); len(page) != 2 || !more || page[0].ID != "4" {
		t.Errorf("got %d runs, and more is %t", len(page), more)
	}
}
