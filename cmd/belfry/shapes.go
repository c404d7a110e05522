package main

import (
	"context"
	"fmt"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// This file has the shapes that many commands share: list, act on one thing, and delete.

func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// inProject and inFleet fit a method of the client to the shapes.
type (
	inProject[Key, T any] func(*client.Client, context.Context, events.ProjectName, Key) (T, error)
	inFleet[Key, T any]   func(*client.Client, context.Context, Key) (T, error)
)

func (method inProject[Key, T]) call(s *session, key Key) (T, error) {
	return method(s.api, s.ctx, s.project, key)
}

func (method inFleet[Key, T]) call(s *session, key Key) (T, error) { return method(s.api, s.ctx, key) }

// A person gets a screenful or two unless they ask for more. A script gets everything, unless the command has its own default.
const rowsForPeople = 200

// listCommand prints a list as a table, or if it is empty, says what to do about that.
func listCommand[T any](cmd *cobra.Command, fetch func(*session, []string, wire.Paging) (wire.Page[T], error), table func(*display.Printer, []T), empty func(*session) string) *cobra.Command {
	cmd.Args = argsAsInUse
	if cmd.Flag("limit") == nil {
		cmd.Flags().IntP("limit", "n", 0, fmt.Sprintf("most rows to list, or 0 for all (default %d on a terminal, otherwise all)", rowsForPeople))
	}
	return clientCommand(cmd, func(s *session, args []string) error {
		limit, _ := cmd.Flags().GetInt("limit")
		if limit == 0 && !cmd.Flags().Changed("limit") && !s.JSON && display.IsTerminal(s.Out) {
			limit = rowsForPeople
		}
		items, more, err := atMost(limit, func(paging wire.Paging) (wire.Page[T], error) { return fetch(s, args, paging) })
		if err != nil {
			return err
		}
		return s.Result(items, func() {
			if len(items) == 0 {
				s.Hint("%s", empty(s))
				return
			}
			table(s.Printer, items)
			if more {
				s.Hint("There are more. Add --limit with a larger number, or 0 for all.")
			}
		})
	})
}

// atMost reads a list up to a limit, or with none, to its end.
func atMost[T any](limit int, fetch func(wire.Paging) (wire.Page[T], error)) (items []T, more bool, err error) {
	items = []T{}
	for item, err := range client.All(func(paging wire.Paging) (wire.Page[T], error) {
		if limit > 0 {
			paging.Limit = min(paging.Limit, limit+1)
		}
		return fetch(paging)
	}) {
		if err != nil || limit > 0 && len(items) == limit {
			return items, true, err
		}
		items = append(items, item)
	}
	return items, false, nil
}

func listOf(short string) *cobra.Command {
	return &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: short, ValidArgsFunction: completeEach()}
}

// pages fits a list that takes no arguments to listCommand.
func pages[T any](fetch func(*session, wire.Paging) (wire.Page[T], error)) func(*session, []string, wire.Paging) (wire.Page[T], error) {
	return func(s *session, _ []string, paging wire.Paging) (wire.Page[T], error) { return fetch(s, paging) }
}

// pageOf fetches a list that takes only paging, and the project if its path has one.
func pageOf[T any](list op.Operation[wire.Paging, wire.Page[T]]) func(*session, wire.Paging) (wire.Page[T], error) {
	return func(s *session, paging wire.Paging) (wire.Page[T], error) {
		return client.Do(s.ctx, s.api.Operations, list, op.Path{Project: s.project}, paging)
	}
}

// try is an empty list's message and the command that would fill it.
func try(message, command string) func(*session) string {
	return func(s *session) string { return fmt.Sprintf("%s Try `%s`.", message, s.suggest("%s", command)) }
}

// actionCommand does something to the thing that its argument names, and tells of the result.
func actionCommand[Key ~string, T any](use, short string, complete cobra.CompletionFunc, act func(*session, Key) (T, error), tell func(*session, T)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: argsAsInUse, ValidArgsFunction: completeEach(complete)}
	if cmd.Name() == "show" {
		cmd.Aliases = []string{"get"}
	}
	return clientCommand(cmd, func(s *session, args []string) error {
		result, err := act(s, Key(optional(args, 0)))
		if err != nil {
			return err
		}
		return s.Result(result, func() { tell(s, result) })
	})
}

// shown fits a function of package render to actionCommand.
func shown[T any](render func(*display.Printer, T)) func(*session, T) {
	return func(s *session, value T) { render(s.Printer, value) }
}

// deleteCommand deletes each thing that its arguments name, and stops at the first that it cannot.
func deleteCommand[Key ~string](use, short string, complete cobra.CompletionFunc, done string, remove func(*session, Key) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Aliases: []string{"rm"}, Short: short, Args: argsAsInUse, ValidArgsFunction: complete}
	return clientCommand(cmd, func(s *session, args []string) error {
		for _, name := range args {
			if err := remove(s, Key(name)); err != nil {
				return err
			}
			if !s.JSON {
				s.Line("%s %s.", done, name)
			}
		}
		return s.Result(deleted{args}, func() {})
	})
}

// forcedDeleteCommand is deleteCommand for something that may be in use.
func forcedDeleteCommand[Key ~string](use, short string, complete cobra.CompletionFunc, done string, remove func(*session, Key, bool) error) *cobra.Command {
	var force bool
	cmd := deleteCommand(use, short, complete, done, func(s *session, key Key) error { return remove(s, key, force) })
	cmd.Flags().BoolVar(&force, "force", false, "even if it is in use")
	return cmd
}

// deleted is the JSON of a command that deletes.
type deleted struct {
	Names []string `json:"deleted"`
}
