package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/uuid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// Format is the version of everything in a ledger's directory.
const Format = 2

// Identity names one daemon's use of one incarnation of a ledger.
type Identity struct {
	Format int             `json:"format"`
	Ledger events.LedgerID `json:"ledger"`
	Boot   uint64          `json:"boot"`
	Place  Place           `json:"place"`
}

// Place differs for a copy of the directory, which must not pass for the original: it lacks what the original has
// started since.
type Place struct {
	Machine events.Digest `json:"machine"`
	Path    string        `json:"path"`
	Inode   uint64        `json:"inode"`
}

func placeOf(dir string) (Place, error) {
	path, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return Place{}, err
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return Place{}, err
	}
	machine, _ := os.ReadFile("/etc/machine-id") // macOS and many containers have none.
	return Place{Machine: events.DigestOf(bytes.TrimSpace(machine)), Path: path, Inode: stat.Ino}, nil
}

func identityPath(dir string) string { return filepath.Join(dir, "identity.json") }

func readIdentity(dir string) (id Identity, err error) {
	stored, err := os.ReadFile(identityPath(dir))
	if err == nil {
		err = json.Unmarshal(stored, &id)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, damaged(identityPath(dir), err)
	}
	if id.Format > Format {
		return id, fmt.Errorf("%s has format %d, and this Belfry reads up to %d; upgrade it", dir, id.Format, Format)
	}
	return id, nil
}

func writeIdentity(dir string, id Identity) error {
	id.Format = Format
	stored, err := json.Marshal(id)
	if err != nil {
		return err
	}
	return fsutil.WriteFile(identityPath(dir), stored)
}

// nextIdentity counts a boot. hasRecords says whether the ledger that the identity names is still there.
func nextIdentity(dir string, hasRecords bool) (Identity, error) {
	id, badID := readIdentity(dir)
	place, err := placeOf(dir)
	if err := cmp.Or(badID, err); err != nil {
		return id, err
	}
	if id.Place != place || !hasRecords {
		id = Identity{Ledger: events.LedgerID(uuid.NewString()), Place: place}
	}
	id.Boot++
	return id, writeIdentity(dir, id)
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged: %w; move %s away to start a new ledger, which takes none of the old one's work and gets its schedules back from the server",
		path, cause, filepath.Dir(path))
}
