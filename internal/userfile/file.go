// Package userfile reads YAML and JSON files that people write into structs, by their json tags,
// and writes such structs as YAML.
package userfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a file.
const (
	MaxBytes = 4 << 20
	MaxDepth = 64
	// maxAliasBytes bounds what aliases may add to a file once they are expanded.
	maxAliasBytes = 4 << 20
)

// Error is a fault at a place in a file. Line and Field are zero when the fault has none.
type Error struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"` // a path such as steps[1].needs
	Message string `json:"message"`
}

func (e *Error) Error() string {
	text := e.File
	if e.Line > 0 {
		text += ":" + strconv.Itoa(e.Line)
	}
	if e.Field != "" {
		text += ": " + e.Field
	}
	return text + ": " + e.Message
}

// File is a parsed file. Keep it to place the errors of a later validation.
type File struct {
	name string
	root *yaml.Node // nil in a file with no content
	// Filled says that a variable was filled in.
	Filled bool
}

// Decode reads a file's data into a struct. Fields that the file leaves out keep their values.
func Decode[T any](name string, data []byte, into *T) error {
	_, err := Parse(name, data, into)
	return err
}

// Parse is Decode that also returns the file.
func Parse[T any](name string, data []byte, into *T) (*File, error) {
	return parsePrepared(name, data, into, func(_ []byte, root *yaml.Node) (*yaml.Node, *Error) { return root, nil })
}

// parsePrepared lets prepare replace the tree before it is decoded.
func parsePrepared[T any](name string, data []byte, into *T, prepare func(text []byte, root *yaml.Node) (*yaml.Node, *Error)) (*File, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	root, fault := parseTree(name, text)
	if fault == nil && root != nil {
		root, fault = prepare(text, root)
	}
	if fault == nil && root != nil {
		fault = decode(root, reflect.ValueOf(into).Elem(), "")
	}
	if fault != nil {
		fault.File = name
		return nil, fault
	}
	return &File{name: name, root: root}, nil
}

// ReadFile is os.ReadFile that stops just past MaxBytes, where Text and Decode refuse the data.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file)
}

// ReadAll is ReadFile for a file that is already open.
func ReadAll(file io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(file, MaxBytes+1)) }

// Text gives a file as UTF-8 with no byte order mark, and with \n for each \r\n.
func Text(name string, data []byte) ([]byte, error) {
	text, err := UTF8(name, data)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

// UTF8 is Text that leaves line endings alone.
func UTF8(name string, data []byte) ([]byte, error) {
	text, err := Bytes(name, data)
	if err == nil {
		err = checkLines(name, text, utf8.Valid)
	}
	return text, err
}

// Bytes is UTF8 for a format that also allows bytes of other encodings, as a crontab does.
func Bytes(name string, data []byte) ([]byte, error) {
	if len(data) > MaxBytes {
		return nil, &Error{File: name, Message: fmt.Sprintf("the file is larger than the limit of %d MiB; make it smaller", MaxBytes>>20)}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{File: name, Message: err.Error()}
	}
	return text, checkLines(name, text, func(line []byte) bool { return bytes.IndexByte(line, 0) < 0 })
}

func checkLines(name string, text []byte, valid func([]byte) bool) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !valid(line) {
			return &Error{File: name, Line: number, Message: "this is not UTF-8 text; save the file as UTF-8"}
		}
	}
	return nil
}

// Empty reports a file that holds nothing but comments and blanks.
func (f *File) Empty() bool { return f.root == nil }

// ErrorAt places a message at a field, given as a path such as trigger.cron or steps[1].needs.
func (f *File) ErrorAt(field, message string) *Error {
	return &Error{File: f.name, Line: f.Line(field), Field: field, Message: message}
}

// Line is where a field is written or, for one that was left out, where its nearest parent is.
func (f *File) Line(field string) int {
	if f.root == nil {
		return 1
	}
	node, line := f.root, f.root.Line
	for field != "" {
		child, childLine, rest := descend(resolve(node), field)
		if child == nil {
			break
		}
		node, line, field = child, childLine, strings.TrimPrefix(rest, ".")
	}
	return line
}

// descend follows the first element of a path. The longest key wins, since keys may hold dots.
func descend(node *yaml.Node, path string) (child *yaml.Node, line int, rest string) {
	if node.Kind == yaml.SequenceNode {
		digits, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(digits); err == nil && 0 <= i && i < len(node.Content) {
			return node.Content[i], node.Content[i].Line, rest
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil, 0, ""
	}
	all, _ := entries(node, "")
	rest = path
	for _, e := range all {
		n := len(e.key)
		if n > len(path) || !strings.EqualFold(e.key, path[:n]) || n < len(path) && path[n] != '.' && path[n] != '[' {
			continue
		}
		if len(path)-n < len(rest) || len(path)-n == len(rest) && e.key == path[:n] {
			child, line, rest = e.value, e.line, path[n:]
		}
	}
	return child, line, rest
}

func faultAt(line int, field, format string, args ...any) *Error {
	return &Error{Line: line, Field: field, Message: fmt.Sprintf(format, args...)}
}
