package api

import (
	"context"
	"strings"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

func init() {
	handle(op.RenameSchedule, func(c *call, rename wire.Rename) (wire.Schedule, error) {
		return changeSchedule(c, decide.RenameSchedule{ScheduleRef: c.scheduleRef(), To: rename.Name})
	})
	handle(op.EraseRun, eraseRun)
	handle(op.DeleteProject, deleteProject)
}

func deleteProject(c *call, removal wire.Removal) (_ none, err error) {
	c.ctx = context.WithoutCancel(c.ctx) // A client that leaves must not leave half a project.
	for gone := false; !gone && err == nil; {
		gone, err = submit(c, decide.DeleteProject{Project: c.Project, Force: removal.Force})
	}
	return none{}, err
}

// eraseRun answers once the bytes are gone. A repeat records nothing, and removes whatever is left.
func eraseRun(c *call, erase wire.Erase) (wire.Run, error) {
	run, err := c.findRun()
	if err == nil && run.Erased == nil {
		c.Run = run.ID
		_, err = submit(c, decide.EraseRun{Project: c.Project, Schedule: run.Schedule, Run: run.ID, Reason: strings.TrimSpace(erase.Reason)})
		if err == nil {
			run, err = afterChange(c.findRun())
		}
	}
	if err != nil {
		return wire.Run{}, err
	}
	if err := c.node.Eraser().Remove(c.ctx, run, c.report); err != nil {
		return wire.Run{}, events.Problemf(wire.OutcomeUnknown, "", "the erasure is on record, but not all of the bytes are gone yet: %v", err).
			Try("the servers keep trying; erase it again to see when they are")
	}
	return view.Run(run), nil
}

// report tells a caller that asked for progress.
func (c *call) report(done, total int) {
	if c.progress != nil {
		c.progress(wire.Progress{Done: uint64(done), Total: uint64(total)})
	}
}
