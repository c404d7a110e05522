package api

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Host schedules", hostScheduleRoutes) }

func hostScheduleRoutes() []route {
	const ofHost = "/v1/belai/hosts/{hostId}/schedules"
	const one = ofHost + "/{sid}"
	listSchedules := func(c *call, paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
		return c.HostSchedules(c.ctx, c.host(), paging)
	}
	return []route{
		list(on("listAllHostSchedules", "GET /v1/belai/schedules", anyToken, "List the schedules of every host that the token can see"), listSchedules),
		list(on("listHostSchedules", "GET "+ofHost, viewer, "List a host's schedules, oldest first"), listSchedules),
		write(on("createHostSchedule", "POST "+ofHost, member, "Add a schedule that the host fires itself").created(),
			func(c *call, schedule wire.NewHostSchedule) (wire.HostSchedule, error) {
				return c.CreateHostSchedule(c.ctx, c.host(), schedule)
			}),
		show(on("getHostSchedule", "GET "+one, viewer, "Read a host schedule"),
			func(c *call) (wire.HostSchedule, error) { return c.HostSchedule(c.ctx, c.host(), c.hostSchedule()) }),
		write(on("patchHostSchedule", "PATCH "+one, member, "Change the fields that the body names"),
			func(c *call, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
				return c.PatchHostSchedule(c.ctx, c.host(), c.hostSchedule(), patch)
			}),
		remove(on("deleteHostSchedule", "DELETE "+one, member, "Delete a host schedule"),
			func(c *call, _ none) error { return c.DeleteHostSchedule(c.ctx, c.host(), c.hostSchedule()) }),
		show(on("runHostSchedule", "POST "+one+"/run", member, "Ask an online host to fire a schedule now"),
			func(c *call) (wire.HostRunRequested, error) {
				return c.RunHostSchedule(c.ctx, c.host(), c.hostSchedule())
			}),
	}
}

func (c *call) hostSchedule() events.HostScheduleID {
	return events.HostScheduleID(c.r.PathValue("sid"))
}

func (s *Session) hostScheduleOf(h *projections.Host, schedule *projections.HostSchedule) wire.HostSchedule {
	view := wire.HostSchedule{
		HostScheduleView: schedule.Spec.View(h.ID, schedule.LastRunAt, schedule.LastOutcome, schedule.NextRunAt),
		Heard:            schedule.Heard, Timezone: wire.OrZero(h.Offer).Timezone, UpdatedAt: schedule.UpdatedAt, UpdatedBy: schedule.UpdatedBy,
	}
	if s.Sees(h.HomeProject()) {
		view.Project, view.LastRun = h.HomeProject(), schedule.LastRun
	}
	return view
}

// HostSchedules lists a host's schedules, oldest first, or with no host, those of every host that the token can see.
func (s *Session) HostSchedules(ctx context.Context, host events.HostID, paging wire.Paging) (page wire.Page[wire.HostSchedule], _ error) {
	lastHost, number, _ := strings.Cut(paging.Cursor, ".")
	lastOrder, err := strconv.ParseUint(number, 10, 64)
	if err != nil && paging.Cursor != "" {
		return page, badCursor(paging)
	}
	// take reports whether there is room for another host's schedules.
	take := func(h *projections.Host) bool {
		for _, schedule := range h.LiveSchedules() {
			switch {
			case string(h.ID) == lastHost && uint64(schedule.Order) <= lastOrder:
			case len(page.Items) == pageSize(paging):
				page.Next = fmt.Sprint(lastHost, ".", lastOrder)
				return false
			default:
				page.Items, lastHost, lastOrder = append(page.Items, s.hostScheduleOf(h, schedule)), string(h.ID), uint64(schedule.Order)
			}
		}
		return true
	}
	if host != "" {
		_, err = lookAtHost(ctx, s, host, func(h *projections.Host) (bool, error) { return take(h), nil })
	} else {
		err = s.node.Read(ctx, func(state *projections.State) { s.hostsFrom(state, events.HostID(lastHost))(take) })
	}
	return page, err
}

// HostSchedule reads one of a host's schedules.
func (s *Session) HostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) (wire.HostSchedule, error) {
	return lookAtHost(ctx, s, host, func(h *projections.Host) (wire.HostSchedule, error) {
		if schedule := h.Schedules[id]; schedule != nil && !schedule.Spec.Deleted {
			return s.hostScheduleOf(h, schedule), nil
		}
		return wire.HostSchedule{}, decide.NotFound("host schedule", id)
	})
}

// CreateHostSchedule adds a schedule that the host fires itself.
func (s *Session) CreateHostSchedule(ctx context.Context, host events.HostID, schedule wire.NewHostSchedule) (wire.HostSchedule, error) {
	return s.saveHostSchedule(ctx, host, "", wire.HostSchedulePatch{Profile: &schedule.Profile, Cron: &schedule.Cron, Dir: &schedule.Dir, Enabled: schedule.Enabled})
}

// PatchHostSchedule changes the fields that the patch names.
func (s *Session) PatchHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
	if id == "" {
		return wire.HostSchedule{}, decide.NotFound("host schedule", id)
	}
	return s.saveHostSchedule(ctx, host, id, patch)
}

func (s *Session) saveHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
	saved, err := submitToHost(ctx, s, host, decide.SaveHostSchedule{
		HostScheduleRef: decide.HostScheduleRef{Host: host, ID: id}, Profile: patch.Profile, Cron: patch.Cron, Dir: patch.Dir, Enabled: patch.Enabled,
	})
	if err != nil {
		return wire.HostSchedule{}, err
	}
	return afterChange(lookAtHost(ctx, s, host, func(h *projections.Host) (wire.HostSchedule, error) { return s.hostScheduleOf(h, &saved), nil }))
}

// DeleteHostSchedule is final, also for a host that is offline.
func (s *Session) DeleteHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) error {
	return onlyError(submitToHost(ctx, s, host, decide.DeleteHostSchedule{HostScheduleRef: decide.HostScheduleRef{Host: host, ID: id}}))
}

// RunHostSchedule asks an online host to fire a schedule now.
func (s *Session) RunHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) (wire.HostRunRequested, error) {
	project, err := lookAtHost(ctx, s, host, func(h *projections.Host) (events.ProjectName, error) { return h.HomeProject(), nil })
	if err != nil {
		return wire.HostRunRequested{}, err
	}
	return viewed(func(run events.RunID) wire.HostRunRequested {
		return wire.HostRunRequested{Run: run, Project: project}
	})(submitToHost(ctx, s, host, decide.RunHostSchedule{HostScheduleRef: decide.HostScheduleRef{Host: host, ID: id}}))
}
