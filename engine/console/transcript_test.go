package console

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// shownOutput applies updates as the page's script does.
type shownOutput struct {
	*transcript
	lines []string
	last  outputUpdate
}

func showOutput(find string) *shownOutput {
	return &shownOutput{transcript: newTranscript(time.UTC, find, false)}
}

func (s *shownOutput) print(source, text string) *shownOutput {
	s.origin = history.Origin{Dispatch: events.DispatchID("d" + source), Heading: source}
	s.write([]byte(text))
	s.last = s.update()
	if s.last.Reset {
		s.lines = nil
	}
	s.lines = append(s.lines[:max(0, len(s.lines)-s.last.Drop)], s.last.Lines...)
	return s
}

func (s *shownOutput) String() string {
	return strings.NewReplacer("</div><div>", "|", "<div>", "", "</div>", "").Replace(strings.Join(s.lines, ""))
}

func TestOutputIsDrawnAsATerminalWould(t *testing.T) {
	long := strings.Repeat("x", 3*screenColumns)
	for printed, want := range map[string]string{
		"10%\r50%\r100%\ndone\n":                                      "100%|done",
		"a\r\n\r\nb\r\n":                                              "a||b",
		"\x1b[31mred\x1b(B\x1b[m plain\x1b[m\x0f\a":                   `<span class="term-fg31">red</span> plain`,
		"\x1b[38;2;255;0;0mred":                                       `<span class="term-fgx196">red</span>`,
		"one\ntwo\n\x1b[2A\x1b[2Kuno\n":                               "uno|two",
		"kept\n\x1b[H\x1b[2J\x1b[3Jnext":                              "kept|next",
		"\x1b[?25l\x1b[1;24r\x1b[!p\x1bc\x1b[>4;2m\x1b[4:3mtext":      "text",
		"\x1b]8;;javascript:alert(1)\x1b\\link\x1b]8;;\x1b\\":         "link",
		"\x1b]1338;url=x\a\x1b]1339;url=x\a\x1b_bk;t=5000\a<b>&":      "&lt;b&gt;&amp;",
		"\x1b]0;never ended\nnext":                                    "0;never ended|next",
		"a\x1b[9223372036854775807Cb\x1b[9223372036854775807Bc\xff\n": "abc\ufffd",
		long + strings.Repeat("\ny", 400):                             long + strings.Repeat("|y", 400),
	} {
		if got := showOutput("").print("", printed).String(); got != want {
			t.Errorf("%.80q is drawn as %.2000q, want %.2000q", printed, got, want)
		}
	}
}

func TestOutputIsSafeAndTheSameHoweverItIsSplit(t *testing.T) {
	pieces := []string{
		"\x1b", "[", "]", "\x1b[", "\x1b]8;;x", "\x1b]1338;url=x", "\x1b_bk;t=1", "\a", "\x1b\\", "31", "999", ";", "m", "A", "B", "C", "H", "J", "K", "7", "8", "M",
		"\n", "\r", "\b", "é", "語", "\xe9", "<i>", "\"", "text", strings.Repeat("\n", 120), strings.Repeat("w", 450),
	}
	harmless := regexp.MustCompile(`</?div>|<div class="(near|gap)">|<span class="[a-z0-9 -]*">|</span>`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 30).Draw(t, "pieces"), "")
		find := rapid.SampledFrom([]string{"", "text"}).Draw(t, "find")
		whole, split := showOutput(find).print("", text), showOutput(find)
		for rest := text; rest != ""; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			split.print("", rest[:size])
			rest = rest[size:]
		}
		if !slices.Equal(whole.lines, split.lines) {
			t.Fatalf("whole it is %q, and split %q", whole, split)
		}
		if left := harmless.ReplaceAllString(strings.Join(whole.lines, ""), ""); strings.ContainsAny(left, "<>\"\x1b") {
			t.Fatalf("it is drawn as %q", whole)
		}
	})
}

func TestStepsDoNotColourOrOverwriteEachOther(t *testing.T) {
	got := showOutput("").print("a", "\x1b[32mgreen\n\x1b[").print("b", "\x1b[9A\rplain\n").print("a", "1mbold\xc3").print("a", "\xa9").String()
	const want = `<div class="heading">a|<span class="term-fg32">green</span><div class="heading">b|plain<div class="heading">a|<span class="term-fg32 term-fg1">boldé</span>`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestASearchSeesAllOutputAndAPageItsEnd(t *testing.T) {
	var text strings.Builder
	for n := range mostLines + 500 {
		fmt.Fprintf(&text, "Line \x1b[1m%d\x1b[m.\n", n)
	}
	if all := showOutput("").print("", text.String()); !all.last.Cut || len(all.lines) > mostLines+screenRows+scrollbackRows {
		t.Errorf("%d lines are shown, and cut is %v", len(all.lines), all.last.Cut)
	}
	found := showOutput("line 7.").print("a", text.String())
	var shown []string
	for _, line := range found.lines {
		shown = append(shown, outputLine{html: line}.text())
	}
	if want := []string{"a", "", "Line 5.", "Line 6.", "Line 7.", "Line 8.", "Line 9."}; !slices.Equal(shown, want) || found.last.Matches != 1 {
		t.Errorf("%d matches, shown as %q", found.last.Matches, shown)
	}
}

func TestStoriesLeaveOutCodes(t *testing.T) {
	for text, want := range map[string]string{
		"The work failed on a, as worker_failed (exit_code): it exited with status 3.": "The work failed on a: it exited with status 3.",
		"The run failed (no_host:load): no host.":                                      "The run failed: no host.",
		"a is offline (host_offline).":                                                 "a is offline (host offline).",
		"Step gate was approved by ana: fine (really): go.":                            "Step gate was approved by ana: fine (really): go.",
	} {
		if got := withoutCodes(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func BenchmarkTranscript(b *testing.B) {
	text := []byte(strings.Repeat("\x1b[32mok\x1b[m   compiled some/package/of/the/project in 0.123s, with no warnings at all\n", 700))
	b.SetBytes(int64(len(text)))
	shown := showOutput("").print("", "")
	for b.Loop() {
		shown.write(text)
	}
}
