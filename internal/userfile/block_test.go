package userfile_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/belfry/belfry/internal/userfile"
)

type scripted struct {
	Steps []map[string]string `json:"steps"`
	Lines []string            `json:"lines"`
}

func TestTextOfSeveralLinesIsWrittenAsABlockAndReadsBack(t *testing.T) {
	old := []byte("steps:\n  - run: | # beside\n      x\n    # below\nlines:\n  - x # item\n# foot\n")
	pieces := []string{"\n", "\n", "\n", " ", "\t", "a", "#", "- ", ": ", "! ", "---", "...", "'", `"`, `\`, "|", "é", "😀", "\r", "\u00a0", "\u2028", "\ufeff"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		text := "a"[:random.IntN(2)]
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		written, err := userfile.Rewrite("f.yaml", old, scripted{[]map[string]string{{"run": text}}, []string{text}})
		var read scripted
		if err == nil {
			err = userfile.Decode("f.yaml", written, &read)
		}
		if err != nil || read.Steps[0]["run"] != text || read.Lines[0] != text {
			t.Fatalf("%q came back as %q, with %v, from:\n%s", text, read, err, written)
		}
	}
	written, _ := userfile.Rewrite("f.yaml", old, scripted{Steps: []map[string]string{{"run": "one\ntwo\n"}}})
	if !strings.Contains(string(written), "run: | # beside\n      one\n      two\n") {
		t.Errorf("wrote:\n%s", written)
	}
}

func TestALeadingNotIsNeverDropped(t *testing.T) {
	for text, refused := range map[string]bool{
		"steps:\n  - if: ! inputs.dry": true, "steps:\n  - {é: é, if: ! inputs.dry}": true, "steps:\n  - if: !inputs.dry": true, "steps:\n  - if: !(a && b)": true,
		"steps:\n  - {if: a[0]}": true, "steps:\n  - {a: b, if: ok?}": true, "steps:\n  - if: a ? b : c": true, "steps:\n  - if: '! inputs.dry'": false, "steps:\n  - if: a && ! b": false, "steps:\n  - run: |\n      ! grep x y\n": false,
	} {
		err := userfile.Decode("f.yaml", []byte(text), new(scripted))
		if refused != (err != nil) || refused && (!strings.HasPrefix(err.Error(), "f.yaml:2:") || !strings.Contains(err.Error(), "quotes")) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
