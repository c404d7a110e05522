package userfile

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Encode writes a value as YAML that Decode reads back, with the names and order of its json tags.
func Encode[T any](value T) ([]byte, error) { return Rewrite("", nil, value) }

// Rewrite gives a file's new content: JSON if its name says so, or else YAML that keeps
// the old content's comments beside the keys that remain.
func Rewrite[T any](name string, old []byte, value T) ([]byte, error) {
	var out bytes.Buffer
	asJSON := json.NewEncoder(&out)
	asJSON.SetEscapeHTML(false)
	asJSON.SetIndent("", "  ")
	if err := asJSON.Encode(value); err != nil || namedJSON(name) {
		return out.Bytes(), err
	}
	root, fault := parseJSON(out.Bytes())
	if fault != nil {
		return nil, fault
	}
	tidy(root)
	document, previous := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{root}}, &yaml.Node{}
	if text, err := Text(name, old); err == nil && len(text) > 0 && yaml.Unmarshal(text, previous) == nil {
		keepComments(previous, document)
	}
	out.Reset()
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func keepComments(from, to *yaml.Node) {
	to.HeadComment, to.FootComment = from.HeadComment, from.FootComment
	if to.Kind == yaml.ScalarNode || to.Style == yaml.FlowStyle {
		to.LineComment = from.LineComment
	} else if from.Kind == to.Kind && to.Kind == yaml.MappingNode {
		places := map[string]int{}
		for i := 0; i < len(from.Content); i += 2 {
			places[from.Content[i].Value] = i
		}
		for i := 0; i < len(to.Content); i += 2 {
			if j, kept := places[to.Content[i].Value]; kept {
				keepComments(from.Content[j], to.Content[i])
				keepComments(from.Content[j+1], to.Content[i+1])
				if to.Content[i+1].Style == yaml.FlowStyle && to.Content[i].LineComment != "" {
					// After the key it would comment out the list.
					to.Content[i+1].LineComment, to.Content[i].LineComment = to.Content[i].LineComment, ""
				}
			}
		}
	} else if from.Kind == to.Kind {
		items := map[string]*yaml.Node{}
		for i, item := range from.Content {
			items[identity(item, i)] = item
		}
		for i, item := range to.Content {
			if old := items[identity(item, i)]; old != nil {
				keepComments(old, item)
			}
		}
	}
}

// identity finds an item of a list again: by its id, so that a step's comments move with it, or else by its place.
func identity(item *yaml.Node, place int) string {
	for i := 0; item.Kind == yaml.MappingNode && i < len(item.Content); i += 2 {
		if item.Content[i].Value == "id" {
			return "id " + item.Content[i+1].Value
		}
	}
	return strconv.Itoa(place)
}

// tidy drops needless quotes, writes scripts line by line, and puts short lists on one line.
func tidy(node *yaml.Node) {
	const shortList = 60
	if node.Tag == stringTag && !needsQuotes(node.Value) {
		node.Style = 0
	} else if node.Tag == stringTag && fitsBlock(node.Value) {
		node.Style = yaml.LiteralStyle
	}
	width := 0
	for _, child := range node.Content {
		tidy(child)
		width += len(child.Value) + len(", ")
		if child.Kind != yaml.ScalarNode || child.Style == yaml.LiteralStyle {
			width += shortList
		}
	}
	if node.Kind == yaml.SequenceNode && width <= shortList || node.Kind == yaml.MappingNode && width == 0 {
		node.Style = yaml.FlowStyle
	}
}

// fitsBlock is true of several lines that a | block keeps exactly. The encoder mangles one that starts with white space.
func fitsBlock(text string) bool {
	return strings.Contains(text, "\n") && !unicode.IsSpace(rune(text[0])) && !strings.HasSuffix(text, "\n\n") &&
		!strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) })
}

// needsQuotes adds to the encoder's own rules: what older YAML readers take for a switch or a
// number, and crons, so that editing one to start with a star does not break the file.
func needsQuotes(text string) bool {
	return text == "" || text == "<<" || isDigit(text[0]) || text[0] == '-' || strings.ContainsAny(text, "*@") ||
		strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) ||
		slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(text))
}
