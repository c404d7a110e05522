package crontab

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belfry/belfry/events"
)

// variable is a value for a job's shell. With a secretKey, the script reads it from the host's variable of that name.
type variable struct{ name, value, secretKey string }

// preamble takes the user and a pattern for the variables to keep. A host runs all of a project's scripts as one
// user, which must be the job's own or root. As anyone else the job fails, rather than run with the wrong rights.
// The crontab's variables are set only after the change of user, since one such as LD_PRELOAD would act on root.
const preamble = `#!/bin/sh
# Imported from a crontab: runs the job with the user, environment and directory that cron gave it.
set --
if [ "$(id -un)" != %[1]s ]; then
	if [ "$(id -u)" != 0 ]; then
		echo "this job runs as %[1]s, not $(id -un): set the user for this project's scripts in the host's file" >&2
		exit 1
	fi
	set -- "$(command -v setpriv || echo setpriv)" --reuid %[1]s --regid "$(id -g %[1]s)" --init-groups
fi
# The host may pass variables that are meant for other jobs.
names=$(awk 'BEGIN { for (name in ENVIRON) if (name ~ /^[A-Za-z_][A-Za-z0-9_]*$/) print name }') || exit
for name in $names; do
	case $name in %[2]s) ;; *) unset "$name" ;; esac
done
`

const environment = `umask 022
HOME=~%[1]s
export HOME LOGNAME=%[1]s USER=%[1]s SHELL=/bin/sh PATH=%[2]s
`

// script also returns the secrets that it reads from the host.
func (im *importer) script(user string, name events.ScheduleName, command, input string) (string, map[string]string) {
	secrets := map[string]string{}
	word := func(v variable) string {
		if v.secretKey == "" {
			return shellWord(v.value)
		}
		secrets[v.secretKey] = v.value
		return `"${` + v.secretKey + `?is in no env file that this host gives the job}"`
	}
	var job strings.Builder
	fmt.Fprintf(&job, environment, user, shellWord(im.defaultPath()))
	for _, v := range im.variables {
		fmt.Fprintf(&job, "export %s=%s\n", v.name, word(v))
	}
	if im.Dialect == Debian {
		job.WriteString("cd \"$HOME\"\n") // Debian's cron goes on if the home is missing.
	} else {
		job.WriteString("cd \"$HOME\" || exit\n")
	}
	arguments, run := word(im.partOf(name, "command", command)), `exec "$SHELL" -c "$1" </dev/null`
	if input != "" {
		arguments, run = arguments+" "+word(im.partOf(name, "input", input)), `printf %s "$2" | exec "$SHELL" -c "$1"`
	}
	job.WriteString("set -- " + arguments + "\n")
	keys := slices.Sorted(maps.Keys(secrets))
	if len(keys) > 0 {
		job.WriteString("unset " + strings.Join(keys, " ") + "\n")
	}
	job.WriteString(run + "\n")
	end := "JOB"
	for strings.Contains(job.String(), "\n"+end) {
		end += "_" + string(events.DigestOf([]byte(job.String()))[:8])
	}
	kept := strings.Join(append(keys, "BELFRY_*"), "|")
	return fmt.Sprintf(preamble, user, kept) + `exec "$@" /bin/sh -s <<'` + end + "'\n" + job.String() + end + "\n", secrets
}

// partOf makes all of a job's command or input a secret if it seems to hold one.
func (im *importer) partOf(job events.ScheduleName, part, text string) variable {
	v := variable{name: strings.ToUpper(strings.ReplaceAll(string(job), "-", "_") + "_" + part), value: text}
	if secretText(text) {
		v.secretKey = im.secretKey(v.name, text)
		im.note("the %s seems to hold a secret, so all of it is in an env file and not in the project", part)
	}
	return v
}

// shellWord quotes any bytes. A script is UTF-8, so it has printf make those that are not.
func shellWord(text string) string {
	var word strings.Builder
	start := 0
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			fmt.Fprintf(&word, `%s"$(printf '\%o')"`, events.ShellWord(text[start:i]), text[i])
			start = i + 1
		}
	}
	return word.String() + events.ShellWord(text[start:])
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
