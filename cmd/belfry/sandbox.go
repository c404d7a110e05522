package main

import (
	"cmp"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

func init() { addCommand(groupFleet, sandboxCommand) }

func sandboxCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "sandbox", Aliases: []string{"sandboxes"}, Short: "Manage hosts that Belfry launches and relaunches",
		Example: `  belfry sandbox create box1 --launcher launch --repo acme/api --profile builder
  belfry sandbox stop box1`,
	},
		sandboxCreateCommand(),
		listCommand(listOf("List sandboxes"), pages(pageOf(op.ListSandboxes)), render.Sandboxes, try("No sandboxes yet.", "sandbox create ID --launcher PROFILE")),
		sandboxAction("show", "Show a sandbox", (*client.Client).Sandbox, shown(render.Sandbox)),
		sandboxUpdateCommand(),
		sandboxAction("start", "Launch a sandbox that is stopped or has failed", (*client.Client).StartSandbox, tellSandbox),
		sandboxAction("stop", "Stop a sandbox; nothing wakes it until someone starts it", (*client.Client).StopSandbox, tellSandbox),
		forcedDeleteCommand("delete ID...", "Forget sandboxes", completeSandboxes, "Deleted sandbox", func(s *session, id events.HostID, force bool) error {
			return s.api.DeleteSandbox(s.ctx, id, force)
		}))
}

var completeSandboxes = completeList(pageOf(op.ListSandboxes),
	func(box wire.Sandbox) (string, string) { return string(box.ID), string(box.State) })

func sandboxAction(name, short string, act inFleet[events.HostID, wire.Sandbox], tell func(*session, wire.Sandbox)) *cobra.Command {
	return actionCommand(name+" ID", short, completeSandboxes, act.call, tell)
}

func tellSandbox(s *session, box wire.Sandbox) {
	s.Line("Sandbox %s: %s.", box.ID, box.State)
	if box.Message != "" {
		s.Line("Why: %s", box.Message)
	}
	if box.State == projections.SandboxLaunching {
		s.Hint("Watch the launch with `%s`.", s.suggest("logs -f %s", words.ShortID(box.LauncherRun)))
	}
}

func sandboxCreateCommand() *cobra.Command {
	var flags *edit.Flags[events.SandboxSpec]
	cmd := actionCommand("create ID", "Add a sandbox, and launch it", completeWords(), func(s *session, id events.HostID) (box wire.Sandbox, err error) {
		spec := events.SandboxSpec{ID: id, Projects: []events.ProjectName{s.project}}
		err = cmp.Or(edit.OneOf(flags.Given("launcher"), true, "say which profile launches it, with --launcher"), flags.Apply(&spec))
		if err == nil {
			box, err = s.api.CreateSandbox(s.ctx, spec)
		}
		return box, flags.Blame(err)
	}, tellSandbox)
	flags = edit.Add(cmd, edit.Sandbox())
	completeWorkFlags(cmd)
	return cmd
}

func sandboxUpdateCommand() *cobra.Command {
	var flags *edit.Flags[events.SandboxSpec]
	cmd := actionCommand("update ID", "Change what the flags name, and keep the rest", completeSandboxes, func(s *session, id events.HostID) (wire.Sandbox, error) {
		if !flags.Any() {
			return wire.Sandbox{}, errNothingToChange(s.cmd)
		}
		box, err := s.api.EditSandbox(s.ctx, id, flags.Apply)
		return box, flags.Blame(err)
	}, shown(render.Sandbox))
	flags = edit.AddWithUnset(cmd, edit.Sandbox())
	completeWorkFlags(cmd)
	return cmd
}
