package projections

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
)

// Apply folds in one event of the commit made at that time. An error means that
// the event does not fit the state, which is then not to be trusted.
func (s *State) Apply(at time.Time, event events.Event) error {
	a := applying{s, at, event.Concerns()}
	if err := a.apply(event); err != nil {
		return fmt.Errorf("apply %s: %w", events.TypeOf(event), err)
	}
	// Alerts, cards and retries belong to a run's story too.
	if run := s.Runs[a.about.Run]; run != nil {
		s.touch(run)
		s.watchDuration(run, at, event)
	}
	return nil
}

type applying struct {
	*State
	at    time.Time
	about *events.About
}

func unknown[ID ~string](kind string, id ID) error { return fmt.Errorf("there is no %s %q", kind, id) }
func exists[ID ~string](kind string, id ID) error {
	return fmt.Errorf("%s %q exists already", kind, id)
}

func (a applying) apply(event events.Event) error {
	switch e := event.(type) {
	case *events.RunCreated:
		return a.tryProject(func(p *Project) error { return a.createRun(p, a.at, e) })
	case *events.RunSkipped:
		return a.onSchedule(func(s *Schedule) { a.skipRun(s, a.at, e) })
	case *events.RunQueued:
		return a.onRun(func(r *Run) { a.requeue(r, e.Reason) })
	case *events.RunStarted:
		return a.onRun(func(r *Run) { a.requeue(r, "") })
	case *events.RunStopping:
		return a.onRun(func(r *Run) { r.Stopping, r.Forced = &e.Ending, e.Forced })
	case *events.RunFinished:
		return a.onRun(func(r *Run) { a.finishRun(r, a.at, e.Ending) })

	case *events.CrewWaiting:
		return a.onStep(e.Step, func(s *Step) { s.wait(a.at, &e.Wait) })
	case *events.StepExpanded:
		return a.withStep(e.Step, func(s *Step) { a.expand(s, e) })
	case *events.StepCarried:
		return a.onRun(func(r *Run) { r.carry(&e.Carried) })
	case *events.StepReviewed:
		return a.onStep(e.Step, func(s *Step) { s.Review = &events.Review{By: e.By, At: a.at, Approved: e.Approved, Comment: e.Comment} })
	case *events.StepLocked:
		return a.onStep(e.Step, func(s *Step) { s.Locked, s.Wait, s.Phase = true, nil, events.PhasePending })
	case *events.StepDispatched:
		return errors.Join(a.onStep(e.Step, func(s *Step) { s.dispatch(a.at, e) }), a.withHost(func(h *Host) {
			a.addDispatch(h, &Dispatch{ID: e.Dispatch, Project: e.Project, Workers: max(1, e.Workers), PlacedAt: a.at})
		}))
	case *events.StepStarted:
		return errors.Join(a.withHost(func(h *Host) { h.changeDispatch(e.Dispatch, func(d *Dispatch) { d.Started = true }) }),
			a.onStep(e.Step, func(s *Step) { s.start(e.StartedAt) }))
	case *events.StepRefused:
		return errors.Join(a.withHost(func(h *Host) { _ = a.withStep(e.Step, func(s *Step) { a.refuse(h, s, e) }) }), a.onStep(e.Step, a.unclaimed((*Step).leaveHost)))
	case *events.StepUnknown:
		return a.onStep(e.Step, func(s *Step) { s.Phase, s.LostAt = events.PhaseUnknown, e.LostAt })
	case *events.StepFound:
		return a.onStep(e.Step, (*Step).found)
	case *events.StepRetried:
		return a.onStep(e.Step, a.unclaimed(func(s *Step) { s.retry(a.at, e) }))
	case *events.StepFinished:
		a.endDispatch(&e.OfDispatch, e.Outcome)
		return a.withStep(e.Step, a.unclaimed(func(s *Step) { a.applyFinish(s, a.at, e) }))
	case *events.DispatchStopping:
		return a.withHost(func(h *Host) { h.changeDispatch(e.Dispatch, func(d *Dispatch) { d.Stopping = true }) })
	case *events.DispatchEnded:
		a.endDispatch(&e.OfDispatch, e.Outcome)
	case *events.DispatchRecalled:
		a.Epoch.recall(e)

	case *events.ScheduleCreated:
		return a.tryProject(func(p *Project) error {
			if p.Schedule(e.Schedule) != nil {
				return exists("schedule", e.Schedule)
			}
			a.createSchedule(p, a.at, e)
			return nil
		})
	case *events.ScheduleUpdated:
		return a.onSchedule(func(s *Schedule) { a.redefine(s, a.at, e) })
	case *events.PingReceived:
		return a.onRun(func(r *Run) { a.receivePing(r, e) })
	case *events.PingKeyReplaced:
		return a.onSchedule(func(s *Schedule) { s.watch().PingKey = e.Number })
	case *events.ScheduleRenamed:
		return a.tryProject(func(p *Project) error { return a.renameSchedule(p, a.at, e) })
	case *events.ScheduleDeleted:
		return a.withSchedule(a.deleteSchedule)
	case *events.SchedulePaused:
		return a.onSchedule(func(s *Schedule) {
			s.Paused = &events.Pause{By: e.By, At: a.at, Reason: e.Reason, Message: e.Message, Source: events.PausedByEvent}
			a.noteChange(s, a.at, e.By)
		})
	case *events.ScheduleResumed:
		return a.onSchedule(func(s *Schedule) { s.resume(a.at); s.arm(e.Arming); a.noteChange(s, a.at, e.By) })
	case *events.ScheduleReset:
		return a.onSchedule(func(s *Schedule) { s.arm(e.Arming); s.LastDue = time.Time{} })
	case *events.ScheduleMissed:
		return a.onSchedule(func(s *Schedule) { s.settle(e.To, e.NextDue) })
	case *events.RetryBooked:
		return a.onSchedule(func(s *Schedule) { s.bookRetry(e.Retry) })
	case *events.RetryCleared:
		return a.onSchedule(func(s *Schedule) { s.dropRetry(e.Request) })
	default:
		return a.applyToProject(event)
	}
	return nil
}

func (a applying) applyToProject(event events.Event) error {
	switch e := event.(type) {
	case *events.ProjectCreated:
		a.createProject(a.at, e)
		return nil
	case *events.ProjectDeleted:
		return a.withProject(func(p *Project) { a.deleteProject(p, a.at) })
	case *events.RunErased:
		return nil // The run is in the history.
	case *events.ProjectConfigured:
		return a.withProject(func(p *Project) { a.configure(p, a.at, e.Settings) })
	case *events.ProjectPaused:
		return a.withProject(func(p *Project) { a.pauseProject(p, &events.Pause{By: e.By, At: a.at}) })
	case *events.ProjectResumed:
		return a.withProject(func(p *Project) { a.pauseProject(p, nil) })
	case *events.SecretSet, *events.SecretDeleted, *events.SecretsReencrypted:
		return a.withProject(func(p *Project) { p.Secrets.apply(a.at, e) })

	case *events.ScriptSaved:
		return a.withProject(func(p *Project) {
			p.setScript(e.Name, &Script{e.Name, e.Source, events.DigestOf([]byte(e.Source)), a.at, e.By})
		})
	case *events.ScriptDeleted:
		return a.withProject(func(p *Project) { p.setScript(e.Name, nil) })
	case *events.WorkflowSaved:
		return a.withProject(func(p *Project) {
			text := cmp.Or(e.Text, cmp.Or(p.Workflows[e.Name], new(Workflow)).Text)
			p.setWorkflow(e.Name, &Workflow{e.Name, e.WorkflowSpec, WorkflowVersion(e.WorkflowSpec), a.at, e.By, text})
		})
	case *events.WorkflowDeleted:
		return a.withProject(func(p *Project) { p.setWorkflow(e.Name, nil) })
	case *events.EndpointSaved:
		return a.withProject(func(p *Project) { p.saveEndpoint(a.at, e) })
	case *events.EndpointPublished:
		return a.tryProject(func(p *Project) error { return p.publish(a.at, e) })
	case *events.EndpointDeleted:
		return a.withProject(func(p *Project) { p.setEndpoint(e.Route, nil) })

	case *events.CardAdded:
		return a.withProject(func(p *Project) { a.addCard(p, a.at, e) })
	case *events.CardRetried:
		return a.withProject(func(p *Project) { a.retryCard(p, a.at, e) })
	case *events.CardClaimed:
		return a.tryProject(func(p *Project) error { return a.claimCard(p, a.at, e) })
	case *events.CardReturned:
		return a.tryProject(func(p *Project) error { return a.returnCard(p, a.at, e) })
	case *events.CardReady:
		return a.tryProject(func(p *Project) error { return with(p.Cards[e.Card], "card", e.Card, a.readyCard) })
	case *events.CardStopping:
		return a.tryProject(func(p *Project) error {
			return with(p.Cards[e.Card], "card", e.Card, func(c *Card) { a.stopCard(c, e) })
		})
	case *events.CostReported:
		return a.withProject(func(p *Project) { a.reportCost(p, e) })
	case *events.BudgetExhausted:
		return a.withProject(func(p *Project) { a.exhaust(p, &Exhaustion{e.Message, a.at, e.Until}) })
	case *events.BudgetLifted:
		return a.withProject(func(p *Project) { a.exhaust(p, nil) })
	case *events.CardClosed:
		return a.withProject(func(p *Project) { a.closeCard(p, a.at, e) })
	}
	return a.applyToAlerts(event)
}

func (a applying) applyToHost(event events.Event) error {
	switch e := event.(type) {
	case *events.HostJoined:
		a.joinHost(a.at, e.Host, e.Projects).AllProjects = e.AllProjects
		return nil
	case *events.HostRemoved:
		return a.withHost(func(h *Host) { a.removeHost(h, e.Ledger) })
	case *events.HostOnline:
		return a.onHost(func(h *Host) { a.connect(h, a.at, e) })
	case *events.HostOffered:
		return a.onHost(func(h *Host) { h.Offer, h.FullUntil, h.FullFor = &e.Offer, time.Time{}, nil })
	case *events.HostOffline:
		return a.onHost(func(h *Host) { a.disconnect(h, e) })
	case *events.HostDrained:
		return a.onHost(func(h *Host) {
			h.Drained = nil
			if e.Drained {
				h.Drained = &events.Pause{By: e.By, At: a.at}
			}
		})
	case *events.HostContested:
		return a.withHost(func(h *Host) { h.contest(a.at, e.Contested) })
	case *events.HostReconciled:
		return a.withHost(func(h *Host) { h.Epoch = e.Epoch })
	case *events.HostShed:
		return a.withHost(func(h *Host) {
			h.LastReport, h.ShedAt = e.Report, a.at
			h.Shed = events.Shed{LogBytes: h.Shed.LogBytes + e.LogBytes, Results: h.Shed.Results + e.Results}
		})

	case *events.HostScheduleSaved:
		return a.withHost(func(h *Host) { a.saveHostSchedule(h, a.at, e) })
	case *events.HostScheduleHeard:
		return a.withHost(func(h *Host) {
			h.changeSchedule(e.ID, func(s *HostSchedule) { s.Heard, s.NextRunAt = true, e.NextRunAt })
		})
	case *events.HostScheduleRequested:
		return a.withHost(func(h *Host) { h.request(a.at, e.RunNow) })
	case *events.HostScheduleFired:
		return a.tryProject(func(p *Project) error { return a.withHost(func(h *Host) { a.fireHostSchedule(p, h, a.at, e) }) })
	case *events.HostScheduleMissed:
		return a.withHost(func(h *Host) {
			h.LastReport = e.Report
			h.changeSchedule(e.ID, func(s *HostSchedule) { s.noteTick(e.To, e.NextRunAt) })
		})

	case *events.SandboxSaved:
		a.saveSandbox(a.at, e.Spec)
		return nil
	case *events.SandboxLaunching:
		return a.onSandbox(func(b *Sandbox) { b.launch(a.at, e) })
	case *events.SandboxFailed:
		return a.onSandbox(func(b *Sandbox) { b.goDown(SandboxFailed, e.Message, "") })
	case *events.SandboxStopped:
		return a.onSandbox(func(b *Sandbox) { b.goDown(SandboxStopped, "", e.By) })
	case *events.SandboxMaintenance:
		return a.onSandbox(func(b *Sandbox) { b.InMaintenance, b.MaintenanceUntil = e.Open, e.Until })
	}
	return a.applyToCluster(event)
}

func (a applying) applyToCluster(event events.Event) error {
	switch e := event.(type) {
	case *events.LeaderElected:
		a.elect(a.at, e)
	case *events.LeaderResigned:
		a.Leader.Resigned = true
	case *events.EpochOpened:
		a.Epoch = Epoch{ID: e.Epoch, BackupAt: e.BackupAt, OpenedAt: a.at, Recalled: a.Epoch.Recalled}
	case *events.FiringHeld:
		a.Hold = &events.Hold{Reason: e.Reason, Detail: e.Detail, Since: a.at}
	case *events.FiringReleased:
		a.Hold = nil
		if e.Reset {
			a.HighWater = a.at
		}
	case *events.TokenCreated, *events.TokensUsed, *events.TokenExpiring, *events.TokenSignedOut, *events.TokenRevoked, *events.SessionStarted, *events.SessionConfirmed, *events.SessionEnded:
		a.applyToCredentials(event)
	default:
		return unknown("projection of", events.TypeOf(event))
	}
	return nil
}

func (ep *Epoch) recall(e *events.DispatchRecalled) {
	if ep.Recalled == nil {
		ep.Recalled = map[events.RunID]map[events.StepID]events.HostID{}
	}
	if ep.Recalled[e.Run] == nil {
		ep.Recalled[e.Run] = map[events.StepID]events.HostID{}
	}
	ep.Recalled[e.Run][e.Step] = e.Host
}
