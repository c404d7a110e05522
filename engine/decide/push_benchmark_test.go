package decide

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

var pushedAt = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

// everyMinuteChanges have blackouts that all differ, and that are all closed at pushedAt.
func everyMinuteChanges(schedules, blackouts int) (changes []events.Change) {
	for i := range schedules {
		item := events.Item{Schedule: &events.ScheduleDraft{
			Name: events.ScheduleName(fmt.Sprint("s", i)), Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: "* * * * *"},
			Target: events.Target{Kind: events.TargetProfile, Name: "ping"}, Inputs: events.EmptyObject,
		}}
		for j := range blackouts {
			item.Schedule.Blackouts = append(item.Schedule.Blackouts, events.Window{Cron: fmt.Sprintf("%d %d %d * *", i%60, j%11, 1+j%28), DurationSecs: 60 + j})
		}
		changes = append(changes, events.Change{ItemKey: item.Key(), Save: &item})
	}
	return changes
}

func engineForPush(b *testing.B) *Engine {
	e := New(projections.New(), Config{})
	e.Begin(pushedAt)
	if _, err := Do(e, "ada", CreateProject{Name: events.DefaultProject}); err != nil {
		b.Fatal(err)
	}
	return e
}

// BenchmarkPushInTheLoop times what the leader does of the largest pushes before it commits them.
func BenchmarkPushInTheLoop(b *testing.B) {
	for _, size := range [][2]int{{events.MaxPushChanges, 0}, {events.MaxPushBlackouts / 1000, 1000}} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			push := Prepare(Push{Project: events.DefaultProject, Changes: everyMinuteChanges(size[0], size[1])}, "UTC", pushedAt)
			for b.Loop() {
				e := engineForPush(b)
				if _, err := Do(e, "ada", push); err != nil {
					b.Fatal(err)
				}
				var line []byte
				for _, event := range e.batch.Events {
					line, _ = events.AppendLine(line[:0], event)
				}
			}
		})
	}
}

func BenchmarkPreviewWithBlackouts(b *testing.B) {
	e, changes := engineForPush(b), everyMinuteChanges(40, 1000)
	var locked time.Duration
	for b.Loop() {
		_, err := PreviewPush(b.Context(), events.DefaultProject, changes, "UTC", pushedAt, func(_ context.Context, look func(*projections.State)) error {
			began := time.Now()
			look(e.state)
			locked += time.Since(began)
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(locked)/float64(b.N), "locked-ns/op")
}

func BenchmarkThousandBlackoutsAtAFire(b *testing.B) {
	spec, _ := everyMinuteChanges(1, 1000)[0].Save.Schedule.Spec("Europe/London", pushedAt)
	for b.Loop() {
		spec.Blackout(pushedAt, pushedAt.Add(time.Millisecond))
	}
}
