package hostproto

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/belfry/belfry/events"
)

// StoredChunk is the outcome of storing a chunk.
type StoredChunk struct {
	Seq uint64
	Err error
}

// ChunkStore begins to store a chunk, which it must copy. It blocks while too many are in progress.
// earlier is as in FileRequest.
type ChunkStore func(chunk []byte, earlier []uint64) <-chan StoredChunk

// ArchiveWriter stores an archive as it is written.
type ArchiveWriter struct {
	files  events.Files
	zip    *zip.Writer
	sum    func([]byte) []byte
	chunks *chunkWriter
}

// NewArchiveWriter begins the archive of a dispatch.
func NewArchiveWriter(id events.DispatchID, store ChunkStore) *ArchiveWriter {
	chunks, hash := &chunkWriter{store: store}, sha256.New()
	return &ArchiveWriter{events.Files{Dispatch: id}, zip.NewWriter(io.MultiWriter(chunks, hash)), hash.Sum, chunks}
}

// Add appends a file, a link whose content is its target, or a directory with no content.
func (w *ArchiveWriter) Add(header *zip.FileHeader, content io.Reader) (size int64, err error) {
	entry, err := w.zip.CreateHeader(header)
	if err != nil || header.Mode().IsDir() {
		return 0, err
	}
	size, err = io.Copy(entry, content)
	w.files.Count++
	w.files.Bytes += size
	return size, err
}

// Close returns once every chunk is stored.
func (w *ArchiveWriter) Close() (events.Files, error) {
	if err := errors.Join(w.zip.Close(), w.chunks.await(0)); err != nil {
		return events.Files{}, err
	}
	last := <-w.chunks.store(w.chunks.chunk, w.chunks.stored)
	w.files.Seq, w.files.SHA256 = last.Seq, hex.EncodeToString(w.sum(nil))
	return w.files, last.Err
}

// chunkWriter always holds back the last chunk.
type chunkWriter struct {
	store   ChunkStore
	chunk   []byte
	pending []<-chan StoredChunk
	stored  []uint64
}

func (w *chunkWriter) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if len(w.chunk) == FileChunkBytes {
			w.pending, w.chunk = append(w.pending, w.store(w.chunk, nil)), w.chunk[:0]
			if err := w.await(FileWindowBytes / FileChunkBytes); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, FileChunkBytes-len(w.chunk))
		w.chunk = append(w.chunk, p[written:written+n]...)
		written += n
	}
	return written, nil
}

// await returns when at most that many chunks are pending.
func (w *chunkWriter) await(most int) error {
	for len(w.pending) > most {
		result := <-w.pending[0]
		w.pending = w.pending[1:]
		if result.Err != nil {
			return result.Err
		}
		w.stored = append(w.stored, result.Seq)
	}
	return nil
}
