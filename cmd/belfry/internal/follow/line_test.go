package follow

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestALongLineIsCutBetweenCharactersAndNothingIsLost(t *testing.T) {
	long := strings.Repeat("備", longestLine)
	var out strings.Builder
	w := formatLines(&out, func(w io.Writer) func([]byte) error {
		return func(line []byte) error {
			if !utf8.Valid(line) || len(line) > longestLine {
				t.Errorf("a line of %d bytes is broken or too long", len(line))
			}
			_, err := fmt.Fprintf(w, "%s|", line)
			return err
		}
	})
	for _, piece := range []string{"on", "e\n\ntw", "o\n", long} {
		fmt.Fprint(w, piece)
	}
	if !strings.HasPrefix(out.String(), "one||two|備") {
		t.Errorf("before the end, only %.40q is written", &out)
	}
	w.Close()
	if got := out.String(); strings.ReplaceAll(got, "備|", "備") != "one||two|"+long {
		t.Errorf("got %.40q", got)
	}
}
