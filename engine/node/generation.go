package node

import (
	_ "embed"
	"reflect"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
)

// Generation rises with each release that writes something which the one before cannot read.
// In a mixed cluster the oldest generation leads, so every node can read all that is written.
const Generation = 4

// generation2 has a line for each command: its name, then every field that generation 2 reads in it.
//
//go:embed generation2.txt
var generation2 string

// checkForGeneration2 refuses a command with a field that a leader of that generation would silently drop. Later ones refuse it themselves.
func checkForGeneration2(name string, command any) error {
	for line := range strings.Lines(generation2) {
		if known := strings.Fields(line); known[0] == name {
			if field := unknownField(reflect.ValueOf(command), known[1:]); field != "" {
				return events.Problemf(events.Conflict, "", "the leader runs an older release, which has no %s in %s", field, name).Try("finish upgrading the servers")
			}
		}
	}
	return nil
}

// unknownField finds a field, at any depth, that is set and is not among the known.
func unknownField(v reflect.Value, known []string) string {
	switch v.Kind() {
	case reflect.Pointer:
		return unknownField(v.Elem(), known)
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			if name := unknownField(item, known); name != "" {
				return name
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() || value.IsZero() {
				continue
			}
			if !field.Anonymous && !slices.Contains(known, field.Name) {
				return field.Name
			}
			if name := unknownField(value, known); name != "" {
				return name
			}
		}
	}
	return ""
}
