package history

import (
	"math/rand/v2"
	"regexp"
	"testing"
)

func TestASearchMatchesTheLinesThatItsPatternDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 8))
	text := func(most int, pieces ...string) (joined string) {
		for range random.IntN(most + 1) {
			joined += pieces[random.IntN(len(pieces))]
		}
		return joined
	}
	spared := 0
	for range 3000 {
		pattern, err := regexp.Compile(text(7, "a", "K", "k", "s", "ab", "\u212a", "é", "|", "(", ")", "(a|ks)", "?", "*", "+", "{0,2}", ".", "^", "$", "[aB]", "[Kk]", "(?i)"))
		if err != nil {
			continue
		}
		m := newLineMatcher(pattern)
		spared += min(len(m.words), 1)
		for range 30 {
			line := []byte(text(5, "a", "A", "b", "B", "k", "K", "s", "S", " ") + text(1, "", "", "\u212a", "ſ", "É", "\xff"))
			if got := m.match(line); got != pattern.Match(line) {
				t.Fatalf("%s on %q gives %t, with the words %q", pattern, line, got, m.words)
			}
		}
	}
	if spared == 0 {
		t.Error("no pattern had words")
	}
}
