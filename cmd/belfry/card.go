package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

func init() { addCommand(groupWork, cardCommand) }

func cardCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "card", Aliases: []string{"cards"}, Short: "Put work on the board, and take it off",
		Long: `Put work on the project's board, and take it off.

Inside a board worker, claim, done and fail go through the host's daemon, and need no token.`,
		Example: `  belfry card add 'Fix the flaky test' --profile builder --repo acme/api

  # A board worker:
  while card=$(belfry card claim --json); do
    if work "$card"; then belfry card done; else belfry card fail --message 'it broke'; fi
  done`,
	},
		cardAddCommand(), cardListCommand(),
		actionCommand("show ID", "Show a card", completeCards, inProject[events.CardID, wire.Card]((*client.Client).Card).call, shown(render.Card)),
		cardClaimCommand(),
		cardCloseCommand("done", "Close a card as done", events.CardDone), cardCloseCommand("fail", "Close a card as failed", events.CardFailed),
		deleteCommand("drop ID...", "Take cards off the board", completeCards, "Dropped card", func(s *session, id events.CardID) error {
			return s.api.DropCard(s.ctx, s.project, id)
		}))
}

var completeCards = completeLive(
	func(s *session, _ string) (wire.Page[wire.Card], error) {
		return s.api.Cards(s.ctx, s.project, wire.CardQuery{})
	},
	func(c wire.Card) (string, string) { return string(c.ID), display.Clip(c.Title, 50) })

func cardAddCommand() *cobra.Command {
	var flags *edit.Flags[events.CardSpec]
	cmd := actionCommand("add TITLE", "Put a card on the board", completeWords(), func(s *session, title string) (card wire.Card, err error) {
		spec := events.CardSpec{Title: title}
		if err = flags.Apply(&spec); err == nil {
			card, err = s.api.AddCard(s.ctx, s.project, spec)
		}
		return card, flags.Blame(err)
	}, func(s *session, card wire.Card) { s.Line("Added card %s.", card.ID) })
	cmd.Aliases = []string{"create"}
	flags = edit.Add(cmd, edit.Card())
	completeWorkFlags(cmd)
	return cmd
}

func cardListCommand() *cobra.Command {
	cmd := listOf("List cards, newest first")
	status := cmd.Flags().String("status", "", "only those that are open, waiting, claimed, done, failed or dropped")
	cmd.Flags().IntP("limit", "n", 50, "most rows to list, or 0 for all")
	completeFlag(cmd, "status", completeWords("open", "waiting", "claimed", "done", "failed", "dropped"))
	return listCommand(cmd, pages(func(s *session, paging wire.Paging) (wire.Page[wire.Card], error) {
		return s.api.Cards(s.ctx, s.project, wire.CardQuery{Paging: paging, Status: events.CardStatus(strings.ToLower(*status))})
	}), render.Cards, try("No cards.", "card add TITLE"))
}

// boardIsEmpty lets a worker tell the end of its work from a fault.
const boardIsEmpty exitStatus = 3

func cardClaimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "claim [ID]", Short: "Take the oldest open card, and print its id",
		Long: `Take the oldest open card and print its id, or with --json, the whole card.

If there is none, it prints nothing and exits with status 3. A board worker holds its card
for as long as it lives. Anyone else holds it for the lease, which --renew extends.`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeCards),
	}
	flags := edit.Add(cmd, edit.CardClaim())
	completeWorkFlags(cmd)
	addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if board, isWorker := control.Worker(); isWorker {
			if flags.Any() || len(args) > 0 {
				return errors.New("a board worker is given the next card that fits its profile and host; run `belfry card claim` with no choice of its own")
			}
			card, err := board.Claim(cmd.Context())
			return showClaimed(printerOf(cmd), card, wire.OrZero(card).ID, err)
		}
		return withSession(cmd, func(s *session) error {
			claim := wire.CardClaim{Card: events.CardID(optional(args, 0))}
			if err := flags.Apply(&claim); err != nil {
				return err
			}
			card, err := s.api.ClaimCard(s.ctx, s.project, claim)
			return showClaimed(s.Printer, card, wire.OrZero(card).ID, flags.Blame(err))
		})
	}
	return cmd
}

func showClaimed[Card any](p *display.Printer, card *Card, id events.CardID, err error) error {
	switch {
	case err != nil:
		return err
	case card != nil:
		return p.Result(card, func() { p.Line("%s", id) })
	case display.IsTerminal(p.Err):
		p.Hint("The board has no open card that fits.")
	}
	return boardIsEmpty
}

func cardCloseCommand(name, short string, status events.CardStatus) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " [ID]", Short: short, Long: short + ". A board worker may leave out the id of the card that it holds.",
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeCards),
	}
	fields, closeCard := edit.CardResult(), (*client.Client).FinishCard
	if status == events.CardFailed {
		fields, closeCard = fields[:1], (*client.Client).FailCard
	}
	flags := edit.Add(cmd, fields)
	addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, result := events.CardID(optional(args, 0)), wire.CardResult{}
		if err := flags.Apply(&result); err != nil {
			return err
		}
		switch board, isWorker := control.Worker(); {
		case !isWorker && id == "":
			return errors.New("give the card's id; `belfry card list --status claimed` shows them")
		case isWorker && status == events.CardFailed:
			return board.Fail(cmd.Context(), id, result.Message)
		case isWorker:
			return board.Done(cmd.Context(), id, result.Message, result.Output)
		}
		return withSession(cmd, func(s *session) error {
			card, err := closeCard(s.api, s.ctx, s.project, id, result)
			if err != nil {
				return flags.Blame(err)
			}
			return s.Result(card, func() { s.Line("Closed card %s as %s.", card.ID, card.Status) })
		})
	}
	return cmd
}
