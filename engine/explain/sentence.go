package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Sentence says what an event means, with its particulars. It leaves out the schedule and run that it concerns.
func Sentence(event events.Event) string {
	for _, family := range []func(events.Event) string{runSentence, stepSentence, scheduleSentence, hostSentence, projectSentence} {
		if sentence := family(event); sentence != "" {
			return sentence
		}
	}
	kind := slices.IndexFunc(events.Catalogue, func(k events.Kind) bool { return k.Type == events.TypeOf(event) })
	return events.Catalogue[kind].Meaning
}

var queuedFor = map[events.Reason]string{events.WaitOverlap: "for an earlier run of its schedule to end", events.WaitLock: "for its locks"}

func causeOf(e *events.RunCreated) string {
	switch e.Cause {
	case events.CauseSchedule:
		return "Fired for " + words.Clock(e.DueAt)
	case events.CauseRetry:
		return fmt.Sprintf("Attempt %d began", e.Attempt)
	case events.CauseRerun:
		return "Run again" + by(e.By)
	case events.CauseBackfill:
		return "Backfilled" + by(e.By) + " for " + words.Clock(e.DueAt)
	case events.CauseEndpoint:
		return "Called over HTTP" + by(e.By)
	case events.CauseAlert:
		return "Started to deliver an alert"
	case events.CauseLaunch:
		return "Started to launch a sandbox"
	}
	return "Started by hand" + by(e.By)
}

func runSentence(event events.Event) string {
	switch e := event.(type) {
	case *events.RunCreated:
		return say("%s, to run %s%s%s", causeOf(e), e.Target, after(" at version ", short(e.Version)), after("; it waits ", queuedFor[e.Queued]))
	case *events.RunSkipped:
		return say("The occurrence due at %s was skipped%s", words.Clock(e.DueAt), because(e.Reason, e.Message))
	case *events.RunQueued:
		return say("Its turn came, and it waits %s", queuedFor[e.Reason])
	case *events.RunStarted:
		return "Nothing was in its way any more, and it began."
	case *events.RunStopping:
		return say("The run is being stopped%s", because(e.Reason, e.Message))
	case *events.RunFinished:
		return say("The run %s", ended(e.Ending))
	case *events.RetryBooked:
		return say("Attempt %d was booked for %s", e.Attempt, words.Clock(e.RetryAt))
	case *events.RetryCleared:
		reasons := map[events.Reason]string{
			events.WasPaused: "the schedule was paused", events.WasEdited: "the schedule was edited",
			events.ManualSuccess: "a run by hand succeeded", events.Replaced: "a newer run replaced it",
		}
		return say("The booked retry was dropped: %s", cmp.Or(reasons[e.Reason], string(e.Reason)))
	case *events.CardAdded:
		return say("Card %q was added%s", e.Title, by(e.By))
	case *events.CardClaimed:
		return say("Card %s was claimed%s%s", e.Card, by(e.By), at(", until ", e.LeaseUntil))
	case *events.CardReturned:
		return say("Card %s went back on the board: %s", e.Card, e.Message)
	case *events.CardClosed:
		return say("Card %s was closed as %s%s%s", e.Card, e.Status, by(e.By), after(": ", e.Message))
	}
	return ""
}

func resultOf(r events.Result) (text string) {
	if !r.StartedAt.IsZero() && !r.FinishedAt.IsZero() {
		text = " after " + span(r.FinishedAt.Sub(r.StartedAt))
	}
	switch {
	case r.Signal != "":
		text += " on signal " + r.Signal
	case r.ExitCode != nil:
		text += fmt.Sprintf(" with exit code %d", *r.ExitCode)
	case r.HTTPStatus != 0:
		text += fmt.Sprintf(" with HTTP status %d", r.HTTPStatus)
	}
	return text + after(", as ", r.Outcome)
}

var refusals = map[events.Refusal]string{
	events.RefusedCap: "it had no room", events.RefusedLate: "the dispatch came too late",
	events.RefusedUnable: "it could no longer do it", events.RefusedStopped: "it was stopping",
}

func stepSentence(event events.Event) string {
	switch e := event.(type) {
	case *events.CrewWaiting:
		return say("%s waits%s%s", theStep(e.Step), because(e.Reason, e.Message), at("; it gives up at ", e.GiveUpAt))
	case *events.StepExpanded:
		return say("%s is to run on each of %s: %s", theStep(e.Step), words.Count(len(e.Hosts), "host"), list(e.Hosts))
	case *events.StepLocked:
		return say("%s took lock %s", theStep(e.Step), list(e.Locks))
	case *events.StepDispatched:
		return say("%s was given to %s%s", theStep(e.Step), e.Host, at(", whose workers must claim its card by ", e.ClaimBy))
	case *events.StepStarted:
		return say("%s started on %s", theStep(e.Step), e.Host)
	case *events.StepRefused:
		return say("%s was refused by %s, and no attempt was spent: %s", theStep(e.Step), e.Host, cmp.Or(e.Message, refusals[e.Refusal], string(e.Refusal)))
	case *events.StepUnknown:
		return say("%s may or may not be going on: %s fell silent. It counts as lost at %s", theStep(e.Step), e.Host, words.Clock(e.LostAt))
	case *events.StepFound:
		return say("%s was heard of again, as %s came back", theStep(e.Step), e.Host)
	case *events.StepRetried:
		return say("%s is placed again, as its attempt on %s %s", theStep(e.Step), e.Host, ended(e.Ending))
	case *events.StepFinished:
		if e.Dispatch == "" {
			return say("%s %s", theStep(e.Step), ended(e.Ending))
		}
		return say("%s %s on %s%s%s", theStep(e.Step), e.Status, e.Host, resultOf(e.Result), because(e.Reason, e.Message))
	case *events.DispatchStopping:
		return say("Host %s was told to end step %s", e.Host, e.Step)
	case *events.DispatchEnded:
		return say("%s has no process left on %s, which says that it %s", theStep(e.Step), e.Host, ended(e.Ending))
	case *events.DispatchRecalled:
		return say("%s had been started by %s before the journal was restored", theStep(e.Step), e.Host)
	}
	return ""
}

func nextDue(due time.Time) string { return cmp.Or(at("next due at ", due), "never due again") }

func occurrences(n int, noun string, from, to time.Time) string {
	if n == 1 {
		return fmt.Sprintf("The %s due at %s was", noun, words.Clock(from))
	}
	return fmt.Sprintf("The %d %ss from %s to %s were", n, noun, words.Clock(from), words.Clock(to))
}

func scheduleSentence(event events.Event) string {
	defined := func(verb string, actor events.Actor, spec *events.ScheduleSpec) string {
		paused := ""
		if !spec.Enabled {
			paused = ", paused"
		}
		return say("%s%s: %s, %s%s", verb, by(actor), spec.Trigger, spec.Target, paused)
	}
	switch e := event.(type) {
	case *events.ScheduleCreated:
		return defined("Created", e.By, &e.Spec)
	case *events.ScheduleUpdated:
		return defined("Edited", e.By, &e.Spec)
	case *events.ScheduleDeleted:
		return say("Deleted%s", by(e.By))
	case *events.SchedulePaused:
		return say("Paused by %s%s", cmp.Or(e.By, "Belfry"), because(e.Reason, e.Message))
	case *events.ScheduleResumed:
		return say("Resumed%s, and %s", by(e.By), nextDue(e.NextDue))
	case *events.ScheduleReset:
		return say("Reset%s after a wrong clock, and %s", by(e.By), nextDue(e.NextDue))
	case *events.ScheduleMissed:
		return say("%s recorded as missed", occurrences(e.Count, "occurrence", e.From, e.To))
	case *events.HostScheduleSaved:
		if e.Spec.Deleted {
			return say("The schedule of %s on %s was deleted%s", e.Spec.Profile, e.Host, by(e.By))
		}
		switched := map[bool]string{true: "on", false: "off"}[e.Spec.Enabled]
		return say("The schedule of %s on %s was saved%s: %s in %s, switched %s", e.Spec.Profile, e.Host, by(e.By), e.Spec.Cron, e.Spec.Dir, switched)
	case *events.HostScheduleHeard:
		return say("Host %s had the definition%s", e.Host, at(", and would next fire at ", e.NextRunAt))
	case *events.HostScheduleRequested:
		return say("Host %s was asked%s to run a schedule now", e.Host, by(e.By))
	case *events.HostScheduleFired:
		tick := "for its tick at " + words.Clock(e.DueAt)
		if e.Request != "" {
			tick = "on request"
		}
		return say("Host %s fired %s %s%s", e.Host, e.Profile, tick, because(events.Reason(e.Outcome), e.Message))
	case *events.HostScheduleMissed:
		return say("%s missed: the daemon on %s was not running, or the machine was asleep", occurrences(e.Count, "tick", e.From, e.To), e.Host)
	}
	return ""
}

var outcomes = map[events.Outcome]string{
	events.OutcomeSkippedBusy: "a worker of that profile was still running", events.OutcomeRefusedCap: "all of its workers were busy",
	events.OutcomeRefusedCron: "the cron is not valid", events.OutcomeRefusedDir: "the host does not offer that directory",
	events.OutcomeRefusedProfile: "the host has no such profile", events.OutcomeRefusedDisabled: "the schedule was switched off",
}

func hostSentence(event events.Event) string {
	host := event.Concerns().Host
	switch e := event.(type) {
	case *events.HostJoined:
		return say("Host %s was admitted%s, for %s", host, by(e.By), list(e.Projects))
	case *events.HostRemoved:
		return say("Host %s was removed%s", host, by(e.By))
	case *events.HostOnline:
		return say("Host %s connected", host)
	case *events.HostOffered:
		return say("Host %s offers %s, %s and %s", host, words.Count(e.Offer.MaxWorkers, "worker"), words.Count(len(e.Offer.Profiles), "profile"), words.Count(len(e.Offer.Repos), "repo"))
	case *events.HostOffline:
		if e.Clean {
			return say("Host %s said goodbye", host)
		}
		return say("Host %s fell silent, and was last heard at %s", host, words.Clock(e.LastSeen))
	case *events.HostDrained:
		return say("Host %s was %s%s", host, map[bool]string{true: "closed to new work", false: "opened to new work"}[e.Drained], by(e.By))
	case *events.HostReconciled:
		return say("Host %s has said what it started since the backup", host)
	case *events.HostShed:
		return say("Host %s had a full outbox, and dropped %d bytes of output and %s", host, e.LogBytes, words.Count(e.Results, "result"))
	case *events.SandboxSaved:
		return say("Sandbox %s was saved%s, with launcher %s", e.Spec.ID, by(e.By), e.Spec.Launcher)
	case *events.SandboxLaunching:
		return say("Sandbox %s is being launched%s, in run %s", host, by(e.By), e.LauncherRun)
	case *events.SandboxFailed:
		return say("Sandbox %s is down: %s", host, e.Message)
	case *events.SandboxStopped:
		return say("Sandbox %s was stopped%s", host, by(e.By))
	case *events.SandboxMaintenance:
		return say("Sandbox %s is %s its maintenance window%s", host, map[bool]string{true: "in", false: "out of"}[e.Open], at(" until ", e.Until))

	case *events.LeaderElected:
		return say("Server %s took the lead", e.Node)
	case *events.LeaderResigned:
		return say("Server %s stopped cleanly", e.Node)
	case *events.EpochOpened:
		return say("The journal was restored from a backup that ends at %s", words.Clock(e.BackupAt))
	case *events.FiringHeld:
		return say("Firing was held%s", because(events.Reason(e.Reason), e.Detail))
	case *events.FiringReleased:
		return say("Firing was released%s%s", by(e.By), map[bool]string{true: ", and due times were reset"}[e.Reset])
	}
	return ""
}

func projectSentence(event events.Event) string {
	about := event.Concerns()
	switch e := event.(type) {
	case *events.ProjectCreated:
		return say("Project %s was created%s", about.Project, by(e.By))
	case *events.ProjectConfigured:
		return say("The settings of project %s were changed%s", about.Project, by(e.By))
	case *events.ProjectPaused:
		return say("Project %s was paused%s", about.Project, by(e.By))
	case *events.ProjectResumed:
		return say("Project %s was resumed%s", about.Project, by(e.By))
	case *events.TokenCreated:
		return say("Token %s was issued%s, with the role %s", e.Name, by(e.By), e.Role)
	case *events.TokenSignedOut:
		return say("A console session was ended%s", by(e.By))
	case *events.TokenRevoked:
		return say("Token %s was revoked%s", e.Name, by(e.By))
	case *events.ScriptSaved:
		return say("Script %s was saved%s", e.Name, by(e.By))
	case *events.ScriptDeleted:
		return say("Script %s was deleted%s", e.Name, by(e.By))
	case *events.WorkflowSaved:
		return say("Workflow %s was saved%s, with %s", e.Name, by(e.By), words.Count(len(e.Steps), "step"))
	case *events.WorkflowDeleted:
		return say("Workflow %s was deleted%s", e.Name, by(e.By))
	case *events.EndpointSaved:
		return say("Endpoint %s was saved%s, to run %s", e.Route, by(e.By), e.Target)
	case *events.EndpointPublished:
		return say("Endpoint %s was published%s, at version %s", e.Route, by(e.By), short(e.Version))
	case *events.EndpointDeleted:
		return say("Endpoint %s was deleted%s", e.Route, by(e.By))
	case *events.AlertRaised:
		return say("An alert was raised (%s): %s", e.Kind, e.Message)
	case *events.AlertsGrouped:
		return say("Alerts were gathered into %s", words.Count(len(e.Notices), "notice"))
	case *events.NoticeAttempted:
		return say("Attempt %d to deliver a notice began", e.Attempt)
	case *events.NoticeAnswered:
		if e.Error == "" {
			return "A notice was delivered."
		}
		return say("A notice was not delivered: %s%s", e.Error, at("; it is tried again at ", e.RetryAt))
	}
	return ""
}
