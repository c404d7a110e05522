// Package save changes schedules together with the scripts that hold their commands.
package save

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Schedules changes a project's schedules, each together with the script that holds its command.
type Schedules struct {
	API     client.Operations
	Project events.ProjectName
}

// Saved is a schedule after a change.
type Saved struct {
	wire.Schedule
	Unchanged bool
	// NoHost says why no host could run it now.
	NoHost string
}

// Create stores a new schedule, and if it has a command, a script that runs it.
func (s Schedules) Create(ctx context.Context, d events.ScheduleDraft, command []string) (Saved, error) {
	if _, err := s.API.Schedule(ctx, s.Project, d.Name); err == nil {
		return Saved{}, events.Problemf(events.Conflict, "", "schedule %q exists already", d.Name).Try("change it with `belfry schedule update %s`, or choose another name", d.Name)
	}
	return s.Over(ctx, nil, d, command)
}

// Update changes the schedule as it is on the server. If someone else gets in first, it starts again from their version.
func (s Schedules) Update(ctx context.Context, name events.ScheduleName, change func(*events.ScheduleDraft) error, command []string) (saved Saved, err error) {
	for range 10 {
		var current wire.Schedule
		current, err = s.API.Schedule(ctx, s.Project, name)
		if err != nil {
			return saved, err
		}
		d := current.Draft()
		if err = change(&d); err != nil {
			return saved, err
		}
		saved, err = s.Over(ctx, &current, d, command)
		if !wire.Is(err, events.Conflict) {
			break
		}
	}
	return saved, err
}

// Over stores a schedule in place of the one that was read, or with nil, of none. With no command, the draft names its target.
func (s Schedules) Over(ctx context.Context, was *wire.Schedule, d events.ScheduleDraft, command []string) (saved Saved, err error) {
	if err := events.Within("name", d.Name.Check()); err != nil {
		return saved, err
	}
	var changes []events.Change
	if command != nil {
		d.Target, changes, err = s.placeCommand(ctx, was, d.Name, command)
		if err != nil {
			return saved, err
		}
	}
	schedule := events.Change{ItemKey: events.ItemKey{Kind: events.ItemSchedule, Name: string(d.Name)}, Save: &events.Item{Schedule: &d}}
	// The draft of a paused schedule says that it is not enabled, so only a change of that field resumes it.
	schedule.Resume = was != nil && was.Paused != nil
	if was != nil {
		schedule.Was = versionOf(*was)
	}
	changes = append(changes, schedule)
	preview, err := s.API.PreviewPush(ctx, s.Project, changes)
	if err == nil && len(preview.Refusals) > 0 {
		err = plainRefusal(preview.Refusals[0].Problem)
	}
	if err == nil {
		err = s.API.Push(ctx, s.Project, changes)
	}
	if err != nil {
		return saved, err
	}
	if command != nil && was != nil && was.Target != d.Target {
		if err := s.deleteCommand(ctx, *was); err != nil {
			return saved, err
		}
	}
	for _, outlook := range preview.Outlooks {
		saved.NoHost = outlook.NoHost
	}
	saved.Schedule, err = s.API.Schedule(ctx, s.Project, d.Name)
	saved.Unchanged = len(changes) == 1 && versionOf(saved.Schedule) == schedule.Was
	return saved, err
}

// plainRefusal drops a remedy that speaks of a push.
func plainRefusal(problem events.Problem) error {
	if problem.Field == "target" && strings.Contains(problem.Remedy, "push") {
		problem.Remedy = "check its name, or save it first with `belfry script save`, `belfry workflow save` or `belfry endpoint publish`"
	}
	return &problem
}

func versionOf(schedule wire.Schedule) events.Digest {
	return events.Item{Schedule: new(schedule.Draft())}.Version()
}

// placeCommand chooses the script for a schedule's command. It replaces one only if that was made for a command, and is this
// schedule's own or unused. A renamed schedule keeps its script, so the next to have the name gets one with a number.
func (s Schedules) placeCommand(ctx context.Context, was *wire.Schedule, name events.ScheduleName, command []string) (events.Target, []events.Change, error) {
	target, source := events.Target{Kind: events.TargetScript, Name: commandFolder + string(name)}, commandScript(command)
	if err := events.CheckScript(source); err != nil {
		return target, nil, events.Within("command", err)
	}
	for n := 2; ; n++ {
		item := events.Item{Script: &events.ScriptItem{Name: events.SourceName(target.Name), Source: source}}
		change := events.Change{ItemKey: item.Key(), Save: &item}
		switch old, err := s.API.Script(ctx, s.Project, item.Script.Name); {
		case wire.Is(err, events.NotFound):
		case err != nil:
			return target, nil, err
		case !strings.HasPrefix(old.Source, commandPreamble):
			return target, nil, events.Problemf(events.Conflict, "", "the command would replace the script %s", old.Name).Try("schedule that script, change it, or delete it first")
		case (was == nil || was.Target != target) && !s.unused(ctx, old):
			target.Name = fmt.Sprintf("%s%s.%d", commandFolder, name, n)
			continue
		case old.Source == source:
			return target, nil, nil
		default:
			change.Was = scriptVersion(old)
		}
		return target, []events.Change{change}, nil
	}
}

func scriptVersion(script wire.Script) events.Digest {
	return events.Item{Script: &events.ScriptItem{Name: script.Name, Source: script.Source}}.Version()
}

func deletionOf(script wire.Script) []events.Change {
	return []events.Change{{ItemKey: events.ItemKey{Kind: events.ItemScript, Name: string(script.Name)}, Was: scriptVersion(script)}}
}

func (s Schedules) unused(ctx context.Context, script wire.Script) bool {
	preview, err := s.API.PreviewPush(ctx, s.Project, deletionOf(script))
	return err == nil && len(preview.Refusals) == 0
}

// Delete also removes the script that was made for the schedule's command, if nothing else uses it and the token may.
func (s Schedules) Delete(ctx context.Context, name events.ScheduleName) error {
	schedule, _ := s.API.Schedule(ctx, s.Project, name) // The deletion reports one that is missing.
	if err := s.API.DeleteSchedule(ctx, s.Project, name); err != nil {
		return err
	}
	return s.deleteCommand(ctx, schedule)
}

// deleteCommand removes the script that a schedule had for its command, unless the server refuses that.
func (s Schedules) deleteCommand(ctx context.Context, former wire.Schedule) error {
	script, own := s.commandScriptOf(ctx, former)
	if !own {
		return nil
	}
	err := s.API.Push(ctx, s.Project, deletionOf(script))
	if _, kept := errors.AsType[*events.Problem](err); kept {
		return nil
	}
	return err
}

// Command is the shell line of a schedule that was made from a command, and is otherwise empty.
func (s Schedules) Command(ctx context.Context, schedule wire.Schedule) string {
	script, _ := s.commandScriptOf(ctx, schedule)
	return strings.TrimSpace(strings.TrimPrefix(script.Source, commandPreamble))
}

// commandScriptOf goes by the target, which keeps its name when the schedule is renamed.
func (s Schedules) commandScriptOf(ctx context.Context, schedule wire.Schedule) (wire.Script, bool) {
	if schedule.Target.Kind != events.TargetScript || !strings.HasPrefix(schedule.Target.Name, commandFolder) {
		return wire.Script{}, false
	}
	script, err := s.API.Script(ctx, s.Project, events.SourceName(schedule.Target.Name))
	if err != nil || !strings.HasPrefix(script.Source, commandPreamble) {
		return wire.Script{}, false
	}
	return script, true
}

const commandFolder = "commands/"

const commandPreamble = "#!/bin/sh\n# Made by belfry schedule, which replaces or deletes it while these two lines stand.\nexec "

// ShellLine is the command that has a shell read a line.
func ShellLine(line string) []string { return []string{"sh", "-c", line} }

// LineOf undoes ShellLine in what Command returns. Any other command is a shell line as it stands.
func LineOf(command string) string {
	word := strings.TrimPrefix(command, "sh -c ")
	line := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(word, "'"), "'"), `'\''`, "'")
	if word != command && events.ShellWord(line) == word {
		return line
	}
	return command
}

func commandScript(command []string) string {
	words := slices.Clone(command)
	for i := range words {
		words[i] = events.ShellWord(words[i])
	}
	return commandPreamble + strings.Join(words, " ") + "\n"
}
