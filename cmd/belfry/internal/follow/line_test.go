package follow

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestALongLineIsCutBetweenCharactersAndNothingIsLost(t *testing.T) {
	long := strings.Repeat("備", longestLine)
	var lines []string
	w := &lineWriter{emit: func(line []byte) error {
		if lines = append(lines, string(line)); !utf8.Valid(line) || len(line) > longestLine {
			t.Errorf("line %d is broken or too long", len(lines))
		}
		return nil
	}}
	for _, piece := range []string{"on", "e\n\ntw", "o\n", long} {
		fmt.Fprint(w, piece)
	}
	w.Close()
	if got := strings.Join(lines[:3], "|") + "|" + strings.Join(lines[3:], ""); got != "one||two|"+long {
		t.Errorf("got %.40q", got)
	}
}
