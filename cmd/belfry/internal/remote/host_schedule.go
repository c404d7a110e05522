package remote

import (
	"context"
	"errors"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

// HostSchedule is a host schedule as either side has it.
type HostSchedule struct {
	wire.HostSchedule
	// Pending says that the server has not heard of an edit made on the host.
	Pending bool `json:"pending,omitempty"`
}

// HostFire answers a request to run now. The server names the run to come; the host says how it began.
type HostFire struct {
	Run     events.RunID       `json:"run_id,omitempty"`
	Project events.ProjectName `json:"project,omitempty"`
	Outcome events.Outcome     `json:"outcome,omitempty"`
}

// HostSchedules edits host schedules in one way, whether through the server or on the host itself.
type HostSchedules interface {
	List(context.Context) ([]HostSchedule, error)
	Create(context.Context, wire.HostSchedulePatch) (HostSchedule, error)
	Patch(context.Context, HostSchedule, wire.HostSchedulePatch) (HostSchedule, error)
	Delete(context.Context, HostSchedule) error
	Run(context.Context, HostSchedule) (HostFire, error)
}

// ViaServer has one host's schedules, or with no Host, those of all.
type ViaServer struct {
	API  *client.Client
	Host events.HostID
}

func (s ViaServer) List(ctx context.Context) ([]HostSchedule, error) {
	all := []HostSchedule{}
	for schedule, err := range client.All(func(paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
		return s.API.FiringHostSchedules(ctx, s.Host, paging)
	}) {
		if err != nil {
			return nil, err
		}
		all = append(all, HostSchedule{HostSchedule: schedule})
	}
	return all, nil
}

func (s ViaServer) Create(ctx context.Context, p wire.HostSchedulePatch) (created HostSchedule, err error) {
	if s.Host == "" {
		return created, errors.New("say which host keeps it, with --host ID, or on the host itself, --local")
	}
	created.HostSchedule, err = s.API.CreateHostSchedule(ctx, s.Host, wire.NewHostSchedule{
		Profile: wire.OrZero(p.Profile), Cron: wire.OrZero(p.Cron), Dir: wire.OrZero(p.Dir), Enabled: p.Enabled,
	})
	return created, err
}

func (s ViaServer) Patch(ctx context.Context, was HostSchedule, p wire.HostSchedulePatch) (patched HostSchedule, err error) {
	patched.HostSchedule, err = s.API.PatchHostSchedule(ctx, was.Host, was.ID, p)
	return patched, err
}

func (s ViaServer) Delete(ctx context.Context, schedule HostSchedule) error {
	return s.API.DeleteHostSchedule(ctx, schedule.Host, schedule.ID)
}

func (s ViaServer) Run(ctx context.Context, schedule HostSchedule) (HostFire, error) {
	asked, err := s.API.RunHostSchedule(ctx, schedule.Host, schedule.ID)
	return HostFire{Run: asked.Run, Project: asked.Project}, err
}

// ViaDaemon reaches the daemon on this machine.
type ViaDaemon struct{ Daemon control.Client }

func fromHost(s control.Schedule, err error) (HostSchedule, error) {
	return HostSchedule{wire.HostSchedule{HostScheduleView: s.HostScheduleView, Heard: true}, s.Pending}, err
}

func (h ViaDaemon) List(ctx context.Context) ([]HostSchedule, error) {
	kept, err := h.Daemon.Schedules(ctx)
	all := make([]HostSchedule, len(kept))
	for i := range kept {
		all[i], _ = fromHost(kept[i], nil)
	}
	return all, err
}

func (h ViaDaemon) Create(ctx context.Context, p wire.HostSchedulePatch) (HostSchedule, error) {
	return h.Patch(ctx, HostSchedule{}, p)
}

func (h ViaDaemon) Patch(ctx context.Context, was HostSchedule, p wire.HostSchedulePatch) (HostSchedule, error) {
	return fromHost(h.Daemon.Edit(ctx, control.Edit{ID: was.ID, Profile: p.Profile, Cron: p.Cron, Dir: p.Dir, Enabled: p.Enabled}))
}

func (h ViaDaemon) Delete(ctx context.Context, schedule HostSchedule) error {
	_, err := h.Daemon.Edit(ctx, control.Edit{ID: schedule.ID, Delete: true})
	return err
}

func (h ViaDaemon) Run(ctx context.Context, schedule HostSchedule) (HostFire, error) {
	after, err := h.Daemon.RunNow(ctx, schedule.ID)
	return HostFire{Outcome: wire.OrZero(after.LastOutcome)}, err
}
