package userfile

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Encode writes a value as YAML that Decode reads back, with the names and order of its json tags.
func Encode[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	root, fault := parseJSON(text)
	if fault != nil {
		return nil, fault
	}
	tidy(root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// tidy drops needless quotes and puts short lists on one line.
func tidy(node *yaml.Node) {
	const shortList = 60
	if node.Tag == stringTag && !needsQuotes(node.Value) {
		node.Style = 0
	}
	width := 0
	for _, child := range node.Content {
		tidy(child)
		if width += len(child.Value) + len(", "); child.Kind != yaml.ScalarNode {
			width += shortList
		}
	}
	if node.Kind == yaml.SequenceNode && width <= shortList {
		node.Style = yaml.FlowStyle
	}
}

// needsQuotes adds to the encoder's own rules: what older YAML readers take for a switch or a
// number, and crons, so that editing one to start with a star does not break the file.
func needsQuotes(text string) bool {
	return text == "" || text == "<<" || isDigit(text[0]) || text[0] == '-' || strings.ContainsAny(text, "*@") ||
		strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) ||
		slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(text))
}
