package userfile

import (
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// appendJSON writes a value that has no Go type to guide it, such as a schedule's inputs.
// Keys keep their order and numbers their digits.
func appendJSON(out []byte, node *yaml.Node, path string) (_ []byte, fault *Error) {
	node = resolve(node)
	switch node.Kind {
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range node.Content {
			out, fault = appendJSON(appendComma(out, i), item, index(path, i))
			if fault != nil {
				return nil, fault
			}
		}
		return append(out, ']'), nil
	case yaml.MappingNode:
		all, fault := entries(node, path)
		if fault != nil {
			return nil, fault
		}
		out = append(out, '{')
		for i, e := range all {
			out = append(appendString(appendComma(out, i), e.key), ':')
			out, fault = appendJSON(out, e.value, join(path, e.key))
			if fault != nil {
				return nil, fault
			}
		}
		return append(out, '}'), nil
	}
	return appendScalar(out, node, path)
}

func appendScalar(out []byte, node *yaml.Node, path string) ([]byte, *Error) {
	if node.Style == 0 && isJSONNumber(node.Value) {
		return append(out, node.Value...), nil
	}
	switch node.ShortTag() {
	case nullTag:
		return append(out, "null"...), nil
	case boolTag, intTag, floatTag:
		if digits := strings.TrimLeft(node.Value, "+-"); len(digits) > 1 && digits[0] == '0' && isDigit(digits[1]) {
			return nil, faultAt(node.Line, path, "%s could be text, a decimal or an octal number; put it in quotes or drop the leading zero", node.Value)
		}
		var value any
		if node.Decode(&value) == nil {
			if text, err := json.Marshal(value); err == nil {
				return append(out, text...), nil
			}
		}
		return nil, faultAt(node.Line, path, "JSON cannot hold %.60q as a number; put it in quotes", node.Value)
	}
	return appendString(out, node.Value), checkTag(node, path)
}

func appendComma(out []byte, i int) []byte {
	if i > 0 {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // Bytes that are not UTF-8 are replaced.
	return out
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isJSONNumber(text string) bool {
	return text != "" && (text[0] == '-' || isDigit(text[0])) && json.Valid([]byte(text))
}
