package crontab

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry/belfry/events"
)

var (
	// setupCommands come before the command that a job is about.
	setupCommands = strings.Fields(". [ cd command export set sleep source test ulimit umask")
	// wrappers take that command as an argument.
	wrappers = strings.Fields("bash chronic env exec flock ionice nice node nohup perl php python python3 ruby run-parts sh sudo time timeout")
)

// nameFor names a job for its program, so that adding a line renames only jobs that run the same one.
func (im *importer) nameFor(command string) events.ScheduleName {
	const longest = 56 // leaves room for a number
	base := slug(im.Prefix + "-" + program(command))
	if base == "" || madeOf(base[:1], digits) {
		base = "job-" + base
	}
	base = strings.TrimRight(base[:min(len(base), longest)], "-")
	name := base
	for n := im.repeats[base] + 1; im.names[name]; n++ {
		name, im.repeats[base] = base+"-"+strconv.Itoa(n+1), n
	}
	return events.ScheduleName(name)
}

func program(command string) string {
	// An argument may be a secret, and a name is not.
	skipWrappers := !secretText(command)
	for _, part := range strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(";&|(){}", r) }) {
		for word := range strings.FieldsSeq(part) {
			name := path.Base(strings.Trim(word, `"'`))
			if slices.Contains(setupCommands, name) {
				break
			}
			if !skipWrappers && strings.Contains(word, "=") {
				return "job"
			}
			isArgument := strings.Contains(word, "=") || madeOf(word[:1], "-<>$"+digits) || strings.HasSuffix(name, "lock")
			if !skipWrappers || !isArgument && !slices.Contains(wrappers, name) {
				return trimScriptSuffix(name)
			}
		}
	}
	return "job"
}

func trimScriptSuffix(name string) string {
	if suffix := path.Ext(name); len(suffix) <= len(".bash") {
		return strings.TrimSuffix(name, suffix)
	}
	return name
}

func slug(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !strings.ContainsRune(letters+digits, r) }), "-")
}
