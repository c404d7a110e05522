package broker

import (
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

func streamsDir(store string) string {
	return filepath.Join(store, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

// CopyStreams copies the wanted streams of a stopped server into a new store. It leaves
// out the state of Raft, so a cluster member's copy opens as a standalone server's.
func CopyStreams(to, from string, wanted func(stream string) bool) error {
	streams, err := os.ReadDir(streamsDir(from))
	for _, stream := range streams {
		if name := stream.Name(); err == nil && wanted(name) {
			err = os.CopyFS(filepath.Join(streamsDir(to), name), os.DirFS(filepath.Join(streamsDir(from), name)))
		}
	}
	return err
}
