package events

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"time"
)

// Entry is an event and its place in the journal.
type Entry struct {
	Commit uint64
	// Index is the event's place in its commit, from zero.
	Index int
	At    time.Time
	Event Event
}

// Compare puts earlier entries first.
func (e Entry) Compare(other Entry) int {
	return cmp.Or(cmp.Compare(e.Commit, other.Commit), cmp.Compare(e.Index, other.Index))
}

// MarshalJSON writes the event as the public feed does, with its commit and that commit's time.
func (e Entry) MarshalJSON() ([]byte, error) {
	line, err := AppendLine(nil, e.Event)
	if err != nil {
		return nil, err
	}
	line = strconv.AppendUint(append(line[:len(line)-1], `,"commit":`...), e.Commit, 10)
	return append(e.At.UTC().AppendFormat(append(line, `,"committed_at":"`...), time.RFC3339Nano), `"}`...), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var head struct {
		Type   Type      `json:"type"`
		Commit uint64    `json:"commit"`
		At     time.Time `json:"committed_at"`
	}
	if err := Unmarshal(data, &head); err != nil {
		return err
	}
	// Decode looks for the type at the very start, where indented text does not have it.
	_, fields, _ := bytes.Cut(data, []byte("{"))
	event, err := Decode(append(fmt.Appendf(nil, `{"type":%q,`, head.Type), fields...))
	*e = Entry{Commit: head.Commit, At: head.At, Event: event}
	return err
}
