package console

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"unicode/utf8"
)

// escapeFilter prepares one source's output for a screen. The screen would print the sequences that it does not know,
// make links and images of others, overflow on a huge cursor move, and garble a character that is split between writes.
type escapeFilter struct {
	// unfinished is the start of a sequence or a character, whose end the next write has.
	unfinished []byte
	// colours are the latest sequences that set the style, since it was last reset.
	colours [][]byte
}

const (
	escape = 0x1b
	// Of a sequence longer than longestEscape, only the first two bytes are dropped.
	longestEscape = 4096
	mostColours   = 16
)

// The forms are those of ECMA-48: a control sequence, a control string, and any other escape.
var escapes = sync.OnceValue(func() (is struct{ unfinished, whole, move, colour, reset, rgb *regexp.Regexp }) {
	is.unfinished = regexp.MustCompile(`^\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\a\x1b\n]*\x1b?|[ -/]*)$`)
	is.whole = regexp.MustCompile(`^\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\a\x1b\n]*(?:\a|\x1b\\)|[ -/]*[0-~])?`)
	// Clearing the whole screen is left out, as it would hide what was printed before.
	is.move = regexp.MustCompile(`^\x1b(?:[M78]|\[(?:\d{0,4}[A-GK]|\d{0,4}(?:;\d{0,4})?H|0?J))$`)
	is.colour = regexp.MustCompile(`^\x1b\[[\d;]*m$`)
	is.reset = regexp.MustCompile(`^\x1b\[0*m$`)
	is.rgb = regexp.MustCompile(`([34]8);2;(\d{1,3});(\d{1,3});(\d{1,3})`)
	return is
})

// filter keeps text, colours and cursor moves. However its input is split, the result is the same.
func (f *escapeFilter) filter(text []byte) (kept []byte) {
	text, f.unfinished = append(f.unfinished, text...), nil
	for len(text) > 0 {
		if !utf8.FullRune(text) || text[0] == escape && len(text) < longestEscape && escapes().unfinished.Match(text) {
			f.unfinished = bytes.Clone(text)
			break
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case r == escape:
			sequence := escapes().whole.Find(text[:min(len(text), longestEscape)])
			kept, size = append(kept, f.translate(sequence)...), len(sequence)
		case r >= ' ' && r != 0x7f || r == '\n' || r == '\r' || r == '\t' || r == '\b':
			kept = utf8.AppendRune(kept, r)
		}
		text = text[size:]
	}
	return kept
}

// translate is empty for a sequence that has no place in a log.
func (f *escapeFilter) translate(sequence []byte) []byte {
	switch is := escapes(); {
	case is.reset.Match(sequence):
		f.colours = nil
		return []byte("\x1b[m")
	case is.colour.Match(sequence):
		sequence = is.rgb.ReplaceAllFunc(sequence, nearestOf256)
		f.colours = append(f.colours[max(0, len(f.colours)-mostColours+1):], sequence)
		return sequence
	case is.move.Match(sequence):
		return sequence
	case string(sequence) == "\x1b[s":
		return []byte("\x1b7")
	case string(sequence) == "\x1b[u":
		return []byte("\x1b8")
	}
	return nil
}

// nearestOf256 puts a 24-bit colour, which the screen ignores, in the palette's cube of six levels a channel.
func nearestOf256(rgb []byte) []byte {
	parts, index := escapes().rgb.FindSubmatch(rgb), 0
	for _, digits := range parts[2:] {
		level, _ := strconv.Atoi(string(digits))
		index = 6*index + min(max(level-35, 0)/40, 5)
	}
	return fmt.Appendf(nil, "%s;5;%d", parts[1], 16+index)
}
