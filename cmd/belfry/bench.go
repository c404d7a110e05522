package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry/belfry/cmd/belfry/internal/bench"
	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupAdmin, benchCommand) }

func benchCommand() *cobra.Command {
	burst := func(use, short string) *cobra.Command {
		return workloadCommand(use, short, bench.Burst, bench.Options{Schedules: 10_000}, "call clients nodes hosts lead")
	}
	cmd := burst("bench", "Measure Belfry on this machine")
	cmd.Long = `Measure Belfry on this machine. Alone, it runs the burst.

It starts its own servers and hosts, on free loopback ports and in a temporary directory, with
fsync on, and removes them afterwards. It exits with status 1 if a fire is missed or repeated.`
	cmd.Example = `  belfry bench
  belfry bench flow
  belfry bench burst --call nats --repeat 5
  belfry bench burst --nodes 3
  belfry bench burst --hosts 1000
  belfry bench neighbour
  belfry bench recurring -n 10000 --for 1m`
	return parentCommand(cmd,
		burst("burst", "Fire many schedules at one instant"),
		workloadCommand("flow", "Start three-step runs and wait for each, from concurrent clients", bench.Flow, bench.Options{Clients: 256, For: 15 * time.Second}, "call clients nodes hosts"),
		workloadCommand("lone", "Fire one schedule a second on an idle server", bench.Lone, bench.Options{Schedules: 15}, "call clients nodes hosts lead"),
		workloadCommand("creates", "Create schedules from concurrent clients", bench.Creates, bench.Options{Schedules: 10_000}, "clients nodes hosts"),
		workloadCommand("items", "Run one step for each of many items", bench.Items, bench.Options{Items: events.MaxItems}, "call nodes hosts"),
		workloadCommand("files", "Pass 256 MiB of files between two hosts", bench.Files, bench.Options{Percent: 100, Hosts: 1}, "nodes"),
		workloadCommand("webhooks", "Send lone webhooks, and then many at once", bench.Webhooks, bench.Options{Items: 50_000}, "call nodes hosts"),
		workloadCommand("messages", "Publish lone NATS messages, and then read a backlog", bench.Messages, bench.Options{Items: 50_000}, "call"),
		workloadCommand("monitors", "Compare the memory of monitors with that of schedules", bench.Monitors, bench.Options{Schedules: 100_000}, "clients nodes hosts"),
		workloadCommand("recurring", "Fire each schedule every 10s, evenly spread", bench.Recurring, bench.Options{Schedules: 100_000, For: 10 * time.Minute}, "call clients nodes hosts lead"),
		workloadCommand("neighbour", "Call every route at its limits, while another project fires ten times a second", bench.Neighbour,
			bench.Options{Percent: 100, Hosts: 1, ServerFlags: []string{"--max-disk", "300MiB"}}, "nodes hosts lead"),
		workloadCommand("archive", "Restore from an archive of many runs, restart after a kill, and ask about old runs", bench.Archive, bench.Options{Items: 10_000_000}, ""),
		workloadCommand("idle", "Start a server, and leave it alone", bench.Idle, bench.Options{For: 20 * time.Second}, "nodes hosts"),
		workloadCommand("scale", "Hold many schedules: memory, fires during a snapshot, pages and restart", bench.Scale, bench.Options{Schedules: 1_000_000, For: 2 * time.Minute}, "call clients nodes hosts"))
}

// workloadCommand has flags for the size and the length of the workload if its defaults give those,
// and those of the shared flags that takes names.
func workloadCommand(use, short string, workload bench.Workload, options bench.Options, takes string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: argsAsInUse, ValidArgsFunction: completeEach()}
	flags, mostItems := cmd.Flags(), options.Items
	if options.Schedules > 0 {
		flags.IntVarP(&options.Schedules, "schedules", "n", options.Schedules, "how many schedules")
	}
	if options.Items > 0 {
		flags.IntVarP(&options.Items, "items", "n", options.Items, "how many items")
	}
	if options.For > 0 {
		flags.Var(when.DurationFlag(&options.For), "for", "how long to keep it up")
	}
	if options.Percent > 0 {
		flags.IntVar(&options.Percent, "percent", options.Percent, "how much of the full load, from 1 to 100")
	}
	var shared pflag.FlagSet
	shared.StringVar((*string)(&options.Call), "call", string(bench.HTTP), "the `kind` of profile that a fire starts: http, nats or process")
	shared.IntVar(&options.Clients, "clients", cmp.Or(options.Clients, 16), "how many clients call at once")
	shared.IntVar(&options.Nodes, "nodes", 1, "how many servers: 1, 3 or 5")
	shared.IntVar(&options.Hosts, "hosts", options.Hosts, "how many separate hosts; with 0, the one inside belfry dev")
	shared.Var(when.DurationFlag(&options.Lead), "lead", "time from the first create to the first fire (default: what suffices)")
	for name := range strings.FieldsSeq(takes) {
		flags.AddFlag(shared.Lookup(name))
	}
	if flags.Lookup("call") != nil {
		completeFlag(cmd, "call", completeWords("http", "nats", "process"))
	}
	flags.StringVar(&options.Dir, "dir", "", "the `directory` whose disk is measured (default: the system's temporary one)")
	times := flags.Int("repeat", 1, "run it this many times, and give medians")
	addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if flags.Changed("schedules") && options.Schedules < 1 || flags.Changed("for") && options.For < time.Second {
			return errors.New("there would be nothing to measure; give at least 1 schedule and 1s")
		}
		if flags.Changed("items") && (options.Items < 1 || options.Items > mostItems) {
			return fmt.Errorf("--items must be from 1 to %d", mostItems)
		}
		if flags.Changed("percent") && (options.Percent < 1 || options.Percent > 100) {
			return errors.New("--percent must be from 1 to 100")
		}
		p := printerOf(cmd)
		options.Printer = p
		options.Binary, err = os.Executable()
		if err != nil {
			return err
		}
		p.Hint("Measuring on %s, with data in %s.", words.Count(runtime.NumCPU(), "core"), cmp.Or(options.Dir, os.TempDir()))
		report, err := bench.Run(cmd.Context(), workload, options, *times)
		if err != nil {
			return err
		}
		return cmp.Or(p.Result(report, func() { printReport(p, report) }), report.Fault())
	}
	return cmd
}

func printReport(p *display.Printer, report bench.Report) {
	table := p.Table()
	for _, figure := range report.Median {
		var each []string
		for _, run := range report.Runs {
			each = append(each, strconv.FormatFloat(run.Get(figure.Name), 'f', -1, 64))
		}
		if median := strconv.FormatFloat(figure.Value, 'f', -1, 64); len(each) > 1 {
			table.Row(figure.Name, median, "("+display.List(each)+")")
		} else {
			table.Row(figure.Name, median)
		}
	}
	table.Print()
	if len(report.Calls) == 0 {
		return
	}
	p.Heading("The calls with the longest silences:")
	table = p.Table("SILENCE", "TOOK", "PSS", "STATUS", "CALL")
	for _, c := range report.Calls[:5] {
		table.Row(fmt.Sprint(c.SilenceMs, " ms"), fmt.Sprint(c.TookMs, " ms"), fmt.Sprint(c.PSSMiB, " MiB"), strconv.Itoa(c.Status), c.Call)
	}
	table.Print()
}
