package journal

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const (
	// FilesStream is the name of the stream that holds the files that steps left.
	FilesStream = "BELFRY_FILES"
	// FilesFormat is the version of a stored Chunk.
	FilesFormat = 1

	filesPrefix   = "belfry.files"
	filesMaxBytes = 8 << 30
)

// ErrFilesGone means that a chunk is not in the stream.
var ErrFilesGone = errors.New("they are no longer kept: they were erased, shed for room, passed their retention, or were stored before a restore")

// Chunk is part of the archive that a dispatch left.
type Chunk struct {
	Dispatch events.DispatchID
	// Earlier is set in the last chunk, and has the sequences of the others.
	Earlier []uint64
	Data    []byte
}

// A stored Chunk is this as a line of JSON, then its data.
type fileChunkHeader struct {
	Format   int               `json:"files"`
	Dispatch events.DispatchID `json:"dispatch_id"`
	Earlier  []uint64          `json:"earlier,omitempty"`
}

// Files is the stream of what steps left. Unlike output it is synced, since a step's result promises its files.
type Files struct{ Bulk }

// OpenFiles finds or creates the files stream. It takes a connection other than the journal's, so that no commit waits behind a chunk.
func (j *Journal) OpenFiles(ctx context.Context, conn *nats.Conn) (*Files, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	limit, err := j.filesLimit(ctx)
	if err != nil {
		return nil, err
	}
	f := &Files{Bulk{stream: stream{js: js, name: FilesStream, replicas: j.stream.replicas, exists: true}, prefix: filesPrefix, limit: limit}}
	return f, f.stream.ensure(ctx, jetstream.StreamConfig{
		Description: "The files that Belfry's steps left, for thirty days",
		Subjects:    []string{filesPrefix + ".*.*"},
		MaxAge:      outputMaxAge,
		// With only this limit, which is never reached, NATS uses blocks of 4 MiB and not 8. A transfer keeps several in memory.
		MaxMsgsPerSubject: math.MaxInt32,
	})
}

// Append stores a chunk and returns its sequence. Calls may overlap.
func (f *Files) Append(ctx context.Context, project events.ProjectName, c Chunk) (uint64, error) {
	data, err := hostproto.EncodeChunk(fileChunkHeader{FilesFormat, c.Dispatch, c.Earlier}, c.Data)
	if err != nil {
		return 0, err
	}
	return f.append(ctx, project, nil, data)
}

// Get returns a chunk, or ErrFilesGone. Sequences come from hosts, so it checks whose chunk is there.
func (f *Files) Get(ctx context.Context, want hostproto.FileChunk) (Chunk, error) {
	if want.Seq == 0 {
		return Chunk{}, ErrFilesGone
	}
	found, err := f.stream.fetchKnown(ctx, want.Seq, 1)
	if err != nil {
		return Chunk{}, err
	}
	if len(found) == 0 || found[0].seq != want.Seq {
		return Chunk{}, ErrFilesGone
	}
	header, data, err := hostproto.DecodeChunk[fileChunkHeader](Unpack(found[0].data))
	switch {
	case header.Format > FilesFormat:
		return Chunk{}, &NewerFormatError{What: "files", Found: header.Format, Known: FilesFormat}
	case err != nil:
		return Chunk{}, fmt.Errorf("files record %d is unreadable: %w", want.Seq, err)
	case header.Dispatch != want.Of:
		return Chunk{}, ErrFilesGone
	}
	return Chunk{header.Dispatch, header.Earlier, data}, nil
}
