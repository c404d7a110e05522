// Package keeper edits host schedules in one way, whether through the server or on the host itself.
package keeper

import (
	"context"
	"errors"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

// Schedule is a host schedule as either side has it.
type Schedule struct {
	wire.HostSchedule
	// Pending says that the server has not heard of an edit made on the host.
	Pending bool `json:"pending,omitempty"`
}

// Fired answers a request to run now. The server names the run to come; the host says how it began.
type Fired struct {
	Run     events.RunID       `json:"run_id,omitempty"`
	Project events.ProjectName `json:"project,omitempty"`
	Outcome events.Outcome     `json:"outcome,omitempty"`
}

// Keeper is one side's copy of host schedules.
type Keeper interface {
	List(context.Context) ([]Schedule, error)
	Create(context.Context, wire.HostSchedulePatch) (Schedule, error)
	Patch(context.Context, Schedule, wire.HostSchedulePatch) (Schedule, error)
	Delete(context.Context, Schedule) error
	Run(context.Context, Schedule) (Fired, error)
}

// Server has one host's schedules, or with no Host, those of all.
type Server struct {
	API  *client.Client
	Host events.HostID
}

func (s Server) List(ctx context.Context) ([]Schedule, error) {
	all := []Schedule{}
	for schedule, err := range client.All(func(paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
		return s.API.HostSchedules(ctx, s.Host, paging)
	}) {
		if err != nil {
			return nil, err
		}
		all = append(all, Schedule{HostSchedule: schedule})
	}
	return all, nil
}

func (s Server) Create(ctx context.Context, p wire.HostSchedulePatch) (created Schedule, err error) {
	if s.Host == "" {
		return created, errors.New("say which host keeps it, with --host ID, or on the host itself, --local")
	}
	created.HostSchedule, err = s.API.CreateHostSchedule(ctx, s.Host, wire.NewHostSchedule{
		Profile: wire.OrZero(p.Profile), Cron: wire.OrZero(p.Cron), Dir: wire.OrZero(p.Dir), Enabled: p.Enabled,
	})
	return created, err
}

func (s Server) Patch(ctx context.Context, was Schedule, p wire.HostSchedulePatch) (patched Schedule, err error) {
	patched.HostSchedule, err = s.API.PatchHostSchedule(ctx, was.Host, was.ID, p)
	return patched, err
}

func (s Server) Delete(ctx context.Context, schedule Schedule) error {
	return s.API.DeleteHostSchedule(ctx, schedule.Host, schedule.ID)
}

func (s Server) Run(ctx context.Context, schedule Schedule) (Fired, error) {
	asked, err := s.API.RunHostSchedule(ctx, schedule.Host, schedule.ID)
	return Fired{Run: asked.Run, Project: asked.Project}, err
}

// Host is the daemon on this machine.
type Host struct{ Daemon control.Client }

func fromHost(s control.Schedule, err error) (Schedule, error) {
	return Schedule{wire.HostSchedule{HostScheduleView: s.HostScheduleView, Heard: true}, s.Pending}, err
}

func (h Host) List(ctx context.Context) ([]Schedule, error) {
	kept, err := h.Daemon.Schedules(ctx)
	all := make([]Schedule, len(kept))
	for i := range kept {
		all[i], _ = fromHost(kept[i], nil)
	}
	return all, err
}

func (h Host) Create(ctx context.Context, p wire.HostSchedulePatch) (Schedule, error) {
	return h.Patch(ctx, Schedule{}, p)
}

func (h Host) Patch(ctx context.Context, was Schedule, p wire.HostSchedulePatch) (Schedule, error) {
	return fromHost(h.Daemon.Edit(ctx, control.Edit{ID: was.ID, Profile: p.Profile, Cron: p.Cron, Dir: p.Dir, Enabled: p.Enabled}))
}

func (h Host) Delete(ctx context.Context, schedule Schedule) error {
	_, err := h.Daemon.Edit(ctx, control.Edit{ID: schedule.ID, Delete: true})
	return err
}

func (h Host) Run(ctx context.Context, schedule Schedule) (Fired, error) {
	after, err := h.Daemon.RunNow(ctx, schedule.ID)
	return Fired{Outcome: wire.OrZero(after.LastOutcome)}, err
}
