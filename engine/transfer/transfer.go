// Package transfer stores and reads the files that steps pass on. Every server does so, off the fire path, whether or not it leads.
package transfer

import (
	"archive/zip"
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

// State reads the live state, as a node does.
type State interface {
	Read(context.Context, func(*projections.State)) error
	ReadLocal(context.Context, func(*projections.State)) error
}

// Config describes a service.
type Config struct {
	// Conn is not used for transfers. The service opens another like it.
	Conn    *nats.Conn
	Journal *journal.Journal
	Storage *storage.Storage
	State   State
	Log     *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Stream *journal.Files

	config Config
	conn   *nats.Conn
}

// chunkTimeout outlasts an election in NATS, and the wait for room on the disk.
const chunkTimeout = 15 * time.Second

// Open connects, and finds or creates the stream.
func Open(ctx context.Context, config Config) (*Service, error) {
	options := config.Conn.Opts
	options.Name += " files"
	conn, err := options.Connect()
	if err != nil {
		return nil, err
	}
	stream, err := config.Journal.OpenFiles(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Service{stream, config, conn}, nil
}

// Close ends the connection.
func (s *Service) Close() { s.conn.Close() }

// StoreFile stores content as an archive of one file, which work can then be given in Dispatch.FilesIn.
// id stands for the dispatch that left it, and must be one that no dispatch has. The caller bounds content.
func (s *Service) StoreFile(ctx context.Context, project events.ProjectName, id events.DispatchID, name string, content io.Reader) (events.Files, error) {
	archive := hostproto.NewArchiveWriter(id, func(data []byte, earlier []uint64) <-chan hostproto.StoredChunk {
		ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
		defer cancel()
		seq, err := s.config.Storage.StoreChunk(ctx, project, journal.Chunk{Dispatch: id, Earlier: earlier, Data: data})
		stored := make(chan hostproto.StoredChunk, 1)
		stored <- hostproto.StoredChunk{Seq: seq, Err: err}
		return stored
	})
	header := &zip.FileHeader{Name: name, Modified: time.Now()}
	header.SetMode(0o600)
	if _, err := archive.Add(header, content); err != nil {
		return events.Files{}, err
	}
	return archive.Close()
}
