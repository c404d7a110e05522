package transfer

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
)

// ErrDamaged means that what is stored is not the archive that the journal describes.
var ErrDamaged = errors.New("the stored files do not match their checksum")

// Archive reads a stored archive a chunk at a time. It is not safe for concurrent use.
type Archive struct {
	ctx    context.Context
	stream *journal.Files
	files  events.Files
	last   journal.Chunk
	// current is the chunk that was read last, and position its place in last.Earlier.
	current  []byte
	position int
	// allowed is how many more bytes may be read.
	allowed int64
}

// OpenArchive returns journal.ErrFilesGone unless the whole archive is kept. Reads last as long as ctx.
func (s *Service) OpenArchive(ctx context.Context, files events.Files) (_ *Archive, err error) {
	a := &Archive{ctx: ctx, stream: s.Stream, files: files, position: -1, allowed: math.MaxInt64}
	a.last, err = a.get(files.Seq)
	if err == nil && len(a.last.Earlier) > 0 {
		// The oldest chunk is the first to be shed.
		_, err = a.chunk(slices.Index(a.last.Earlier, slices.Min(a.last.Earlier)))
	}
	return a, err
}

func (a *Archive) get(seq uint64) (journal.Chunk, error) {
	ctx, cancel := context.WithTimeout(a.ctx, chunkTimeout)
	defer cancel()
	return a.stream.Get(ctx, hostproto.FileChunk{Of: a.files.Dispatch, Seq: seq})
}

func (a *Archive) chunk(position int) ([]byte, error) {
	if position == len(a.last.Earlier) {
		return a.last.Data, nil
	}
	if position != a.position {
		chunk, err := a.get(a.last.Earlier[position])
		if err != nil {
			return nil, err
		}
		if len(chunk.Data) != hostproto.FileChunkBytes {
			return nil, ErrDamaged
		}
		a.current, a.position = chunk.Data, position
	}
	return a.current, nil
}

// Size is that of the zip file.
func (a *Archive) Size() int64 {
	return int64(len(a.last.Earlier))*hostproto.FileChunkBytes + int64(len(a.last.Data))
}

// ReadAt reads the zip file.
func (a *Archive) ReadAt(p []byte, offset int64) (read int, err error) {
	a.allowed -= int64(len(p))
	if a.allowed < 0 || offset < 0 {
		return 0, ErrDamaged
	}
	for read < len(p) {
		at := offset + int64(read)
		if at >= a.Size() {
			return read, io.EOF
		}
		chunk, err := a.chunk(int(at / hostproto.FileChunkBytes))
		if err != nil {
			return read, err
		}
		read += copy(p[read:], chunk[at%hostproto.FileChunkBytes:])
	}
	return read, nil
}

// WriteTo writes the zip file. It holds back the last chunk of one whose checksum is wrong.
func (a *Archive) WriteTo(w io.Writer) (written int64, err error) {
	hash := sha256.New()
	for position := range len(a.last.Earlier) + 1 {
		chunk, err := a.chunk(position)
		if err != nil {
			return written, err
		}
		hash.Write(chunk)
		if position == len(a.last.Earlier) && hex.EncodeToString(hash.Sum(nil)) != a.files.SHA256 {
			return written, ErrDamaged
		}
		n, err := w.Write(chunk)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Files lists the files and links, in the order in which they were packed. Reading one checks its CRC.
func (a *Archive) Files() ([]*zip.File, error) {
	// A host wrote the index, so its size is bounded here too.
	a.allowed = hostproto.MaxArchiveIndexBytes
	index, err := zip.NewReader(a, a.Size())
	a.allowed = math.MaxInt64
	if errors.Is(err, zip.ErrFormat) || err == nil && slices.ContainsFunc(index.File, func(f *zip.File) bool { return f.Method != zip.Store }) {
		return nil, ErrDamaged
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(index.File, func(f *zip.File) bool { return f.Mode().IsDir() }), nil
}
