package edit

import (
	"strings"

	"github.com/belfry/belfry/events"
)

// CommandWarning says what may surprise the author of a command, if anything.
func CommandWarning(command []string) string {
	switch {
	case len(command) == 1 && strings.ContainsAny(command[0], " |;&<>$"):
		return "no shell reads the command, so all of it is taken as a program's name; for a shell line, write: -- sh -c " + events.ShellWord(command[0])
	case len(command) > 0 && strings.Contains(command[0], "/") && command[0][0] != '/':
		return "the command does not start in this directory; give " + command[0] + " as an absolute path on the host, or store it with `belfry script save`"
	}
	return ""
}
