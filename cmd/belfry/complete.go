package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// completeLive offers what the server lists, and nothing if it is slow or refuses.
func completeLive[T any](fetch func(s *session, typed string) (wire.Page[T], error), describe func(T) (name, about string)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		cmd.SetContext(ctx)
		_ = withSession(cmd, func(s *session) error {
			page, err := fetch(s, typed)
			for _, item := range page.Items {
				if name, about := describe(item); strings.HasPrefix(name, typed) && !slices.Contains(given, name) {
					offers = append(offers, cobra.CompletionWithDesc(events.Printable(name), events.Printable(about)))
				}
			}
			return err
		})
		return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// completeList is completeLive for the first page of a list.
func completeList[T any](list func(*session, wire.Paging) (wire.Page[T], error), describe func(T) (name, about string)) cobra.CompletionFunc {
	return completeLive(func(s *session, _ string) (wire.Page[T], error) { return list(s, wire.Paging{}) }, describe)
}

// completeEach completes each argument with the function at its position.
func completeEach(completers ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(given) >= len(completers) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completers[len(given)](cmd, given, typed)
	}
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

func completeFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func completeContexts(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	all, _ := remote.ReadContexts()
	return append(slices.Sorted(maps.Keys(all.Saved)), remote.DevContext), cobra.ShellCompDirectiveNoFileComp
}

var (
	completeProjects = completeList(pageOf(op.ListProjects),
		func(p wire.Project) (string, string) { return string(p.Name), words.Count(p.Schedules, "schedule") })
	completeSchedules = completeLive(
		func(s *session, typed string) (wire.Page[wire.Schedule], error) {
			return s.api.Schedules(s.ctx, s.project, wire.ScheduleQuery{Prefix: typed})
		},
		func(s wire.Schedule) (string, string) { return string(s.Name), s.Trigger.String() })
	completeRuns = completeLive(
		func(s *session, _ string) (wire.Page[wire.Run], error) {
			return s.api.Runs(s.ctx, s.project, wire.RunQuery{})
		},
		func(r wire.Run) (string, string) {
			return words.ShortID(r.ID), string(r.Status) + " " + r.Target.String()
		})
	completeHosts = completeList(pageOf(op.ListHosts),
		func(h wire.Host) (string, string) { return string(h.ID), string(h.State) })
)

func completeSchedulesAndRuns(cmd *cobra.Command, given []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	schedules, directive := completeSchedules(cmd, given, typed)
	runs, _ := completeRuns(cmd, given, typed)
	return append(schedules, runs...), directive
}

var (
	completeScripts = completeList(pageOf(op.ListScripts),
		func(script wire.Script) (string, string) { return string(script.Name), "" })
	completeWorkflows = completeList(pageOf(op.ListWorkflows),
		func(w wire.Workflow) (string, string) { return string(w.Name), words.Count(w.StepCount, "step") })
	completeProfiles = completeOffered(func(h wire.Host) (names []string) {
		for _, profile := range h.Profiles {
			names = append(names, string(profile.Name))
		}
		return names
	})
	completeRepos = completeOffered(func(h wire.Host) (names []string) {
		for _, repo := range h.Repos {
			names = append(names, string(repo.Name))
		}
		return names
	})
	completeRunOn = completeOffered(func(h wire.Host) []string {
		choices := []string{string(events.RunOnAny), string(events.RunOnOwn), string(events.RunOnSandbox), string(events.RunOnHost(h.ID))}
		for key, value := range h.Labels {
			choices = append(choices, "label:"+key+"="+value)
		}
		return choices
	})
)

// completeOffered offers what any host does.
func completeOffered(offered func(wire.Host) []string) cobra.CompletionFunc {
	return completeLive(func(s *session, _ string) (wire.Page[string], error) {
		hosts, err := s.api.Hosts(s.ctx, wire.Paging{})
		var names []string
		for _, host := range hosts.Items {
			names = append(names, offered(host)...)
		}
		slices.Sort(names)
		return wire.Page[string]{Items: slices.Compact(names)}, err
	}, func(name string) (string, string) { return name, "" })
}

// completeWorkFlags completes those flags of the command that name work or a place for it.
func completeWorkFlags(cmd *cobra.Command) {
	for name, complete := range map[string]cobra.CompletionFunc{
		"script": completeScripts, "workflow": completeWorkflows, "profile": completeProfiles, "launcher": completeProfiles, "for": completeProfiles,
		"repo": completeRepos, "run-on": completeRunOn, "launcher-run-on": completeRunOn, "host": completeHosts,
	} {
		if cmd.Flag(name) != nil {
			completeFlag(cmd, name, complete)
		}
	}
}
