package chaos

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/events"
)

// A few scripts serve as registers: editors overwrite them with values that never repeat, and read them.
var registers = []events.SourceName{"register/a", "register/b", "register/c"}

const firstValue = "# first"

type access struct {
	register events.SourceName
	write    bool
	value    string
}

type editors struct {
	began time.Time
	mu    sync.Mutex
	// settled were answered, and doubtful are writes that were not.
	settled, doubtful []porcupine.Operation
}

func newEditors(t *testing.T, api *client.Client) *editors {
	for _, register := range registers {
		must(api.SaveScript(t.Context(), events.DefaultProject, register, firstValue))
	}
	return &editors{began: time.Now()}
}

// keepEditing is one editor, who talks to one server whatever becomes of it.
func (e *editors) keepEditing(ctx context.Context, api *client.Client, id int, random *rand.Rand) {
	for n := 0; ctx.Err() == nil; n++ {
		a := access{register: registers[random.IntN(len(registers))]}
		a.write = random.IntN(2) == 0
		if a.write {
			a.value = fmt.Sprintf("# %d.%d", id, n)
		}
		_ = e.do(ctx, api, id, a) // A failure is part of the history.
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	}
}

func (e *editors) do(ctx context.Context, api *client.Client, id int, a access) (err error) {
	op := porcupine.Operation{ClientId: id, Call: int64(time.Since(e.began))}
	if a.write {
		_, err = api.SaveScript(ctx, events.DefaultProject, a.register, a.value)
	} else {
		script, failure := api.Script(ctx, events.DefaultProject, a.register)
		a.value, err = strings.TrimSpace(script.Source), failure
	}
	op.Input, op.Return = a, int64(time.Since(e.began))
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.settled = append(e.settled, op)
	} else if a.write {
		op.Return = math.MaxInt64
		e.doubtful = append(e.doubtful, op)
	}
	return err
}

var registerModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		for _, register := range registers {
			parts = append(parts, slices.DeleteFunc(slices.Clone(history), func(op porcupine.Operation) bool { return op.Input.(access).register != register }))
		}
		return parts
	},
	Init: func() any { return firstValue },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		return a.write || a.value == state, a.value
	},
}

// verdict says whether some one order of the operations explains every answer.
func (e *editors) verdict() porcupine.CheckResult {
	seen := map[string]bool{}
	for _, op := range e.settled {
		seen[op.Input.(access).value] = true
	}
	// A doubtful write that nobody read can be put after everything else, so it need not be tried elsewhere.
	read := slices.DeleteFunc(slices.Clone(e.doubtful), func(op porcupine.Operation) bool { return !seen[op.Input.(access).value] })
	return porcupine.CheckOperationsTimeout(registerModel, slices.Concat(e.settled, read), 5*time.Minute)
}

func TestTheCheckerCatchesALostEdit(t *testing.T) {
	at := func(when int64, write bool, value string) porcupine.Operation {
		return porcupine.Operation{Input: access{registers[0], write, value}, Call: when, Return: when + 1}
	}
	kept := editors{settled: []porcupine.Operation{at(0, true, "x"), at(4, false, "y")}, doubtful: []porcupine.Operation{at(2, true, "y")}}
	lost := editors{settled: []porcupine.Operation{at(0, true, "x"), at(2, false, firstValue)}}
	if kept.verdict() != porcupine.Ok || lost.verdict() != porcupine.Illegal {
		t.Errorf("the verdicts are %s and %s", kept.verdict(), lost.verdict())
	}
}
