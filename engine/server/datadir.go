package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/goccy/go-json"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/fsutil"
)

// DataFormat is the version of a data directory's layout.
const DataFormat = 1

// What a data directory holds, besides the node's views.
const (
	lockFile         = "lock"
	identityFile     = "identity.json"
	storeDir         = storage.StoreDir
	secretFile       = "secret"
	adminTokenFile   = "admin.token"
	authorityFile    = "tls/ca.pem"
	endorsementsFile = "tls/endorsements.pem"
	addressesFile    = "server.json"
	stagedBackupFile = "restore.backup"
)

// mode is how a server gets its NATS. A data directory keeps to the one it started with.
type mode string

const (
	standalone mode = "standalone"
	clustered  mode = "cluster"
	external   mode = "external"
)

var modeWords = map[mode]string{
	standalone: "a standalone server", clustered: "a cluster member (--peers)", external: "a server on an existing NATS (--nats-url)",
}

type identity struct {
	Format int             `json:"format"`
	Mode   mode            `json:"mode"`
	Name   events.NodeName `json:"name"`
}

// dataDir is an absolute path.
type dataDir string

func (d dataDir) path(name string) string { return filepath.Join(string(d), name) }

func (d dataDir) has(name string) bool {
	_, err := os.Stat(d.path(name))
	return err == nil
}

// read returns a small file's text, or nothing if there is no such file.
func (d dataDir) read(name string) (string, error) {
	text, err := os.ReadFile(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), err
}

// write leaves a file alone if it has that text already, so that a server can start on a full disk.
func (d dataDir) write(name, text string) error {
	if old, err := d.read(name); err != nil || old == strings.TrimSpace(text) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(d.path(name)), 0o700); err != nil {
		return err
	}
	return fsutil.Replace(d.path(name), func(w io.Writer) error {
		_, err := fmt.Fprintln(w, strings.TrimSpace(text))
		return err
	})
}

// lockDataDir creates the directory if need be, and keeps other processes out of it.
// NATS takes no lock of its own, and two servers on one store lose writes.
func lockDataDir(path string) (dir dataDir, unlock func() error, err error) {
	path, err = filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return "", nil, fmt.Errorf("create the data directory: %w", err)
	}
	dir = dataDir(path)
	lock := flock.New(dir.path(lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return "", nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !locked {
		return "", nil, fmt.Errorf("the data directory %s is in use by another belfry; stop that one, or give another --data", path)
	}
	return dir, lock.Unlock, nil
}

// identity is zero for a directory that no server has used.
func (d dataDir) identity() (id identity, err error) {
	text, err := d.read(identityFile)
	if err != nil || text == "" {
		if err == nil && d.has(storeDir) {
			err = fmt.Errorf("%s is missing, so there is no telling what the store in %s belongs to; put it back, or restore a backup into an empty directory", identityFile, d)
		}
		return id, err
	}
	err = json.Unmarshal([]byte(text), &id)
	if id.Format > DataFormat {
		return id, &journal.NewerFormatError{What: "data directory " + string(d), Found: id.Format, Known: DataFormat}
	}
	if err != nil || modeWords[id.Mode] == "" {
		return id, fmt.Errorf("%s is damaged; put it back from a copy, or restore a backup into an empty directory", d.path(identityFile))
	}
	return id, nil
}

// admits refuses a start that would lose the directory's data, before NATS has opened it.
func (id identity) admits(dir dataDir, m mode, name events.NodeName) error {
	switch {
	case id.Format == 0, id.Mode != external && !dir.has(storeDir): // No start has got as far as NATS.
		return nil
	case id.Mode != m:
		return fmt.Errorf("the data directory %s belongs to %s, and starting it as %s would lose its journal; "+
			"to move the data, run `belfry backup FILE`, then `belfry restore FILE --data NEW_DIR`", dir, modeWords[id.Mode], modeWords[m])
	case m == clustered && name != "" && name != id.Name:
		return fmt.Errorf("the data directory %s belongs to the cluster member %q, not %q; start it with --name %s", dir, id.Name, name, id.Name)
	}
	return nil
}

// giveToOwner lets the server read a file that root wrote in its directory.
func (d dataDir) giveToOwner(name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var owner unix.Stat_t
	if err := unix.Stat(string(d), &owner); err != nil {
		return err
	}
	return os.Lchown(d.path(name), int(owner.Uid), int(owner.Gid))
}
