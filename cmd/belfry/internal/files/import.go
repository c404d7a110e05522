package files

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry/belfry/cmd/belfry/internal/crontab"
	"github.com/belfry/belfry/events"
)

// ImportOptions say where an imported crontab goes.
type ImportOptions struct {
	crontab.Options
	Dir string
	// EnvDir receives a file for each job with secrets. It defaults to a directory for the host in the user's configuration.
	EnvDir string
	// EnvFile, if set, receives the secrets of all jobs instead.
	EnvFile  string
	ParseEnv crontab.EnvParser
	// Force replaces files of the same name.
	Force bool
}

// ImportReport accounts for every line of a crontab.
type ImportReport struct {
	Source string         `json:"source"`
	Dir    string         `json:"dir"`
	Host   events.HostID  `json:"host"`
	Jobs   []ImportedJob  `json:"jobs"`
	Notes  []crontab.Note `json:"notes"`
	// One of EnvDir and EnvFile is set if some job has secrets.
	EnvDir  string `json:"env_dir,omitempty"`
	EnvFile string `json:"env_file,omitempty"`
}

// ImportedJob is the schedule that a line became.
type ImportedJob struct {
	Line     int                 `json:"line"`
	Schedule events.ScheduleName `json:"schedule"`
	User     string              `json:"user"`
	Trigger  string              `json:"trigger"`
}

// ImportCrontab adds a crontab's jobs to a checkout, and their secrets to env files outside it.
func ImportCrontab(source string, data []byte, options ImportOptions) (report ImportReport, err error) {
	report = ImportReport{Source: source, Dir: options.Dir, Host: options.Host, Jobs: []ImportedJob{}}
	options.Secrets, err = options.ParseEnv.ReadFile(options.EnvFile)
	if err != nil {
		return report, err
	}
	result, err := crontab.Import(source, data, options.Options)
	report.Notes = append([]crontab.Note{}, result.Notes...)
	if err != nil || len(result.Jobs) == 0 {
		return report, err
	}
	var items []events.Item
	for _, job := range result.Jobs {
		script := &events.ScriptItem{Name: events.SourceName(job.Schedule.Target.Name), Source: job.Script}
		items = append(items, events.Item{Script: script}, events.Item{Schedule: &job.Schedule})
		report.Jobs = append(report.Jobs, ImportedJob{job.Line, job.Schedule.Name, job.User, job.Schedule.Trigger.String()})
	}
	withSecrets := slices.DeleteFunc(slices.Clone(result.Jobs), func(job crontab.Job) bool { return len(job.Secrets) == 0 })
	err = add(options.Dir, items, options.Force, func() error {
		if len(withSecrets) == 0 {
			return nil
		}
		path, err := options.secretsPath()
		if err != nil {
			return err
		}
		if options.EnvFile != "" {
			report.EnvFile = path
			return appendSecrets(path, options.Secrets, withSecrets)
		}
		report.EnvDir = path
		return writeSecrets(path, withSecrets, options.Force)
	})
	return report, err
}

func (o ImportOptions) secretsPath() (string, error) {
	path := cmp.Or(o.EnvFile, o.EnvDir)
	if path == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("the crontab has secrets, and %w; pass --env-dir", err)
		}
		path = filepath.Join(config, "belfry", "crontab-"+string(o.Host))
	}
	path, badPath := filepath.Abs(path)
	dir, badDir := filepath.Abs(o.Dir)
	if inside, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(inside) {
		return "", fmt.Errorf("the crontab has secrets, and %s is inside the project; pass an --env-dir outside %s", path, dir)
	}
	return path, cmp.Or(badPath, badDir)
}

// writeSecrets gives each job a file. Unless force is set, it writes none if one would replace a different file.
func writeSecrets(dir string, jobs []crontab.Job, force bool) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	contents := map[string]string{}
	for _, job := range jobs {
		name := string(job.Schedule.Name) + ".env"
		contents[name] = crontab.EnvLines(job.Secrets)
		if old, err := readRegular(root, name); err == nil && string(old) != contents[name] && !force {
			return fmt.Errorf("%s %s", filepath.Join(dir, name), holdsSomethingElse)
		}
	}
	for name, lines := range contents {
		if err := replaceFile(root, name, []byte(lines), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// appendSecrets adds to one file the secrets that it does not hold yet.
func appendSecrets(path string, held map[string]string, jobs []crontab.Job) error {
	missing := map[string]string{}
	for _, job := range jobs {
		maps.Copy(missing, job.Secrets)
	}
	maps.DeleteFunc(missing, func(key, value string) bool { return held[key] == value })
	lines := crontab.EnvLines(missing)
	if lines == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Mode().Perm()&0o004 != 0 {
		return fmt.Errorf("everyone can read %s, so no secret was added; run chmod o-r on it", path)
	}
	if info.Size() > 0 {
		lines = "\n" + lines // Its last line may have no end.
	}
	_, err = file.WriteString(lines)
	return cmp.Or(err, file.Sync())
}

// Skipped counts the lines that did not carry over.
func (r ImportReport) Skipped() (count int) {
	for _, note := range r.Notes {
		if note.Skipped {
			count++
		}
	}
	return count
}

// NotesText has a line for each note.
func (r ImportReport) NotesText() string {
	var out text
	for _, note := range r.Notes {
		label := "note"
		if note.Skipped {
			label = "not imported"
		}
		out.line("%s:%d: %s: %s", r.Source, note.Line, label, note.Message)
	}
	return out.String()
}

// Text lists the jobs and what is left to do.
func (r ImportReport) Text() string {
	var out text
	var users []string
	for _, job := range r.Jobs {
		out.line("line %d: %s runs as %s at %s", job.Line, job.Schedule, job.User, job.Trigger)
		users = append(users, job.User)
	}
	out.line("%d imported into %s, %d not imported.", len(r.Jobs), r.Dir, r.Skipped())
	slices.Sort(users)
	settings := []string{"user: root"} // Only root can become each of several users.
	if len(slices.Compact(users)) == 1 {
		settings[0] = "user: " + users[0]
	}
	if r.EnvDir != "" {
		settings = append(settings, "env_dir: "+strconv.Quote(r.EnvDir))
	}
	if r.EnvFile != "" {
		settings = append(settings, "env_file: "+strconv.Quote(r.EnvFile))
	}
	out.line("")
	out.line("Next:")
	out.line("  1. In the file of host %s, let the project's editors run scripts as that user:", r.Host)
	out.line("       allow_scripts: true")
	out.line("       scripts: {%s: {%s}}", events.DefaultProject, strings.Join(settings, ", "))
	out.line("     Cron had no limit, so also set max_workers to the most jobs that run at once.")
	out.line("  2. belfry push %s --dry-run", r.Dir)
	out.line("  3. Take the imported lines out of cron, or they will run twice; then push.")
	return out.String()
}
