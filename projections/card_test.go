package projections_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

func TestCardsOfAFormat1SnapshotAreKept(t *testing.T) {
	file, err := os.Open("testdata/cards-format1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	stored, err := journal.OpenSnapshot(file)
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Close()
	state, err := projections.Load(stored)
	if err == nil {
		state, err = projections.Load(bytes.NewReader(snapshot(t, state, func() {})))
	}
	if err != nil {
		t.Fatal(err)
	}
	p := state.Projects[events.DefaultProject]
	held, open := p.Claimed.First(), p.NextOpenCard(func(projections.CardGroup) bool { return true })
	if len(p.Cards) != 2 || held.Title != "first" || open.Title != "second" || state.NextTimed() != held {
		t.Fatalf("the board has %v", p.Cards)
	}
	apply(t, state, &events.CardReturned{About: events.About{Project: p.Name}, Card: held.ID, Spent: true})
}

func TestCardsAreWrittenAFewAtATime(t *testing.T) {
	state, about := withSchedules(t, 0), events.About{Project: events.DefaultProject}
	id := func(i int) events.CardID { return events.CardID(fmt.Sprint(i)) }
	for i := range 3000 {
		apply(t, state, &events.CardAdded{About: about, Card: id(i), CardSpec: events.CardSpec{Title: "chore"}})
	}
	changes := 0
	loaded, err := projections.Load(bytes.NewReader(snapshot(t, state, func() {
		for range 100 {
			apply(t, state, &events.CardClosed{About: about, Card: id(2 * changes), Status: events.CardDone})
			apply(t, state, &events.CardClaimed{About: about, Card: id(2*changes + 1)})
			apply(t, state, &events.CardAdded{About: about, Card: id(-1 - changes)})
			changes++
		}
	})))
	if err != nil {
		t.Fatal(err)
	}
	if p := loaded.Projects[about.Project]; changes < 200 || p.Board.Len() != 3000 || p.Claimed.Len() != 0 || p.Cards[id(-1)] != nil {
		t.Errorf("after %d changes the snapshot has %d cards, %d of them claimed", changes, p.Board.Len(), p.Claimed.Len())
	}
}
