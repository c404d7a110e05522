package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/projections"
)

func init() { addCommand(groupWork, cardCommand) }

func cardCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use: "card", Aliases: []string{"cards"}, Short: "Put work on the board, and take it off",
		Long: `Put work on the project's board, and take it off.

Inside a board worker, claim, done and fail go through the host's daemon, and need no token.`,
		Example: `  belfry card add 'Fix the flaky test' --profile builder --repo acme/api
  belfry card add 'Upgrade the parser' --profile agent --start --priority 5 --key issue-412

  # A board worker:
  while card=$(belfry card claim --json); do
    if work "$card"; then belfry card done; else belfry card fail --message 'it broke'; fi
  done`,
	},
		cardAddCommand(), cardListCommand(),
		actionCommand("show ID", "Show a card", completeCards, inProject[events.CardID, wire.Card]((*client.Client).Card).call, shown(render.CardDetails)),
		cardClaimCommand(), cardLogsCommand(),
		actionCommand("retry ID", "Put a failed or cancelled card back on the board", completeCards, inProject[events.CardID, wire.Card]((*client.Client).RetryCard).call,
			func(s *session, card wire.Card) { s.Line("Card %s is back on the board.", card.ID) }),
		actionCommand("cancel ID", "Stop the work on a card, and close it", completeCards, inProject[events.CardID, wire.Card]((*client.Client).CancelCard).call, tellCancelled),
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
	}, tellAdded)
	cmd.Aliases = []string{"create"}
	flags = edit.Add(cmd, edit.Card())
	completeWorkFlags(cmd)
	return cmd
}

func tellAdded(s *session, card wire.Card) {
	if card.Existed {
		s.Line("Card %s has that key already, and is %s.", card.ID, card.Status)
		return
	}
	s.Line("Added card %s.", card.ID)
	if remedy := projections.CardRemedy(card.Reason); remedy != "" && card.Reason != events.DeferredCapacity && display.IsTerminal(s.Err) {
		s.Hint("It waits: %s. To go on, %s.", card.Wait.Message, remedy)
	}
}

func tellCancelled(s *session, card wire.Card) {
	if card.Status == events.CardHeld {
		s.Line("Stopping the work on card %s, on %s.", card.ID, card.Claim.Host)
	} else {
		s.Line("Cancelled card %s.", card.ID)
	}
}

func cardLogsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs ID", Aliases: []string{"log"}, Short: "Show what was printed during a card's attempts",
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeCards),
	}
	var query wire.LogQuery
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "keep showing output until the card has closed")
	cmd.Flags().IntVar(&query.Attempt, "attempt", 0, "only this attempt's output")
	return clientCommand(cmd, func(s *session, args []string) error {
		return s.api.CopyCardLogs(s.ctx, s.Out, s.project, events.CardID(args[0]), query)
	})
}

func cardListCommand() *cobra.Command {
	cmd := listOf("List cards, newest first")
	status := cmd.Flags().String("status", "", "only those that are open, waiting, claimed, done, failed, cancelled or dropped")
	cmd.Flags().IntP("limit", "n", 50, "most rows to list, or 0 for all")
	completeFlag(cmd, "status", completeWords("open", "waiting", "claimed", "done", "failed", "cancelled", "dropped"))
	return listCommand(cmd, pages(func(s *session, paging wire.Paging) (wire.Page[wire.Card], error) {
		return s.api.Cards(s.ctx, s.project, wire.CardQuery{Paging: paging, Status: events.CardStatus(strings.ToLower(*status))})
	}), render.CardList, try("No cards.", "card add TITLE"))
}

// boardIsEmpty lets a worker tell the end of its work from a fault.
const boardIsEmpty exitStatus = 3

func cardClaimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "claim [ID]", Short: "Take the next open card, and print its id",
		Long: `Take the next open card, by priority and then age, and print its id, or with --json, the whole card.

If there is none, it prints nothing and exits with status 3. A board worker holds its card
for as long as it lives. Anyone else holds it for the lease, which --renew extends.
A worker that claims again is given the card that it holds, so it can print one field at a time.`,
		Example: `  while tree=$(belfry card claim --print worktree); do
    title=$(belfry card claim --print title)
    if (cd "$tree" && work "$title"); then belfry card done; else belfry card fail; fi
  done`,
		Args: argsAsInUse, ValidArgsFunction: completeEach(completeCards),
	}
	flags := edit.Add(cmd, edit.CardClaim())
	field := cmd.Flags().String("print", "id", "what to print: "+strings.Join(claimFields, ", "))
	completeFlag(cmd, "print", completeWords(claimFields...))
	completeWorkFlags(cmd)
	addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := strings.ToLower(*field)
		board, isWorker := control.Worker()
		switch {
		case !slices.Contains(claimFields, name):
			return fmt.Errorf("--print: %.40q is not one of %s", *field, strings.Join(claimFields, ", "))
		case !isWorker && (name == "worktree" || name == "branch"):
			return errors.New("--print: only a board worker is given a worktree")
		case isWorker:
			if flags.Any() || len(args) > 0 {
				return errors.New("a board worker is given the next card that fits its profile and host; run `belfry card claim` with no choice of its own")
			}
			card, err := board.Claim(cmd.Context())
			return showClaimed(printerOf(cmd), card, wire.OrZero(card), name, err)
		}
		return withSession(cmd, func(s *session) error {
			claim := wire.CardClaim{Card: events.CardID(optional(args, 0))}
			if err := flags.Apply(&claim); err != nil {
				return err
			}
			card, err := s.api.ClaimCard(s.ctx, s.project, claim)
			return showClaimed(s.Printer, card, hostproto.ClaimedCard{ID: wire.OrZero(card).ID, CardSpec: wire.OrZero(card).CardSpec}, name, flags.Blame(err))
		})
	}
	return cmd
}

var claimFields = []string{"id", "title", "body", "repo", "worktree", "branch"}

func showClaimed[Card any](p *display.Printer, card *Card, claimed hostproto.ClaimedCard, field string, err error) error {
	tree := wire.OrZero(claimed.Worktree)
	value := map[string]string{
		"id": string(claimed.ID), "title": claimed.Title, "body": claimed.Body, "repo": string(claimed.Repo), "worktree": tree.Path, "branch": tree.Branch,
	}[field]
	switch {
	case err != nil:
		return err
	case card != nil && value == "" && (field == "worktree" || field == "branch"):
		return fmt.Errorf("card %s has no worktree; give it or the worker's step a repository that has checkout: worktree", claimed.ID)
	case card != nil && !p.JSON && !display.IsTerminal(p.Out):
		// A script needs the text as it was written.
		_, err = fmt.Fprintln(p.Out, value)
		return err
	case card != nil:
		return p.Result(card, func() { p.Text("", value) })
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
	action, closeCard := hostproto.ActionDone, (*client.Client).FinishCard
	if status == events.CardFailed {
		action, closeCard = hostproto.ActionFail, (*client.Client).FailCard
	}
	flags := edit.Add(cmd, edit.CardResult())
	addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, result := events.CardID(optional(args, 0)), wire.CardResult{}
		if err := flags.Apply(&result); err != nil {
			return err
		}
		switch board, isWorker := control.Worker(); {
		case !isWorker && id == "":
			return errors.New("give the card's id; `belfry card list --status claimed` shows them")
		case isWorker:
			return board.Close(cmd.Context(), action, id, result.Message, result.Output)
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
