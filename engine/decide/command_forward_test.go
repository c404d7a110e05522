package decide

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// DoForwarded decides a forwarded command as a leader does, for the stories of this package's tests.
func (e *Engine) DoForwarded(by events.Actor, forwarded Forwarded) ([]byte, error) {
	command, err := forwarded.Decode(e.config.DefaultZone, e.now)
	if err != nil {
		return nil, err
	}
	answer, err := Do(e, by, command)
	if err != nil {
		return nil, err
	}
	return events.Marshal(answer)
}

func TestALeaderRefusesACommandOrFieldThatItDoesNotKnow(t *testing.T) {
	for lacks, command := range map[string]Forwarded{
		"no Teleport":                 {"Teleport", []byte(`{}`)},
		"no IfEmpty in CreateProject": {"CreateProject", []byte(`{"Name":"shop","IfEmpty":true}`)},
		"no mood in CreateSchedule":   {"CreateSchedule", []byte(`{"Draft":{"mood":"calm"}}`)},
	} {
		e := New(projections.New(), Config{})
		e.Begin(time.Unix(1e9, 0))
		if _, err := e.DoForwarded("ada", command); err == nil || !strings.Contains(err.Error(), lacks) || len(e.batch.Events) > 0 {
			t.Errorf("%s: got %v, and %d events", lacks, err, len(e.batch.Events))
		}
	}
}

func TestAForwardedCommandLeavesOutUnsetFields(t *testing.T) {
	got, err := Forward(RemoveHost{ID: "ash"})
	if err != nil || got.Name != "RemoveHost" || string(got.Body) != `{"ID":"ash"}` {
		t.Errorf("got %s %s, %v", got.Name, got.Body, err)
	}
}

// A command that is missing from the table works on one server, and fails only in a cluster.
func TestEveryCommandCanBeForwarded(t *testing.T) {
	listed := map[string]bool{}
	for command := range commandNames {
		listed[command.Name()] = true
	}
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declared := range file.Decls {
			if method, ok := declared.(*ast.FuncDecl); ok && method.Recv != nil && method.Name.Name == "decide" {
				if command, ok := method.Recv.List[0].Type.(*ast.Ident); ok && command.IsExported() && !listed[command.Name] {
					t.Errorf("%s is not in forwardable", command.Name)
				}
			}
		}
	}
}
