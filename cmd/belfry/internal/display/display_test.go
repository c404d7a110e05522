package display

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestATableLinesUpAndKeepsTextAsText(t *testing.T) {
	var out strings.Builder
	p := New(&out, &out, false)
	table := p.Table("NAME", "NEXT", "NOTE")
	table.Row("備份", p.Now.Add(90*time.Second), "one\ntwo\x1b[2J\u202e")
	table.Row("backup", time.Time{}, State("failed"))
	table.Row("e\u0301", p.Now.Add(-26*time.Hour), "")
	table.Print()
	want := "NAME    NEXT      NOTE\n" + `備份    in 1m30s  one\ntwo\x1b[2J\u202e` + "\nbackup  -         failed\ne\u0301       1d2h ago\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func onTerminal(pieces ...string) string {
	var out strings.Builder
	writer := &jobOutput{out: &out, sanitize: true}
	for _, piece := range pieces {
		fmt.Fprint(writer, piece)
	}
	writer.Close()
	return out.String()
}

func TestAJobCanColourATerminalButNotCommandIt(t *testing.T) {
	for written, want := range map[string]string{
		"\x1b[1;31mé\x1b[0m\n":  "\x1b[1;31mé\x1b[0m\n\x1b[0m",
		"\x1b]0;title\a\x1b[2J": `\x1b]0;title\a\x1b[2J` + "\n",
		"50%\r100%\tdone\n":     "50%\r100%\tdone\n",
		"\u009b2J\xff\x1b[3":    `\u009b2J` + "\ufffd" + `\x1b[3` + "\n",
	} {
		if got := onTerminal(written); got != want {
			t.Errorf("%q shows as %q, not %q", written, got, want)
		}
	}
}

func TestOutputIsTheSameHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"\x1b", "[", "3", ";", "m", "J", "é", "備", "\xe5", "\n"}), 0, 30).Draw(t, "parts"), "")
		cut := rapid.IntRange(0, len(text)).Draw(t, "cut")
		if whole, halves := onTerminal(text), onTerminal(text[:cut], text[cut:]); whole != halves {
			t.Fatalf("%q whole, %q in two", whole, halves)
		}
	})
}

func TestExactRoundsNothing(t *testing.T) {
	for secs, want := range map[int]string{10: "10s", 60: "1m", 600: "10m", 3600: "1h", 3601: "1h0m1s", 93600: "26h", 172800: "2d"} {
		if got := Exact(time.Duration(secs) * time.Second); got != want {
			t.Errorf("%d seconds is %s, not %s", secs, got, want)
		}
	}
}
