package api

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListAllHostSchedules, listHostSchedules)
	handle(op.ListHostSchedules, listHostSchedules)
	handle(op.CreateHostSchedule, func(c *call, in wire.NewHostSchedule) (wire.HostSchedule, error) {
		return saveHostSchedule(c, wire.HostSchedulePatch{Profile: &in.Profile, Cron: &in.Cron, Dir: &in.Dir, Enabled: in.Enabled})
	})
	handle(op.GetHostSchedule, getHostSchedule)
	handle(op.PatchHostSchedule, func(c *call, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
		if c.HostSchedule == "" {
			return wire.HostSchedule{}, decide.NotFound("host schedule", c.HostSchedule)
		}
		return saveHostSchedule(c, patch)
	})
	handle(op.DeleteHostSchedule, func(c *call, _ none) (none, error) {
		return submitOnly(c, decide.DeleteHostSchedule{HostScheduleRef: c.hostScheduleRef()})
	})
	handle(op.RunHostSchedule, runHostSchedule)
}

func (c *call) hostScheduleRef() decide.HostScheduleRef {
	return decide.HostScheduleRef{Host: c.Host, ID: c.HostSchedule}
}

func (s *Session) hostScheduleOf(h *projections.Host, schedule *projections.HostSchedule) wire.HostSchedule {
	shown := wire.HostSchedule{
		HostScheduleView: schedule.Spec.View(h.ID, schedule.LastRunAt, schedule.LastOutcome, schedule.NextRunAt),
		Heard:            schedule.Heard, Timezone: wire.OrZero(h.Offer).Timezone, UpdatedAt: schedule.UpdatedAt, UpdatedBy: schedule.UpdatedBy,
		Deleted: schedule.Spec.Deleted, Halted: h.Halted(),
	}
	if project := h.ProjectOf(schedule.Spec.Profile); s.Sees(project) {
		shown.Project, shown.LastRun = project, schedule.LastRun
	}
	return shown
}

func listHostSchedules(c *call, query wire.HostScheduleQuery) (page wire.Page[wire.HostSchedule], _ error) {
	paging := query.Paging
	lastHost, number, _ := strings.Cut(paging.Cursor, ".")
	lastOrder, err := strconv.ParseUint(number, 10, 64)
	if err != nil && paging.Cursor != "" {
		return page, badCursor(paging)
	}
	// take reports whether there is room for another host's schedules.
	take := func(h *projections.Host) bool {
		schedules := h.LiveSchedules()
		if query.Deleted {
			schedules = h.HeldSchedules()
		}
		for _, schedule := range schedules {
			switch {
			case string(h.ID) == lastHost && uint64(schedule.Order) <= lastOrder:
			case len(page.Items) == pageSize(paging):
				page.Next = fmt.Sprint(lastHost, ".", lastOrder)
				return false
			default:
				page.Items, lastHost, lastOrder = append(page.Items, c.hostScheduleOf(h, schedule)), string(h.ID), uint64(schedule.Order)
			}
		}
		return true
	}
	if c.Route == op.ListHostSchedules.Route {
		_, err = readHost(c, func(h *projections.Host) (bool, error) { return take(h), nil })
	} else {
		err = c.node.Read(c.ctx, func(state *projections.State) { c.hostsFrom(state, events.HostID(lastHost))(take) })
	}
	return page, err
}

func getHostSchedule(c *call, _ none) (wire.HostSchedule, error) {
	return readHost(c, func(h *projections.Host) (wire.HostSchedule, error) {
		if schedule := h.Schedules[c.HostSchedule]; schedule != nil && !schedule.Spec.Deleted {
			return c.hostScheduleOf(h, schedule), nil
		}
		return wire.HostSchedule{}, decide.NotFound("host schedule", c.HostSchedule)
	})
}

func saveHostSchedule(c *call, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
	saved, err := submit(c, decide.SaveHostSchedule{
		HostScheduleRef: c.hostScheduleRef(), Profile: patch.Profile, Cron: patch.Cron, Dir: patch.Dir, Enabled: patch.Enabled, IfVersion: patch.IfVersion,
	})
	if err != nil {
		return wire.HostSchedule{}, err
	}
	return afterChange(readHost(c, func(h *projections.Host) (wire.HostSchedule, error) { return c.hostScheduleOf(h, &saved), nil }))
}

func runHostSchedule(c *call, _ none) (wire.HostRunRequested, error) {
	requested, err := readHost(c, func(h *projections.Host) (wire.HostRunRequested, error) {
		schedule, err := existing(h.Schedules[c.HostSchedule], "host schedule", c.HostSchedule)
		if err != nil {
			return wire.HostRunRequested{}, err
		}
		return wire.HostRunRequested{Project: h.ProjectOf(schedule.Spec.Profile)}, nil
	})
	if err == nil {
		requested.Run, err = submit(c, decide.RunHostSchedule{HostScheduleRef: c.hostScheduleRef()})
	}
	return requested, err
}
