package expr_test

import (
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/internal/expr"
)

var (
	scope  = expr.NewScope([]string{"data"}, []string{"at"})
	values = expr.Values{
		Objects:  map[string]string{"data": `{"n":3,"half":0.5,"big":9007199254740993,"names":["a","b"],"none":null,"rows":[{"id":1}]}`},
		Instants: map[string]time.Time{"at": time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)},
	}
)

func compile(t *testing.T, source string) *expr.Program {
	t.Helper()
	program, err := scope.Compile(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return program
}

func TestConditions(t *testing.T) {
	for _, source := range []string{`data.n % 2 == 1`, `data.half < 1`, `data.n == 3.0`, `data.none == null`, `!has(data.x)`, `data.?x.orValue(1) == 1`, `at.getDayOfWeek("Asia/Tokyo") == 1`} {
		if holds, _, err := compile(t, source).Condition(values); !holds || err != nil {
			t.Errorf("%s: %t, %v", source, holds, err)
		}
	}
}

func TestListsKeepTheirValues(t *testing.T) {
	for source, want := range map[string]string{
		`data.rows`:                                   `[{"id":1}]`,
		`[data.big, data.half, data.none, at]`:        `[9007199254740993,0.5,null,"2027-01-04T12:00:00Z"]`,
		`data.names.map(n, {"name": n.upperAscii()})`: `[{"name":"A"},{"name":"B"}]`,
		`lists.range(10000).filter(n, n >= 0).map(n, "part-" + string(n)).slice(9999, 10000)`: `["part-9999"]`,
	} {
		if got, _, err := compile(t, source).List(values, 1000); got != want || err != nil {
			t.Errorf("%s: %s, %v", source, got, err)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for source, says := range map[string]string{
		`data.x`:                  "no such key: x",
		`data.n`:                  "must give a list",
		`lists.range(1000)`:       "more than 1000 bytes",
		`lists.range(1000000000)`: "range",
		`lists.range(2000).map(a, lists.range(2000).map(b, a + b))`: "cost limit",
	} {
		if _, _, err := compile(t, source).List(values, 1000); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", source, err)
		}
	}
	if _, err := scope.Compile(`dta.n > 1`); err == nil || !strings.Contains(err.Error(), "dta") {
		t.Error(err)
	}
	if compile(t, `1 + 1`).CheckCondition() == nil {
		t.Error("a number passes for a condition")
	}
}
