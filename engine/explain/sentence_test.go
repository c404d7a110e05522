package explain

import (
	"reflect"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
)

func TestEveryEventHasASentence(t *testing.T) {
	known := map[events.Type]bool{}
	for _, kind := range events.Catalogue {
		known[kind.Type] = true
		// Both branches of a template are run only if the event is tried empty and full.
		full := kind.New()
		fill(reflect.ValueOf(full).Elem())
		for _, event := range []events.Event{kind.New(), full} {
			if sentence := Sentence(event); strings.Contains(sentence, "template:") || strings.Contains(sentence, "%!") || !strings.HasSuffix(sentence, ".") {
				t.Errorf("%s reads %q", kind.Type, sentence)
			}
		}
	}
	for name := range sentences {
		if !known[name] {
			t.Errorf("%s has a sentence and is no event", name)
		}
	}
}

func fill(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const want = "Card c went back on the board: {{.Card}} 100%d <b>."
	if got := Sentence(&events.CardReturned{Card: "c", Message: "{{.Card}} 100%d <b>"}); got != want {
		t.Errorf("it reads %q", got)
	}
}
