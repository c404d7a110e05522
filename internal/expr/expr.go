// Package expr compiles and evaluates CEL expressions over JSON values.
package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
)

const (
	// MaxCost bounds one evaluation, in CEL's units. It allows a filter and a map over 10,000 items.
	MaxCost = 500_000
	// maxRange keeps lists.range from allocating before its cost is counted.
	maxRange = 100_000
	// maxCached bounds each Scope's compiled programs. A cache that fills starts again.
	maxCached = 4096
)

// Scope is the variables that some kind of expression may use. It is safe for concurrent use.
type Scope struct {
	env   func() (*cel.Env, error)
	mu    sync.Mutex
	cache map[string]*Program
}

// NewScope declares variables that hold JSON objects, and others that hold instants.
func NewScope(objects, instants []string) *Scope {
	return &Scope{env: sync.OnceValues(func() (*cel.Env, error) {
		options := []cel.EnvOption{ext.Strings(), ext.Lists(ext.ListsMaxRangeSize(maxRange)), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true)}
		for _, name := range objects {
			options = append(options, cel.Variable(name, cel.MapType(cel.StringType, cel.DynType)))
		}
		for _, name := range instants {
			options = append(options, cel.Variable(name, cel.TimestampType))
		}
		return cel.NewEnv(options...)
	})}
}

// Program is a compiled expression.
type Program struct {
	program cel.Program
	gives   *cel.Type
	// Fields are those that it selects by name from each variable that it uses.
	Fields map[string][]string
}

// Compile remembers what it has compiled.
func (s *Scope) Compile(source string) (*Program, error) {
	s.mu.Lock()
	known := s.cache[source]
	s.mu.Unlock()
	if known != nil {
		return known, nil
	}
	env, err := s.env()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("at column %d: %s", first.Location.Column()+1, strings.TrimSuffix(first.Message, " (in container '')"))
	}
	program, err := env.Program(tree, cel.CostLimit(MaxCost))
	if err != nil {
		return nil, err
	}
	compiled := &Program{program, tree.OutputType(), fieldsOf(tree.NativeRep().Expr())}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cache == nil || len(s.cache) >= maxCached {
		s.cache = map[string]*Program{}
	}
	s.cache[source] = compiled
	return compiled, nil
}

func fieldsOf(root ast.Expr) map[string][]string {
	fields := map[string][]string{}
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.IdentKind:
			fields[e.AsIdent()] = append(fields[e.AsIdent()], []string{}...)
		case ast.SelectKind:
			if of := e.AsSelect().Operand(); of.Kind() == ast.IdentKind {
				fields[of.AsIdent()] = append(fields[of.AsIdent()], e.AsSelect().FieldName())
			}
		case ast.CallKind:
			if args := e.AsCall().Args(); e.AsCall().FunctionName() == operators.Index && args[0].Kind() == ast.IdentKind {
				if name, isText := args[1].AsLiteral().(types.String); isText {
					fields[args[0].AsIdent()] = append(fields[args[0].AsIdent()], string(name))
				}
			}
		}
	}))
	return fields
}

// Uses reports whether the expression reads the variable.
func (p *Program) Uses(variable string) bool {
	_, used := p.Fields[variable]
	return used
}

// CheckCondition reports an expression that could never be true or false.
func (p *Program) CheckCondition() error { return p.check(types.BoolKind, "true or false") }

// CheckList reports an expression that could never give a list.
func (p *Program) CheckList() error { return p.check(types.ListKind, "a list") }

func (p *Program) check(kind types.Kind, wanted string) error {
	if gives := p.gives.Kind(); gives != kind && gives != types.DynKind {
		return fmt.Errorf("it gives %s, and must give %s", p.gives, wanted)
	}
	return nil
}

// Values are the variables of one evaluation.
type Values struct {
	// Objects are JSON text.
	Objects  map[string]string
	Instants map[string]time.Time
}

// eval also returns its cost, which counts the decoding.
func (p *Program) eval(values Values) (ref.Val, int, error) {
	variables, cost := map[string]any{}, 0
	for name, text := range values.Objects {
		if !p.Uses(name) {
			continue
		}
		var object map[string]any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber() // so that whole numbers are ints, with every digit
		if err := decoder.Decode(&object); err != nil {
			return nil, cost, err
		}
		variables[name], cost = object, cost+len(text)/10
	}
	for name, instant := range values.Instants {
		variables[name] = instant
	}
	value, details, err := p.program.Eval(variables)
	if spent := details.ActualCost(); spent != nil {
		cost += int(min(*spent, MaxCost))
	}
	return value, cost, err
}

// Condition evaluates an expression that gives true or false.
func (p *Program) Condition(values Values) (holds bool, cost int, err error) {
	value, cost, err := p.eval(values)
	answer, isBool := value.(types.Bool)
	if err == nil && !isBool {
		err = fmt.Errorf("it gave %s, and must give true or false", value.Type().TypeName())
	}
	return bool(answer), cost, err
}

// List evaluates an expression that gives a list, and returns that as JSON of at most maxBytes.
func (p *Program) List(values Values, maxBytes int) (list string, cost int, err error) {
	value, cost, err := p.eval(values)
	if err != nil {
		return "", cost, err
	}
	if _, isList := value.(traits.Lister); !isList {
		return "", cost, fmt.Errorf("it gave %s, and must give a list", value.Type().TypeName())
	}
	w := jsonWriter{maxBytes: maxBytes}
	err = w.write(value)
	return w.String(), cost, err
}

// jsonWriter stops at its limit, as a cheap expression can repeat a large value many times.
type jsonWriter struct {
	bytes.Buffer
	maxBytes int
}

func (w *jsonWriter) write(value ref.Val) (err error) {
	switch value := value.(type) {
	case traits.Lister:
		err = w.writeAll('[', ']', value.Iterator(), w.write)
	case traits.Mapper:
		err = w.writeAll('{', '}', value.Iterator(), func(key ref.Val) error {
			badKey := w.write(key.ConvertToType(types.StringType))
			w.WriteByte(':')
			return errors.Join(badKey, w.write(value.Get(key)))
		})
	case types.Null:
		w.WriteString("null")
	case types.Duration:
		err = w.write(value.ConvertToType(types.StringType))
	case types.Bool, types.Int, types.Uint, types.Double, types.String, types.Timestamp:
		var text []byte
		text, err = json.Marshal(value.Value())
		w.Write(text)
	default:
		err = fmt.Errorf("it gave %s, which JSON cannot hold", value.Type().TypeName())
	}
	if err == nil && w.Len() > w.maxBytes {
		err = fmt.Errorf("it gave more than %d bytes", w.maxBytes)
	}
	return err
}

func (w *jsonWriter) writeAll(opening, closing byte, members traits.Iterator, write func(ref.Val) error) error {
	w.WriteByte(opening)
	for i := 0; members.HasNext() == types.True; i++ {
		if i > 0 {
			w.WriteByte(',')
		}
		if err := write(members.Next()); err != nil {
			return err
		}
	}
	return w.WriteByte(closing)
}
