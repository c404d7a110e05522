// Package catalogue joins a host's file with the machine that it is on: env files, users and checkouts. It says what a
// name from the server stands for, and the server can ask for nothing else.
package catalogue

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/process"
	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/fsutil"
)

// Catalogue does not change. Work keeps the one that it started with.
type Catalogue struct {
	*config.File
	// Masker knows every env file of the host, since one job can print another's.
	Masker secret.Masker
	// Faults are in things outside the file, such as an env file that is missing. Work that needs one fails to start.
	Faults []error
	// Cautions are protections that the file seems to give and does not. Work starts all the same.
	Cautions []error

	profiles    map[events.ProfileName]*Work
	crews       map[events.ProfileName]*Work
	scripts     map[scriptKey]*Work
	envFiles    map[string]envFile
	envDirs     map[string]Stamp
	logins      map[string]login
	loginsRead  time.Time // belongs to the caller of Stale
	checkedOut  []bool    // for each of Repos
	offeredDirs []string
}

// scriptKey is a schedule's scripts; with no schedule, the rest of a project's; with no project, all others.
type scriptKey struct {
	project  events.ProjectName
	schedule events.ScheduleName
}

// loginRefresh is how soon a change to a user or its groups takes effect.
const loginRefresh = time.Minute

// Work is what one name starts.
type Work struct {
	Tasks []*Task
	// Members are the tasks as the ledger knows them.
	Members []ledger.Member
}

func workOf(tasks ...*Task) *Work {
	work := &Work{Tasks: tasks}
	for _, task := range tasks {
		work.Members = append(work.Members, ledger.Member{Profile: task.Name, Call: task.IsCall(), Board: task.Board})
	}
	return work
}

// New looks at the machine. It takes over from earlier, which may be nil, the connections that still fit.
func New(file *config.File, earlier *Catalogue) *Catalogue {
	earlier = cmp.Or(earlier, &Catalogue{})
	c := &Catalogue{
		File: file, envFiles: map[string]envFile{}, checkedOut: checkouts(file.Repos), offeredDirs: withTargets(file.Directories),
		profiles: map[events.ProfileName]*Work{}, crews: map[events.ProfileName]*Work{}, scripts: map[scriptKey]*Work{},
		envDirs: map[string]Stamp{}, logins: map[string]login{}, loginsRead: time.Now(),
	}
	for _, name := range slices.Sorted(maps.Keys(file.Profiles)) {
		c.profiles[name] = c.add("profiles."+string(name), &Task{Name: name, Profile: file.Profiles[name]}, earlier)
	}
	for _, project := range slices.Sorted(maps.Keys(file.Scripts)) {
		c.addScripts(project, earlier)
	}
	c.scripts[scriptKey{}] = c.add("scripts", &Task{}, earlier)
	if len(file.Projects) > 1 {
		c.Faults = append(c.Faults, c.Unassigned()...)
	}
	for name, crew := range file.Crews {
		var tasks []*Task
		for _, worker := range crew.Workers() {
			tasks = append(tasks, c.profiles[worker].Tasks[0])
		}
		c.crews[name] = workOf(tasks...)
	}
	var secrets []string
	for _, path := range slices.Sorted(maps.Keys(c.envFiles)) {
		values, tooShort := secret.Choose(c.envFiles[path].variables)
		secrets = append(secrets, values...)
		if c.envFiles[path].stamp.mode&0o004 != 0 {
			c.Cautions = append(c.Cautions, fmt.Errorf("%s can be read by other users of this machine; run chmod o-r %[1]s", path))
		}
		for _, name := range tooShort {
			c.Cautions = append(c.Cautions, fmt.Errorf(
				"%s: %s is not masked, as it is under %d bytes; end its name in _SECRET if it is one, or else move it under env", path, name, secret.MinLength))
		}
	}
	slices.Sort(secrets)
	c.Masker = secret.NewMasker(secrets)
	return c
}

// add resolves a task, and notes its faults under the field.
func (c *Catalogue) add(field string, task *Task, earlier *Catalogue) *Work {
	task.shared = len(c.Projects) > 1
	if _, known := c.logins[task.User]; !known && task.User != "" {
		c.logins[task.User] = lookupLogin(task.User)
	}
	task.Fault = task.resolve(c.logins[task.User], c.envFile(task.EnvFile, earlier), earlier.profiles[task.Name])
	c.noteFault(field, task.Fault)
	if task.MaxMemory > 0 && task.Container == nil {
		if _, err := process.MemoryGroup(c.CgroupDir); err != nil {
			c.Cautions = append(c.Cautions, c.Place(events.Problemf(events.Invalid, field+".max_memory", "is not enforced: %v", err)))
		}
	}
	return workOf(task)
}

func (c *Catalogue) noteFault(field string, fault error) {
	if fault != nil {
		c.Faults = append(c.Faults, c.Place(events.Within(field, fault)))
	}
}

func (c *Catalogue) envFile(path string, earlier *Catalogue) envFile {
	if _, read := c.envFiles[path]; !read && path != "" {
		c.envFiles[path] = readEnvFile(path, earlier.envFiles[path])
	}
	return c.envFiles[path]
}

// addScripts adds the project's scripts, and those of each schedule that has an env file of its own.
func (c *Catalogue) addScripts(project events.ProjectName, earlier *Catalogue) {
	field, dir := "scripts."+string(project), c.Scripts[project].EnvDir
	common := &Task{Profile: config.Profile{Process: c.Scripts[project].Process}}
	c.scripts[scriptKey{project: project}] = c.add(field, common, earlier)
	if dir == "" {
		return
	}
	fail := func(task *Task, err error) {
		if err != nil {
			fault := events.Problemf(events.Invalid, "env_dir", "%v", err)
			task.Fault = cmp.Or(task.Fault, error(fault))
			c.noteFault(field, fault)
		}
	}
	c.envDirs[dir] = StampOf(dir)
	entries, err := os.ReadDir(dir)
	fail(common, err)
	for _, entry := range entries {
		schedule, isEnv := strings.CutSuffix(entry.Name(), ".env")
		if !isEnv || schedule == "" {
			continue
		}
		task, own := *common, c.envFile(filepath.Join(dir, entry.Name()), earlier)
		task.Variables = maps.Clone(common.Variables)
		maps.Copy(task.Variables, own.variables)
		fail(&task, own.err)
		c.scripts[scriptKey{project, events.ScheduleName(schedule)}] = workOf(&task)
	}
}

// CheckedOut does not wait for a file system that hangs: a checkout there is of no use.
func CheckedOut(path string) bool {
	there, _ := fsutil.Promptly(path, func() bool { return isWorkTree(path) })
	return there
}

func checkouts(repos []config.Repo) []bool {
	checkedOut := make([]bool, len(repos))
	for i, attached := range repos {
		checkedOut[i] = CheckedOut(attached.Path)
	}
	return checkedOut
}

// Stale reports whether an env file, a user or a checkout has changed.
func (c *Catalogue) Stale() bool {
	for path, read := range c.envFiles {
		if StampOf(path) != read.stamp {
			return true
		}
	}
	for dir, stamp := range c.envDirs {
		if StampOf(dir) != stamp {
			return true
		}
	}
	if time.Since(c.loginsRead) > loginRefresh {
		c.loginsRead = time.Now()
		for name, known := range c.logins {
			if !reflect.DeepEqual(lookupLogin(name), known) {
				return true
			}
		}
	}
	return !slices.Equal(c.checkedOut, checkouts(c.Repos))
}

// Retire closes the connections that next, which may be nil, has not taken over.
func (c *Catalogue) Retire(next *Catalogue) {
	for name, work := range c.profiles {
		target := work.Tasks[0].Target
		if target != nil && (next == nil || next.profiles[name] == nil || next.profiles[name].Tasks[0].Target != target) {
			target.Retire()
		}
	}
}

// Offer is what the server is told.
func (c *Catalogue) Offer(version string) events.Offer {
	offer := c.File.Offer()
	offer.Version, offer.Platform, offer.Timezone = version, runtime.GOOS+"/"+runtime.GOARCH, localZoneName()
	for i := range offer.Repos {
		offer.Repos[i].CheckedOut = c.checkedOut[i]
	}
	offer.Directories = c.offeredDirs
	return offer
}

func localZoneName() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	} else if name == "" {
		return "UTC"
	}
	if _, inDatabase, found := strings.Cut(name, "zoneinfo/"); found {
		return inDatabase
	}
	return strings.TrimPrefix(name, ":")
}

// Find returns what a dispatch asks for and its repository, if it names one, or why this host will not run it.
func (c *Catalogue) Find(d *hostproto.Dispatch) (*Work, *config.Repo, error) {
	if len(c.Projects) > 0 && !slices.Contains(c.Projects, d.Work.Project) {
		return nil, nil, fmt.Errorf("it does not serve project %s", d.Work.Project)
	}
	var work *Work
	switch d.Kind {
	case events.WorkScript:
		if !c.AllowScripts {
			return nil, nil, fmt.Errorf("it does not allow scripts")
		}
		work = cmp.Or(c.scripts[scriptKey{d.Work.Project, d.Work.Schedule}], c.scripts[scriptKey{project: d.Work.Project}], c.scripts[scriptKey{}])
	case events.WorkProfile:
		work = c.profiles[d.Name]
	case events.WorkCrew:
		work = c.crews[d.Name]
	}
	if work == nil {
		return nil, nil, fmt.Errorf("it has no %s %s", d.Kind, d.Name)
	}
	// A server that knows the host's projects has seen to the rest.
	if err := work.Permit(d.Work.Project, false); err != nil {
		return nil, nil, err
	}
	if d.Repo == "" {
		return work, nil, nil
	}
	at := slices.IndexFunc(c.Repos, func(attached config.Repo) bool { return attached.Name == d.Repo })
	if at < 0 || c.Repos[at].Clone != config.CloneOnDemand && !CheckedOut(c.Repos[at].Path) {
		return nil, nil, fmt.Errorf("it has no checkout of %s", d.Repo)
	}
	return work, &c.Repos[at], nil
}

// Profile returns what a host schedule would start.
func (c *Catalogue) Profile(name events.ProfileName) (*Work, error) {
	if work := c.profiles[name]; work != nil {
		return work, nil
	}
	return nil, events.Problemf(events.Invalid, "profile", "host %s does not offer %.200q", c.ID, name).Try("%s", c.SuggestProfile(name))
}
