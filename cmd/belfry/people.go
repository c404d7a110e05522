package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupAdmin, peopleCommand) }

func peopleCommand() *cobra.Command {
	list := func(cmd *cobra.Command) *cobra.Command {
		return listCommand(cmd, pages(pageOf(op.ListSessions)), render.Sessions, func(*session) string { return "Nobody is signed in through an identity provider." })
	}
	signOut := deleteCommand("sign-out NAME|ID...", "End all of a person's sessions, or one by its id", completeEach(), "Signed out", signPersonOut)
	signOut.Aliases = nil
	return parentCommand(list(&cobra.Command{Use: "people", Short: "List who is signed in through the identity provider, or sign them out"}),
		list(listOf("List people's sessions")), signOut)
}

func signPersonOut(s *session, typed string) error {
	sessions, err := everything(func(paging wire.Paging) (wire.Page[events.Session], error) { return s.api.Sessions(s.ctx, paging) })
	if err != nil {
		return err
	}
	name := events.PersonPrefix + strings.TrimPrefix(typed, events.PersonPrefix)
	sessions = slices.DeleteFunc(sessions, func(each events.Session) bool {
		return !strings.EqualFold(string(each.Name), name) && string(each.ID) != typed && words.ShortID(each.ID) != typed
	})
	if len(sessions) == 0 {
		return fmt.Errorf("%.80q is not signed in; `%s` shows who is", typed, s.suggest("people"))
	}
	for _, each := range sessions {
		if err := s.api.EndSession(s.ctx, each.ID); err != nil {
			return err
		}
	}
	return nil
}
