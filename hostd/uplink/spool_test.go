package uplink_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/uplink"
)

func TestEveryByteIsTakenInOrderOrCountedAsShed(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(root, "")
		s, err := uplink.OpenSpool(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		var added, taken, shed, next int64
		take := func(budget int) {
			chunks, _ := s.Take("d", budget)
			for _, chunk := range chunks {
				if chunk.Offset < next {
					t.Fatalf("offset %d comes after %d", chunk.Offset, next)
				}
				next, taken = chunk.Offset+int64(len(chunk.Data)), taken+int64(len(chunk.Data))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				data := bytes.Repeat([]byte{0xff, '\n'}, rapid.IntRange(1, 200).Draw(t, "size"))
				if err := s.Add(hostproto.LogChunk{Dispatch: "d", Offset: added, Data: data}, 1000); err != nil {
					t.Fatal(err)
				}
				added += int64(len(data))
			},
			"take": func(t *rapid.T) { take(rapid.IntRange(1, 2000).Draw(t, "budget")) },
			"sent": func(t *rapid.T) { s.Delivered(s.Mark(), rapid.Bool().Draw(t, "all")) },
			"shed": func(t *rapid.T) {
				limit := rapid.Int64Range(0, 3000).Draw(t, "limit")
				shed += s.Shed(limit)
				if s.Size() > limit {
					t.Fatalf("%d bytes are left", s.Size())
				}
			},
			"": func(t *rapid.T) {
				if int64(s.Backlog("d")) != added-taken-shed {
					t.Fatalf("%d are left with %d taken and %d shed of %d", s.Backlog("d"), taken, shed, added)
				}
			},
		})
	})
}

func TestReopeningKeepsUnsentOutputAndSkipsWhatIsTorn(t *testing.T) {
	dir := t.TempDir()
	s, _ := uplink.OpenSpool(dir)
	for offset := range int64(12) {
		if err := s.Add(hostproto.LogChunk{Dispatch: "d", Offset: offset, Data: []byte("x")}, 1); err != nil {
			t.Fatal(err)
		}
	}
	s.Close()
	if err := os.Truncate(filepath.Join(dir, "12"), 9); err != nil {
		t.Fatal(err)
	}
	s, err := uplink.OpenSpool(dir)
	if err != nil || s.Waiting() != 11 {
		t.Fatal("the output is gone", err)
	}
	chunks, _ := s.Take("d", 1<<20)
	s.Delivered(s.Mark()-1, true)
	if s.Size() == 0 {
		t.Error("output is deleted before it has arrived")
	}
	s.Delivered(s.Mark(), true)
	if len(chunks) != 1 || len(chunks[0].Data) != 11 || s.Waiting() != 0 || s.Size() != 0 {
		t.Errorf("got %+v, with %d bytes left", chunks, s.Size())
	}
}
