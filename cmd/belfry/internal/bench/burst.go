package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const namePrefix = "s"

var errLeadTooShort = errors.New("the first fire was due before the schedules were all created; give a longer --lead")

func draft(number int, when trigger.Trigger) events.ScheduleDraft {
	return events.ScheduleDraft{
		Name: events.ScheduleName(namePrefix + strconv.Itoa(number)), Trigger: when,
		Target: events.Target{Kind: events.TargetProfile, Name: profile}, Inputs: events.EmptyObject,
	}
}

// inParallel does n things on a number of workers, and returns how many it did a second.
func (r *rig) inParallel(ctx context.Context, label string, n, workers int, do func(context.Context, int) error) (float64, error) {
	bar, began := r.Printer.Progress(label), time.Now()
	defer bar.Done()
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() (err error) {
			for i := int(taken.Add(1)) - 1; i < n && err == nil; i = int(taken.Add(1)) - 1 {
				bar.Set(i, n)
				err = do(ctx, i)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(n) / time.Since(began).Seconds(), err
}

// create makes each schedule with a request of its own. With a first due time, it must be done before that.
func (r *rig) create(ctx context.Context, n int, firstDue time.Time, define func(int) events.ScheduleDraft) (perSecond float64, err error) {
	const margin = 300 * time.Millisecond
	return r.inParallel(ctx, "Creating schedules", n, r.Clients, func(ctx context.Context, i int) error {
		_, err := r.api.CreateSchedule(ctx, project, define(i))
		if err == nil && !firstDue.IsZero() && time.Until(firstDue) < margin {
			return errLeadTooShort
		}
		return err
	})
}

func (r *rig) firstDue() time.Time {
	return time.Now().Add(r.Lead).Truncate(time.Second).Add(time.Second)
}

// Creates measures how fast clients create schedules.
func Creates(ctx context.Context, r *rig) error {
	tomorrow := trigger.Trigger{Kind: trigger.Once, At: time.Now().Add(24 * time.Hour)}
	rate, err := r.create(ctx, r.Schedules, time.Time{}, func(i int) events.ScheduleDraft { return draft(i, tomorrow) })
	r.figures.add("creates_per_s", rate)
	return err
}

// Burst makes every schedule due at one instant. A fire is late until its call arrives or its process starts,
// and the rate is over the time until the last call has arrived or the last process has ended.
func Burst(ctx context.Context, r *rig) error {
	due := r.firstDue()
	rate, err := r.create(ctx, r.Schedules, due, func(i int) events.ScheduleDraft { return draft(i, trigger.Trigger{Kind: trigger.Once, At: due}) })
	if err != nil {
		return err
	}
	before := r.usage()
	recordedAt, err := r.awaitFires(ctx, r.Schedules, due)
	if err != nil {
		return err
	}
	after := r.usage()
	last, err := r.sumUp(ctx, r.Schedules)
	if err != nil {
		return err
	}
	fires := r.figures.Get("fired") / last.Seconds()
	r.figures = append(Figures{{"fires_per_s", float64(int(fires))}}, r.figures...)
	r.figures.addMillis("all_recorded_ms", recordedAt.Sub(due))
	r.figures.add("creates_per_s", rate)
	if after.known {
		r.figures.add("server_cpu_s", after.cpuSecs-before.cpuSecs)
	}
	r.figures.addMemory("server_", after)
	if r.Call == Process {
		return r.compareWithBareLoop(ctx, fires)
	}
	return nil
}

// Lone fires one schedule a second on a server that is otherwise idle.
func Lone(ctx context.Context, r *rig) error {
	first := r.firstDue()
	due := func(i int) time.Time { return first.Add(time.Duration(i) * time.Second) }
	_, err := r.create(ctx, r.Schedules, first, func(i int) events.ScheduleDraft { return draft(i, trigger.Trigger{Kind: trigger.Once, At: due(i)}) })
	if err == nil {
		_, err = r.awaitFires(ctx, r.Schedules, due(r.Schedules-1))
	}
	if err == nil {
		_, err = r.sumUp(ctx, r.Schedules)
	}
	return err
}

// awaitFires returns when the server has recorded the end of every run. It asks only once
// the calls have arrived, or have stopped arriving, so as not to slow what it measures.
func (r *rig) awaitFires(ctx context.Context, expected int, lastDue time.Time) (recordedAt time.Time, err error) {
	bar := r.Printer.Progress("Firing")
	defer bar.Done()
	const every, silence = 20 * time.Millisecond, 20 * time.Second
	for count, changedAt := 0, lastDue; ; {
		if now := r.receiver.arrived(); now > count && time.Now().After(changedAt) {
			count, changedAt = now, time.Now()
		}
		bar.Set(r.receiver.arrived(), expected)
		if count >= expected || time.Since(changedAt) > silence || r.Call == Process && time.Since(lastDue) > 200*time.Millisecond {
			p, err := r.api.Project(ctx, project)
			if err != nil || p.LiveRuns == 0 || time.Since(changedAt) > 5*waitTimeout {
				return time.Now(), err
			}
		}
		if err := sleep(ctx, every); err != nil {
			return recordedAt, err
		}
	}
}

// sumUp waits a moment for repeats. A process makes no call, so its start and end are read from its run.
// It returns the longest time from a due time to an arrival or an end.
func (r *rig) sumUp(ctx context.Context, expected int) (last time.Duration, err error) {
	if err := sleep(ctx, time.Second); err != nil {
		return 0, err
	}
	if r.Call == Process {
		for run, err := range client.All(func(paging wire.Paging) (wire.Page[wire.Run], error) {
			return r.api.Runs(ctx, project, wire.RunQuery{Paging: paging})
		}) {
			if err != nil {
				return 0, err
			}
			if run.Status == events.Succeeded && run.Steps[0].LogBytes > 0 {
				r.receiver.record(run.Schedule, run.DueAt, run.Steps[0].StartedAt)
				last = max(last, run.Steps[0].FinishedAt.Sub(run.DueAt))
			}
		}
	}
	latest, err := r.receiver.sumUp(&r.figures, expected)
	return max(last, latest), err
}

// compareWithBareLoop starts the same command and reads its output, with no scheduler, and takes the best of a few loops.
func (r *rig) compareWithBareLoop(ctx context.Context, fires float64) error {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return fmt.Errorf("find the command to start: %w", err)
	}
	var bare float64
	for _, perCore := range []int{1, 2, 8} {
		rate, err := r.inParallel(ctx, "Starting bare processes", min(r.Schedules, 3000), perCore*runtime.NumCPU(), func(ctx context.Context, _ int) error {
			cmd := exec.Command(program, command[1:]...)
			cmd.Env = r.site.Env
			_, err := cmd.CombinedOutput()
			return errors.Join(err, ctx.Err())
		})
		if err != nil {
			return err
		}
		bare = max(bare, rate)
	}
	r.figures.add("bare_starts_per_s", bare)
	r.figures.add("share_of_bare_percent", 100*fires/bare)
	return nil
}
