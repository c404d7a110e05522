package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/goccy/go-json"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
)

// BackUpStopped writes a backup from the data directory of a server that is not running. It is the
// way back from a lost quorum. It makes a copy of the output under scratch.
func BackUpStopped(ctx context.Context, w io.Writer, path, scratch string, log *slog.Logger) error {
	err := withStopped(ctx, path, scratch, log, func(stopped storage.Stopped) error { return stopped.WriteBackup(ctx, w) })
	if journal.IsDamage(err) {
		return fmt.Errorf("%w; add --salvage to save what can be read", err)
	}
	return err
}

// Salvage saves what can be read of a stopped server's journal, in file and beside it.
func Salvage(ctx context.Context, file, path string, log *slog.Logger) (saved storage.Salvaged, err error) {
	err = withStopped(ctx, path, filepath.Dir(file), log, func(stopped storage.Stopped) (err error) {
		saved, err = stopped.Salvage(ctx, file)
		return err
	})
	return saved, err
}

func withStopped(ctx context.Context, path, scratch string, log *slog.Logger, use func(storage.Stopped) error) error {
	if !dataDir(path).has(storeDir) {
		return fmt.Errorf("%s holds no journal; give the --data that the server was started with", path)
	}
	dir, unlock, err := lockDataDir(path)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // The lock goes with the process anyway.
	id, err := dir.identity()
	if err != nil {
		return err
	}
	stopped := storage.Stopped{Dir: storage.Dir(dir), Snapshots: journal.SnapshotDir(dir.path(node.SnapshotDir))}
	// A member may have applied commits that only other replicas had stored yet.
	if text, _ := dir.read("progress.json"); id.Mode == standalone {
		var progress struct{ Seq uint64 }
		_ = json.Unmarshal([]byte(text), &progress) // It is not synced, so a crash may have left it empty.
		stopped.Reached = progress.Seq
	}
	copied, err := os.MkdirTemp(scratch, ".belfry-store-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(copied)
	streams := []string{journal.BaseStream, journal.OutputStream}
	stored, _ := os.ReadDir(broker.StreamDir(dir.path(storeDir), "")) // A store that has none fails below.
	for _, stream := range stored {
		if strings.HasPrefix(stream.Name(), journal.BundlePrefix) {
			streams = append(streams, stream.Name())
		}
	}
	if err := broker.CopyStreams(copied, dir.path(storeDir), streams...); err != nil {
		return fmt.Errorf("copy the store: %w", err)
	}
	return withStore(ctx, copied, log, func(conn *nats.Conn) (err error) {
		stopped.Copy, err = journal.Open(ctx, conn, 1)
		if err != nil {
			return err
		}
		stopped.Output, err = stopped.Copy.OpenOutput(ctx)
		if err != nil {
			return err
		}
		return use(stopped)
	})
}
