package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func labels(all map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		pairs = append(pairs, key+"="+all[key])
	}
	return strings.Join(pairs, " ")
}

func offered(profiles []events.ProfileOffer) string {
	var names []string
	for _, profile := range profiles {
		names = append(names, string(profile.Name)+when(profile.Board, " (board)"))
	}
	return display.List(names)
}

func workers(h wire.Host) string { return when(h.MaxWorkers > 0, "%d/%d", h.Used, h.MaxWorkers) }

// Hosts is a table.
func Hosts(p *display.Printer, hosts []wire.Host) {
	table := p.Table("HOST", "STATE", "SINCE", "WORKERS", "LABELS", "OFFERS")
	for _, h := range hosts {
		offers := joined(when(h.AllowScripts, "scripts"), offered(h.Profiles), offered(h.Crews))
		table.Row(string(h.ID)+when(h.Sandbox != nil, " (sandbox)"), display.State(h.State), h.Since, workers(h), display.Clip(labels(h.Labels), 40), display.Clip(offers, 60))
	}
	table.Print()
}

// Host is all that a host last offered.
func Host(p *display.Printer, h wire.Host) {
	t := p.Table()
	t.Field("Host", h.ID)
	t.Field("State", display.State(h.State))
	t.Field("Why", h.Sentence)
	t.Field("Since", h.Since)
	t.Field("Drained", paused(p, h.Drained))
	t.Field("Projects", display.List(h.Projects))
	t.Field("Workers", workers(h))
	t.Field("Labels", labels(h.Labels))
	t.Field("Scripts", cmp.Or(when(h.AllowScripts, "allowed"), when(h.MaxWorkers > 0, "not allowed")))
	t.Field("Profiles", offered(h.Profiles))
	t.Field("Crews", offered(h.Crews))
	for _, repo := range h.Repos {
		t.Field("Repository", joined(string(repo.Name), cmp.Or(when(repo.CheckedOut, "checked out"), when(repo.OnDemand, "cloned on demand"), "not checked out")))
	}
	t.Field("Directories", display.List(h.Directories))
	t.Field("Schedules", joined(when(h.Schedules > 0, "%d", h.Schedules), when(h.Unheard > 0, "with %s that it has not heard of", words.Count(h.Unheard, "edit"))))
	t.Field("Runs on", joined(h.Platform, when(h.Version != "", "version %s", h.Version), h.Timezone))
	t.Field("Joined", h.JoinedAt)
	t.Print()
}

// Verdicts is a table of why each host can or cannot take some work.
func Verdicts(p *display.Printer, verdicts []events.HostVerdict) {
	table := p.Table("HOST", "STATE", "WHY")
	for _, v := range verdicts {
		table.Row(v.Host, display.State(v.State), v.Sentence)
	}
	table.Print()
}

func sandboxDetail(p *display.Printer, s wire.Sandbox) string {
	return joined(s.Message, when(s.StoppedBy != "", "stopped by %s", s.StoppedBy), when(s.InMaintenance, "maintenance ends %s", p.Relative(s.MaintenanceUntil)))
}

// Sandboxes is a table.
func Sandboxes(p *display.Printer, sandboxes []wire.Sandbox) {
	table := p.Table("SANDBOX", "STATE", "LAUNCHER", "REPOS", "DETAIL")
	for _, s := range sandboxes {
		table.Row(s.ID, display.State(s.State), s.Launcher, display.List(s.Repos), sandboxDetail(p, s))
	}
	table.Print()
}

// Sandbox is a definition and where it stands.
func Sandbox(p *display.Printer, s wire.Sandbox) {
	t := p.Table()
	t.Field("Sandbox", s.ID)
	t.Field("State", display.State(s.State))
	t.Field("Detail", sandboxDetail(p, s))
	t.Field("Projects", display.List(s.Projects))
	t.Field("Launcher", fmt.Sprintf("%s, on %s", s.Launcher, s.LauncherRunOn))
	t.Field("Inputs", when(s.Inputs != events.EmptyObject, "%s", s.Inputs))
	t.Field("Repositories", display.List(s.Repos))
	t.Field("Profiles", display.List(s.Profiles))
	for _, w := range s.Maintenance {
		t.Field("Maintenance", window(w))
	}
	t.Field("Launch run", s.LauncherRun)
	for _, at := range s.Relaunches {
		t.Field("Relaunched", at)
	}
	t.Print()
}

func hostScheduleState(s remote.HostSchedule) display.State {
	return display.State(cmp.Or(when(s.Deleted, "deleted"), when(s.Enabled, "active"), "paused") + when(!s.Heard, " (host has not heard)") + when(s.Pending, " (server has not heard)"))
}

// HostSchedules is a table.
func HostSchedules(p *display.Printer, schedules []remote.HostSchedule) {
	table := p.Table("ID", "HOST", "PROFILE", "CRON", "DIRECTORY", "STATE", "NEXT", "LAST", "OUTCOME")
	for _, s := range schedules {
		if s.Halted != "" {
			s.NextRunAt = nil
		}
		table.Row(words.ShortID(s.ID), s.Host, s.Profile, s.Cron, s.Dir, hostScheduleState(s),
			wire.OrZero(s.NextRunAt), wire.OrZero(s.LastRunAt), display.State(wire.OrZero(s.LastOutcome)))
	}
	table.Print()
}

// HostSchedule is a definition and its host's record of it.
func HostSchedule(p *display.Printer, s remote.HostSchedule) {
	t := p.Table()
	t.Field("Host schedule", s.ID)
	t.Field("Host", s.Host)
	t.Field("State", hostScheduleState(s))
	t.Field("Profile", s.Profile)
	t.Field("Cron", s.Cron+", in the host's time"+when(s.Timezone != "", " (%s)", s.Timezone))
	t.Field("Directory", s.Dir)
	t.Field("Next run", wire.OrZero(s.NextRunAt))
	t.Field("Last run", joined(p.When(wire.OrZero(s.LastRunAt)), words.ShortID(s.LastRun)))
	t.Field("Outcome", display.State(wire.OrZero(s.LastOutcome)))
	t.Field("Updated", byWhom(p, s.UpdatedAt, s.UpdatedBy))
	t.Print()
}
