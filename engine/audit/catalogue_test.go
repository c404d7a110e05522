package audit

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// ofTheFleet reports whether events of the type have no project. A token's has one only if the token does.
func ofTheFleet(t events.Type) bool {
	family, _, _ := strings.Cut(string(t), ".")
	return strings.Contains(" leader epoch firing host sandbox session ", " "+family+" ") || t == "dispatch.recalled" || t == "token.used"
}

func fieldsOf(event events.Event) string {
	var fields []string
	for _, field := range reflect.VisibleFields(reflect.TypeOf(event).Elem()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if _, common := reflect.TypeFor[events.About]().FieldByName(field.Name); name == "" || common {
			continue
		}
		name = "`" + name + "`"
		if options != "" {
			name = "*" + name + "*"
		}
		fields = append(fields, name)
	}
	return strings.Join(fields, ", ")
}

func TestTheDocsListEveryEventWithItsSubjectAndFields(t *testing.T) {
	const path, lead = "../../docs/events.md", "is left out when it is empty.\n\n"
	prose, _, _ := strings.Cut(string(must(os.ReadFile(path))), lead)
	table := "| Type | Subject | Meaning | Fields |\n|---|---|---|---|\n"
	for _, kind := range events.Catalogue {
		project := events.ProjectName("<project>")
		if ofTheFleet(kind.Type) {
			project = ""
		}
		subject := "`" + events.FeedSubject(project, kind.Type) + "`"
		if strings.HasPrefix(string(kind.Type), "token.") && project != "" && kind.Type != "token.expiring" {
			subject += ", or `_` for a server's or a host's token"
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", kind.Type, subject, kind.Meaning, fieldsOf(kind.New()))
	}
	golden(t, path, prose+lead+table)
}

// checkSubjects holds the subjects in the docs to the events that the engine really records.
func checkSubjects(w *world) {
	for _, entry := range paged(w, w.Auditor, everything, wire.EventFilter{}, wire.MaxPage) {
		t, project := events.TypeOf(entry.Event), entry.Event.Concerns().Project
		if ofTheFleet(t) != (project == "") && !strings.HasPrefix(string(t), "token.") {
			w.t.Errorf("%s goes to %s, which is not what docs/events.md says", t, events.FeedSubject(project, t))
		}
	}
}
