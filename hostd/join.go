package hostd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/internal/fsutil"
)

const joinFormat = 1

// joined is how a host was told to reach its servers.
type joined struct {
	Format      int    `json:"format"`
	Servers     string `json:"servers"`
	Token       string `json:"token,omitempty"`
	CAFile      string `json:"ca_file,omitempty"`
	Credentials string `json:"credentials,omitempty"`
}

func joinPath(dir string) string { return filepath.Join(dir, "join.json") }

// Join saves the connection in the data directory, and writes a starter file for id unless the host has a file.
func Join(options Options, id events.HostID) (wroteStarter bool, err error) {
	c := options.Connection
	if _, err := c.Dialer(); err != nil {
		return false, err
	}
	if _, err := os.Stat(options.ConfigPath); errors.Is(err, fs.ErrNotExist) {
		if err := events.Within("--id", id.Check()); err != nil {
			return false, err
		}
		wroteStarter = true
		if err := cmp.Or(os.MkdirAll(filepath.Dir(options.ConfigPath), 0o755), os.WriteFile(options.ConfigPath, config.Starter(id), 0o644)); err != nil {
			return false, err
		}
	} else if file, err := config.Load(options.ConfigPath); err != nil {
		return false, err
	} else if id != "" && file.ID != id {
		return false, fmt.Errorf("%s is the file of host %s, not %s; change its id, or give this host its own --config and --data", options.ConfigPath, file.ID, id)
	}
	absolute := func(path string) string {
		if whole, err := filepath.Abs(path); path != "" && err == nil {
			return whole
		}
		return path
	}
	saved, err := json.Marshal(joined{joinFormat, c.Servers, c.Token, absolute(c.CAFile), absolute(c.Credentials)})
	err = cmp.Or(err, os.MkdirAll(options.Dir, 0o700))
	if err != nil {
		return false, err
	}
	return wroteStarter, fsutil.WriteFile(joinPath(options.Dir), saved)
}

// Joined completes a connection with what Join saved in dir, if anything.
func Joined(dir string, c Connection) (Connection, error) {
	data, err := os.ReadFile(joinPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	var saved joined
	if json.Unmarshal(data, &saved) != nil {
		return c, fmt.Errorf("%s is damaged; delete it and join the host again", joinPath(dir))
	}
	if saved.Format > joinFormat {
		return c, fmt.Errorf("%s has format %d, and this Belfry reads up to %d; upgrade it", joinPath(dir), saved.Format, joinFormat)
	}
	c.Servers, c.Token = cmp.Or(c.Servers, saved.Servers), cmp.Or(c.Token, saved.Token)
	c.CAFile, c.Credentials = cmp.Or(c.CAFile, saved.CAFile), cmp.Or(c.Credentials, saved.Credentials)
	return c, nil
}
