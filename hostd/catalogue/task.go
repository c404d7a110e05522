package catalogue

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/call"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/trust"
	"github.com/belfry/belfry/internal/userfile"
)

// Task is a profile, or a project's way of running scripts, ready to start.
type Task struct {
	Name events.ProfileName // empty for scripts
	config.Profile
	// Fault is why it cannot start.
	Fault   error
	Account Account
	// Variables are all of its environment but what tells it about the run.
	Variables map[string]string
	Target    call.Target // of a call

	shared    bool   // the host's file names several projects
	targetKey string // everything that Target was made from
}

// inherited are the daemon's variables that every process gets. The rest may hold the daemon's own secrets.
var inherited = []string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"}

const fallbackPath = "/usr/local/bin:/usr/bin:/bin"

func (t *Task) resolve(named login, secrets envFile, earlier *Work) error {
	t.Variables = map[string]string{"PATH": fallbackPath}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if slices.Contains(inherited, name) || strings.HasPrefix(name, "LC_") || slices.Contains(t.PassEnv, name) {
			t.Variables[name] = value
		}
	}
	if err := t.setUser(named); err != nil {
		return events.Problemf(events.Invalid, "user", "%v", err)
	}
	maps.Copy(t.Variables, t.Env)
	maps.Copy(t.Variables, secrets.variables)
	if secrets.err != nil {
		return events.Problemf(events.Invalid, "env_file", "%v", secrets.err)
	}
	if !t.IsCall() {
		return nil
	}
	t.targetKey = fmt.Sprint(t.HTTP, t.NATS, t.Variables)
	if earlier != nil && earlier.Tasks[0].targetKey == t.targetKey && earlier.Tasks[0].Target != nil {
		t.Target = earlier.Tasks[0].Target
		return nil
	}
	if t.HTTP != nil {
		return events.Within("http", t.httpTarget())
	}
	return events.Within("nats", t.natsTarget())
}

func (t *Task) setUser(named login) error {
	self := os.Geteuid()
	switch {
	case t.User == "" && t.Variables["HOME"] == "": // A service manager may have set none.
		if own, err := LookupUser(strconv.Itoa(self)); err == nil {
			t.setHome(own.Username, own.HomeDir)
		}
	case t.User == "":
		t.Account.Home = t.Variables["HOME"]
	case named.err != nil:
		return named.err
	case int(named.credential.Uid) == self:
		t.setHome(named.name, named.home)
	case self != 0:
		return fmt.Errorf("only root can run work as %s; run the daemon as root, or remove this", t.User)
	default:
		t.setHome(named.name, named.home)
		t.Account.Credential = &named.credential
		if !slices.Contains(t.PassEnv, "TMPDIR") {
			delete(t.Variables, "TMPDIR")
		}
	}
	return nil
}

func (t *Task) setHome(name, home string) {
	t.Account.Home = home
	t.Variables["HOME"], t.Variables["USER"], t.Variables["LOGNAME"] = home, name, name
}

// Environment spells variables as a process takes them.
func Environment(variables map[string]string) []string {
	environment := make([]string, 0, len(variables))
	for name, value := range variables {
		environment = append(environment, name+"="+value)
	}
	return environment
}

func (t *Task) httpTarget() error {
	address, err := t.expand("url", t.HTTP.URL)
	headers := map[string]string{}
	for name, value := range t.HTTP.Headers {
		expanded, unset := t.expand("headers."+name, value)
		headers[name], err = expanded, cmp.Or(err, unset)
	}
	authority, unreadable := authorityIn(t.HTTP.CAFile)
	err = cmp.Or(err, unreadable)
	if err != nil {
		return err
	}
	t.Target, err = call.HTTP(cmp.Or(t.HTTP.Method, http.MethodPost), address, headers, authority)
	return err
}

func (t *Task) natsTarget() error {
	address, unset := t.expand("url", t.NATS.URL)
	authority, unreadable := authorityIn(t.NATS.CAFile)
	err := cmp.Or(unset, unreadable)
	if err == nil {
		t.Target, err = call.NATS(address, t.NATS.Subject, t.NATS.Credentials, authority)
	}
	return err
}

func authorityIn(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	authority, err := trust.Client("", caFile)
	if err != nil {
		return nil, events.Problemf(events.Invalid, "ca_file", "%v", err)
	}
	return authority, nil
}

func (t *Task) expand(field, text string) (_ string, err error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var expanded strings.Builder
	done := 0
	for _, at := range regexp.MustCompile(`\$\{\w+\}`).FindAllStringIndex(text, -1) {
		reference := text[at[0]:at[1]]
		value, set := t.Variables[strings.Trim(reference, "${}")]
		if !set {
			err = events.Problemf(events.Invalid, field, "%s is not set", reference).Try("put it in the profile's env_file")
		}
		if field == "url" && holdsPlainText(text[:at[0]], text[at[1]:]) {
			value = secret.Escape(value)
		}
		expanded.WriteString(text[done:at[0]] + value)
		done = at[1]
	}
	return expanded.String() + text[done:], err
}

// holdsPlainText reports whether the place between two parts of a URL is a query's value, a user or a password.
// Anywhere else a variable may bring structure of its own, up to the whole address.
func holdsPlainText(before, after string) bool {
	if _, query, found := strings.Cut(before, "?"); found {
		return strings.Contains(query[strings.LastIndexByte(query, '&')+1:], "=")
	}
	_, authority, found := strings.Cut(before, "://")
	next := strings.IndexAny(after, "@/?")
	inUserInfo := found && !strings.Contains(authority, "/") && next >= 0 && after[next] == '@'
	// Alone before the @, it may be both user and password.
	return inUserInfo && (authority != "" || next > 0)
}

// Stamp changes when a file does.
type Stamp struct {
	modified, size int64
	inode          uint64
	mode           os.FileMode
}

// StampOf is zero for a file that is missing.
func StampOf(path string) Stamp {
	info, err := os.Stat(path)
	if err != nil {
		return Stamp{}
	}
	return Stamp{info.ModTime().UnixNano(), info.Size(), info.Sys().(*syscall.Stat_t).Ino, info.Mode()}
}

type envFile struct {
	stamp     Stamp
	variables map[string]string
	err       error
}

// readEnvFile keeps the earlier values of a file that has broken, so that they stay masked.
func readEnvFile(path string, earlier envFile) envFile {
	read := envFile{stamp: StampOf(path)}
	var data []byte
	data, read.err = userfile.ReadFile(path)
	if read.err == nil {
		read.variables, read.err = secret.ParseEnv(path, data)
	}
	if read.err != nil {
		read.variables = earlier.variables
	}
	return read
}
