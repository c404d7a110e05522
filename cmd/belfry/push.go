package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/files"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupWork, pushCommand) }

// drifted tells a plan with changes from an error, which is 1.
const drifted exitStatus = 2

type pushFlags struct {
	files.PlanOptions
	dryRun, exitCode, yes bool
	planID                string
}

func pushCommand() *cobra.Command {
	var f pushFlags
	cmd := clientCommand(&cobra.Command{
		Use:   "push DIR",
		Short: "Make a project match a directory of files",
		Long: `Push shows how the files differ from the server, then applies all of the changes or none.
On a terminal it asks first. It deletes nothing without --prune, and lifts no pause without --resume.`,
		Example: `  belfry push ./jobs --dry-run
  belfry push ./jobs --prune --yes
  belfry push ./jobs --vars production.yaml
  belfry push ./jobs --dry-run --prune --exit-code   # fail a CI job on drift`,
		Args:              argsAsInUse,
		ValidArgsFunction: completeEach(completeFiles),
	}, func(s *session, args []string) error { return f.push(s, args[0]) })
	addVarsFlag(cmd, &f.Vars)
	flags := cmd.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan and stop")
	flags.BoolVar(&f.exitCode, "exit-code", false, "with --dry-run, exit with status 2 if there are changes")
	flags.BoolVar(&f.Prune, "prune", false, "delete the definitions that have no file")
	flags.BoolVar(&f.Publish, "publish", false, "bring published endpoints up to date with the drafts")
	flags.BoolVar(&f.Resume, "resume", false, "lift the pause of each schedule whose file says that it is enabled")
	flags.StringVar(&f.planID, "plan", "", "apply only if the plan still has this `ID`, which a dry run printed")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask, even if most of the project is pruned")
	return cmd
}

func (f pushFlags) push(s *session, dir string) error {
	if f.exitCode && !f.dryRun {
		return errors.New("--exit-code only reports on a dry run; add --dry-run")
	}
	bar := s.Progress("Reading files")
	f.Progress = bar.Set
	plan, err := files.NewPlan(s.ctx, s.api, s.project, dir, s.Now, f.PlanOptions)
	bar.Done()
	if err != nil {
		return err
	}
	warnOf(s.Printer, plan.Warnings)
	if !s.JSON {
		s.Text("", plan.Text(f.dryRun))
	}
	if s.cmd.Flags().Changed("plan") && events.Digest(f.planID) != plan.ID {
		return fmt.Errorf("the plan is now %s, not %.40q: the files or the server have changed, and nothing was applied; review it again", plan.ID, f.planID)
	}
	if !f.dryRun {
		if err := f.apply(s, plan); err != nil {
			return err
		}
	}
	if err := s.Result(plan, func() {}); err != nil || !f.exitCode || len(plan.Changes) == 0 {
		return err
	}
	return drifted
}

func (f pushFlags) apply(s *session, plan *files.Plan) error {
	changes := words.Count(len(plan.Changes), "change")
	if deletes, stored, most := plan.PrunesMost(); most && !f.yes {
		return fmt.Errorf("this would delete %d of the %d definitions in project %s, so nothing was applied; check the directory, and add --yes if that is meant", deletes, stored, s.project)
	}
	asks := len(plan.Changes) > 0 && !f.yes && f.planID == "" && !s.JSON && display.IsTerminal(s.cmd.InOrStdin())
	if asks && !agreesToPush(s, changes) {
		return errors.New("nothing was applied")
	}
	if err := plan.Apply(s.ctx); !plan.Applied {
		return err
	} else if err != nil {
		s.Note("warning: a later pull will not know of this push: %v", err)
	}
	if len(plan.Changes) > 0 && !s.JSON {
		s.Line("Applied %s to project %s.", changes, s.project)
	}
	return nil
}

func agreesToPush(s *session, changes string) bool {
	fmt.Fprintf(s.Err, "Apply %s to project %s at %s? [y/N] ", changes, s.project, s.server.URL)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-s.ctx.Done():
		return false
	}
}

func warnOf(out *display.Printer, warnings files.Faults) {
	const maxShown = 10
	for _, line := range warnings[:min(len(warnings), maxShown)].Lines() {
		out.Note("warning: %s", line)
	}
	if len(warnings) > maxShown {
		out.Note("and %s", words.Count(len(warnings)-maxShown, "more warning"))
	}
}
