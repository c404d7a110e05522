package journal

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/broker"
)

func TestOutputOfTheFirstReleaseIsReadAndShedBesideNewOutput(t *testing.T) {
	ctx := t.Context()
	embedded := must(broker.Start(ctx, broker.Config{Name: "ash", Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}))
	defer embedded.Stop()
	conn := must(embedded.Connect())
	defer conn.Close()
	j := must(Open(ctx, conn, 1))
	must(j.stream.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: OutputStream, Subjects: []string{"belfry.output.append"}, AllowDirect: true, MaxBytes: 1 << 20, PersistMode: jetstream.AsyncPersistMode,
		RePublish: &jetstream.RePublish{Source: "belfry.output.append", Destination: "belfry.output.stored", HeadersOnly: true},
	}))
	must(j.stream.js.Publish(ctx, "belfry.output.append", []byte(`{"output":1,"host":"db1","chunks":[{"dispatch_id":"r/main/1/1","offset":0,"size":3}]}`+"\nold")))

	output, signalled := must(j.OpenOutput(ctx)), make(chan uint64, 2)
	defer must(output.Watch(func(seq uint64) { signalled <- seq }))()
	for _, project := range []events.ProjectName{"shop", ""} {
		if seq := must(output.Append(ctx, Record{Host: "db1", Project: project, Chunks: []hostproto.LogChunk{{Data: []byte("new")}}})); <-signalled != seq {
			t.Errorf("record %d was not signalled", seq)
		}
	}
	usage := must(output.Usage(ctx))
	if old := must(output.Get(ctx, 1)); string(old.Chunks[0].Data) != "old" || len(usage.Projects) != 3 || usage.Projects[""] == 0 || usage.Limit != 1<<20 {
		t.Fatalf("%+v, %+v", old, usage)
	}
	must(output.Shed(ctx, "", 1<<20))
	if _, err := output.Get(ctx, 1); !errors.Is(err, ErrExpired) || must(output.Get(ctx, 2)).Project != "shop" {
		t.Errorf("after shedding: %v", err)
	}
}

func TestSheddingSmallMessagesTakesOnlyAProjectsOldest(t *testing.T) {
	ctx := t.Context()
	embedded := must(broker.Start(ctx, broker.Config{Name: "ash", Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}))
	defer embedded.Stop()
	conn := must(embedded.Connect())
	defer conn.Close()
	output := must(must(Open(ctx, conn, 1)).OpenOutput(ctx))
	const each = 2 * readBatchMessages
	for n := range each {
		// The last is light's, since a stream's last message is never shed.
		for _, project := range []events.ProjectName{"heavy", "light"} {
			must(output.Append(ctx, Record{Project: project, Chunks: []hostproto.LogChunk{{Data: []byte{byte(n)}}}}))
		}
	}
	size := must(output.Shed(ctx, "heavy", 1))
	for _, round := range []struct{ shed, left int64 }{{readBatchMessages + 9, readBatchMessages - 10}, {each, 0}} {
		must(output.Shed(ctx, "heavy", round.shed*size))
		kept := map[events.ProjectName]int64{}
		for record, err := range output.Between(ctx, 0, 2*each) {
			if err != nil || record.Project == "heavy" && int64(record.Seq) <= 2*(each-round.left) {
				t.Fatalf("record %d is kept: %v", record.Seq, err)
			}
			kept[record.Project]++
		}
		if kept["heavy"] != round.left || kept["light"] != each {
			t.Fatalf("%v are kept, want %d of heavy's and all of light's", kept, round.left)
		}
	}
}
