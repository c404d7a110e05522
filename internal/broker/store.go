package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// StreamDir is where a store keeps a stream.
func StreamDir(store, stream string) string {
	return filepath.Join(store, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream)
}

// BlocksDir is where the directory of a stream or a Raft log has its blocks.
func BlocksDir(dir string) string { return filepath.Join(dir, "msgs") }

// RaftLogs lists the directories of a store's Raft logs. Each is named as a stream's is, by the name of its contents.
func RaftLogs(store string) (dirs []string) {
	parent := filepath.Join(store, server.JetStreamStoreDir, server.DEFAULT_SYSTEM_ACCOUNT, "_js_")
	entries, _ := os.ReadDir(parent) // A standalone server has none.
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(parent, entry.Name()))
	}
	return dirs
}

// CopyStreams copies those of the named streams that a stopped server has into a new store, as single
// replicas and without the state of Raft, so a cluster member's copy opens as a standalone server's.
// It leaves out records that cannot be read, at the first of which NATS would give up.
func CopyStreams(to, from string, streams ...string) error {
	for _, stream := range streams {
		if _, err := os.Stat(StreamDir(from, stream)); os.IsNotExist(err) {
			continue
		}
		copied := StreamDir(to, stream)
		if err := os.CopyFS(copied, os.DirFS(StreamDir(from, stream))); err != nil {
			return err
		}
		if err := errors.Join(makeSingle(copied), dropUnreadable(copied)); err != nil {
			return err
		}
	}
	return nil
}

func dropUnreadable(dir string) error {
	files, err := BlockFiles(filepath.Base(dir), BlocksDir(dir))
	if err != nil {
		return err
	}
	for _, file := range files {
		block, err := file.Read()
		if err == nil && block.Condition != Intact {
			// Without its index, NATS reads the blocks to find what they hold.
			err = errors.Join(os.WriteFile(file.Path, bytes.Join(block.readable, nil), 0o600), os.RemoveAll(filepath.Join(BlocksDir(dir), "index.db")))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeSingle edits a stored stream's settings. NATS offers no way to do so without a quorum.
func makeSingle(dir string) error {
	metaFile := filepath.Join(dir, server.JetStreamMetaFile)
	meta, err := os.ReadFile(metaFile)
	if err != nil {
		return err
	}
	var info server.FileStreamInfo
	if err := json.Unmarshal(meta, &info); err != nil {
		return err
	}
	info.Replicas = 1
	meta, err = json.Marshal(info)
	if err != nil {
		return err
	}
	key := sha256.Sum256([]byte(info.Name))
	sum, err := highwayhash.New64(key[:])
	if err != nil {
		return err
	}
	sum.Write(meta)
	return errors.Join(
		os.RemoveAll(filepath.Join(dir, "obs")), // its consumers
		os.WriteFile(metaFile, meta, 0o600),
		os.WriteFile(filepath.Join(dir, server.JetStreamMetaFileSum), hex.AppendEncode(nil, sum.Sum(nil)), 0o600))
}
