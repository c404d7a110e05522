package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupWork, func() *cobra.Command {
		return reviewCommand("approve", "Let a run go on past a step that waits for approval", "Approved", op.ApproveStep)
	})
	addCommand(groupWork, func() *cobra.Command {
		return reviewCommand("reject", "Fail a step that waits for approval", "Rejected", op.RejectStep)
	})
}

func reviewCommand(verb, short, done string, operation op.Operation[wire.Review, wire.Run]) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " RUN [STEP]", Short: short, Long: short + ". The step may be left out when only one waits.",
		Example: "  belfry " + verb + " 3f2a9c1e -m 'checked the row counts'", Args: argsAsInUse, ValidArgsFunction: completeEach(completeRuns),
	}
	var review wire.Review
	cmd.Flags().StringVarP(&review.Comment, "comment", "m", "", "why; it is recorded with your token's name")
	return clientCommand(cmd, func(s *session, args []string) (err error) {
		path := op.Path{Project: s.project, Run: events.RunID(args[0]), Step: events.StepID(optional(args, 1))}
		if len(args) == 1 {
			path.Step, err = s.onlyApproval(path.Run)
		}
		if err != nil {
			return err
		}
		run, err := client.Do(s.ctx, s.api.Operations, operation, path, review)
		if err != nil {
			return err
		}
		return s.Result(run, func() { s.Line("%s step %s of run %s.", done, path.Step, words.ShortID(run.ID)) })
	})
}

// onlyApproval is the step that waits for approval. If none does, it is the run's only approval, of which the server can say why not.
func (s *session) onlyApproval(id events.RunID) (events.StepID, error) {
	run, err := s.api.Run(s.ctx, s.project, id)
	if err != nil {
		return "", err
	}
	var approvals, waiting []events.StepID
	for _, step := range run.Steps {
		if step.Approval != nil {
			approvals = append(approvals, step.ID)
		}
		if step.AwaitsApproval() {
			waiting = append(waiting, step.ID)
		}
	}
	switch {
	case len(waiting) > 1:
		return "", fmt.Errorf("%d steps wait for approval; name one of %s", len(waiting), display.List(waiting))
	case len(waiting) == 1 || len(approvals) == 1:
		return slices.Concat(waiting, approvals)[0], nil
	}
	return "", fmt.Errorf("no step of run %s waits for approval; `%s` shows how it stands", words.ShortID(run.ID), s.suggest("run %s", words.ShortID(run.ID)))
}

func runStepsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "steps RUN [STEP]", Short: "List a run's steps and items, or those of one step", ValidArgsFunction: completeEach(completeRuns),
		Example: "  belfry run steps 3f2a9c1e part --status failed",
	}
	status := cmd.Flags().String("status", "", "only those that are running, succeeded, failed or skipped")
	completeFlag(cmd, "status", completeWords("running", "succeeded", "failed", "skipped"))
	return listCommand(cmd, func(s *session, args []string, paging wire.Paging) (wire.Page[wire.Step], error) {
		query := wire.StepQuery{Paging: paging, Step: events.StepID(optional(args, 1)), Status: events.Status(strings.ToLower(*status))}
		return client.Do(s.ctx, s.api.Operations, op.ListRunSteps, op.Path{Project: s.project, Run: events.RunID(args[0])}, query)
	}, render.RunSteps, func(*session) string { return "No step matches." })
}
