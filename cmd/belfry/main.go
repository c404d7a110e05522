// Command belfry is the scheduler's server, its host daemon and its client.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
)

// group is a heading in the help text.
type group string

const (
	groupWork    group = "Schedule and run work:"
	groupExplain group = "See what happened:"
	groupFleet   group = "Run servers and hosts:"
	groupAdmin   group = "Administer:"
)

type listedCommand struct {
	group group
	build func() *cobra.Command
}

var commands []listedCommand

// addCommand lists a top-level command. Each command's file calls it from init.
func addCommand(g group, build func() *cobra.Command) {
	commands = append(commands, listedCommand{g, build})
}

// exitStatus ends the program with that status, for a command that has already said why.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "belfry",
		Short:         "Cron for a fleet of machines",
		Example:       "  belfry dev\n  belfry schedule create hello --every 10s -- date\n  belfry logs -f",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	for _, g := range []group{groupWork, groupExplain, groupFleet, groupAdmin} {
		root.AddGroup(&cobra.Group{ID: string(g), Title: string(g)})
	}
	for _, listed := range commands {
		cmd := listed.build()
		cmd.GroupID = string(listed.group)
		root.AddCommand(cmd)
	}
	allowEarlyJSON(root)
	return root
}

func main() { os.Exit(run()) }

// minThreads keeps a fire from queueing behind background work for Go's 10 ms time slices:
// the kernel, unlike Go's scheduler, prefers a thread that has just woken.
const minThreads = 4

func run() int {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minThreads {
		runtime.GOMAXPROCS(minThreads)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends a shutdown that is taking too long.
	context.AfterFunc(ctx, stop)
	err := newRootCommand().ExecuteContext(ctx)
	if status, said := errors.AsType[exitStatus](err); said {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "belfry:", display.Lines(err.Error()))
		return 1
	}
	return 0
}
