package explain

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"text/template"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Sentence says what an event means, with its particulars. It leaves out the schedule and run that it concerns.
func Sentence(event events.Event) string {
	if common := commonSentence(event); common != "" {
		return say("%s", common)
	}
	var text strings.Builder
	if err := templates()[events.TypeOf(event)].Execute(&text, event); err != nil {
		return err.Error()
	}
	return say("%s", text.String())
}

// sentences are templates over each event's fields. An event that has none is told by its meaning in the catalogue.
var sentences = map[events.Type]string{
	"leader.elected":  `Server {{.Node}} took the lead`,
	"leader.resigned": `Server {{.Node}} stopped cleanly`,
	"epoch.opened":    `The journal was restored from a backup that ends at {{clock .BackupAt}}`,
	"firing.held":     `Firing was held{{because .Reason .Detail}}`,
	"firing.released": `Firing was released{{by .By}}{{if .Reset}}, and due times were reset{{end}}`,

	"project.created":    `Project {{.Project}} was created{{by .By}}`,
	"project.configured": `The settings of project {{.Project}} were changed{{by .By}}`,
	"project.paused":     `Project {{.Project}} was paused{{by .By}}`,
	"project.resumed":    `Project {{.Project}} was resumed{{by .By}}`,
	"project.deleted":    `Project {{.Project}} was deleted{{by .By}}`,
	"token.created":      `Token {{.Name}} was issued{{by .By}}, with the role {{.Role}}{{range $i, $s := .Only}}{{if $i}},{{else}}, only for{{end}} {{$s}}{{end}}{{if not .ExpiresAt.IsZero}}, until {{clock .ExpiresAt}}{{end}}`,
	"token.expiring":     `Token {{.Name}} entered its last week`,
	"session.started":    `{{.By}} signed in, as {{.Rights}}`,
	"session.confirmed":  `The identity provider confirmed {{.By}}, as {{.Rights}}`,
	"session.ended":      `A session of {{.Name}} was ended{{by .By}}{{with .Reason}}: {{.}}{{end}}`,
	"host.contested":     `A second daemon {{if .Contested}}began{{else}}ceased{{end}} to connect as host {{.Host}}`,
	"token.signed_out":   `A console session was ended{{by .By}}`,
	"token.revoked":      `Token {{.Name}} was revoked{{by .By}}`,
	"secret.set":         `Secret {{.Name}} was set{{by .By}}`,
	"secret.deleted":     `Secret {{.Name}} was deleted{{by .By}}`,
	"secret.reencrypted": `The secrets of project {{.Project}} were encrypted under a new key`,

	"script.saved":       `Script {{.Name}} was saved{{by .By}}`,
	"script.deleted":     `Script {{.Name}} was deleted{{by .By}}`,
	"workflow.saved":     `Workflow {{.Name}} was saved{{by .By}}, with {{count (len .Steps) "step"}}`,
	"workflow.deleted":   `Workflow {{.Name}} was deleted{{by .By}}`,
	"endpoint.saved":     `Endpoint {{.Route}} was saved{{by .By}}, to run {{.Target}}`,
	"endpoint.published": `Endpoint {{.Route}} was published{{by .By}}, at version {{printf "%.12s" .Version}}`,
	"endpoint.deleted":   `Endpoint {{.Route}} was deleted{{by .By}}`,

	"schedule.created": `Created{{by .By}}: {{.Spec.Trigger}}, {{.Spec.Target}}{{if not .Spec.Enabled}}, paused{{end}}`,
	"schedule.updated": `Edited{{by .By}}: {{.Spec.Trigger}}, {{.Spec.Target}}{{if not .Spec.Enabled}}, paused{{end}}`,
	"schedule.renamed": `Renamed from {{.From}} to {{.Schedule}}{{by .By}}`,
	"schedule.deleted": `Deleted{{by .By}}`,
	"schedule.paused":  `Paused by {{or .By "Belfry"}}{{because .Reason .Message}}`,
	"schedule.resumed": `Resumed{{by .By}}, and {{or (at "next due at " .NextDue) "never due again"}}`,
	"schedule.reset":   `Reset{{by .By}} after a wrong clock, and {{or (at "next due at " .NextDue) "never due again"}}`,
	"schedule.missed":  `{{occurrences .Count "occurrence" .From .To}} recorded as missed`,
	"retry.booked":     `Attempt {{.Attempt}} was booked for {{clock .RetryAt}}`,
	"retry.cleared":    `The booked retry was dropped: {{or (dropped .Reason) .Reason}}`,

	"run.skipped":  `{{with .Event}}No work was started by {{event .}}{{else}}The occurrence due at {{clock .DueAt}} was skipped{{end}}{{because .Reason .Message}}`,
	"run.queued":   `Its turn came, and it waits {{queued .Reason}}`,
	"run.started":  `Nothing was in its way any more, and it began`,
	"run.erased":   `Its output and files were erased{{by .By}}{{with .Reason}}: {{.}}{{end}}`,
	"run.stopping": `{{if .Forced}}A second cancel{{by .By}} stops the failure and always steps too{{else}}The run is being stopped{{because .Reason .Message}}{{end}}`,

	"ping.received":     `The job said that it {{pinged .}}`,
	"ping.key_replaced": `Its ping key was replaced{{by .By}}`,

	"crew.waiting":      `{{step .Step}} {{waiting .Wait}}`,
	"step.expanded":     `{{step .Step}} {{expansion .}}`,
	"step.carried":      `{{step .Step}} keeps its result from run {{.From}}`,
	"step.reviewed":     `{{step .Step}} was {{if .Approved}}approved{{else}}rejected{{end}}{{by .By}}{{with .Comment}}: {{.}}{{end}}`,
	"step.locked":       `{{step .Step}} took lock {{locks .Locks}}`,
	"step.refused":      `{{step .Step}} was refused by {{.Host}}, and no attempt was spent: {{or .Message (refusal .Refusal) .Refusal}}{{if .WorkOnly}}; the host still takes other kinds of work{{end}}`,
	"step.unknown":      `{{step .Step}} may or may not be going on: {{.Host}} went offline. It counts as lost at {{clock .LostAt}}`,
	"step.found":        `{{step .Step}} was heard of again, as {{.Host}} came back`,
	"step.retried":      `{{step .Step}} is to have another attempt, as this one failed on {{.Host}}{{result .Result}}{{because .Reason .Message}}`,
	"dispatch.stopping": `Host {{.Host}} was told to end step {{.Step}}`,
	"dispatch.ended":    `{{step .Step}} has no process left on {{.Host}}, which says that it {{ended .Ending}}`,
	"dispatch.recalled": `{{step .Step}} had been started by {{.Host}} before the journal was restored`,

	"card.added":    `Card {{printf "%q" .Title}} was added{{by .By}}`,
	"card.claimed":  `Card {{.Card}} was claimed{{by .By}}{{at ", until " .LeaseUntil}}`,
	"card.returned": `Card {{.Card}} went back on the board{{if .Spent}}, with an attempt spent{{end}}{{at ", to wait until " .RetryAt}}{{because .Reason .Message}}`,
	"card.ready":    `Card {{.Card}} has waited out its backoff`,
	"card.stopping": `Card {{.Card}} was cancelled{{by .By}}, and its work is being stopped`,
	"card.retried":  `Card {{printf "%q" .Title}} was put back on the board{{by .By}}`,
	"card.closed":   `Card {{.Card}} was closed as {{.Status}}{{by .By}}{{because .Reason .Message}}`,

	"cost.reported":    `A cost of {{cost .Cost}} was reported{{with .Card}} for card {{.}}{{end}}`,
	"budget.exhausted": `In project {{.Project}}, {{.Message}}`,
	"budget.lifted":    `The daily budget of project {{.Project}} no longer holds work back`,

	"host.joined":     `Host {{.Host}} was admitted{{by .By}}, for {{projects .Projects}}`,
	"host.removed":    `Host {{.Host}} was removed{{by .By}}`,
	"host.online":     `Host {{.Host}} connected`,
	"host.offered":    `Host {{.Host}} offers {{count .Offer.MaxWorkers "worker"}}, {{count (len .Offer.Profiles) "profile"}} and {{count (len .Offer.Repos) "repo"}}`,
	"host.offline":    `Host {{.Host}} {{if .Fault}}took itself offline: {{.Fault}}{{else if .Clean}}said goodbye{{else}}fell silent, and was last heard at {{clock .LastSeen}}{{end}}`,
	"host.drained":    `Host {{.Host}} was {{if .Drained}}closed{{else}}opened{{end}} to new work{{by .By}}`,
	"host.reconciled": `Host {{.Host}} has said what it started since the backup`,
	"host.shed":       `Host {{.Host}} had a full outbox, and dropped {{.LogBytes}} bytes of output and {{count .Results "result"}}`,

	"host_schedule.saved":     `The schedule of {{.Spec.Profile}} on {{.Host}} was {{if .Spec.Deleted}}deleted{{by .By}}{{else}}saved{{by .By}}: {{.Spec.Cron}} in {{.Spec.Dir}}, switched {{if .Spec.Enabled}}on{{else}}off{{end}}{{end}}`,
	"host_schedule.heard":     `Host {{.Host}} had the definition{{at ", and would next fire at " .NextRunAt}}`,
	"host_schedule.requested": `Host {{.Host}} was asked{{by .By}} to run a schedule now`,
	"host_schedule.fired":     `Host {{.Host}} fired {{.Profile}} {{if .Request}}on request{{else}}for its tick at {{clock .DueAt}}{{end}}{{because .Outcome .Message}}`,
	"host_schedule.missed":    `{{occurrences .Count "tick" .From .To}} missed: the daemon on {{.Host}} was not running, or the machine was asleep`,

	"sandbox.saved":       `Sandbox {{.Spec.ID}} was saved{{by .By}}, with launcher {{.Spec.Launcher}}`,
	"sandbox.launching":   `Sandbox {{.Host}} is being launched{{by .By}}, in run {{.LauncherRun}}`,
	"sandbox.failed":      `Sandbox {{.Host}} is down: {{.Message}}`,
	"sandbox.stopped":     `Sandbox {{.Host}} was stopped{{by .By}}`,
	"sandbox.maintenance": `Sandbox {{.Host}} is {{if .Open}}in{{else}}out of{{end}} its maintenance window{{at " until " .Until}}`,

	"alert.raised":     `An alert was raised ({{.Kind}}): {{.Message}}`,
	"alert.cleared":    `An alert that {{.Receiver}} was sent no longer stands`,
	"alert.silenced":   `A silence began, covering {{.Silence.Words}}{{at " until " .Silence.Until}}: {{.Silence.Reason}}`,
	"alert.unsilenced": `A silence ended`,
	"alert.tested":     `A test reached {{.Receiver}}`,
	"alert.grouped":    `Alerts were gathered into {{count (len .Notices) "notice"}}`,
	"alert.attempted":  `Attempt {{.Attempt}} to deliver a notice began`,
	"alert.answered":   `A notice was {{if .Error}}not delivered: {{.Error}}{{at "; it is tried again at " .RetryAt}}{{else}}delivered{{end}}`,
}

var templates = sync.OnceValue(func() map[events.Type]*template.Template {
	phrases := template.FuncMap{
		"at": at, "by": by, "cost": events.FormatCost, "event": theEvent, "pinged": pinged, "clock": words.Clock, "count": words.Count, "ended": ended, "waiting": waiting, "expansion": expansion,
		"occurrences": occurrences, "result": resultOf, "step": theStep,
		"locks": list[events.LockName], "projects": list[events.ProjectName],
		"because": func(reason any, message string) string { return because(fmt.Sprint(reason), message) },
		"queued":  func(r events.Reason) string { return queuedFor[r] },
		"dropped": func(r events.Reason) string { return droppedFor[r] },
		"refusal": func(r events.Refusal) string { return refusals[r] },
	}
	all := map[events.Type]*template.Template{}
	for _, kind := range events.Catalogue {
		all[kind.Type] = template.Must(template.New(string(kind.Type)).Funcs(phrases).Parse(cmp.Or(sentences[kind.Type], kind.Meaning)))
	}
	return all
})
