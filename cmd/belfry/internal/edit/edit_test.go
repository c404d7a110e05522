package edit

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
)

func jsonNames(t reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func checkCovers[Definition, T any](t *testing.T, fields []Field[T], given ...string) {
	for _, name := range jsonNames(reflect.TypeFor[Definition]()) {
		if !slices.Contains(given, name) && !slices.ContainsFunc(fields, func(f Field[T]) bool { return slices.Contains(strings.Split(f.Path, "."), name) }) {
			t.Errorf("no flag sets %s of %s", name, reflect.TypeFor[Definition]())
		}
	}
}

func TestEveryFieldHasAFlag(t *testing.T) {
	checkCovers[events.ScheduleDraft](t, Schedule(), "name")
	checkCovers[events.SandboxSpec](t, Sandbox(), "id")
	checkCovers[events.EndpointSpec](t, Endpoint(), "method", "path")
	checkCovers[events.CardSpec](t, Card(), "title")
	checkCovers[events.Settings](t, Settings())
	checkCovers[events.Autonomy](t, Settings())
	checkCovers[hostSchedule](t, HostSchedule(), "if_version")
}
