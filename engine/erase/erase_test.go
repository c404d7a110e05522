package erase_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// copies counts the blocks of the servers' streams that hold the text.
func copies(dirs []string, text string) (count int) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if data, _ := os.ReadFile(path); strings.Contains(path, "/streams/") && bytes.Contains(data, []byte(text)) {
				count++
			}
			return nil
		})
	}
	return count
}

func TestAnotherServerFinishesAnErasureThatWasOnlyRecorded(t *testing.T) {
	configs := servertest.ClusterConfigs(t, nil)
	servers, ctx := servertest.StartAll(t, configs), servertest.Context(t)
	var dirs []string
	for _, config := range configs {
		dirs = append(dirs, config.Dir)
	}
	await := func(text string, want int) {
		t.Helper()
		for copies(dirs, text) != want {
			if ctx.Err() != nil {
				t.Fatalf("there are %d copies of %q, want %d", copies(dirs, text), text, want)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	// No host offers the profile, so the run is over at once.
	n := servers[0].Node
	id := must(node.Submit(ctx, n, "ada", decide.RunTarget{Project: events.DefaultProject, Target: events.Target{Kind: events.TargetProfile, Name: "idle"}, Caller: events.RoleAdmin}))
	own, other := events.NewDispatchID(id, events.MainStep, 1, 1), events.NewDispatchID(events.DeriveID[events.RunID]("other"), events.MainStep, 1, 1)
	must(must(n.Journal().OpenOutput(ctx)).Append(ctx, journal.Record{Host: "db1", Project: events.DefaultProject, Chunks: []hostproto.LogChunk{
		{Dispatch: own, Data: []byte("leaked output")}, {Dispatch: other, Data: []byte("harmless output")},
	}}))
	// No step's result names this chunk, as after an upload that broke off.
	must(n.Transfers().Stream.Append(ctx, events.DefaultProject, journal.Chunk{Dispatch: other, Data: []byte("harmless file")}))
	must(n.Transfers().Stream.Append(ctx, events.DefaultProject, journal.Chunk{Dispatch: own, Data: []byte("leaked file")}))
	await("leaked", 6)

	must(node.Submit(ctx, n, "ada", decide.EraseRun{Project: events.DefaultProject, Run: id}))
	finisher := servers[2].Node
	must(finisher.View().FindRun(ctx, id)) // Waits for its history.
	if err := finisher.Eraser().RemovePending(ctx); err != nil {
		t.Fatal(err)
	}
	await("leaked", 0)
	await("harmless", 6)
}
