package api_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/belfry/belfry/"

// importGraph lists what each package imports on any platform, tests aside. The module's own packages have no prefix.
func importGraph(t *testing.T) map[string][]string {
	graph, root := map[string][]string{}, os.DirFS("../..")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		for _, imported := range must(parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)).Imports {
			graph[path.Dir(name)] = append(graph[path.Dir(name)], strings.TrimPrefix(strings.Trim(imported.Path.Value, `"`), module))
		}
		return nil
	})
	if err != nil || len(graph["engine/api/client"]) == 0 {
		t.Fatalf("found %d packages: %v", len(graph), err)
	}
	return graph
}

func TestImportsRunOneWay(t *testing.T) {
	mayImport := map[string][]string{
		"cmd":         {"engine", "hostd", "projections", "events", "internal"},
		"docs":        {"engine", "events"},
		"engine":      {"projections", "events", "internal"},
		"projections": {"events", "internal"},
		"hostd":       {"events", "internal"},
		"events":      {"internal"},
		"internal":    {},
	}
	top := func(name string) string { return strings.Split(name, "/")[0] }
	graph := importGraph(t)
	for name, imports := range graph {
		allowed, known := mayImport[top(name)]
		if !known {
			t.Errorf("%s is in no layer", name)
		}
		for _, imported := range imports {
			if _, own := mayImport[top(imported)]; own && top(imported) != top(name) && !slices.Contains(allowed, top(imported)) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestClientAndDecisionsStayApartFromTheServer(t *testing.T) {
	graph := importGraph(t)
	storage := []string{"github.com/nats-io/", "github.com/cockroachdb/", "events/journal", "engine/node"}
	for start, banned := range map[string][]string{
		"engine/api/client": append([]string{"projections", "engine/audit", "engine/decide"}, storage...),
		"engine/decide":     append([]string{"net/http"}, storage...),
	} {
		routes := map[string]string{start: start}
		for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
			for _, imported := range graph[queue[0]] {
				if routes[imported] != "" {
					continue
				}
				routes[imported] = routes[queue[0]] + " → " + imported
				if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(imported, prefix) }) {
					t.Errorf("banned import: %s", routes[imported])
				}
				queue = append(queue, imported)
			}
		}
	}
}
