package words

import (
	"regexp"
	"strings"
	"sync"
)

var projectCommands = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("`belfry (alert|approve|card|endpoint|events|logs|reject|rerun|run|runs|schedule|script|secret|settings|why|workflow)( [^`]*)?`")
})

// InProject names the project in each command that a message quotes and that works on one, unless it is the default.
func InProject[Name ~string](message string, project Name) string {
	if project == "" || project == "default" {
		return message
	}
	return projectCommands().ReplaceAllStringFunc(message, func(command string) string {
		if strings.Contains(command, " --project ") {
			return command
		}
		return strings.TrimSuffix(command, "`") + " --project " + string(project) + "`"
	})
}
