package userfile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Vars are the values that ${vars.NAME} stands for. The zero value has none, and refuses every name.
type Vars struct {
	file   string
	values map[string]*yaml.Node
}

var (
	varName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	// reference also matches near misses, so that they are refused and do not pass for text. A second $ escapes it.
	reference = regexp.MustCompile(`\$?` + referenceStart.String() + `[^}$]*\}*`)
	// referenceStart needs no escape in JSON or in YAML's quotes, so it can be found in a file's text.
	referenceStart = regexp.MustCompile(`\$\{+ *(?i:vars)\.`)
)

// ParseVars reads a YAML or JSON file of names and values.
func ParseVars(name string, data []byte) (Vars, error) {
	text, err := Text(name, data)
	if err != nil {
		return Vars{}, err
	}
	vars := Vars{name, map[string]*yaml.Node{}}
	root, fault := parseTree(name, text)
	if fault == nil && root != nil {
		fault = vars.take(resolve(root))
	}
	if fault != nil {
		fault.File = name
		return Vars{}, fault
	}
	return vars, nil
}

func (v Vars) take(root *yaml.Node) *Error {
	if root.Kind != yaml.MappingNode {
		return faultAt(root.Line, "", "expected names with values; write each on a line of its own, as NAME: value")
	}
	all, fault := entries(root, "")
	for _, e := range all {
		switch {
		case !varName.MatchString(e.key):
			return faultAt(e.line, "", "%.80q cannot name a variable; use letters, digits, _ and -, starting with a letter or _", e.key)
		case isNull(e.value):
			return faultAt(e.line, e.key, `has no value; write "" for empty text`)
		case reference.MatchString(e.value.Value):
			return faultAt(e.line, e.key, "a variable cannot be made from another; write its value out")
		}
		if fault := checkTag(e.value, e.key); fault != nil {
			return fault
		}
		v.values[e.key] = e.value
	}
	return fault
}

// HasReference reports whether text has anything that ParseFilled would fill in or unescape.
func HasReference(text []byte) bool { return referenceStart.Match(text) }

// Escape returns the text that ParseFilled reads as the given one.
func Escape(text []byte) []byte { return referenceStart.ReplaceAll(text, []byte("$$$0")) }

// ParseFilled is Parse that first fills in each ${vars.NAME} in a value. A value that is nothing else takes the variable's
// type. The values at the verbatim paths, which have keys and no indexes, are left as they are.
func ParseFilled[T any](name string, data []byte, vars Vars, into *T, verbatim ...string) (*File, error) {
	f := &filler{Vars: vars, verbatim: verbatim, budget: MaxBytes}
	file, err := parsePrepared(name, data, into, func(text []byte, root *yaml.Node) (*yaml.Node, *Error) {
		if !HasReference(text) {
			return root, nil
		}
		return f.fill(root, "")
	})
	if err == nil {
		file.Filled = f.budget < MaxBytes
	}
	return file, err
}

type filler struct {
	Vars
	verbatim []string
	// budget is how much more the variables may add.
	budget int
}

// fill returns a copy, since an anchor may serve a verbatim value and another.
func (f *filler) fill(node *yaml.Node, path string) (_ *yaml.Node, fault *Error) {
	node = resolve(node)
	switch {
	case slices.Contains(f.verbatim, strings.ToLower(path)), strings.HasPrefix(path, "x-"):
		return node, nil
	case node.Kind == yaml.ScalarNode:
		return f.fillScalar(node, path)
	}
	filled := *node
	filled.Content = slices.Clone(node.Content)
	for i := 0; i < len(node.Content) && fault == nil; i++ {
		childPath := path
		if node.Kind == yaml.MappingNode {
			if key := resolve(node.Content[i]); key.ShortTag() != mergeTag {
				childPath = join(path, key.Value)
			}
			i++
		}
		filled.Content[i], fault = f.fill(node.Content[i], childPath)
	}
	return &filled, fault
}

func (f *filler) fillScalar(node *yaml.Node, path string) (filled *yaml.Node, fault *Error) {
	var whole *yaml.Node
	text := reference.ReplaceAllStringFunc(node.Value, func(found string) string {
		if strings.HasPrefix(found, "$$") {
			return found[1:]
		}
		written, rest, _ := strings.Cut(found, "}")
		value, problem := f.lookUp(written, found)
		switch {
		case problem != "":
		case found == node.Value && rest == "":
			whole = value
		case value.Kind != yaml.ScalarNode:
			problem = fmt.Sprintf("%s} is a list or has keys, so it must be the whole value", written)
		default:
			f.budget -= 1 + len(value.Value)
			if f.budget >= 0 {
				return value.Value + rest
			}
		}
		if problem != "" && fault == nil {
			fault = faultAt(node.Line, path, "%s", problem)
		}
		return ""
	})
	switch {
	case whole != nil:
		filled = f.copyAt(whole, node.Line)
	case text == node.Value:
		return node, fault
	default:
		filled = &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Style: yaml.DoubleQuotedStyle, Value: text, Line: node.Line}
	}
	if f.budget < 0 {
		return nil, faultAt(node.Line, path, "variables add more than %d MiB to the file; use fewer, or smaller ones", MaxBytes>>20)
	}
	return filled, cmp.Or(fault, checkTag(node, path))
}

// lookUp takes a reference without its closing brace, and with it.
func (v Vars) lookUp(written, found string) (_ *yaml.Node, problem string) {
	name, exact := strings.CutPrefix(written, "${vars.")
	switch {
	case !exact || written == found || !varName.MatchString(name):
		return nil, fmt.Sprintf("%.80q is not a variable; write ${vars.NAME}, or start with $$ to keep it as text", found)
	case v.values[name] != nil:
		return v.values[name], ""
	case v.values == nil:
		return nil, fmt.Sprintf("${vars.%.80s} needs a value; give a file of them with --vars", name)
	}
	remedy := "add it there"
	if nearest := Nearest(name, slices.Sorted(maps.Keys(v.values))); nearest != "" {
		remedy = fmt.Sprintf("did you mean %q?", nearest)
	}
	return nil, fmt.Sprintf("there is no variable %.80q in %s; %s", name, v.file, remedy)
}

// copyAt gives a variable's value the line of its use, where any fault in it is then reported.
func (f *filler) copyAt(value *yaml.Node, line int) *yaml.Node {
	copied := *resolve(value)
	f.budget -= 1 + len(copied.Value)
	copied.Line, copied.Content = line, slices.Clone(copied.Content)
	for i := 0; i < len(copied.Content) && f.budget >= 0; i++ {
		copied.Content[i] = f.copyAt(copied.Content[i], line)
	}
	return &copied
}
