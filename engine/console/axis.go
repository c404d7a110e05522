package console

import (
	"slices"
	"strconv"
	"time"
)

// percent places a mark in a chart, which then fits any width with no script and no stretched text.
type percent float64

func percentOf(part, whole float64) percent { return percent(100 * min(max(part/whole, 0), 1)) }

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

// axis is a stretch of time across a chart.
type axis struct{ from, to time.Time }

func (a axis) at(t time.Time) percent {
	return percentOf(t.Sub(a.from).Seconds(), a.to.Sub(a.from).Seconds())
}

func (a axis) holds(t time.Time) bool { return !t.Before(a.from) && !t.After(a.to) }

type tick struct {
	At    percent
	Label string
	// Minor ticks lose their labels on a narrow screen.
	Minor bool
}

const day = 24 * time.Hour

var tickSteps = []time.Duration{
	10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// ticks are about the given number of round times on the viewer's clock.
func (a axis) ticks(most int, zone *time.Location) (ticks []tick) {
	least := a.to.Sub(a.from) / time.Duration(most)
	step, layout := (least/day+1)*day, "15:04"
	if fits := slices.IndexFunc(tickSteps, func(step time.Duration) bool { return step >= least }); fits >= 0 {
		step = tickSteps[fits]
	}
	if step < time.Minute {
		layout = time.TimeOnly
	}
	year, month, date := a.from.In(zone).Date()
	for n := 0; ; n++ {
		t := time.Date(year, month, date, 0, 0, n*int(step.Seconds()), 0, zone)
		if t.After(a.to) {
			return ticks
		}
		if t.Before(a.from) {
			continue
		}
		mark := tick{a.at(t), t.Format(layout), n%2 == 1}
		if hour, minute, second := t.Clock(); hour+minute+second == 0 {
			mark.Label = t.Format("Jan 2")
		}
		ticks = append(ticks, mark)
	}
}
