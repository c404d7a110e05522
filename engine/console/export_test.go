package console

import "strings"

// PagePatterns are the paths of a project's pages, as http.ServeMux takes them.
func PagePatterns() (patterns []string) {
	for route := range inProject {
		if path, isPage := strings.CutPrefix(route, "GET "); isPage && path != "" {
			patterns = append(patterns, path)
		}
	}
	return patterns
}
