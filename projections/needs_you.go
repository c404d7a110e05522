package projections

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

const (
	NeedFiringHeld    events.NeedKind = "firing_held"
	NeedClockBehind   events.NeedKind = "clock_behind"
	NeedHostOffline   events.NeedKind = "host_offline"
	NeedSandboxFailed events.NeedKind = "sandbox_failed"
	NeedOutboxShed    events.NeedKind = "outbox_shed"
	NeedStepWaiting   events.NeedKind = "step_waiting"
	NeedStepUnplaced  events.NeedKind = "step_unplaced"
	NeedAlertsFailing events.NeedKind = "alerts_failing"
	NeedHostSchedule  events.NeedKind = "host_schedule_failing"
	NeedUnassigned    events.NeedKind = "profile_unassigned"
	NeedApproval      events.NeedKind = "approval"
	NeedBudget        events.NeedKind = "budget"
	NeedCardFailed    events.NeedKind = "card_failed"
	NeedCardWaiting   events.NeedKind = "card_waiting"
	NeedMore          events.NeedKind = "more"
)

// Unplaced is the latest run of a schedule, or of a target run by hand, with a step that no host took.
type Unplaced struct {
	Schedule events.ScheduleName `json:"schedule,omitempty"`
	Target   events.Target       `json:"target,omitzero"`
	Run      events.RunID        `json:"run_id"`
	Step     events.StepID       `json:"step"`
	events.Ending
	At time.Time `json:"at"`
}

const (
	// needsListed bounds each kind of need in each project.
	needsListed = 50
	needKept    = 7 * 24 * time.Hour
	// clockSlack is a step back too small to silence a schedule for long.
	clockSlack = 30 * time.Second
)

func (p *Project) noteUnplaced(run *Run) {
	latest := Unplaced{Schedule: run.Schedule, Run: run.ID, At: run.FinishedAt}
	if run.Schedule == "" {
		latest.Target = run.Target
	}
	at := slices.IndexFunc(run.Steps, (*Step).Unplaced)
	if at >= 0 || run.Status == events.Succeeded {
		p.forgetUnplaced(latest.Schedule, latest.Target)
	}
	if at >= 0 {
		latest.Step, latest.Ending = run.Steps[at].ID, run.Steps[at].Ending
		p.Unplaced = append(p.Unplaced[max(0, len(p.Unplaced)-needsListed+1):], latest)
	}
}

func (p *Project) forgetUnplaced(schedule events.ScheduleName, target events.Target) {
	p.Unplaced = slices.DeleteFunc(p.Unplaced, func(u Unplaced) bool { return u.Schedule == schedule && u.Target == target })
}

// NeedsYou lists what a person who sees these projects must act on, the widest trouble first.
// One who sees the empty project sees the whole fleet.
func (s *State) NeedsYou(now time.Time, sees func(events.ProjectName) bool) []events.Need {
	needs := s.clockNeeds(now)
	for _, h := range s.Fleet {
		if sees("") || slices.ContainsFunc(h.Projects, sees) {
			needs = append(append(needs, h.needs(now, sees)...), h.contestNeeds()...)
		}
	}
	needs = append(needs, s.waitNeeds(sees)...)
	for _, name := range slices.Sorted(maps.Keys(s.Projects)) {
		if sees(name) && s.Projects[name].Exists() {
			needs = append(append(needs, s.boardNeeds(s.Projects[name], now)...), s.Projects[name].needs(now)...)
		}
	}
	return needs
}

func (s *State) clockNeeds(now time.Time) []events.Need {
	needs := []events.Need{}
	if hold := s.Hold; hold != nil {
		needs = append(needs, events.Need{
			Kind: NeedFiringHeld, Reason: events.Reason(hold.Reason), Since: hold.Since, Message: "nothing fires: " + hold.Detail,
			Remedy: "an admin sees what would catch up with `belfry firing`, then runs `belfry firing release`",
		})
	}
	if s.HighWater.Sub(now) > clockSlack {
		needs = append(needs, events.Need{
			Kind:    NeedClockBehind,
			Message: "the clock went back; no occurrence repeats, so schedules that have fired stay silent until about " + words.Clock(s.HighWater),
			Remedy:  "correct the clock; or, if it was wrong before, an admin runs `belfry firing release --reset`",
		})
	}
	return needs
}

func (h *Host) needs(now time.Time, sees func(events.ProjectName) bool) (needs []events.Need) {
	inProject := func(remedy string, project events.ProjectName) string {
		if !sees(project) {
			return remedy
		}
		return words.InProject(remedy, project)
	}
	add := func(kind events.NeedKind, since time.Time, message, remedy string) {
		needs = append(needs, events.Need{Kind: kind, About: events.About{Host: h.ID}, Since: since, Message: string(h.ID) + " " + message, Remedy: remedy})
	}
	switch box := h.Sandbox; {
	case box == nil && h.Fault != "":
		add(NeedHostOffline, h.Since, h.Absence(), "put that right on the machine, and start `belfry host` if it has ended")
	case box == nil && !h.Online && h.Offer != nil && h.Drained == nil:
		add(NeedHostOffline, h.Since, h.Absence(), "start `belfry host` on it, or drain or remove it if it is meant to be away")
	case box != nil && box.State == SandboxFailed && !box.InMaintenance:
		add(NeedSandboxFailed, h.Since, h.Absence(), inProject(fmt.Sprintf("read `belfry logs %s`, then `belfry sandbox start %s`", box.LauncherRun, h.ID), h.HomeProject()))
	}
	if h.Offer != nil {
		for _, profile := range h.Offer.Profiles {
			if h.Unassigned(profile) && len(needs) < needsListed {
				add(NeedUnassigned, h.Since, fmt.Sprintf("serves several projects, so its profile %s, which has secrets or a user, runs for none of them", profile.Name), assignProfile)
			}
		}
	}
	if now.Sub(h.ShedAt) < needKept {
		add(NeedOutboxShed, h.ShedAt, fmt.Sprintf("had no room, in its outbox or on its disk, and has dropped %d bytes of output and %d results", h.Shed.LogBytes, h.Shed.Results),
			"keep it connected more often, or give its outbox more room")
	}
	unlisted := 0
	for _, schedule := range h.LiveSchedules() {
		switch {
		case !schedule.Failing || !schedule.Spec.Enabled:
		case len(needs) >= needsListed:
			unlisted++
		default:
			add(NeedHostSchedule, schedule.LastRunAt, fmt.Sprintf("has a failing schedule of %s", schedule.Spec.Profile),
				inProject("read `belfry why "+string(schedule.LastRun)+"`", h.ProjectOf(schedule.Spec.Profile)))
		}
	}
	if unlisted > 0 {
		add(NeedMore, time.Time{}, "has "+words.Count(unlisted, "more failing schedule"), "see `belfry host-schedule list --host "+string(h.ID)+"`")
		needs[len(needs)-1].Count = unlisted
	}
	return needs
}

func (s *State) waitNeeds(sees func(events.ProjectName) bool) (needs []events.Need) {
	for key, queue := range s.waiting.parked {
		if step := queue.First(); sees(key.Project) && !endsUnaided(step.Wait) {
			needs = append(needs, events.Need{
				Kind: NeedStepWaiting, About: step.run.About(), Reason: key.Reason, Since: step.WaitingSince, Remedy: Remedy(key.Reason, step.Wait.Hosts),
				Message: fmt.Sprintf("%s for %s: %s", words.Counted(queue.Len(), "step waits", "steps wait"), key.Work(), step.Wait.Message),
			})
		}
	}
	slices.SortFunc(needs, func(a, b events.Need) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Run, b.Run), cmp.Compare(a.Message, b.Message))
	})
	return needs
}

var alertRemedies = map[events.AlertKind]string{
	events.AlertFailure:  "read `belfry why %s`; a successful run clears this",
	events.AlertUnplaced: "read `belfry why %s`; a run with every step placed clears this",
	events.AlertOverdue:  "read `belfry why %s`; a successful run clears this",
	events.AlertBlocked:  "see the run with `belfry why %s`, and cancel it if it is stuck",
	events.AlertSlow:     "see the run with `belfry why %s`, and cancel it if it is stuck",
	events.AlertPaused:   "fix the cause, then `belfry schedule resume %s`",
}

func (p *Project) needs(now time.Time) (needs []events.Need) {
	about := events.About{Project: p.Name}
	if p.Alerts.Trouble != "" && len(p.Settings.Alerts) > 0 {
		needs = append(needs, events.Need{
			Kind: NeedAlertsFailing, About: about, Since: p.Alerts.TroubleAt,
			Message: "alerts are not getting through: " + p.Alerts.Trouble, Remedy: "see the sink in `belfry alert list`, and try it with `belfry alert test`",
		})
	}
	unlisted := p.Approvals.Len()
	for step := range p.Approvals.After(0) {
		if len(needs) >= needsListed {
			needs = append(needs, events.Need{
				Kind: NeedMore, About: about, Reason: events.WaitApproval, Count: unlisted,
				Message: words.Counted(p.Approvals.Len(), "step waits", "steps wait") + " for approval in all", Remedy: "answer these first",
			})
			break
		}
		unlisted--
		needs = append(needs, events.Need{Kind: NeedApproval, About: step.run.About(), Reason: events.WaitApproval, Since: step.ReasonSince, Message: step.AsksApproval(), Remedy: step.ApprovalRemedy()})
	}
	needs = slices.Concat(needs, p.followerNeeds(), p.endpointNeeds())
	shown := map[events.ScheduleName]bool{}
	for _, u := range slices.Backward(p.Unplaced) {
		if now.Sub(u.At) < needKept {
			shown[u.Schedule] = true
			needs = append(needs, events.Need{
				Kind: NeedStepUnplaced, About: events.About{Project: p.Name, Schedule: u.Schedule, Run: u.Run}, Reason: u.Reason, Since: u.At,
				Message: fmt.Sprintf("step %s of %s %s: %s", u.Step, cmp.Or(string(u.Schedule), u.Target.String()), endedAs[u.Status], u.Message),
				Remedy:  cmp.Or(RuleFor(u.Reason), RuleFor(events.NoMachine)).Remedy,
			})
		}
	}
	return append(needs, p.alertNeeds(shown)...)
}

// alertNeeds leaves out the unplaced alerts of the schedules that are shown already.
func (p *Project) alertNeeds(shown map[events.ScheduleName]bool) (needs []events.Need) {
	alertsOf := func(schedule *Schedule) []events.StandingAlert {
		return slices.DeleteFunc(schedule.CurrentAlerts(), func(a events.StandingAlert) bool { return a.Kind == events.AlertUnplaced && shown[schedule.Name] })
	}
	unlisted := p.unattended.Len()
	for name := range shown {
		if schedule, has := p.unattended.Get(name); has && len(alertsOf(schedule)) == 0 {
			unlisted--
		}
	}
	for schedule := range ascend(&p.unattended, "") {
		alerts := alertsOf(schedule)
		if len(alerts) == 0 {
			continue
		}
		if len(needs) >= needsListed {
			return append(needs, events.Need{
				Kind: NeedMore, About: events.About{Project: p.Name}, Count: unlisted,
				Message: words.Counted(unlisted, "more schedule has", "more schedules have") + " a standing alert", Remedy: "see `belfry runs --status failed`",
			})
		}
		unlisted--
		for _, alert := range alerts {
			needs = append(needs, events.Need{
				Kind: events.NeedKind(alert.Kind), About: events.About{Project: p.Name, Schedule: schedule.Name}, Since: alert.Since,
				Message: alert.Message, Remedy: fmt.Sprintf(alertRemedies[alert.Kind], schedule.Name),
			})
		}
	}
	return needs
}

var endedAs = map[events.Status]string{events.Skipped: "was skipped", events.Failed: "failed"}

// AsksApproval says what a live step that waits for approval asks.
func (s *Step) AsksApproval() string {
	return fmt.Sprintf("step %s of %s (run %s) %s", s.ID, s.run.Name(), words.ShortID(s.run.ID), s.Wait.Message)
}

// ApprovalRemedy says how to answer it.
func (s *Step) ApprovalRemedy() string {
	return fmt.Sprintf("`belfry approve %[1]s %[2]s --project %[3]s`, or `belfry reject %[1]s %[2]s --project %[3]s`", s.run.ID, s.ID, s.run.Project)
}
