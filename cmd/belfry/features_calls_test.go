package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

func previewingCrons(i *installation, crons int) func() {
	return func() {
		for n := range crons {
			cron, zone := mixedCron(n)
			_, err := i.server.API.PreviewCron(i.b.Context(), events.DefaultProject, wire.CronPreview{Cron: cron, Timezone: zone, Count: new(wire.MaxPreviewCount)})
			i.must(err)
		}
	}
}

func restoring(i *installation, _ int) func() {
	i.belfry("backup belfry.backup")
	return func() {
		restored := i.NewServer(i.freshName(), "server", tlsArgs()...)
		i.belfry("restore belfry.backup --data %s", restored.Data)
		i.must(restored.Start(i.b.Context()))
		restored.Kill()
	}
}

func (i *installation) connect() *nats.Conn {
	options := []nats.Option{nats.Token(i.server.Token)}
	if *withTLS {
		options = append(options, nats.Secure(i.trust()))
	}
	conn, err := nats.Connect(i.server.NATS, options...)
	i.must(err)
	i.b.Cleanup(conn.Close)
	return conn
}

// catchingUp reads the whole feed with a new consumer.
func catchingUp(i *installation, _ int) func() {
	js, err := jetstream.New(i.connect())
	i.must(err)
	return func() {
		consumer, err := js.CreateConsumer(i.b.Context(), journal.FeedStream, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy})
		i.must(err)
		messages, err := consumer.Messages(jetstream.PullMaxMessages(5000))
		i.must(err)
		defer messages.Stop()
		pending := consumer.CachedInfo().NumPending
		for range pending {
			_, err := messages.Next(jetstream.NextMaxWait(harness.Timeout))
			i.must(err)
		}
		i.b.ReportMetric(float64(pending), "events/op")
	}
}

// hearingOfAChange lasts from a request until every subscriber has its event.
func hearingOfAChange(i *installation, subscribers int) func() {
	heard := make(chan *nats.Msg, subscribers)
	for range subscribers {
		conn := i.connect()
		_, err := conn.ChanSubscribe("belfry.events.default.script.saved", heard)
		i.must(err)
		i.must(conn.Flush())
	}
	return func() {
		_, err := i.server.API.SaveScript(i.b.Context(), events.DefaultProject, "feed/probe", "echo "+i.freshName())
		i.must(err)
		for range subscribers {
			<-heard
		}
	}
}

func pulling(i *installation, _ int) func() {
	return func() { i.belfry("pull %s", i.freshName()) }
}

func pushing(i *installation, _ int) func() {
	return func() { i.belfry("push jobs --project %s", i.freshProject()) }
}

func importing(i *installation, lines int) func() {
	var crontab strings.Builder
	for n := range lines {
		cron, _ := mixedCron(n)
		fmt.Fprintf(&crontab, "%s /usr/local/bin/report --customer %d >> /var/log/report.log 2>&1\n", cron, n)
	}
	i.write("crontab", crontab.String())
	return func() { i.belfry("import crontab crontab --host worker --cron debian --out %s", i.freshName()) }
}

func pausingAndResuming(i *installation, _ int) func() {
	return func() {
		i.request("POST", "/projects/default/pause", "")
		i.request("POST", "/projects/default/resume", "")
	}
}

func savingAndDeleting(i *installation, _ int) func() {
	return func() {
		i.request("PUT", "/projects/default/scripts/passing/one", `{"source":"date"}`)
		i.must(i.server.API.DeleteScript(i.b.Context(), events.DefaultProject, "passing/one", false))
	}
}

func issuingAndRevoking(i *installation, _ int) func() {
	return func() {
		token, err := i.server.API.CreateToken(i.b.Context(), events.DefaultProject, wire.NewToken{Name: "passing", Role: events.RoleViewer})
		i.must(err)
		i.must(i.server.API.RevokeToken(i.b.Context(), events.DefaultProject, token.ID))
	}
}

// workingACard takes a card from behind all those that are for another profile.
func workingACard(i *installation, _ int) func() {
	ctx, api := i.b.Context(), i.server.API
	return func() {
		card, err := api.AddCard(ctx, events.DefaultProject, events.CardSpec{Title: "Review", Profile: "review"})
		i.must(err)
		_, err = api.ClaimCard(ctx, events.DefaultProject, wire.CardClaim{Profile: "review"})
		i.must(err)
		_, err = api.FinishCard(ctx, events.DefaultProject, card.ID, wire.CardResult{})
		i.must(err)
	}
}

func callingAnEndpoint(i *installation, _ int) func() {
	return func() { i.request("POST", "/projects/default/call/hooks/7?wait_secs=60", `{"region":"eu"}`) }
}

// callingEndpoints has many callers, each of which waits for its run.
func callingEndpoints(i *installation, calls int) func() {
	ctx, api := i.b.Context(), i.server.API
	return func() {
		i.inParallel(calls, func(n int) error {
			started, err := api.CallEndpoint(ctx, events.DefaultProject, events.Route{Method: "POST", Path: "/ping"}, events.JSON(fmt.Sprintf(`{"order":%d}`, n)))
			if err == nil {
				_, err = api.AwaitRun(ctx, events.DefaultProject, started.Request)
			}
			return err
		})
	}
}

func backfilling(overlap events.Overlap) preparation {
	return func(i *installation, runs int) func() {
		name := i.freshName()
		i.belfry("schedule create %s --every 1m --disabled --profile ping --on-overlap %s", name, overlap)
		return func() { i.await(i.backfill(events.ScheduleName(name), runs), nil) }
	}
}

// queue makes runs that wait behind one that does not end. It returns what removes them.
func (i *installation) queue(runs int) (remove func()) {
	i.belfry("schedule create queue --every 1m --disabled --profile endless")
	i.run = i.backfill("queue", runs).Request
	return func() {
		ctx, api := context.WithoutCancel(i.b.Context()), i.server.API
		i.must(api.DeleteSchedule(ctx, events.DefaultProject, "queue"))
		left, err := api.Runs(ctx, events.DefaultProject, wire.RunQuery{Status: events.Running})
		i.must(err)
		for _, run := range left.Items {
			_, err := api.CancelRun(ctx, events.DefaultProject, run.ID)
			i.must(err)
		}
	}
}

func withAQueue(then preparation) preparation {
	return func(i *installation, runs int) func() {
		i.b.Cleanup(i.queue(runs))
		return then(i, runs)
	}
}

func fillingAndDeleting(i *installation, runs int) func() {
	return func() { i.queue(runs)() }
}

func (i *installation) runToItsEnd(kind events.TargetKind, name string, inputs events.JSON) {
	run := wire.NewRun{Target: events.Target{Kind: kind, Name: name}, RunOptions: wire.RunOptions{Inputs: inputs}}
	i.await(i.server.API.StartRun(i.b.Context(), events.DefaultProject, run))
}

func passingInputs(i *installation, kibibytes int) func() {
	const row = `{"id":12345,"name":"Zoë \"Z\""},`
	inputs := events.JSON(`{"rows":[` + strings.Repeat(row, kibibytes<<10/len(row)) + `{}]}`)
	return func() { i.runToItsEnd(events.TargetProfile, "ping", inputs) }
}

func runningALargeScript(i *installation, kibibytes int) func() {
	const line = "# This line stands for one of a long script, and costs the shell next to nothing.\n"
	return func() {
		source := strings.Repeat(line, kibibytes<<10/len(line)) + "echo " + i.freshName()
		_, err := i.server.API.SaveScript(i.b.Context(), events.DefaultProject, "large/one", source)
		i.must(err)
		i.runToItsEnd(events.TargetScript, "large/one", "")
	}
}

// A shape gives the range of earlier steps that the nth step of a workflow needs.
type shape func(n int) (from, to int)

func chained(n int) (from, to int) { return max(n-1, 0), n }
func wide(n int) (from, to int)    { return 0, min(n, 1) }
func layered(n int) (from, to int) { return max(n/10-1, 0) * 10, n / 10 * 10 }

// saveWorkflow saves steps that each make an HTTP call and give an output.
func (i *installation) saveWorkflow(needs shape, size int) {
	steps := make([]events.Step, size)
	for n := range steps {
		steps[n].ID, steps[n].Profile = events.StepID(fmt.Sprint("step-", n)), "answer"
		for need, to := needs(n); need < to; need++ {
			steps[n].Needs = append(steps[n].Needs, steps[need].ID)
		}
	}
	_, err := i.server.API.SaveWorkflow(i.b.Context(), events.DefaultProject, "long/one", events.WorkflowSpec{Steps: steps})
	i.must(err)
}

func savingAWorkflow(i *installation, steps int) func() {
	return func() { i.saveWorkflow(layered, steps) }
}

func runningWorkflow(needs shape) preparation {
	return func(i *installation, steps int) func() {
		i.saveWorkflow(needs, steps)
		return func() { i.runToItsEnd(events.TargetWorkflow, "long/one", "") }
	}
}

func listingRunEvents(i *installation, _ int) func() {
	return func() {
		for _, err := range client.All(func(paging wire.Paging) (wire.Page[wire.RunEvent], error) {
			return i.server.API.RunEvents(i.b.Context(), events.DefaultProject, i.run, paging)
		}) {
			i.must(err)
		}
	}
}

func afterWorkflow(then preparation) preparation {
	return func(i *installation, steps int) func() {
		runningWorkflow(layered)(i, steps)()
		return then(i, steps)
	}
}

func (i *installation) saveLoudScript(mebibytes int) {
	source := fmt.Sprintf("seq 100000000 | sed 's|.*|level=info msg=\"copied a file\" path=/srv/data/&.csv|' | head -c %d", mebibytes<<20)
	_, err := i.server.API.SaveScript(i.b.Context(), events.DefaultProject, "loud/one", source)
	i.must(err)
}

func printing(flag string) preparation {
	return func(i *installation, mebibytes int) func() {
		i.saveLoudScript(mebibytes)
		return func() { i.belfry("script run loud/one %s", flag) }
	}
}

func afterOutput(then preparation) preparation {
	return func(i *installation, mebibytes int) func() {
		i.saveLoudScript(mebibytes)
		i.runToItsEnd(events.TargetScript, "loud/one", "")
		return then(i, mebibytes)
	}
}
