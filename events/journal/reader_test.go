package journal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
)

var noon = time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)

// someLines returns count events of about size bytes each, numbered from first.
func someLines(first uint64, count, size int) (lines [][]byte) {
	for i := range uint64(count) {
		lines = append(lines, fmt.Appendf(nil, `{"type":"note","n":%d,"text":"%s"}`, first+i, strings.Repeat("x", size)))
	}
	return lines
}

// sealAll makes a journal with one commit for each count of events.
func sealAll(size int, counts ...int) (commits []Commit, raws [][]byte) {
	var head events.Head
	for _, count := range counts {
		commit, messages := Seal(head, noon, "ash", someLines(head.Events+1, count, size))
		for _, m := range messages {
			raws = append(raws, m.Raw)
		}
		commits, head = append(commits, commit), commit.Head
	}
	return commits, raws
}

func each(raws [][]byte) Messages {
	return func(yield func([]byte, error) bool) {
		for _, raw := range raws {
			if !yield(raw, nil) {
				return
			}
		}
	}
}

func readAll(chain *Chain, messages Messages) (commits []Commit, err error) {
	for commit, err := range chain.Commits(messages) {
		if err != nil {
			return commits, err
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

func sameCommits(a, b []Commit) bool {
	return slices.EqualFunc(a, b, func(a, b Commit) bool {
		return a.Head == b.Head && a.First == b.First && a.At.Equal(b.At) && a.Writer == b.Writer && slices.EqualFunc(a.Lines, b.Lines, bytes.Equal)
	})
}

func TestALargeChangeSpansMessagesAndIsReadAsOne(t *testing.T) {
	want, raws := sealAll(100<<10, 1, 25, 0, 2)
	if len(raws) != 6 {
		t.Fatalf("%d messages, want the second commit in three", len(raws))
	}
	for _, raw := range raws {
		if len(raw) > 1<<20-1024 {
			t.Errorf("a message of %d bytes does not fit in NATS's default", len(raw))
		}
	}
	if got, err := readAll(NewChain(events.Head{}), each(raws)); err != nil || !sameCommits(got, want) {
		t.Errorf("read %d commits, %v", len(got), err)
	}
	if got, err := readAll(NewChainAfter(2), each(raws[2:])); err != nil || !sameCommits(got, want[2:]) {
		t.Errorf("starting inside the change: read %d commits, %v; want only those after it", len(got), err)
	}
}

func TestAnUnfinishedChangeIsNeverApplied(t *testing.T) {
	commits, raws := sealAll(100<<10, 1, 25)
	chain := NewChain(events.Head{})
	if got, err := readAll(chain, each(raws[:3])); err != nil || !sameCommits(got, commits[:1]) {
		t.Fatalf("read %d commits, %v", len(got), err)
	}
	next, messages := Seal(chain.Head(), noon, "birch", someLines(2, 1, 1))
	got, err := readAll(NewChain(events.Head{}), each(append(raws[:3:3], messages[0].Raw)))
	if err != nil || !sameCommits(got, []Commit{commits[0], next}) || next.Events != 2 {
		t.Errorf("read %d commits, %v", len(got), err)
	}
}

func TestAnyDamageHaltsTheReaderWithNothingFalseRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, raws := sealAll(5, rapid.SliceOfN(rapid.IntRange(0, 3), 4, 8).Draw(t, "counts")...)
		at := rapid.IntRange(0, len(raws)-3).Draw(t, "at")
		switch rapid.SampledFrom([]string{"change", "drop", "repeat", "swap", "cut"}).Draw(t, "damage") {
		case "change":
			raws[at][rapid.IntRange(0, len(raws[at])-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		case "drop":
			raws = slices.Delete(raws, at, at+1)
		case "repeat":
			raws = slices.Insert(raws, at, raws[at])
		case "swap":
			raws[at], raws[at+1] = raws[at+1], raws[at]
		case "cut":
			raws[at] = raws[at][:rapid.IntRange(0, len(raws[at])-1).Draw(t, "length")]
		}
		got, err := readAll(NewChain(events.Head{}), each(raws))
		if err == nil || len(got) > at+1 || !sameCommits(got[:at], want[:at]) {
			t.Fatalf("read %d commits, %v", len(got), err)
		}
	})
}

func TestANewerFormatIsRefusedAsSuch(t *testing.T) {
	_, _, err := NewChain(events.Head{}).Add([]byte(`{"journal":2,"seq":"changed"}` + "\n"))
	if _, newer := errors.AsType[*NewerFormatError](err); !newer {
		t.Errorf("got %v", err)
	}
}

func TestAnExportSurvivesWhatEditorsAdd(t *testing.T) {
	want, raws := sealAll(5, 2, 0, 3)
	clean := string(bytes.Join(raws, nil))
	for name, text := range map[string]string{
		"clean": clean, "crlf": strings.ReplaceAll(clean, "\n", "\r\n"), "bom": "\ufeff" + clean,
		"blank lines": strings.ReplaceAll(clean, "\n", "\n\n"), "no last line end": strings.TrimSpace(clean),
	} {
		if got, err := readAll(NewChain(events.Head{}), ScanMessages(strings.NewReader(text))); err != nil || !sameCommits(got, want) {
			t.Errorf("%s: read %d commits, %v", name, len(got), err)
		}
	}
}

func TestStreamsCompressMessagesAndNeverBlocks(t *testing.T) {
	j := new(Journal)
	_, raws := sealAll(200, 1, 100)
	for _, raw := range raws {
		if packed := pack(raw); len(packed) > min(len(raw), 4000) || !bytes.Equal(Unpack(packed), raw) {
			t.Errorf("%d bytes are stored as %d", len(raw), len(packed))
		}
	}
	if j.config().Compression != jetstream.NoCompression {
		t.Error("NATS would compress the blocks of the journal")
	}
}

func FuzzParseMessage(f *testing.F) {
	_, raws := sealAll(3, 0, 1, 3)
	for _, raw := range raws {
		f.Add(raw)
		f.Add(append([]byte{packedMark}, s2.Encode(nil, raw)...))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		raw = Unpack(raw)
		m, err := ParseMessage(raw)
		if _, whole, chainErr := NewChainAfter(m.Seq - 1).Add(raw); err != nil && (whole || chainErr == nil) {
			t.Fatalf("the chain took a message that does not parse: %v", err)
		}
		if err != nil {
			return
		}
		_, body, _ := bytes.Cut(raw, lineEnd)
		if rejoined := bytes.Join(append(m.Lines, nil), lineEnd); len(m.Lines) != m.Count || !bytes.Equal(rejoined, body) {
			t.Fatalf("%d lines %q from %q", len(m.Lines), rejoined, body)
		}
	})
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add([]byte(`{"output":1,"host":"ash","chunks":[{"dispatch_id":"d","offset":0,"size":2}]}` + "\nhi"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, _ := decodeRecord(stored{seq: 1, data: data})
		size := 0
		for _, chunk := range r.Chunks {
			size += len(chunk.Data)
		}
		if size > len(data) {
			t.Fatalf("%d bytes of output from %d", size, len(data))
		}
	})
}

func BenchmarkReadThousandEvents(b *testing.B) {
	_, raws := sealAll(200, 1000)
	b.SetBytes(int64(len(raws[0])))
	for b.Loop() {
		if _, _, err := NewChain(events.Head{}).Add(raws[0]); err != nil {
			b.Fatal(err)
		}
	}
}
