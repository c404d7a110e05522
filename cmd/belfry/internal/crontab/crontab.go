// Package crontab turns a crontab into schedules and scripts that behave as its jobs did under cron.
package crontab

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/userfile"
)

// maxWaitSecs keeps the ticks that a machine missed from all starting when it returns; cron skips them.
const maxWaitSecs = 60

const maxSettings = 10000

// Options say what a crontab leaves unsaid. LocalMachine fills in what it can of them.
type Options struct {
	Host events.HostID
	// Prefix starts every schedule's name. It defaults to the host and, in cron.d, the file's name.
	Prefix string
	// System says that lines have a user column, and User whose crontab it is.
	// With neither, the file's path or content decides.
	System   bool
	User     string
	Disabled bool
	// Secrets are those that the host already has, whose names are taken.
	Secrets map[string]string
	Machine
}

// Job is one imported line.
type Job struct {
	Line     int
	User     string
	Schedule events.ScheduleDraft
	Script   string // the source of the schedule's target
	// Secrets are the variables that the script needs from the host.
	Secrets map[string]string
}

// Note is about a line that did not carry over, or did with a difference.
type Note struct {
	Line    int    `json:"line"`
	Skipped bool   `json:"skipped"`
	Message string `json:"message"`
}

// Result is an imported crontab.
type Result struct {
	Jobs  []Job
	Notes []Note
}

type importer struct {
	Options
	Result
	line int
	// Each job gets a copy of the variables, so without limits a small file could make a huge project.
	settings, scriptBytes int
	// What the lines so far have set.
	variables []variable
	zone      string
	comment   string
	names     map[string]bool
	repeats   map[string]int // how often each name has been numbered
}

// Import reads the crontab that was saved at path. A fault in one line is a Note, not an error.
func Import(path string, data []byte, options Options) (Result, error) {
	text, err := userfile.Bytes(path, data)
	if err != nil {
		return Result{}, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	options, err = options.complete(path, lines)
	if err != nil {
		return Result{}, err
	}
	im := &importer{Options: options, zone: options.Zone, names: map[string]bool{}, repeats: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(options.Environment)) {
		im.export(name, options.Environment[name])
	}
	for i, line := range lines {
		im.line = i + 1
		im.read(strings.TrimLeft(line, blanks))
		if im.settings > maxSettings || im.scriptBytes > events.MaxPushBytes {
			return Result{}, &userfile.Error{File: path, Line: im.line, Message: fmt.Sprintf(
				"a crontab may set variables %d times, and its jobs may come to %d MiB with them; split the file", maxSettings, events.MaxPushBytes>>20)}
		}
	}
	return im.Result, nil
}

func (o Options) complete(path string, lines []string) (Options, error) {
	if err := o.Host.Check(); err != nil {
		return o, events.Within("--host", err)
	}
	if o.Zone == "" {
		return o, events.Problemf(events.Invalid, "--timezone", "this machine's zone has no name").Try("give the zone that cron ran in, such as Europe/London")
	}
	if _, err := trigger.Zone(o.Zone); err != nil {
		return o, err
	}
	if o.Dialect != Debian && o.Dialect != Cronie {
		return o, events.Problemf(events.Invalid, "--cron", "%q is not a known cron", o.Dialect).Try("use %s or %s", Debian, Cronie)
	}
	if o.Prefix == "" {
		o.Prefix = string(o.Host)
		if filepath.Base(filepath.Dir(path)) == "cron.d" {
			o.Prefix += "-" + filepath.Base(path)
		}
	}
	o.Secrets = maps.Collect(maps.All(o.Secrets))
	if o.System || o.User != "" {
		return o, nil
	}
	return o.withFormat(path, lines)
}

func (im *importer) note(format string, args ...any) {
	im.Notes = append(im.Notes, Note{Line: im.line, Message: fmt.Sprintf(format, args...)})
}

func (im *importer) skip(reason error) {
	im.Notes = append(im.Notes, Note{Line: im.line, Skipped: true, Message: reason.Error()})
}

func (im *importer) read(line string) {
	comment := im.comment
	im.comment = ""
	if strings.TrimSpace(line) == "" {
		return
	}
	if line[0] == '#' {
		im.comment = describe(line)
	} else if name, value, ok := parseVariable(line); ok {
		im.set(name, value)
	} else if err := im.addJob(line, comment); err != nil {
		im.skip(err)
	}
}

// describe makes a description of the comment above a job, unless it is a line that was
// commented out, the heading of the columns, or might hold a secret.
func describe(line string) string {
	if !utf8.ValidString(line) {
		line, _ = charmap.Windows1252.NewDecoder().String(line) // It has a character for every byte.
	}
	text := strings.Trim(line, "#"+blanks)
	_, _, isVariable := parseVariable(text)
	if text == "" || isVariable || strings.ContainsAny(text[:1], "*@|0123456789") || strings.Contains(text, " dom ") ||
		len(text) > events.MaxTextBytes || secretName(text) || secretText(text) {
		return ""
	}
	return text
}

func (im *importer) set(name, value string) {
	im.settings++
	switch name {
	case "LOGNAME":
		im.note("cron ignores a LOGNAME setting, and so does the import")
		return
	case "MAILTO":
		if value != "" {
			im.note("Belfry mails no output: read it with belfry logs, and set alerts in settings.yaml to hear of failures")
		}
	case "TZ":
		im.note("as under cron, TZ reaches the command but does not move its times; CRON_TZ does")
	case "CRON_TZ":
		im.zone = cmp.Or(value, im.Zone)
		if im.Dialect == Debian && im.zone != im.Zone {
			im.note("the jobs below follow CRON_TZ, which Debian's cron ignores; remove the line to keep them in %s", im.Zone)
		}
	case "RANDOM_DELAY":
		if im.Dialect == Cronie {
			im.note("RANDOM_DELAY is dropped: cronie draws one delay for all jobs, and a jitter_secs on each would change their order")
		} else {
			im.note("Debian's cron ignores RANDOM_DELAY, and so does the import")
		}
	}
	im.export(name, value)
}

func (im *importer) export(name, value string) {
	if !isShellName(name) {
		im.skip(fmt.Errorf("a shell cannot set a variable called %q; rename it with letters, digits and _", name))
		return
	}
	v := variable{name: name, value: value}
	if secretVariable(name, value) {
		v.secretKey = im.secretKey(name, value)
		im.note("%s looks like a secret, so its value is in an env file and not in the project", name)
	}
	im.variables = append(slices.DeleteFunc(im.variables, func(old variable) bool { return old.name == name }), v)
}

func (im *importer) addJob(line, comment string) error {
	e, err := parseEntry(line, im.System)
	if err != nil {
		return err
	}
	e.user = cmp.Or(e.user, im.User)
	if !isUserName(e.user) {
		return fmt.Errorf("%.40q is not a user's name; a system crontab has one between the times and the command", e.user)
	}
	cron, err := im.translate(e)
	if err != nil {
		return err
	}
	command, input := splitInput(e.command, im.Dialect)
	name := im.nameFor(command)
	overlap := events.OverlapParallel
	if strings.Contains(e.options, "s") {
		overlap = events.OverlapSkip
	}
	draft := events.ScheduleDraft{
		Name: name,
		// Cron runs a job with a star in its minute or hour by the clock, so also in an hour that repeats.
		Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: cron, Timezone: im.zone, RepeatHour: e.followsClock()},
		Target:  events.Target{Kind: events.TargetScript, Name: "cron/" + string(name)},
		Inputs:  events.EmptyObject, Enabled: new(!im.Disabled), OnOverlap: &overlap, CatchUp: new(false),
		Options: events.Options{
			Description: comment,
			Execution:   events.Execution{RunOn: events.RunOnHost(im.Host), RunOnFallback: events.FallbackNone, MaxWaitSecs: maxWaitSecs},
		},
	}
	spec, err := draft.Spec(im.Zone, time.Time{})
	if err != nil {
		return err
	}
	script, secrets := im.script(e.user, name, command, input)
	im.scriptBytes += len(script)
	if err := events.CheckScript(script); err != nil {
		return err
	}
	for key, value := range secrets {
		if !utf8.ValidString(value) {
			return fmt.Errorf("the secret %s is not UTF-8, which an env file must be; convert the crontab with iconv", key)
		}
	}
	im.noteDifferences(e, input)
	im.names[string(name)] = true
	im.Jobs = append(im.Jobs, Job{im.line, e.user, spec.Draft(), script, secrets})
	return nil
}

func (im *importer) noteDifferences(e entry, input string) {
	if strings.Trim(e.options, "s") != "" {
		im.note("cron's options for logging and mail (-, -n, -q) are dropped; every run is recorded")
	}
	if input != "" {
		im.note(`as under cron, the command ends at the first bare %% and the rest is its standard input; write \%% for a percent sign`)
	}
	if strings.Contains(e.command, `\\`) {
		im.note(`Debian's cron reads \\ as one backslash and cronie as two; this follows %s, and --cron changes that`, im.Dialect)
	}
}
