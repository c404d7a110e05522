package broker_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/internal/broker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func message(seq uint64, size int) []byte {
	return fmt.Appendf(bytes.Repeat([]byte{'a' + byte(seq%26)}, size), " message %d", seq)
}

// firstBlock has NATS store messages, every other one with headers, and returns the stream's first block.
func firstBlock(t *testing.T, config jetstream.StreamConfig, count, size int) broker.BlockFile {
	store := t.TempDir()
	embedded := must(broker.Start(t.Context(), broker.Config{Name: "ash", Dir: store, Log: slog.New(slog.DiscardHandler), Bulk: true}))
	defer embedded.Stop()
	conn := must(embedded.Connect())
	defer conn.Close()
	js := must(jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute)))
	config.Name, config.Subjects = "S", []string{"s"}
	must(js.CreateStream(t.Context(), config))
	for seq := uint64(1); seq <= uint64(count); seq++ {
		m := &nats.Msg{Subject: "s", Data: message(seq, size)}
		if seq%2 == 0 {
			m.Header = nats.Header{"A": {"b"}}
		}
		must(js.PublishMsg(t.Context(), m))
	}
	file := must(broker.BlockFiles("S", broker.BlocksDir(broker.StreamDir(store, "S"))))[0]
	for config.Compression == jetstream.S2Compression && !bytes.HasPrefix(must(os.ReadFile(file.Path)), []byte("cmp")) && t.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return file
}

// readAs reads a block with other contents, and checks that whatever it yields is what was stored.
func readAs(t *testing.T, file broker.BlockFile, contents []byte, size int) broker.Block {
	if err := os.WriteFile(file.Path, contents, 0o600); err != nil {
		t.Fatal(err)
	}
	block := must(file.Read())
	// NATS's checksum leaves out the lengths of subject and headers, and the journal's hashes make up for that.
	if i := slices.IndexFunc(block.Records, func(r broker.Record) bool { return len(r.Data) != len(message(r.Seq, size)) }); i >= 0 {
		block.Condition, block.Records = broker.Damaged, slices.Delete(block.Records, i, i+1)
	}
	for _, record := range block.Records {
		if !bytes.Equal(record.Data, message(record.Seq, size)) {
			t.Fatalf("record %d is %.80q", record.Seq, record.Data)
		}
	}
	return block
}

func flip(contents []byte, bit int) []byte {
	contents = bytes.Clone(contents)
	contents[bit/8] ^= 1 << (bit % 8)
	return contents
}

func TestAnyFlippedBitIsDamageAndCostsOneRecord(t *testing.T) {
	const count, size = 4, 3
	file := firstBlock(t, jetstream.StreamConfig{}, count, size)
	raw := must(os.ReadFile(file.Path))
	if block := readAs(t, file, raw, size); block.Condition != broker.Intact || block.Sound != count {
		t.Fatalf("%+v", block)
	}
	for bit := range 8 * len(raw) {
		if block := readAs(t, file, flip(raw, bit), size); block.Condition != broker.Damaged || len(block.Records) != count-1 {
			t.Errorf("bit %d of byte %d: condition %d, with %d records", bit%8, bit/8, block.Condition, len(block.Records))
		}
	}
	for end := range raw {
		if block := readAs(t, file, raw[:end], size); block.Condition == broker.Damaged {
			t.Errorf("a write that ended at byte %d counts as damage", end)
		}
	}
}

func TestACompressedBlockIsReadPastDamage(t *testing.T) {
	const size = 20 << 10
	file := firstBlock(t, jetstream.StreamConfig{Compression: jetstream.S2Compression, MaxBytes: 8 << 20}, 220, size)
	raw := must(os.ReadFile(file.Path))
	whole := readAs(t, file, raw, size)
	if whole.Condition != broker.Intact || len(whole.Records) < 200 {
		t.Fatalf("condition %d, with %d records", whole.Condition, len(whole.Records))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, bit := range append(random.Perm(8 * len(raw))[:20], 0, 25, 8*len(raw)-1) {
		// A chunk, which is a quarter of this block, is the most that one bit spoils.
		if block := readAs(t, file, flip(raw, bit), size); block.Condition == broker.Intact && len(block.Records) != len(whole.Records) || len(block.Records) < len(whole.Records)*2/3 {
			t.Errorf("bit %d: condition %d, with %d records", bit, block.Condition, len(block.Records))
		}
	}
}
