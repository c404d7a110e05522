package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func cardPlace(card *projections.Card) projections.RunCursor {
	return projections.RunCursor{CreatedAt: card.PlacedAt(), Order: card.Order}
}

func cardKeys(card *projections.Card) (record, id key) {
	return append(in(tableCard).text(string(card.Project)), byte(cardClass[card.Status])).place(cardPlace(card)), in(tableCardID).id(string(card.ID))
}

// addCards stores people's cards. A step's card is made from its run.
func (w *writes) addCards(cards []*projections.Card) {
	for _, card := range cards {
		record, id := cardKeys(card)
		setRecord(w, record, card)
		w.set(id, record[1:])
	}
}

// removeCards is for those that are live again.
func (w *writes) removeCards(ids []events.CardID) {
	for _, id := range ids {
		idKey := in(tableCardID).id(string(id))
		_, err := get(w.db, idKey, func(rest []byte) error {
			w.delete(append(in(tableCard), rest...))
			return nil
		})
		w.note(err)
		w.delete(idKey)
	}
}

// Card finds a card that someone added or that a step opened.
func (v View) Card(ctx context.Context, project events.ProjectName, id events.CardID) (card *projections.Card, err error) {
	if runID, stepID, opened := id.Step(); opened {
		var run *projections.Run
		run, err = v.FindRun(ctx, runID)
		if run != nil && run.Step(stepID) != nil {
			card = run.Card(run.Step(stepID))
		}
	} else {
		card, _, err = v.FindCard(ctx, project, id)
	}
	if err == nil && (card == nil || card.Project != project) {
		return nil, events.Problemf(events.NotFound, "", "there is no card %.120q in project %s", id, project).Try("list the cards to find its id")
	}
	return card, err
}

// FindCard returns one of people's cards, or nil, and a commit that the answer is at least as new as.
func (v View) FindCard(ctx context.Context, project events.ProjectName, id events.CardID) (card *projections.Card, seq uint64, err error) {
	// A card that is retried between the two reads is in neither, so a miss is checked once more.
	for range 2 {
		err = v.Look(ctx, func(s *projections.State) {
			seq = s.Position.Seq
			if p := s.Projects[project]; p != nil && p.Cards[id] != nil {
				card = new(*p.Cards[id])
			}
		})
		if err == nil && card == nil {
			err = v.History.read(ctx, func(db *pebble.DB) (err error) {
				card, err = loadByID[projections.Card](db, in(tableCardID).id(string(id)), tableCard)
				return err
			})
		}
		if err != nil || card != nil {
			break
		}
	}
	return card, seq, err
}

// CardQuery selects a project's cards.
type CardQuery struct {
	Project events.ProjectName
	// Statuses are all of them if left out.
	Statuses []events.CardStatus
	// Cursor is what the previous page returned.
	Cursor string
	Limit  int
}

// listedCard has the place of its run, if it has one, and then its own order.
type listedCard struct {
	*projections.Card
	place key
}

// cardPage gathers a page from sources that each give their newest first.
type cardPage struct {
	CardQuery
	before key
	cards  []listedCard
	// room is for the present source, which gives one card more than fits.
	room pageRoom
}

func (p *cardPage) nextSource() { p.room = pageRoom{p.Limit, maxPageCardBytes} }

// attemptBytes is a generous size for an attempt as JSON.
const attemptBytes = 1 << 10

func (p *cardPage) fits(card *projections.Card) bool {
	return p.room.take(len(card.Title) + len(card.Body) + len(card.Message) + len(card.Output) + attemptBytes*len(card.Attempts))
}

func (q CardQuery) wants(status events.CardStatus) bool {
	return len(q.Statuses) == 0 || slices.Contains(q.Statuses, status)
}

// take reports whether the source should go on.
func (p *cardPage) take(place projections.RunCursor, cards ...*projections.Card) bool {
	more := true
	for _, card := range cards {
		if !p.wants(card.Status) {
			continue
		}
		if at := key(nil).place(place).number(uint64(card.Order)); p.before == nil || bytes.Compare(at, p.before) < 0 {
			p.cards, more = append(p.cards, listedCard{new(*card), at}), p.fits(card)
		}
	}
	return more
}

// resume is a bound for runs that includes the one in which the last page ended.
func (p *cardPage) resume() projections.RunCursor {
	if p.before == nil {
		return projections.RunCursor{}
	}
	cursor := readPlace(p.before)
	cursor.Order++
	return cursor
}

func (p *cardPage) takeLive(project *projections.Project) {
	p.nextSource()
	board := &project.Board
	if !p.wants(events.CardOpen) {
		board = &project.Claimed
	}
	onBoard := p.wants(events.CardOpen) || p.wants(events.CardHeld)
	for card := range board.Before(p.resume().Order) {
		if !onBoard || !p.take(cardPlace(card), card) {
			break
		}
	}
	p.nextSource()
	for run := range project.Runs(p.resume()) {
		if !p.take(run.Cursor(), run.Cards()...) {
			break
		}
	}
}

func (p *cardPage) takeClosed(db *pebble.DB, table byte, take func(value []byte) (bool, error)) error {
	var wanted class
	if len(p.Statuses) == 0 {
		wanted = anyCard
	}
	for _, status := range p.Statuses {
		wanted |= cardClass[status]
	}
	lanes, err := classes(db, in(table).text(string(p.Project)), wanted.overlaps)
	if err != nil {
		return err
	}
	p.nextSource()
	return descend(db, lanes, below(p.resume()), func(_ key, value []byte) (bool, error) { return take(value) })
}

// Cards returns a page of the board, newest first, and the cursor of the next page if there is one.
func (v View) Cards(ctx context.Context, q CardQuery) (cards []*projections.Card, next string, err error) {
	q.Limit = cmp.Or(max(q.Limit, 0), DefaultLimit)
	page := cardPage{CardQuery: q}
	page.before, err = parseCursor(q.Cursor, placeBytes+8)
	if err != nil {
		return nil, "", err
	}
	err = v.Look(ctx, func(s *projections.State) {
		if project := s.Projects[q.Project]; project != nil {
			page.takeLive(project)
		}
	})
	if err == nil {
		err = v.History.read(ctx, func(db *pebble.DB) error {
			return cmp.Or(page.takeClosed(db, tableCard, func(value []byte) (bool, error) {
				card, err := decode[projections.Card](value)
				return err == nil && page.take(cardPlace(card), card), err
			}), page.takeClosed(db, tableRun, func(value []byte) (bool, error) {
				run, err := decode[projections.Run](value)
				return err == nil && page.take(run.Cursor(), run.Cards()...), err
			}))
		})
	}
	// Of a card that closed between the two reads, the later copy stays.
	slices.Reverse(page.cards)
	slices.SortStableFunc(page.cards, func(a, b listedCard) int { return bytes.Compare(b.place, a.place) })
	listed := slices.CompactFunc(page.cards, func(a, b listedCard) bool { return a.ID == b.ID })
	page.nextSource()
	if end := slices.IndexFunc(listed, func(card listedCard) bool { return !page.fits(card.Card) }); end >= 0 {
		listed, next = listed[:end], base64.RawURLEncoding.EncodeToString(listed[end-1].place)
	}
	for _, card := range listed {
		cards = append(cards, card.Card)
	}
	return cards, next, err
}
