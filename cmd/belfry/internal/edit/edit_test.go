package edit

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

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
	checkCovers[hostSchedule](t, HostSchedule())
}

func TestACommandsArgumentsSurviveTheShell(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"'", `"`, `\`, " ", "\n", "\r\n", "$x", "`", "*", "~", "#", ";", "a=b", "é", "-n", "{a,b}", "!"})
	argument := rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(argument, 1, 4).Draw(t, "args")
		script := events.PlainScript(commandScript(append([]string{"printf", `%s\000`}, args...)))
		if got, err := exec.Command("sh", "-c", script).Output(); err != nil || string(got) != strings.Join(args, "\x00")+"\x00" {
			t.Fatalf("%s printed %q, %v", script, got, err)
		}
	})
}
