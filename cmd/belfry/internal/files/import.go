package files

import (
	"cmp"
	"fmt"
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
	// EnvFile receives the secrets. It defaults to a file for the host in the user's configuration.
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
	// EnvFile is set if some job needs it.
	EnvFile string `json:"env_file,omitempty"`
}

// ImportedJob is the schedule that a line became.
type ImportedJob struct {
	Line     int                 `json:"line"`
	Schedule events.ScheduleName `json:"schedule"`
	User     string              `json:"user"`
	Trigger  string              `json:"trigger"`
}

// ImportCrontab adds a crontab's jobs to a checkout, and its secrets to an env file outside it.
func ImportCrontab(source string, data []byte, options ImportOptions) (ImportReport, error) {
	report := ImportReport{Source: source, Dir: options.Dir, Host: options.Host, Jobs: []ImportedJob{}}
	envFile, noEnvFile := options.envFilePath()
	var err error
	if options.Secrets, err = options.ParseEnv.ReadFile(envFile); err != nil {
		return report, err
	}
	result, err := crontab.Import(source, data, options.Options)
	if report.Notes = append([]crontab.Note{}, result.Notes...); err != nil || len(result.Jobs) == 0 {
		return report, err
	}
	var items []events.Item
	for _, job := range result.Jobs {
		script := &events.ScriptItem{Name: events.SourceName(job.Schedule.Target.Name), Source: job.Script}
		items = append(items, events.Item{Script: script}, events.Item{Schedule: &job.Schedule})
		report.Jobs = append(report.Jobs, ImportedJob{job.Line, job.Schedule.Name, job.User, job.Schedule.Trigger.String()})
	}
	return report, add(options.Dir, items, options.Force, func() error {
		if !result.NeedsEnvFile {
			return nil
		}
		if report.EnvFile = envFile; noEnvFile != nil {
			return noEnvFile
		}
		return appendSecrets(envFile, result.EnvFile)
	})
}

func (o ImportOptions) envFilePath() (string, error) {
	if o.EnvFile == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("the crontab has secrets, and %w; pass --env-file", err)
		}
		o.EnvFile = filepath.Join(config, "belfry", "crontab-"+string(o.Host)+".env")
	}
	path, badPath := filepath.Abs(o.EnvFile)
	dir, badDir := filepath.Abs(o.Dir)
	if inside, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(inside) {
		return "", fmt.Errorf("the crontab has secrets, and %s is inside the project; pass an --env-file outside %s", path, dir)
	}
	return path, cmp.Or(badPath, badDir)
}

func appendSecrets(path, lines string) error {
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
	if users = slices.Compact(users); len(users) == 1 {
		settings[0] = "user: " + users[0]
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
