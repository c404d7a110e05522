// Package secret reads a host's env files and keeps their values out of everything the host reports.
package secret

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// Mark stands where a secret was.
const Mark = "***"

// Masker replaces known secrets. The zero value masks nothing.
type Masker struct {
	values    []string
	spellings [][]byte
}

// NewMasker masks each value as it is, line by line, and as JSON, URLs and base64 spell it.
func NewMasker(values []string) Masker {
	var spellings []string
	for _, value := range values {
		if value == "" {
			continue
		}
		quoted := jsonSpelling(value)
		spellings = append(spellings, value, quoted, strings.ReplaceAll(quoted, "/", `\/`))
		spellings = slices.Concat(spellings, urlSpellings(value), base64Spellings(value))
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if len(line) >= MinLength {
				spellings = append(spellings, line)
			}
		}
	}
	slices.Sort(spellings)
	m := Masker{values: values}
	for _, spelling := range slices.Compact(spellings) {
		m.spellings = append(m.spellings, []byte(spelling))
	}
	return m
}

// Escape spells text so that it is one part of a URL, wherever it stands.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func urlSpellings(value string) []string {
	escaped := Escape(value)
	return []string{escaped, strings.ReplaceAll(escaped, "%2F", "/"), url.QueryEscape(value), url.PathEscape(value)}
}

// base64Spellings has one for each place in a group of three bytes where the value can start, as after the "user:" of
// basic authentication. They leave out the characters at either end that also depend on its neighbours.
func base64Spellings(value string) (spellings []string) {
	for before := range 3 {
		text := append(make([]byte, before), value...)
		from, to := (before*8+5)/6, len(text)*8/6
		if to-from < MinLength {
			continue
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			spellings = append(spellings, encoding.EncodeToString(text)[from:to])
		}
	}
	return spellings
}

func jsonSpelling(value string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A string always encodes.
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}

// Values returns what the masker was made from.
func (m Masker) Values() []string { return m.values }

// Bytes masks a complete text.
func (m Masker) Bytes(text []byte) []byte {
	stream := m.Stream()
	return stream.mask(text, len(text))
}

// String masks a complete text.
func (m Masker) String(text string) string {
	if len(m.spellings) == 0 {
		return text
	}
	return string(m.Bytes([]byte(text)))
}

// JSON masks the keys and values of a valid document and keeps it valid.
func (m Masker) JSON(document []byte) []byte {
	if len(m.spellings) == 0 {
		return document
	}
	var masked []byte
	tokens := json.NewDecoder(bytes.NewReader(document))
	tokens.UseNumber()
	for from := int64(0); ; from = tokens.InputOffset() {
		token, err := tokens.Token()
		if err != nil {
			return masked
		}
		raw := document[from:tokens.InputOffset()]
		var text string
		switch token := token.(type) {
		case string:
			text = token
		case json.Number:
			text = token.String()
		}
		if clean := m.String(text); clean != text {
			separators := raw[:len(raw)-len(bytes.TrimLeft(raw, ",: \t\r\n"))]
			raw = slices.Concat(separators, []byte(`"`+jsonSpelling(clean)+`"`))
		}
		masked = append(masked, raw...)
	}
}

// Stream masks text that arrives in pieces, wherever the borders fall.
type Stream struct {
	spellings [][]byte
	held      []byte // could be the start of a secret
	covered   int    // how much of held lies inside a secret that is already marked
}

// Stream starts masking one text.
func (m Masker) Stream() Stream { return Stream{spellings: m.spellings} }

// Next returns what can safely be shown so far. The result may share memory with piece.
func (s *Stream) Next(piece []byte) []byte {
	text := piece
	if len(s.held) > 0 {
		text = append(s.held, piece...)
	}
	return s.mask(text, s.undecidedFrom(text))
}

// End returns what was held back.
func (s *Stream) End() []byte { return s.mask(s.held, len(s.held)) }

// undecidedFrom finds the longest end of text that more bytes could turn into a secret.
func (s *Stream) undecidedFrom(text []byte) int {
	from := len(text)
	for _, spelling := range s.spellings {
		for at := max(0, len(text)-len(spelling)+1); at < from; at++ {
			if text[at] == spelling[0] && bytes.HasPrefix(spelling, text[at:]) {
				from = at
			}
		}
	}
	return from
}

type span struct{ from, to int }

// mask renders text[:limit] and holds the rest. Secrets that overlap share one mark.
func (s *Stream) mask(text []byte, limit int) []byte {
	var found []span
	for _, spelling := range s.spellings {
		for at := 0; ; at++ {
			next := bytes.Index(text[at:], spelling)
			at += next
			if next < 0 || at >= limit {
				break
			}
			found = append(found, span{at, at + len(spelling)})
		}
	}
	s.held = bytes.Clone(text[limit:])
	if len(found) == 0 && s.covered == 0 {
		return text[:limit]
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var shown []byte
	done := s.covered
	for _, secret := range found {
		if secret.from >= done {
			shown = append(append(shown, text[done:secret.from]...), Mark...)
		}
		done = max(done, secret.to)
	}
	s.covered = max(0, done-limit)
	return append(shown, text[min(done, limit):limit]...)
}
