// Package events is Belfry's vocabulary: the facts in the journal, the
// definitions they carry, and the messages between engines and hosts.
package events

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/goccy/go-json"
)

// Event is a pointer to one of the structs in Catalogue. It has no time of its
// own: everything in a commit was decided at that commit's time.
type Event interface{ Concerns() *About }

// About says what an event concerns. An event with no project concerns the fleet.
type About struct {
	Project  ProjectName  `json:"project,omitempty"`
	Schedule ScheduleName `json:"schedule,omitempty"`
	Run      RunID        `json:"run_id,omitempty"`
	Host     HostID       `json:"host,omitempty"`
	// By is empty when the engine acted by itself.
	By Actor `json:"by,omitempty"`
}

// Concerns makes each struct that embeds About an Event.
func (a *About) Concerns() *About { return a }

// Type names a kind of event, such as "run.created".
type Type string

// Kind is one row of the Catalogue.
type Kind struct {
	Type    Type
	Meaning string
	New     func() Event
}

func kind[E any, P interface {
	*E
	Event
}](name Type, meaning string) Kind {
	return Kind{name, meaning, func() Event { return P(new(E)) }}
}

var kindByName, typeByStruct = func() (map[Type]Kind, map[reflect.Type]Type) {
	byName, byStruct := map[Type]Kind{}, map[reflect.Type]Type{}
	for _, k := range Catalogue {
		byName[k.Type], byStruct[reflect.TypeOf(k.New())] = k, k.Type
	}
	return byName, byStruct
}()

// TypeOf returns the name under which e is stored and published.
func TypeOf(e Event) Type { return typeByStruct[reflect.TypeOf(e)] }

const linePrefix = `{"type":"`

// AppendLine appends e as one JSON object, type first, with no line break.
func AppendLine(dst []byte, e Event) ([]byte, error) {
	typed := append(append(append(dst, linePrefix...), TypeOf(e)...), '"')
	line, err := Append(typed, e)
	if err != nil {
		return dst, fmt.Errorf("encode %s: %w", TypeOf(e), err)
	}
	if len(line) == len(typed)+len("{}") {
		return append(line[:len(typed)], '}'), nil
	}
	line[len(typed)] = ','
	return line, nil
}

// LineType reads the type of an encoded event without decoding the rest.
func LineType(line []byte) (Type, error) {
	k, err := lineKind(line)
	return k.Type, err
}

func lineKind(line []byte) (Kind, error) {
	rest, typed := bytes.CutPrefix(line, []byte(linePrefix))
	name, _, closed := bytes.Cut(rest, []byte(`"`))
	if !typed || !closed {
		return Kind{}, fmt.Errorf("event %.40q does not start with its type", line)
	}
	k, known := kindByName[Type(name)]
	if !known {
		return Kind{}, fmt.Errorf("event type %.40q is unknown to this version of Belfry: upgrade it", name)
	}
	return k, nil
}

// Decode reads what AppendLine wrote.
func Decode(line []byte) (Event, error) {
	k, err := lineKind(line)
	if err != nil {
		return nil, err
	}
	e := k.New()
	if err := json.Unmarshal(line, e); err != nil {
		return nil, fmt.Errorf("decode %s: %w", k.Type, err)
	}
	return e, nil
}

// Marshal encodes what Belfry stores or sends to itself. It leaves <, > and &
// alone, so that scripts stay readable and keep their size.
func Marshal[T any](v T) ([]byte, error) { return Append(nil, v) }

// Append is Marshal onto the end of dst.
func Append[T any](dst []byte, v T) ([]byte, error) {
	text := bytes.NewBuffer(dst)
	if err := json.NewEncoder(text).EncodeWithOption(v, json.DisableHTMLEscape()); err != nil {
		return dst, err
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), nil
}

// Unmarshal reads what Marshal wrote. It ignores unknown fields, so it is not for users' input.
func Unmarshal[T any](data []byte, into *T) error {
	const mostPooledBytes = 1 << 20
	if len(data) <= mostPooledBytes {
		return json.Unmarshal(data, into)
	}
	// json.Unmarshal would keep a copy of the data in a pool. A decoder has a buffer of its own.
	return json.NewDecoder(bytes.NewReader(data)).Decode(into)
}
