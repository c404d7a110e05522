package console

import (
	"html"
	"strings"
	"time"
)

// outputLine is a line as a screen drew it, or one of Belfry's own.
type outputLine struct {
	class lineClass
	at    time.Time
	html  string
}

// lineClass is a class of the style sheet. A line of output has none, unless it only stands near a match.
type lineClass string

const (
	headingLine lineClass = "heading"
	noteLine    lineClass = "note"
	nearLine    lineClass = "near"
	gapLine     lineClass = "gap"
)

// lineOf takes the time off the front of a screen's line.
func lineOf(drawn string) (line outputLine) {
	line.html = strings.TrimSuffix(drawn, "\n")
	if stamp, rest, stamped := strings.Cut(line.html, "</time>"); stamped {
		line.at, _ = time.Parse(time.RFC3339Nano, stamp[strings.IndexByte(stamp, '>')+1:])
		line.html = rest
	}
	return line
}

func (l outputLine) markup(zone *time.Location) string {
	attributes := ""
	if l.class != "" {
		attributes = ` class="` + string(l.class) + `"`
	}
	if l.at.UnixMilli() > 0 {
		attributes += ` data-at="` + l.at.In(zone).Format("Jan _2 15:04:05.000") + `"`
	}
	return "<div" + attributes + ">" + l.html + "</div>"
}

// text is the line without its colours.
func (l outputLine) text() string {
	var text strings.Builder
	for rest := l.html; rest != ""; {
		before, tag, _ := strings.Cut(rest, "<")
		text.WriteString(before)
		_, rest, _ = strings.Cut(tag, ">")
	}
	return html.UnescapeString(text.String())
}

// nearLines is how many lines are shown on each side of a match.
const nearLines = 2

// search picks the lines that have some text, in any case, with those near them and their headings. A copy goes on by itself.
type search struct {
	wanted  string
	matches int
	// heading and before are shown if a match follows. skipped counts the lines since the last that was shown.
	heading outputLine
	before  [nearLines]outputLine
	skipped int
	// after counts down the lines to show after a match.
	after int
}

// pass returns the lines to show now that this one has come.
func (s *search) pass(line outputLine) (shown []outputLine) {
	switch {
	case s.wanted == "" || line.class == noteLine:
		return []outputLine{line}
	case line.class == headingLine:
		s.heading, s.skipped, s.after = line, 0, 0
	case strings.Contains(strings.ToLower(line.text()), s.wanted):
		if s.heading.class != "" {
			shown = append(shown, s.heading)
		}
		if s.skipped > nearLines {
			shown = append(shown, outputLine{class: gapLine})
		}
		shown = append(append(shown, s.before[max(0, nearLines-s.skipped):]...), line)
		*s = search{wanted: s.wanted, matches: s.matches + 1, after: nearLines}
	case s.after > 0:
		s.after--
		line.class = nearLine
		shown = append(shown, line)
	default:
		s.skipped++
		line.class = nearLine
		copy(s.before[:], s.before[1:])
		s.before[nearLines-1] = line
	}
	return shown
}
