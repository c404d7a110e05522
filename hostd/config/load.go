package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// File is a host's file as read.
type File struct {
	Host
	source *userfile.File
}

// Load reads and checks a host's file. Its paths come back absolute, counted from the file's directory.
func Load(path string) (*File, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	return f, f.Check()
}

// Read is Load without the check, for a template that is yet to be completed.
func Read(path string) (*File, error) {
	data, err := userfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no host file at %s; name one, or write a starter with `belfry host join`", path)
	} else if err != nil {
		return nil, err
	}
	f := &File{Host: Defaults()}
	f.source, err = userfile.Parse(path, data, &f.Host)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	f.anchor(dir)
	return f, err
}

// Check reports the first fault, with its line.
func (f *File) Check() error { return f.Place(f.check()) }

// Place gives a problem with a field the file's name and the field's line.
func (f *File) Place(err error) error {
	problem, ok := errors.AsType[*events.Problem](err)
	if !ok || f.source == nil {
		return err
	}
	unplaced := *problem
	unplaced.Field = ""
	return f.source.ErrorAt(problem.Field, unplaced.Error())
}

func (h *Host) anchor(dir string) {
	absolute := func(paths ...*string) {
		for _, path := range paths {
			home, err := os.UserHomeDir()
			switch {
			case *path == "":
			case err == nil && (*path == "~" || strings.HasPrefix(*path, "~/")):
				*path = filepath.Join(home, (*path)[1:])
			case filepath.IsAbs(*path):
				*path = filepath.Clean(*path)
			default:
				*path = filepath.Join(dir, *path)
			}
		}
	}
	mounts := func(c *Container) {
		for i := 0; c != nil && i < len(c.Mounts); i++ {
			absolute(&c.Mounts[i].Source)
		}
	}
	absolute(&h.CgroupDir)
	if strings.Contains(h.ContainerEngine, "/") {
		absolute(&h.ContainerEngine)
	}
	for i := range h.Directories {
		absolute(&h.Directories[i])
	}
	for i := range h.Repos {
		absolute(&h.Repos[i].Path)
		// As git reads it, anything with no colon is a path.
		if url := &h.Repos[i].URL; !strings.Contains(*url, ":") {
			absolute(url)
		}
	}
	// A relative program is left for the working directory, which may be a repository's.
	program := func(command []string) {
		if len(command) > 0 && strings.HasPrefix(command[0], "~/") {
			absolute(&command[0])
		}
	}
	for project, scripts := range h.Scripts {
		absolute(&scripts.Dir, &scripts.EnvFile, &scripts.EnvDir)
		mounts(scripts.Container)
		program(scripts.EnvCommand)
		h.Scripts[project] = scripts
	}
	for name, profile := range h.Profiles {
		absolute(&profile.Dir, &profile.EnvFile)
		mounts(profile.Container)
		if profile.HTTP != nil {
			absolute(&profile.HTTP.CAFile)
		}
		if profile.NATS != nil {
			absolute(&profile.NATS.CAFile, &profile.NATS.Credentials)
		}
		program(profile.Command)
		program(profile.EnvCommand)
		h.Profiles[name] = profile
	}
}

// Starter is the first file of a newly joined host.
func Starter(id events.HostID) []byte {
	return fmt.Appendf(nil, `# What this machine offers to Belfry. The daemon takes up changes when you save.
# "belfry host check" finds mistakes.
id: %q
max_workers: 4
# labels: {zone: eu}

# true lets the editors of this host's projects run any code here, as the daemon's user.
allow_scripts: false

# The server can ask for these by name, and never sees what they do.
profiles:
  hello: {command: [echo, "Hello from %s"]}
  # backup: {command: [/usr/local/bin/backup, --full], env_file: /etc/backup.env, timeout_secs: 3600}
  # ping: {http: {url: "http://127.0.0.1:9000/tick"}}

# Where this host's own schedules may run.
# directories: [/srv/backup]

# repos:
#   - {name: acme/api, path: /src/api}
`, id, id)
}
