package archive

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

func TestABlockGivesBackEveryMessageByteForByte(t *testing.T) {
	t.Parallel()
	large := bytes.Repeat([]byte("x"), 600<<10)
	rapid.Check(t, func(t *rapid.T) {
		var head events.Head
		var stored [][]byte
		var encoder blockEncoder
		var unfinished [][]byte
		at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		for i := range rapid.IntRange(1, 12).Draw(t, "commits") {
			at = at.Add(time.Duration(rapid.Int64Range(-1e10, 1e12).Draw(t, "step"))).AddDate(rapid.SampledFrom([]int{0, 0, 0, 400}).Draw(t, "years"), 0, 0)
			writer := rapid.SampledFrom([]string{"a", "a", "a", "b", `"<é>\`}).Draw(t, "writer")
			lines := slices.Repeat([][]byte{fmt.Appendf(nil, `{"n":%d}`, i)}, rapid.IntRange(0, 3).Draw(t, "events"))
			kind := rapid.IntRange(0, 60).Draw(t, "kind")
			if kind == 30 || kind == 31 {
				lines = [][]byte{large, large}
			}
			commit, messages := journal.Seal(head, at, writer, lines)
			if kind == 31 { // Its writer stopped after the first part.
				unfinished, head = append(unfinished, messages[0].Raw), events.Head{Seq: head.Seq + 1, Hash: messages[0].Hash, Events: head.Events}
				continue
			}
			for _, m := range messages {
				unfinished = append(unfinished, m.Raw)
			}
			encoder.add(commit, unfinished)
			stored, unfinished, head = append(stored, unfinished...), nil, commit.Head
		}
		block := encoder.take()
		decoded, _, err := decodeBlock(block)
		if err != nil || !slices.EqualFunc(decoded, stored, bytes.Equal) {
			t.Fatalf("got %d messages of %d, or other ones: %v", len(decoded), len(stored), err)
		}
		// Whatever it is given, it does not panic.
		block[rapid.IntRange(0, min(len(block)-1, 400)).Draw(t, "place")] = rapid.Byte().Draw(t, "byte")
		_, _, _ = decodeBlock(block)
	})
}

func TestMergesLeaveFewSegmentsAndNoneThatIsFullIsMergedAgain(t *testing.T) {
	t.Parallel()
	for _, logSize := range []int64{1 << 10, 1 << 20} {
		var segments []segment
		var written int64
		const logs = 700
		for head := uint64(1); head <= logs; head++ {
			log, _ := parseSegment(object{logName(head), logSize})
			c := newCatalog(manifest{}, append(segments, log))
			for next, due := c.nextJob(head, nil); due; next, due = c.nextJob(head, nil) {
				merged, _ := parseSegment(object{mergedName(next.first, next.last, next.level), int64(next.last-next.first+1) * logSize})
				c, written = newCatalog(manifest{}, append(c.chain, merged)), written+merged.size
			}
			segments = c.chain
		}
		if len(segments) > 2*fanIn+int(logs*logSize/fullSize) || written > 3*logs*logSize || slices.ContainsFunc(segments, segment.isGap) {
			t.Errorf("logs of %d bytes left %d segments, and each byte was written %d times", logSize, len(segments), written/logs/logSize)
		}
	}
}
