package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

func TestEveryServerOfAClusterTakesAPushLargerThanAMessage(t *testing.T) {
	const scriptsEach = 6
	for turn, server := range servertest.StartAll(t, servertest.ClusterConfigs(t, nil)) {
		api, err := client.New(client.Config{URL: server.URL, Token: server.Token})
		if err != nil {
			t.Fatal(err)
		}
		defer api.Close()
		var changes []events.Change
		for i := range scriptsEach {
			item := events.Item{Script: &events.ScriptItem{Name: events.SourceName(fmt.Sprintf("turn%d/s%d", turn, i)), Source: strings.Repeat("#", 400<<10)}}
			changes = append(changes, events.Change{ItemKey: item.Key(), Save: &item})
		}
		if err := api.Push(t.Context(), events.DefaultProject, changes); err != nil {
			t.Fatal(err)
		}
		if err := api.Push(t.Context(), events.DefaultProject, changes[:1]); !wire.Is(err, events.Conflict) {
			t.Errorf("a change from an old plan got %v", err)
		}
		export, err := api.Export(t.Context(), events.DefaultProject)
		if want := 1 + (turn+1)*scriptsEach; err != nil || len(export.Items) != want {
			t.Errorf("got %d items, want %d: %v", len(export.Items), want, err)
		}
	}
}
