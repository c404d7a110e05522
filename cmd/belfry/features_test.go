package main

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	withTLS = flag.Bool("tls", false, "run BenchmarkFeatures with TLS on, for HTTP and for NATS, which hosts use")
	sizes   = flag.String("sizes", "1,10", "the multiples of the usual size, up to 10, at which BenchmarkFeatures runs")
)

// feature is something that a user calls. What it works on has the usual size, and then ten times that.
type feature struct {
	name  string
	usual int
	unit  string
	// prepare returns the call to time.
	prepare func(i *installation, size int) func()
}

var features = []feature{
	{"api schedules page", usualItems, "schedules", getting("/projects/default/schedules")},
	{"api schedules search", usualItems, "schedules", getting("/projects/default/schedules?search=job-999")},
	{"api schedule", usualItems, "schedules", getting("/projects/default/schedules/job-7")},
	{"api scripts page", usualItems, "scripts", getting("/projects/default/scripts")},
	{"api workflows page", usualItems, "workflows", getting("/projects/default/workflows")},
	{"api endpoints page", usualItems, "endpoints", getting("/projects/default/endpoints")},
	{"api tokens page", usualItems, "tokens", getting("/projects/default/tokens")},
	{"api cards page", usualItems, "cards", getting("/projects/default/cards?status=open")},
	{"api hosts page", usualHosts, "hosts", getting("/v1/hosts")},
	{"api host schedules page", usualHosts, "schedules", getting("/v1/belai/schedules")},
	{"api runs page", usualRuns, "runs", getting("/projects/default/runs")},
	{"api failed runs page", usualRuns, "runs", getting("/projects/default/runs?status=failed")},
	{"api needs-you", usualItems, "schedules", getting("/v1/needs-you")},
	{"metrics", usualItems, "schedules", getting("/metrics")},

	{"schedule show", usualItems, "schedules", running("schedule show job-7")},
	{"schedule list", usualItems, "schedules", running("schedule list")},
	{"script list", usualItems, "scripts", running("script list")},
	{"workflow list", usualItems, "workflows", running("workflow list")},
	{"endpoint list", usualItems, "endpoints", running("endpoint list")},
	{"token list", usualItems, "tokens", running("token list")},
	{"card list", usualItems, "cards", running("card list --status open --limit 0")},
	{"hosts", usualHosts, "hosts", running("hosts")},
	{"host-schedule list", usualHosts, "schedules", running("host-schedule list")},
	{"runs", usualRuns, "runs", running("runs --limit 0")},
	{"status", usualItems, "schedules", running("status")},
	{"doctor", usualItems, "schedules", running("doctor")},
	{"why", usualRuns, "runs", running("why busy")},
	{"events", usualRuns, "runs", running("events")},
	{"events of one schedule", usualRuns, "runs", running("events --schedule job-7")},
	{"forecast", usualItems, "schedules", running("forecast")},
	{"cron preview", 100, "crons", previewingCrons},

	{"console overview", usualItems, "schedules", viewing("")},
	{"console schedules", usualItems, "schedules", viewing("schedules")},
	{"console schedule", usualRuns, "runs", viewing("schedules/busy")},
	{"console new schedule", usualItems, "scripts", viewing("new/schedule")},
	{"console runs", usualRuns, "runs", viewing("runs")},
	{"console scripts", usualItems, "scripts", viewing("scripts")},
	{"console script", usualItems, "endpoints", viewing("scripts/all/s999")},
	{"console workflows", usualItems, "workflows", viewing("workflows")},
	{"console endpoints", usualItems, "endpoints", viewing("endpoints")},
	{"console hosts", usualHosts, "hosts", viewing("hosts")},
	{"console host", usualHosts, "schedules", viewing("hosts/worker")},
	{"console all schedules", usualItems, "schedules", viewing("all-schedules")},
	{"console board", usualItems, "cards", viewing("board")},
	{"console audit", usualRuns, "runs", viewing("audit")},
	{"console replay", usualRuns, "runs", viewing("replay?at=2090-01-01T00:00")},

	{"replay", usualRuns, "runs", running("replay --at now")},
	{"replay diff", usualRuns, "runs", running("replay --seq 20 --diff now")},
	{"audit verify", usualRuns, "runs", running("audit verify")},
	{"audit export", usualRuns, "runs", running("audit export --out journal.jsonl")},
	{"audit export csv", usualRuns, "runs", running("audit export --out journal.csv")},
	{"replay of a file", usualRuns, "runs", running("audit export --out journal.jsonl", "replay --at now --file journal.jsonl")},
	{"why of a file", usualRuns, "runs", running("audit export --out journal.jsonl", "why busy --file journal.jsonl")},
	{"backup", usualRuns, "runs", running("backup belfry.backup")},
	{"restore and start", usualRuns, "runs", restoring},
	{"rebuild", usualRuns, "runs", running("rebuild")},
	{"feed catch-up", usualRuns, "runs", catchingUp},
	{"feed latency", 1, "subscribers", hearingOfAChange},

	{"validate", usualItems, "files", running("validate jobs")},
	{"push unchanged", usualItems, "files", running("push jobs")},
	{"pull unchanged", 4 * usualItems, "files", running("pull pulled")},
	{"pull", 4 * usualItems, "files", pulling},
	{"push", usualItems, "files", pushing},
	{"import crontab", 100, "lines", importing},

	{"project pause and resume", usualItems, "schedules", pausingAndResuming},
	{"script save and delete", usualItems, "schedules", savingAndDeleting},
	{"token create and revoke", usualItems, "tokens", issuingAndRevoking},
	{"card add claim done", usualItems, "cards", workingACard},
	{"endpoint call and wait", usualItems, "endpoints", callingAnEndpoint},
	{"endpoint calls at once", 1000, "calls", callingEndpoints},
	{"backfill in turn", 100, "runs", backfilling("skip")},
	{"backfill in parallel", 1000, "runs", backfilling("parallel")},
	{"large inputs", 6, "KiB", passingInputs},
	{"large script", 50, "KiB", runningALargeScript},

	{"chained workflow", 100, "steps", runningWorkflow(chained)},
	{"wide workflow", 100, "steps", runningWorkflow(wide)},
	{"layered workflow", 100, "steps", runningWorkflow(layered)},
	{"workflow save", 100, "steps", savingAWorkflow},
	{"workflow run events", 100, "steps", afterWorkflow(listingRunEvents)},
	{"workflow run show", 100, "steps", afterWorkflow(running("run RUN"))},
	{"workflow run why", 100, "steps", afterWorkflow(running("why RUN"))},
	{"workflow run logs", 100, "steps", afterWorkflow(running("logs RUN"))},
	{"console workflow", 100, "steps", afterWorkflow(viewing("workflows/long/one"))},
	{"console workflow run", 100, "steps", afterWorkflow(viewing("runs/RUN"))},

	{"queue status", 1000, "runs", withAQueue(running("status"))},
	{"queue why", 1000, "runs", withAQueue(running("why queue"))},
	{"queue why last", 1000, "runs", withAQueue(running("why RUN"))},
	{"queue api runs page", 1000, "runs", withAQueue(getting("/projects/default/schedules/queue/runs"))},
	{"queue api cards page", 1000, "runs", withAQueue(getting("/projects/default/cards?status=failed"))},
	{"queue metrics", 1000, "runs", withAQueue(getting("/metrics"))},
	{"queue console overview", 1000, "runs", withAQueue(viewing(""))},
	{"queue console schedule", 1000, "runs", withAQueue(viewing("schedules/queue"))},
	{"queue console board", 1000, "runs", withAQueue(viewing("board"))},
	{"queue fill and delete", 1000, "runs", fillingAndDeleting},

	{"output capture", 4, "MiB", printing("--wait")},
	{"output follow", 4, "MiB", printing("-f")},
	{"logs", 4, "MiB", afterOutput(running("logs RUN"))},
	{"logs json", 4, "MiB", afterOutput(running("logs RUN --json"))},
	{"console run with output", 4, "MiB", afterOutput(viewing("runs/RUN"))},
}

// BenchmarkFeatures times the built binary, with fsync on. Beside the wall time it reports the CPU time of the server and of commands.
func BenchmarkFeatures(b *testing.B) {
	installations := map[int]*installation{}
	var scales []int
	for size := range strings.SplitSeq(*sizes, ",") {
		scale, err := strconv.Atoi(size)
		if err != nil || scale < 1 || scale > 10 {
			b.Fatalf("-sizes: %q is not a number from 1 to 10, where several rows reach a limit", size)
		}
		scales = append(scales, scale)
	}
	for _, f := range slices.Concat(features, workFeatures) {
		b.Run(f.name, func(row *testing.B) {
			for _, scale := range scales {
				row.Run(fmt.Sprint(f.usual*scale, " ", f.unit), func(cell *testing.B) {
					if installations[scale] == nil {
						installations[scale] = install(b, cell, scale)
					}
					i := installations[scale]
					i.b = cell
					call := f.prepare(i, f.usual*scale)
					i.settle()
					server, commands := i.serverCPU(), i.commandCPU
					for cell.Loop() {
						call()
					}
					cell.ReportMetric(0, "ns/op")
					for unit, spent := range map[string]time.Duration{
						"wall-ms/op": cell.Elapsed(), "server-ms/op": i.serverCPU() - server, "cli-ms/op": i.commandCPU - commands,
					} {
						cell.ReportMetric(spent.Seconds()*1000/float64(cell.N), unit)
					}
				})
			}
		})
	}
}

type preparation = func(i *installation, size int) func()

// running times the last of some commands. RUN stands for the latest run that the benchmark made.
func running(commands ...string) preparation {
	return func(i *installation, _ int) func() {
		for _, command := range commands[:len(commands)-1] {
			i.belfry("%s", command)
		}
		return func() { i.belfry("%s", strings.ReplaceAll(commands[len(commands)-1], "RUN", string(i.run))) }
	}
}

func getting(path string) preparation {
	return func(i *installation, _ int) func() {
		return func() { i.request("GET", strings.ReplaceAll(path, "RUN", string(i.run)), "") }
	}
}

func viewing(page string) preparation { return getting("/console/p/default/" + page) }
