package api_test

import (
	"fmt"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

func TestKeyAddsOneCardWhileOthersCloseIt(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	api, err := client.New(client.Config{URL: server.URL, Token: server.Token})
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	added := map[string]int{}
	var adders errgroup.Group
	for i := range 80 {
		adders.Go(func() error {
			card, err := api.AddCard(t.Context(), events.DefaultProject, events.CardSpec{Title: "chore", Key: fmt.Sprint(i % 10)})
			if err != nil || card.Existed {
				return err
			}
			mu.Lock()
			added[card.Key]++
			mu.Unlock()
			_, err = api.FinishCard(t.Context(), events.DefaultProject, card.ID, wire.CardResult{})
			return err
		})
	}
	if err := adders.Wait(); err != nil {
		t.Fatal(err)
	}
	for i := range 10 {
		if times := added[fmt.Sprint(i)]; times != 1 {
			t.Errorf("key %d was added %d times", i, times)
		}
	}
}

// BenchmarkClaimCard times a claim through the API and the journal, with 100,000 cards open at its start.
func BenchmarkClaimCard(b *testing.B) {
	const cards = "/projects/default/cards"
	serve := serving(b)
	var adders errgroup.Group
	adders.SetLimit(256)
	for i := range 100_000 {
		adders.Go(func() error {
			serve(201, "POST", cards, fmt.Sprintf(`{"title":"chore","priority":%d,"profile":"p%d"}`, i%2001-1000, i%100))
			return nil
		})
	}
	_ = adders.Wait()
	for b.Loop() {
		serve(200, "POST", cards+"/claim", "{}")
	}
}
