package main

import (
	"fmt"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupWork, scriptCommand)
	addCommand(groupWork, workflowCommand)
}

func scriptCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "script", Aliases: []string{"scripts"}, Short: "Store and run scripts",
		Long: "Store and run scripts. A script is run by its #! line, or else by /bin/sh, on a host that allows scripts.",
		Example: `  belfry script save reports/nightly nightly.sh
  belfry script run reports/nightly -f`,
	},
		saveSourceCommand("script", "Store a script from a file, or from standard input", completeScripts, saveScript),
		listCommand(listOf("List scripts"), pages(pageOf(op.ListScripts)), render.Scripts, try("No scripts yet.", "script save FOLDER/NAME FILE")),
		actionCommand("show NAME", "Print a script", completeScripts, inProject[events.SourceName, wire.Script]((*client.Client).Script).call,
			func(s *session, script wire.Script) {
				out := s.Output()
				defer out.Close()
				fmt.Fprint(out, script.Source)
			}),
		runSourceCommand(events.TargetScript, completeScripts),
		forcedDeleteCommand("delete NAME...", "Delete scripts", completeScripts, "Deleted script", func(s *session, name events.SourceName, force bool) error {
			return s.api.DeleteScript(s.ctx, s.project, name, force)
		}))
}

func saveSourceCommand(noun, short string, complete cobra.CompletionFunc, save func(s *session, name events.SourceName, path string, data []byte) error) *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "save FOLDER/NAME [FILE]", Aliases: []string{"put", "create", "update"}, Short: short, Args: argsAsInUse, ValidArgsFunction: completeEach(complete, completeFiles),
	}, func(s *session, args []string) error {
		name, path := events.SourceName(args[0]), append(args, "-")[1]
		if err := events.Within("name", name.Check()); err != nil {
			return err
		}
		data, err := edit.ReadFile(path)
		if err == nil {
			err = save(s, name, path, data)
		}
		if err == nil {
			s.Hint("Try it with `%s`.", s.suggest("%s run %s -f", noun, name))
		}
		return err
	})
}

func saveScript(s *session, name events.SourceName, path string, data []byte) error {
	source, err := userfile.Text(path, data)
	if err != nil {
		return err
	}
	script, err := s.api.SaveScript(s.ctx, s.project, name, string(source))
	if err != nil {
		return err
	}
	return s.Result(script, func() { s.Line("Saved script %s, version %s.", name, words.ShortID(script.Version)) })
}

func workflowCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "workflow", Aliases: []string{"workflows"}, Short: "Store and run workflows: steps joined by needs",
		Long: `Store and run workflows. A workflow's file is YAML or JSON:

  steps:
    - {id: dump, profile: backup, runOn: "host:db1"}
    - {id: report, script: reports/nightly, needs: [dump]}`,
		Example: `  belfry workflow save ops/nightly nightly.yaml
  belfry workflow run ops/nightly -f`,
	},
		saveSourceCommand("workflow", "Store a workflow from a YAML or JSON file, or from standard input", completeWorkflows, saveWorkflow),
		listCommand(listOf("List workflows"), pages(pageOf(op.ListWorkflows)), render.Workflows, try("No workflows yet.", "workflow save FOLDER/NAME FILE")),
		actionCommand("show NAME", "Show a workflow's inputs and steps", completeWorkflows, inProject[events.SourceName, wire.Workflow]((*client.Client).Workflow).call,
			func(s *session, workflow wire.Workflow) { render.Workflow(s.Printer, workflow.Spec()) }),
		runSourceCommand(events.TargetWorkflow, completeWorkflows),
		forcedDeleteCommand("delete NAME...", "Delete workflows", completeWorkflows, "Deleted workflow", func(s *session, name events.SourceName, force bool) error {
			return s.api.DeleteWorkflow(s.ctx, s.project, name, force)
		}))
}

func saveWorkflow(s *session, name events.SourceName, path string, data []byte) error {
	spec, file, err := edit.Workflow(path, data)
	if err != nil {
		return err
	}
	workflow, err := s.api.SaveWorkflow(s.ctx, s.project, name, spec)
	if err != nil {
		return edit.BlameLine(file, err)
	}
	return s.Result(workflow, func() {
		s.Line("Saved workflow %s with %s, version %s.", name, words.Count(workflow.StepCount, "step"), words.ShortID(workflow.Version))
	})
}
