package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

func streamsDir(store string) string {
	return filepath.Join(store, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

// StreamDir is where a store keeps a stream.
func StreamDir(store, stream string) string { return filepath.Join(streamsDir(store), stream) }

// BlocksDir is where the directory of a stream or a Raft log has its blocks.
func BlocksDir(dir string) string { return filepath.Join(dir, "msgs") }

// CopyStreams copies the wanted streams of a stopped server into a new store, as single
// replicas and without the state of Raft, so a cluster member's copy opens as a standalone server's.
func CopyStreams(to, from string, wanted func(stream string) bool) error {
	streams, err := os.ReadDir(streamsDir(from))
	for _, stream := range streams {
		if name := stream.Name(); err == nil && wanted(name) {
			copied := filepath.Join(streamsDir(to), name)
			if err = os.CopyFS(copied, os.DirFS(filepath.Join(streamsDir(from), name))); err == nil {
				err = makeSingle(copied)
			}
		}
	}
	return err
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
	if meta, err = json.Marshal(info); err != nil {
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
