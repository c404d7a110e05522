package history

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// lineMatcher spares a pattern the lines that lack its words. Package regexp does
// that only for a prefix in one case, and otherwise reads about 25 MB a second.
type lineMatcher struct {
	pattern *regexp.Regexp
	// words are in lower case, and a matching line of ASCII has one. Without any, each line may match.
	words [][]byte
	lower []byte
}

const mostWords = 16

func newLineMatcher(pattern *regexp.Regexp) *lineMatcher {
	m := &lineMatcher{pattern: pattern}
	if parsed, err := syntax.Parse(pattern.String(), syntax.Perl); err == nil {
		m.words = wordsOf(parsed)
	}
	return m
}

// wordsOf returns words of which every match has one, or nil.
func wordsOf(re *syntax.Regexp) (words [][]byte) {
	switch re.Op {
	case syntax.OpLiteral:
		if slices.Max(re.Rune) < utf8.RuneSelf {
			return [][]byte{[]byte(strings.ToLower(string(re.Rune)))}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return wordsOf(re.Sub[0])
	case syntax.OpConcat:
		for _, part := range re.Sub {
			if found := wordsOf(part); shortest(found) > shortest(words) {
				words = found
			}
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			found := wordsOf(choice)
			if found == nil || len(words)+len(found) > mostWords {
				return nil
			}
			words = append(words, found...)
		}
	default:
	}
	return words
}

func shortest(words [][]byte) int {
	if words == nil {
		return 0
	}
	return len(slices.MinFunc(words, func(a, b []byte) int { return len(a) - len(b) }))
}

func (m *lineMatcher) match(line []byte) bool {
	if m.words == nil {
		return m.pattern.Match(line)
	}
	lower := append(m.lower[:0], line...)
	m.lower = lower
	for i, c := range lower {
		switch {
		case c >= utf8.RuneSelf:
			// It could be another case of an ASCII letter, as the kelvin sign is of k.
			return m.pattern.Match(line)
		case 'A' <= c && c <= 'Z':
			lower[i] += 'a' - 'A'
		}
	}
	return slices.ContainsFunc(m.words, func(word []byte) bool { return bytes.Contains(lower, word) }) && m.pattern.Match(line)
}
