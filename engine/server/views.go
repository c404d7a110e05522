package server

import (
	"errors"
	"fmt"
	"os"

	"github.com/belfry/belfry/engine/node"
)

// DropViews deletes a stopped server's history and snapshots, which its next start makes anew from the journal.
func DropViews(path string) error {
	if !dataDir(path).has(identityFile) {
		return fmt.Errorf("%s is not a server's data directory; give the --data that the server was started with", path)
	}
	dir, unlock, err := lockDataDir(path)
	if err != nil {
		return err
	}
	if _, err = dir.identity(); err == nil {
		err = errors.Join(os.RemoveAll(dir.path(node.SnapshotDir)), os.RemoveAll(dir.path(node.HistoryDir)))
	}
	return errors.Join(err, unlock())
}
