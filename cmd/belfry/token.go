package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupAdmin, tokenCommand) }

func tokenCommand() *cobra.Command {
	children := []*cobra.Command{
		tokenCreateCommand(),
		listCommand(listOf("List tokens, without their secrets"), pages(listTokens), render.Tokens, try("This project has no tokens.", "token create NAME --role viewer")),
		deleteCommand("revoke NAME|ID...", "Revoke tokens, and drop their connections", completeTokens, "Revoked token", revokeToken),
	}
	for _, child := range children {
		child.Flags().Bool("server-admin", false, "the tokens of the whole server's admins, not of a project")
	}
	return parentCommand(&cobra.Command{
		Use: "token", Aliases: []string{"tokens"}, Short: "Create, list and revoke tokens",
		Example: `  belfry token create ci --role editor --expires-in 90d
  belfry token create backup-hook --only schedule:backup
  belfry token revoke ci`,
	}, children...)
}

// tokenScope is empty for the server's admins.
func (s *session) tokenScope() events.ProjectName {
	if wholeServer, _ := s.cmd.Flags().GetBool("server-admin"); wholeServer {
		return ""
	}
	return s.project
}

func listTokens(s *session, paging wire.Paging) (wire.Page[wire.Token], error) {
	return s.api.Tokens(s.ctx, s.tokenScope(), paging)
}

var completeTokens = completeList(listTokens,
	func(t wire.Token) (string, string) { return words.ShortID(t.ID), string(t.Name) })

func revokeToken(s *session, typed string) error {
	tokens, err := everything(func(paging wire.Paging) (wire.Page[wire.Token], error) { return listTokens(s, paging) })
	if err != nil {
		return err
	}
	token, err := edit.Pick(tokens, typed, "token", s.suggest("token list"), func(t wire.Token) (string, string) { return string(t.ID), string(t.Name) })
	if err != nil {
		return err
	}
	return s.api.RevokeToken(s.ctx, s.tokenScope(), token.ID)
}

func tokenCreateCommand() *cobra.Command {
	var role string
	var life time.Duration
	var only []string
	cmd := actionCommand("create NAME", "Create a token, and print it this once", completeWords(), func(s *session, name events.Actor) (wire.IssuedToken, error) {
		if role == "" && s.tokenScope() != "" && !s.cmd.Flags().Changed("only") {
			return wire.IssuedToken{}, errors.New("say what it may do, with --role viewer, member, editor or admin")
		}
		asked := wire.NewToken{Name: name, Role: events.Role(strings.ToLower(role))}
		if s.cmd.Flags().Changed("expires-in") {
			asked.ExpiresInSecs = new(int(life / time.Second))
		}
		if s.cmd.Flags().Changed("only") {
			asked.Only = new([]events.Scope{})
		}
		for _, scope := range only {
			*asked.Only = append(*asked.Only, events.Scope(strings.TrimSpace(scope)))
		}
		return s.api.CreateToken(s.ctx, s.tokenScope(), asked)
	}, func(s *session, token wire.IssuedToken) {
		s.Line("%s", token.Secret)
		s.Hint("This token is %s. It is not shown again.", render.Identity(wire.Identity{Token: token.Token, ServerAdmin: token.Project == ""}))
		if !token.ExpiresAt.IsZero() {
			s.Hint("It expires %s.", s.When(token.ExpiresAt))
		}
		s.Hint("Its holder sets BELFRY_TOKEN, or gives it to `belfry login %s`.", s.server.URL)
	})
	cmd.Long = `Create a token, and print it this once. Changes made with it are recorded under NAME.

A viewer reads. A member also writes and fires schedules. An editor also writes
scripts, workflows and endpoints. An admin also manages settings and tokens.
With --only, it can start the schedules or endpoints named and read their runs, and nothing else.`
	cmd.Flags().Var(when.DurationFlag(&life), "expires-in", "how long it works, such as 90d (default: until it is revoked)")
	cmd.Flags().StringSliceVar(&only, "only", nil, "a `scope` such as schedule:backup or 'endpoint:POST /deploy'; may be repeated")
	cmd.Flags().StringVar(&role, "role", "", "viewer, member, editor or admin")
	completeFlag(cmd, "role", completeWords("viewer", "member", "editor", "admin"))
	return cmd
}

func (s *session) warnOfExpiry() {
	if at := s.api.TokenExpires(); !at.IsZero() {
		s.Note("Note: this token expires %s. Ask an admin for a new one.", s.When(at))
	}
}
