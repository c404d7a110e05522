package console

import (
	"math"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// lateness charts how long after its time each fire's work began, on a logarithmic scale.
type lateness struct {
	Dots          []dot
	Levels, Ticks []tick
	Median, P99   time.Duration
}

type dot struct {
	Run   events.RunID
	Title string
	X, Y  percent
}

var latenessLevels = []time.Duration{
	time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second, 10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, day,
}

// latenessOf takes runs newest first.
func (v *visit) latenessOf(runs []wire.Run) (chart lateness) {
	var fires []wire.Run
	var delays []time.Duration
	for _, run := range runs {
		if run.LateMs != nil {
			fires, delays = append(fires, run), append(delays, time.Duration(*run.LateMs)*time.Millisecond)
		}
	}
	if len(fires) == 0 {
		return chart
	}
	sorted := slices.Sorted(slices.Values(delays))
	chart.Median, chart.P99 = sorted[len(sorted)/2], sorted[(len(sorted)*99+99)/100-1]
	above, _ := slices.BinarySearch(latenessLevels, max(sorted[len(sorted)-1], time.Second))
	levels := latenessLevels[:min(above+1, len(latenessLevels))]
	height := func(d time.Duration) percent {
		return 100 - percentOf(math.Log(float64(d)/float64(levels[0])), math.Log(float64(levels[len(levels)-1])/float64(levels[0])))
	}
	for _, level := range levels {
		chart.Levels = append(chart.Levels, tick{At: height(level), Label: words.Duration(level)})
	}
	window := axis{timing.Earliest(fires[len(fires)-1].CreatedAt, v.Now.Add(-time.Minute)), v.Now}
	chart.Ticks = window.ticks(5, v.Zone)
	for i, run := range fires {
		chart.Dots = append(chart.Dots, dot{run.ID, runName(run) + " · " + words.Duration(delays[i]) + " late", window.at(run.StartedAt), height(delays[i])})
	}
	return chart
}
