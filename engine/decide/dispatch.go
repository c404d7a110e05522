package decide

import (
	"cmp"
	"math"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

// upstream is what a step is told of those before it. The children of a step share one.
type upstream struct {
	inputs, outputs, results events.JSON
	files                    []hostproto.StepFiles
}

// upstreamOf remembers the latest, as the children of a step are mostly placed one after another.
func (e *Engine) upstreamOf(step *projections.Step) *upstream {
	definition := step.Definition()
	if e.upstream.of == definition {
		return &e.upstream.upstream
	}
	most := math.MaxInt
	if step.IsItem() {
		// Such an output is usually the list itself, which would be sent once for each of its items.
		most = events.SmallOutputBytes
	}
	told := upstream{inputs: inputsOf(step), outputs: step.UpstreamOutputs(most), files: step.UpstreamFiles()}
	if step.Final() {
		outcomes := map[events.StepID]hostproto.Outcome{}
		for _, earlier := range step.Upstream() {
			outcomes[earlier.ID] = hostproto.Outcome{Ending: earlier.Ending, ExitCode: earlier.ExitCode}
		}
		results, _ := events.Marshal(outcomes) // Strings and numbers always encode.
		told.results = events.JSON(results)
	}
	e.upstream.of, e.upstream.upstream = definition, told
	return &e.upstream.upstream
}

// lacksLevel names what the step uses that the host's release would ignore, if anything.
func lacksLevel(h *projections.Host, step *projections.Step, told *upstream) string {
	const mostInAVariable = 96 << 10
	switch {
	case h.Offer.Level >= 1:
	case len(step.Secrets) > 0:
		return "secrets"
	case step.IsItem():
		return "for_each"
	case step.Run().Typed():
		return "typed inputs"
	case step.Run().Event != nil:
		return "events"
	case step.Final():
		return "when"
	case len(told.files) > 0:
		return "files"
	case len(told.outputs) > mostInAVariable:
		return "large outputs"
	}
	return ""
}

func (e *Engine) sendDispatch(h *projections.Host, step *projections.Step) {
	if e.config.Simulated {
		return
	}
	run, told := step.Run(), e.upstreamOf(step)
	kind, name := step.Work()
	d := hostproto.Dispatch{
		ID: step.Dispatch, Deadline: step.DispatchedAt.Add(hostproto.DispatchDeadline),
		Kind: kind, Name: name, Source: step.Source(), Repo: step.Repo, TimeoutSecs: step.TimeoutSecs,
		FilesIn: told.files, LargeAnswer: run.HasExpressions() && len(step.Next()) > 0,
		Work: hostproto.Work{
			Run: run.ID, Request: run.Request, Project: run.Project, Schedule: run.Schedule, Step: step.ID,
			DueAt: run.DueAt, DueLocal: e.dueLocal(run), Attempt: run.Attempt + step.Attempt - 1,
			Inputs: told.inputs, Steps: told.outputs, Results: told.results, Event: run.Event,
		},
	}
	if step.IsItem() {
		d.Work.Item, d.Work.ItemIndex = hostproto.Item(cmp.Or(step.Item, "null")), new(step.Position())
	}
	if card := run.StartedCard(); card != nil {
		d.Work.Attempt = card.Failures + 1
		if step.ClaimBy.IsZero() {
			d.Card = claimedCard(card)
		}
	}
	if used := run.FilesBytes(); used > 0 {
		d.FilesRoom = new(events.MaxRunFilesBytes - used)
	}
	if len(step.Secrets) > 0 {
		d.Secrets = &hostproto.Secrets{Names: step.Secrets}
	}
	if box := e.launchedBy(run); box != nil {
		d.Launch = &hostproto.Launch{Sandbox: box.ID, ID: box.Sandbox.Launch}
	}
	size := dispatchBytes + min(escapedBytes*len(d.Source), events.MaxScriptBytes) + 2*smallBytes*len(d.FilesIn) +
		len(d.Work.Inputs) + len(d.Work.Steps) + len(d.Work.Results) + len(d.Work.Item) + cardBytes(d.Card) + 2*run.Event.Size()
	e.agenda.charge(run.Project, size/bytesPerTask)
	// The node splits a dispatch with secrets, once it has added their values.
	if size <= hostproto.MaxMessageBytes || d.Secrets != nil {
		order := e.orderTo(h, size)
		order.Dispatches = append(order.Dispatches, d)
		return
	}
	for _, part := range hostproto.Split(&d) {
		e.orderTo(h, hostproto.MaxMessageBytes).Parts = []hostproto.Part{part}
	}
}

// bytesPerTask keeps a project's orders in one round to about 10 MB.
const bytesPerTask = 4 << 10

// dueLocal uses the zone of the run's cron, or else the default zone.
func (e *Engine) dueLocal(run *projections.Run) string {
	zone, err := trigger.Zone(cmp.Or(run.Timezone, e.config.DefaultZone))
	if err != nil {
		return ""
	}
	return run.DueAt.In(zone).Format(time.RFC3339Nano)
}
