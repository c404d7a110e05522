package console

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// span is how far the timeline looks back. It looks half as far ahead.
type span struct {
	name string
	back time.Duration
}

var spans = []span{{"5m", 5 * time.Minute}, {"15m", 15 * time.Minute}, {"1h", time.Hour}, {"6h", 6 * time.Hour}, {"24h", day}, {"7d", 7 * day}}

const (
	mostLanes = 12
	// firesInLane bounds the runs that are read for a lane, and the marks that are drawn on each side of now.
	firesInLane = 40
)

// timeline has a lane for each schedule.
type timeline struct {
	Now, Ahead percent
	Ticks      []tick
	Lanes      []lane
	// Partial says that some schedules have no lane, and Elides that some lane lacks marks.
	Partial, Elides bool
}

type lane struct {
	Name         events.ScheduleName
	Past, Coming []fire
	Elided       []stretch
}

type stretch struct{ From, To percent }

type fire struct {
	Run         events.RunID
	Title       string
	Tone        tone
	At          percent
	Width       string
	Top, Height int
}

// chooseSpan takes the viewer's choice, or else the shortest span that holds the latest runs and the next fire.
func (v *visit) chooseSpan(runs wire.Page[wire.Run], near nearby) span {
	var next time.Time
	for _, schedule := range near {
		next = timing.Earliest(next, v.nextFire(schedule))
	}
	reach := 2 * next.Sub(v.Now)
	if next.IsZero() {
		reach = 0
	}
	if n := len(runs.Items); n > 0 {
		reach = max(reach, v.Now.Sub(runs.Items[n-1].CreatedAt))
	}
	if asked := slices.IndexFunc(spans, func(s span) bool { return s.name == v.form.text("span") }); asked >= 0 {
		return spans[asked]
	}
	for _, s := range spans {
		if s.back >= reach {
			return s
		}
	}
	return spans[len(spans)-1]
}

func (v *visit) timelineOf(s span, latest wire.Page[wire.Run], near nearby) (timeline, error) {
	window := axis{v.Now.Add(-s.back), v.Now.Add(s.back / 2)}
	t := timeline{Now: window.at(v.Now), Ticks: window.ticks(9, v.Zone)}
	t.Ahead = 100 - t.Now
	for i, mark := range t.Ticks {
		crowding := math.Abs(float64(mark.At - t.Now))
		t.Ticks[i].Minor = mark.Minor || crowding < 14
		if crowding < 5 {
			t.Ticks[i].Label = ""
		}
	}
	// If the project's latest runs reach back past the window, no lane needs a read of its own.
	covered := latest.Next == "" || latest.Items[len(latest.Items)-1].CreatedAt.Before(window.from)
	chosen := v.nearest(near, window, latest.Items)
	t.Partial = len(chosen) > mostLanes || len(near) < v.Project.Schedules
	chosen = chosen[:min(mostLanes, len(chosen))]
	slices.SortFunc(chosen, func(a, b *projections.Schedule) int { return cmp.Compare(a.Name, b.Name) })
	for _, schedule := range chosen {
		runs := wire.Page[wire.Run]{Items: slices.DeleteFunc(slices.Clone(latest.Items), func(r wire.Run) bool { return r.Schedule != schedule.Name })}
		if !covered {
			var err error
			runs, err = v.api.Runs(v.ctx, v.project, wire.RunQuery{Paging: wire.Paging{Limit: firesInLane}, Schedule: schedule.Name})
			if err != nil && !wire.Is(err, events.NotFound) {
				return t, err
			}
		}
		l := lane{Name: schedule.Name}
		v.drawPast(&l, window, runs)
		v.drawComing(&l, window, schedule)
		t.Lanes, t.Elides = append(t.Lanes, l), t.Elides || len(l.Elided) > 0
	}
	return t, nil
}

// nearest orders the schedules with something in the window by how close to now that is.
func (v *visit) nearest(near nearby, window axis, latest []wire.Run) []*projections.Schedule {
	distances := map[*projections.Schedule]time.Duration{}
	for _, run := range latest {
		if schedule := near[run.Schedule]; schedule != nil && run.FinishedAt == nil {
			distances[schedule] = 0
		}
	}
	for _, schedule := range near {
		for _, t := range []time.Time{schedule.LastFiredAt, schedule.LastDue, v.nextFire(schedule)} {
			if known, has := distances[schedule]; window.holds(t) && (!has || t.Sub(v.Now).Abs() < known) {
				distances[schedule] = t.Sub(v.Now).Abs()
			}
		}
	}
	return slices.SortedFunc(maps.Keys(distances), func(a, b *projections.Schedule) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a.Name, b.Name))
	})
}

// nextFire is zero if a pause or a hold stands in the way.
func (v *visit) nextFire(schedule *projections.Schedule) time.Time {
	if fires := decide.ComingFires(schedule, 1); len(fires) > 0 && !v.halted {
		return fires[0].At
	}
	return time.Time{}
}

// barHeights let a result show without its colour.
var barHeights = map[tone]int{bad: 20, idle: 5}

func (v *visit) drawPast(l *lane, window axis, runs wire.Page[wire.Run]) {
	const laneHeight, usualHeight, narrowest = 26, 12, 0.4
	if n := len(runs.Items); runs.Next != "" && window.holds(runs.Items[n-1].CreatedAt) {
		l.Elided = append(l.Elided, stretch{0, window.at(runs.Items[n-1].CreatedAt)})
	}
	for _, run := range slices.Backward(runs.Items) {
		end := cmp.Or(wire.OrZero(run.FinishedAt), v.Now)
		if end.Before(window.from) {
			continue
		}
		is := runStanding(run)
		mark := fire{Run: run.ID, Tone: is.Tone, At: window.at(run.StartedAt), Width: "2.5", Height: cmp.Or(barHeights[is.Tone], usualHeight)}
		mark.Top = (laneHeight - mark.Height) / 2
		mark.Title = is.Word + " · " + wallClock(run.StartedAt, v.Now, v.Zone) + " · " + words.Duration(end.Sub(run.StartedAt))
		if width := window.at(end) - mark.At; width > narrowest {
			mark.Width = width.String()
		}
		l.Past = append(l.Past, mark)
	}
}

func (v *visit) drawComing(l *lane, window axis, schedule *projections.Schedule) {
	// mostAcross is how many marks can be told apart across the chart.
	const mostAcross = 160
	if v.halted {
		return
	}
	coming := decide.ComingFires(schedule, firesInLane)
	crowded := len(coming) == firesInLane && coming[firesInLane-1].At.Sub(coming[0].At)/firesInLane < window.to.Sub(window.from)/mostAcross
	for i, due := range coming {
		if due.At.After(window.to) {
			return
		}
		if crowded && i > 0 || i == firesInLane-1 {
			l.Elided = append(l.Elided, stretch{window.at(due.At), window.at(timing.Earliest(window.to, schedule.Bounds().EndAt))})
			return
		}
		l.Coming = append(l.Coming, fire{At: window.at(due.At), Title: "Due " + wallClock(due.At, v.Now, v.Zone)})
	}
}
