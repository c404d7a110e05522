package runner

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
)

// callBodies bounds the large bodies that calls hold in memory.
var callBodies = semaphore.NewWeighted(4 * events.MaxBodyBytes)

// startCallWithEvent fetches a large body first, since a call gets it inside its own.
func (r *Runner) startCallWithEvent(m *member, task *catalogue.Task) {
	job := m.run.job
	event := job.Work.Event
	if event == nil || event.BodyFile == nil {
		r.startCall(m, task, &job.Work, func() {})
		return
	}
	work := job.Work
	work.Event = event.WithoutBody()
	held, release := context.WithCancel(r.open)
	r.prepare(m.run, task, func(ctx context.Context) (err error) {
		if err := callBodies.Acquire(ctx, int64(event.Bytes)); err != nil {
			return err
		}
		context.AfterFunc(held, func() { callBodies.Release(int64(event.Bytes)) })
		work.Event.Body, err = r.fetchBody(ctx, job.ID, *event.BodyFile)
		return err
	}, func(err error) {
		if err != nil {
			release()
			r.endMember(m, endedBy(err))
			return
		}
		r.startCall(m, task, &work, release)
	})
}

func (r *Runner) fetchBody(ctx context.Context, id events.DispatchID, body events.Files) ([]byte, error) {
	dir, err := os.MkdirTemp(r.scratchDir, "body")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	in := filepath.Join(dir, "in")
	if err := r.Files.Fetch(ctx, id, []hostproto.StepFiles{{Step: events.BodyStep, Files: body}}, in, nil); err != nil {
		return nil, err
	}
	return os.ReadFile(bodyIn(in))
}
