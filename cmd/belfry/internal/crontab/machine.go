package crontab

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/userfile"
)

// Dialect names the cron that ran a crontab.
type Dialect string

const (
	Debian Dialect = "debian"
	Cronie Dialect = "cronie"
)

// Machine is what cron took from the machine it ran on.
type Machine struct {
	Zone    string
	Dialect Dialect
	// Owner is whose crontab a file is, if nothing else says.
	Owner string
	// Environment is what every session starts with, and ExtraPath the PATH among that.
	Environment map[string]string
	ExtraPath   string
}

// EnvParser reads an env file as hosts do.
type EnvParser func(name string, data []byte) (map[string]string, error)

// ReadFile takes a file that does not exist as empty.
func (parse EnvParser) ReadFile(path string) (map[string]string, error) {
	data, err := userfile.ReadFile(path)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	return parse(path, data)
}

// LocalMachine describes the machine that this program runs on.
func LocalMachine(parse EnvParser) Machine {
	m := Machine{Zone: localZone(), Dialect: Cronie, Environment: map[string]string{}}
	if _, err := os.Stat("/etc/debian_version"); err == nil {
		m.Dialect = Debian
	}
	if current, err := user.Current(); err == nil {
		m.Owner = current.Username
	}
	// pam_env gives cron's jobs these, where they exist.
	for _, path := range []string{"/etc/environment", "/etc/default/locale"} {
		variables, _ := parse.ReadFile(path)
		maps.Copy(m.Environment, variables)
	}
	m.ExtraPath = m.Environment["PATH"]
	for _, setByCron := range []string{"PATH", "HOME", "SHELL", "LOGNAME", "USER"} {
		delete(m.Environment, setByCron)
	}
	return m
}

// LocalHost is the id that this machine's name suggests.
func LocalHost() events.HostID {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	return events.HostID(name)
}

// localZone is the machine's. It ignores TZ, which belongs to the importer's shell and not to cron.
func localZone() string {
	link, _ := os.Readlink("/etc/localtime")
	_, linked, _ := strings.Cut(link, "zoneinfo/")
	named, _ := os.ReadFile("/etc/timezone")
	for _, name := range []string{linked, strings.TrimSpace(string(named))} {
		if zone, err := trigger.Zone(name); err == nil {
			return zone.String()
		}
	}
	if _, err := os.Stat("/etc/localtime"); os.IsNotExist(err) {
		return "UTC"
	}
	return ""
}

// defaultPath ends with the machine's own PATH, which some builds of cron pass on.
func (m Machine) defaultPath() string {
	dirs := []string{"/usr/bin", "/bin"}
	if m.Dialect == Cronie {
		dirs = append(dirs, "/usr/sbin", "/sbin")
	}
	for _, dir := range filepath.SplitList(m.ExtraPath) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// withFormat works out whether lines have a user column. A wrong guess would run a user's name
// as a command, so it asks when the evidence is missing or mixed.
func (o Options) withFormat(path string, lines []string) (Options, error) {
	switch dir := filepath.Dir(path); {
	case path == "/etc/crontab" || filepath.Base(dir) == "cron.d":
		o.System = true
		return o, nil
	case slices.Contains([]string{"/var/spool/cron", "/var/spool/cron/crontabs", "/var/spool/cron/tabs", "/usr/lib/cron/tabs", "/var/at/tabs"}, dir):
		o.User = filepath.Base(path)
		return o, nil
	}
	var firstJob, userLine, commandLine int
	for i, line := range lines {
		e, err := parseEntry(strings.TrimLeft(line, blanks), false)
		if err != nil {
			continue
		}
		firstJob = cmp.Or(firstJob, i+1)
		isUser, isCommand := sixthColumn(e.command)
		if isUser && !isCommand {
			userLine = cmp.Or(userLine, i+1)
		} else if isCommand && !isUser {
			commandLine = cmp.Or(commandLine, i+1)
		}
	}
	const remedy = "pass --system if a user follows the times, or else --user with the crontab's owner"
	switch {
	case userLine > 0 && commandLine > 0:
		return o, events.Problemf(events.Invalid, path, "line %d seems to name a user and line %d does not", userLine, commandLine).Try(remedy)
	case firstJob > 0 && userLine == 0 && commandLine == 0:
		return o, events.Problemf(events.Invalid, path, "the word after the times on line %d could be a user or a command", firstJob).Try(remedy)
	}
	o.System, o.User = userLine > 0, o.Owner
	return o, nil
}

// sixthColumn says what the word after the times could be. "mail" is both, and an unknown word neither.
func sixthColumn(text string) (isUser, isCommand bool) {
	word, rest := cutWord(text)
	if !isUserName(word) || rest == "" || slices.Contains(setupCommands, word) || slices.Contains(wrappers, word) {
		return false, true
	}
	next, _ := cutWord(rest)
	_, noAccount := user.Lookup(word)
	if strings.HasPrefix(next, "-") && (!isOptions(next) || noAccount != nil) {
		return false, true
	}
	// Accounts such as backup share their names with people's scripts, so one counts only if a program follows it.
	return word == "root" || noAccount == nil && isProgram(next), isProgram(word)
}

func isProgram(word string) bool {
	_, err := exec.LookPath(word)
	return err == nil || slices.Contains(setupCommands, word)
}
