package console

import (
	"bytes"
	"fmt"
	"html"
	"slices"
	"strings"
	"time"

	terminal "github.com/buildkite/terminal-to-html/v3"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// transcript draws output as a terminal would, as lines of HTML. The last lines are on a screen, where later output can change them.
// A change of source starts a new screen, so that no step colours or overwrites another's lines.
type transcript struct {
	zone   *time.Location
	search search
	// midLine says that the output begins part of the way through a line, and maybe through a sequence.
	midLine bool

	origin  history.Origin
	filters map[events.DispatchID]*escapeFilter
	screen  *terminal.Screen
	// drawing is the source that has the screen, and stamped says that the cursor's line has its time.
	drawing events.DispatchID
	stamped bool

	// settled are the lines that have left the screen since the last update, and onScreen those that it showed there.
	settled, onScreen []string
	settledBytes      int
	begun, cut        bool
}

const (
	screenColumns, screenRows = 400, 100
	// The screen inserts blank lines after a wrapped one unless it has rows above its top.
	scrollbackRows = 50
	// A page holds the end of the output. Its script has the same bounds.
	mostLines, mostLineBytes = 10_000, 2 << 20
)

func newTranscript(zone *time.Location, find string, midLine bool) *transcript {
	return &transcript{zone: zone, search: search{wanted: strings.ToLower(find)}, midLine: midLine, filters: map[events.DispatchID]*escapeFilter{}}
}

// write takes text from the source that origin names.
func (t *transcript) write(text []byte) {
	source := t.origin.Dispatch
	if source == "" {
		t.closeScreen()
		t.settle(outputLine{class: noteLine, html: html.EscapeString(strings.TrimSpace(string(text)))})
		return
	}
	if t.midLine {
		t.midLine, text = false, text[bytes.IndexAny(text[:min(len(text), longestEscape)], "\r\n")+1:]
	}
	if t.screen == nil || source != t.drawing {
		t.openScreen(source)
	}
	// The screen keeps a line's time when it is given in this sequence, which no filter lets through.
	stamp := fmt.Appendf(nil, "\x1b_bk;t=%d\a", t.origin.AtMs)
	for line := range bytes.Lines(t.filters[source].filter(text)) {
		if !t.stamped {
			t.draw(stamp)
		}
		t.draw(line)
		t.stamped = line[len(line)-1] != '\n'
	}
}

func (t *transcript) draw(text []byte) {
	_, _ = t.screen.Write(text) // It never fails.
}

func (t *transcript) openScreen(source events.DispatchID) {
	t.closeScreen()
	if t.origin.Heading != "" {
		t.settle(outputLine{class: headingLine, html: html.EscapeString(t.origin.Heading)})
	}
	t.screen, _ = terminal.NewScreen(terminal.WithSize(screenColumns, screenRows), terminal.WithMaxSize(screenColumns, screenRows+scrollbackRows)) // The sizes are valid.
	t.screen.ScrollOutFunc = func(line string) { t.settle(lineOf(line)) }
	t.drawing, t.stamped = source, false
	if t.filters[source] == nil {
		t.filters[source] = &escapeFilter{}
	}
	t.draw(bytes.Join(t.filters[source].colours, nil))
}

func (t *transcript) closeScreen() {
	for _, line := range t.screenLines() {
		t.settle(line)
	}
	t.screen = nil
}

func (t *transcript) screenLines() (lines []outputLine) {
	if t.screen != nil {
		for line := range strings.Lines(t.screen.AsHTML()) {
			lines = append(lines, lineOf(line))
		}
	}
	// The cursor's line has its time before it has any text.
	if last := len(lines) - 1; last >= 0 && lines[last].html == "" {
		lines = lines[:last]
	}
	return lines
}

func (t *transcript) settle(line outputLine) {
	for _, shown := range t.search.pass(line) {
		t.settled = append(t.settled, shown.markup(t.zone))
		t.settledBytes += len(t.settled[len(t.settled)-1])
	}
	for len(t.settled) > mostLines || t.settledBytes > mostLineBytes && len(t.settled) > 1 {
		t.settled, t.settledBytes = t.settled[1:], t.settledBytes-len(t.settled[0])
		t.begun, t.cut = false, true
	}
}

// outputUpdate changes the lines that a page has: it drops all of them or the last few, and then adds some.
type outputUpdate struct {
	Reset bool     `json:"reset,omitempty"`
	Drop  int      `json:"drop"`
	Lines []string `json:"lines,omitempty"`
	// Cut says that earlier lines were left out, and Ended that there will be no more.
	Cut     bool `json:"cut,omitempty"`
	Ended   bool `json:"ended,omitempty"`
	Matches int  `json:"matches"`
}

// update returns what has changed since it was last called.
func (t *transcript) update() outputUpdate {
	lines, search := t.settled, t.search
	for _, line := range t.screenLines() {
		for _, shown := range search.pass(line) {
			lines = append(lines, shown.markup(t.zone))
		}
	}
	same := 0
	for t.begun && same < min(len(lines), len(t.onScreen)) && lines[same] == t.onScreen[same] {
		same++
	}
	update := outputUpdate{Reset: !t.begun, Drop: len(t.onScreen) - same, Lines: lines[same:], Cut: t.cut, Matches: search.matches}
	t.onScreen, t.settled, t.settledBytes, t.begun = slices.Clone(lines[len(t.settled):]), nil, 0, true
	return update
}
