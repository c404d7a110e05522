package events

import (
	"strconv"
	"strings"
)

// Printable writes control characters, line breaks among them, as escapes, so that users' text stays one line of text in a terminal.
func Printable(text string) string {
	if !strings.ContainsFunc(text, unprintable) {
		return strings.ToValidUTF8(text, "\ufffd")
	}
	var out strings.Builder
	for _, r := range text {
		if unprintable(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// unprintable spares the two joiners, which ordinary writing and emoji need.
func unprintable(r rune) bool {
	return !strconv.IsGraphic(r) && r != '\t' && r != '\u200c' && r != '\u200d'
}
