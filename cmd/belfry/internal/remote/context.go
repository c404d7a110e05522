package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// DevContext is the name that always means the local `belfry dev`.
const DevContext = "dev"

const contextsVersion = 1

// Context is a saved way to reach a server.
type Context struct {
	URL     string             `json:"url"`
	Token   string             `json:"token,omitempty"`
	Project events.ProjectName `json:"project,omitempty"`
	CAFile  string             `json:"ca_file,omitempty"`
}

// Contexts is what `belfry login` keeps.
type Contexts struct {
	Version int `json:"version"`
	// Current is empty for the local `belfry dev`.
	Current string             `json:"current,omitempty"`
	Saved   map[string]Context `json:"contexts"`
}

// ReadContexts finds none where nobody has logged in.
func ReadContexts() (Contexts, error) {
	all := Contexts{Version: contextsVersion, Saved: map[string]Context{}}
	path, _ := configFile("contexts.json")
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return all, nil
	case err != nil:
		return all, err
	}
	if err := json.Unmarshal(data, &all); err != nil {
		return all, fmt.Errorf("%s is damaged: %w; mend it, or delete it and log in again", path, err)
	}
	if all.Version > contextsVersion {
		return all, fmt.Errorf("%s has format %d, and this belfry reads up to %d; upgrade belfry", path, all.Version, contextsVersion)
	}
	if all.Saved == nil {
		all.Saved = map[string]Context{}
	}
	return all, nil
}

// EditContexts saves what edit changes, in a file that only this user can read.
func EditContexts(edit func(*Contexts) error) error {
	path, err := configFile("contexts.json")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	all, err := ReadContexts()
	if err == nil {
		err = edit(&all)
	}
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	return fsutil.WriteFile(path, append(data, '\n'))
}

// Find returns a saved context.
func (all Contexts) Find(name string) (Context, error) {
	saved, found := all.Saved[name]
	if !found {
		return saved, fmt.Errorf("there is no context %.80q; `belfry context list` shows those that are saved, and `belfry login URL` adds one", name)
	}
	return saved, nil
}

// Use makes a context current, and if a project is given, its project.
func (all *Contexts) Use(name string, project events.ProjectName) error {
	if name == DevContext && project != "" {
		return errors.New("the local dev server keeps no project; set BELFRY_PROJECT instead")
	}
	if name == DevContext {
		all.Current = ""
		return nil
	}
	saved, err := all.Find(name)
	if err == nil && project != "" {
		saved.Project, err = project, project.Check()
	}
	all.Saved[name], all.Current = saved, name
	return err
}

// Forget leaves no other server current in the place of this one.
func (all *Contexts) Forget(name string) error {
	_, err := all.Find(name)
	delete(all.Saved, name)
	if all.Current == name {
		all.Current = ""
	}
	return err
}
