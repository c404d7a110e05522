package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

const (
	stringTag = "!!str"
	nullTag   = "!!null"
	boolTag   = "!!bool"
	intTag    = "!!int"
	floatTag  = "!!float"
	mergeTag  = "!!merge"
)

// parseTree reads JSON with a JSON parser, because the YAML one refuses some of it, such as surrogate pairs.
func parseTree(name string, text []byte) (*yaml.Node, *Error) {
	parse := parseYAML
	if namedJSON(name) || json.Valid(text) {
		parse = parseJSON
	}
	root, fault := parse(text)
	if fault != nil || root == nil {
		return nil, fault
	}
	budget := maxAliasBytes
	return root, checkLimits(root, 1, 0, &budget)
}

func namedJSON(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }

func parseYAML(text []byte) (root *yaml.Node, _ *Error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, checkBareTags(root, text)
		} else if err != nil {
			return nil, explainYAML(err, text)
		}
		if isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, faultAt(document.Line, "", "a second YAML document starts here; give each its own file")
		}
		root = document.Content[0]
	}
}

// checkBareTags refuses a value such as `! inputs.dry`. The parser drops the ! without a trace, which would reverse a condition.
func checkBareTags(root *yaml.Node, text []byte) *Error {
	if root == nil || !bytes.Contains(text, []byte("! ")) {
		return nil
	}
	// The parser counts columns in characters, and ends lines at these.
	lines := [][]rune{nil}
	for _, r := range string(text) {
		lines[len(lines)-1] = append(lines[len(lines)-1], r)
		if strings.ContainsRune("\n\r\u0085\u2028\u2029", r) {
			lines = append(lines, nil)
		}
	}
	for nodes := []*yaml.Node{root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		node := nodes[0]
		if line := lines[min(node.Line, len(lines))-1]; node.Column < len(line) && line[node.Column-1] == '!' && line[node.Column] == ' ' {
			return faultAt(node.Line, "", "YAML drops the ! that starts this value; put the value in quotes")
		}
	}
	return nil
}

type commonMistake struct {
	line    *regexp.Regexp
	message string
}

var commonMistakes = sync.OnceValue(func() []commonMistake {
	return []commonMistake{
		{regexp.MustCompile(`^[^#"']*(:|^\s*-)\s+(\*([^\w]|$)|@)`), `YAML needs quotes around a value that starts with * or @, as in cron: "*/5 * * * *"`},
		{regexp.MustCompile(`^[^#"']*\b(if|for_each):\s+(!|["'].*["']\s+(==|!=|in)\s|[^"'#]*\?.*:\s)`), "YAML needs quotes around this expression, as in if: '!inputs.dry'"},
		{regexp.MustCompile(`[{,]\s*\w+:\s+[^\s"'{\[,][^,{}]*[?\[{].*}\s*$`), "inside { }, YAML needs quotes around a value that holds a ? or a bracket"},
		{regexp.MustCompile(`^ *\t\s*[^\s#]`), "YAML cannot be indented with tabs; use spaces"},
		{regexp.MustCompile("^```"), "remove the Markdown fence around the file"},
		{regexp.MustCompile(`^\s*\x{a0}|:\x{a0}`), "there is a no-break space here; use ordinary spaces"},
	}
})

// explainYAML prefers a known mistake to the parser's words, which seldom name the cause.
func explainYAML(err error, text []byte) *Error {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if _, scanErr := fmt.Sscanf(message, "line %d:", &line); scanErr == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	number := 0
	for source := range strings.Lines(string(text)) {
		// The parser reports where the enclosing value began, or the line after the mistake.
		number++
		if number < line-1 {
			continue
		}
		for _, mistake := range commonMistakes() {
			if mistake.line.MatchString(source) {
				return faultAt(number, "", "%s", mistake.message)
			}
		}
	}
	return faultAt(line, "", "this is not valid YAML: %s; check the indentation and quotes from here on", message)
}

func parseJSON(text []byte) (*yaml.Node, *Error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, explainJSON(text[:syntax.Offset], syntax)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	document := &yaml.Node{}
	open, line, counted := []*yaml.Node{document}, 1, int64(0)
	for len(document.Content) == 0 || len(open) > 1 {
		token, _ := decoder.Token() // The text is known to be valid.
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node, parent := tokenNode(token), open[len(open)-1]
		node.Line, parent.Content = line, append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return document.Content[0], nil
}

// explainJSON takes the text up to and including the byte at fault.
func explainJSON(text []byte, syntax *json.SyntaxError) *Error {
	before, remedy := text[:max(0, len(text)-1)], "check its quotes, commas and brackets"
	switch offending := string(text[len(before):]); {
	case offending == "/" || offending == "#":
		remedy = "JSON has no comments, so remove it or use YAML"
	case (offending == "}" || offending == "]") && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		remedy = "remove the comma after the last item"
	}
	return faultAt(1+bytes.Count(before, []byte("\n")), "", "this is not valid JSON: %v; %s", syntax, remedy)
}

func tokenNode(token json.Token) *yaml.Node {
	switch value := token.(type) {
	case json.Delim:
		if value == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Style: yaml.DoubleQuotedStyle, Value: value}
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(value)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
}

// checkLimits walks the tree as it will be once expanded, so the walks that follow need no guards.
// aliasLine is the line of the outermost alias being followed, if any.
func checkLimits(node *yaml.Node, depth, aliasLine int, budget *int) *Error {
	const nodeBytes = 16
	if depth > MaxDepth {
		return faultAt(node.Line, "", "values are nested more than %d deep, or an anchor contains itself; flatten them", MaxDepth)
	}
	if node.Kind == yaml.AliasNode && aliasLine == 0 {
		aliasLine = node.Line
	}
	node = resolve(node)
	if aliasLine > 0 {
		*budget -= nodeBytes + len(node.Value)
		if *budget < 0 {
			return faultAt(aliasLine, "", "aliases expand to more than %d MiB; use fewer", maxAliasBytes>>20)
		}
	}
	for _, child := range node.Content {
		if fault := checkLimits(child, depth+1, aliasLine, budget); fault != nil {
			return fault
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == nullTag }

type entry struct {
	key    string
	line   int
	value  *yaml.Node
	merged bool // came in through <<
}

// entries lists a mapping's own entries, then those it merges in and does not override.
func entries(node *yaml.Node, path string) ([]entry, *Error) {
	if node.Kind != yaml.MappingNode {
		return nil, mismatch(node, path, "keys with values")
	}
	all := make([]entry, 0, len(node.Content)/2)
	lines := make(map[string]int, len(node.Content)/2)
	var sources []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), resolve(node.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, faultAt(key.Line, path, "a key must be text; put quotes around a value that starts with { or [")
		case key.ShortTag() == mergeTag && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.ShortTag() == mergeTag:
			sources = append(sources, value)
		case lines[key.Value] > 0:
			return nil, repeated(key.Line, join(path, key.Value), lines[key.Value])
		default:
			lines[key.Value] = key.Line
			all = append(all, entry{key: key.Value, line: key.Line, value: value})
		}
	}
	for _, source := range sources {
		inherited, fault := entries(resolve(source), path)
		if fault != nil {
			return nil, fault
		}
		for _, e := range inherited {
			if lines[e.key] == 0 {
				lines[e.key], e.merged = e.line, true
				all = append(all, e)
			}
		}
	}
	return all, nil
}

func repeated(line int, field string, firstLine int) *Error {
	return faultAt(line, field, "is already set on line %d; keep one of the two", firstLine)
}

func mismatch(node *yaml.Node, path, want string) *Error {
	found := fmt.Sprintf("%.60q", node.Value)
	switch {
	case node.Kind == yaml.MappingNode:
		found = "keys with values"
	case node.Kind == yaml.SequenceNode:
		found = "a list"
	case isNull(node):
		found = "nothing"
	}
	return faultAt(node.Line, path, "expected %s, found %s", want, found)
}

func join(path, key string) string {
	if strings.ContainsFunc(key, func(r rune) bool { return !strconv.IsPrint(r) }) {
		key = strconv.Quote(key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

func index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }
