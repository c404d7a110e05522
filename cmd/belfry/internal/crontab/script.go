package crontab

import (
	"fmt"
	"strings"

	"github.com/belfry/belfry/events"
)

// variable is a name and the shell word that gives its value.
type variable struct{ name, word string }

// preamble takes the user and the default PATH. A host runs all of a project's scripts as one user,
// which must be the job's own or root. As anyone else the job fails, rather than run with the wrong rights.
const preamble = `#!/bin/sh
# Imported from a crontab: runs the last line with the user, environment and directory that cron gave it.
set --
if [ "$(id -un)" != %[1]s ]; then
	if [ "$(id -u)" != 0 ]; then
		echo "this job runs as %[1]s, not $(id -un): set the user for this project's scripts in the host's file" >&2
		exit 1
	fi
	set -- "$(command -v setpriv || echo setpriv)" --reuid %[1]s --regid "$(id -g %[1]s)" --init-groups
fi
umask 022
HOME=~%[1]s
export HOME LOGNAME=%[1]s USER=%[1]s SHELL=/bin/sh PATH=%[2]s
`

func (im *importer) script(user string, name events.ScheduleName, command, input string) string {
	var script strings.Builder
	fmt.Fprintf(&script, preamble, user, events.ShellWord(im.defaultPath()))
	for _, v := range im.variables {
		fmt.Fprintf(&script, "export %s=%s\n", v.name, v.word)
	}
	if im.Dialect == Debian {
		script.WriteString("cd \"$HOME\"\n") // Debian's cron goes on if the home is missing.
	} else {
		script.WriteString("cd \"$HOME\" || exit\n")
	}
	run := `exec "$@" "$SHELL" -c ` + im.word(name, "command", command)
	if input == "" {
		return script.String() + run + " </dev/null\n"
	}
	return script.String() + "printf %s " + im.word(name, "input", input) + " | " + run + "\n"
}

// word quotes part of a job or, if it seems to hold a secret, moves all of it to the env file.
func (im *importer) word(job events.ScheduleName, part, text string) string {
	if !secretText(text) {
		return events.ShellWord(text)
	}
	im.note("the %s seems to hold a secret, so all of it is in the env file and not in the project", part)
	return im.hide(strings.ToUpper(strings.ReplaceAll(string(job), "-", "_")+"_"+part), text)
}

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func madeOf(text, characters string) bool { return text != "" && strings.Trim(text, characters) == "" }

func isShellName(name string) bool {
	return madeOf(name, letters+digits+"_") && !madeOf(name[:1], digits)
}

func isUserName(name string) bool {
	return madeOf(name, letters+digits+"_-.@") && madeOf(name[:1], letters+digits+"_")
}
