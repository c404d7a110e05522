package console

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

type replayPage struct {
	Asked   time.Time
	Then    *wire.Replay
	Problem string
}

// Definition is the whole of a schedule, as its file would have it.
func (replayPage) Definition(s wire.Schedule) (string, error) {
	text, err := userfile.Encode(s.Draft())
	return string(text), err
}

// CardStanding is for the cards that were on the board.
func (replayPage) CardStanding(c wire.Card) standing { return cardStandings[c.Status] }

// replay reads the journal, so it runs only on request and is not live.
func (v *visit) replay() error {
	asked := v.form.instant("at")
	query := wire.ReplayQuery{At: throughSecond(asked), Seq: uint64(max(0, v.form.number("seq"))), Prefix: v.form.text("prefix"), Limit: pageSize}
	page, err := replayPage{Asked: cmp.Or(asked, v.Now.Add(-time.Hour).Truncate(time.Minute))}, v.form.err
	if err == nil && (!asked.IsZero() || query.Seq > 0) {
		var then wire.Replay
		then, err = v.api.Replay(v.ctx, v.project, query, nil)
		if problem, refused := errors.AsType[*events.Problem](err); refused && strings.Contains(problem.Remedy, "--file") {
			err = problem.Try("ask about a later moment")
		}
		page.Then, page.Asked = &then, cmp.Or(asked, then.At)
	}
	page.Problem, err = filterProblem(err)
	if err != nil {
		return err
	}
	v.Live = false
	return v.render("replay", "State at a past time", page)
}

type pastDefinitionPage struct {
	wire.PastDefinition
	Changes []standing
}

func (v *visit) pastDefinition() error {
	query := wire.DefinitionQuery{Seq: uint64(max(0, v.form.number("seq"))), Kind: textOf[events.ItemKind](v.form, "kind"), Name: v.form.text("name")}
	past, err := v.api.PastDefinition(v.ctx, v.project, query, nil)
	if err = cmp.Or(v.form.err, err); err != nil {
		return err
	}
	v.Live = false
	title := strings.TrimSpace(strings.ReplaceAll(string(query.Kind), "_", " ") + " " + query.Name)
	return v.render("definition", strings.ToUpper(title[:1])+title[1:], pastDefinitionPage{past, diffLines(past.Before, past.After)})
}
