package ingest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
)

// inMemoryBytes is how much of a body is held in memory before it is verified. A larger one waits in an unlinked file.
const inMemoryBytes = 32 << 10

// uploadRoom leaves most of the disk's free space to the journal.
func uploadRoom(disk doctor.Disk) int64 { return min(1<<30, int64(disk.Free-disk.Reserve())/2) }

// uploads bounds the files of the bodies in progress. Bytes count as they arrive, and when there is no room the oldest
// unfinished upload gives way. So a request that only promises a body, or stalls, keeps no other out.
type uploads struct {
	dir  string
	room func() int64

	mu       sync.Mutex
	bytes    int64
	arriving []*upload // oldest first
}

// upload is the body of one request.
type upload struct {
	all   *uploads
	small []byte
	file  *os.File
	// size, for a file, belongs to all.mu until the body has arrived.
	size    int64
	dropped bool
}

var (
	errBodyTooLarge = events.Problemf(wire.TooLarge, "body", "is larger than the limit of %d MiB", events.MaxBodyBytes>>20).Try("keep large data elsewhere and send its name")
	errNoUploadRoom = busy("the server has no room for more large bodies at the moment")
)

// receive reads a body to its end. The caller closes the upload, also after an error.
func (all *uploads) receive(body io.Reader) (*upload, error) {
	u := &upload{all: all}
	body = io.LimitReader(bodyReader{body}, events.MaxBodyBytes+1)
	start, err := io.ReadAll(io.LimitReader(body, inMemoryBytes+1))
	if err != nil || len(start) <= inMemoryBytes {
		u.small, u.size = start, int64(len(start))
		return u, err
	}
	u.file, err = os.CreateTemp(all.dir, ".upload-*")
	if err != nil {
		return u, err
	}
	if err := os.Remove(u.file.Name()); err != nil {
		return u, err
	}
	all.mu.Lock()
	all.arriving = append(all.arriving, u)
	all.mu.Unlock()
	size, err := u.Write(start)
	if err == nil {
		var rest int64
		rest, err = io.CopyBuffer(u, body, start)
		size += int(rest)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.arriving = slices.DeleteFunc(all.arriving, func(other *upload) bool { return other == u })
	switch {
	case u.dropped:
		return u, errNoUploadRoom
	case size > events.MaxBodyBytes:
		return u, errBodyTooLarge
	}
	return u, err
}

func (u *upload) Write(p []byte) (int, error) {
	if !u.all.grow(u, int64(len(p))) {
		return 0, errNoUploadRoom
	}
	return u.file.Write(p)
}

func (all *uploads) grow(u *upload, bytes int64) bool {
	room := all.room()
	all.mu.Lock()
	defer all.mu.Unlock()
	for !u.dropped && all.bytes+bytes > room {
		oldest := all.arriving[0]
		all.arriving = slices.Delete(all.arriving, 0, 1)
		oldest.drop()
	}
	if !u.dropped {
		u.size += bytes
		all.bytes += bytes
	}
	return !u.dropped
}

// drop needs all.mu.
func (u *upload) drop() {
	if !u.dropped {
		u.dropped = true
		u.all.bytes -= u.size
		u.file.Close()
	}
}

func (u *upload) close() {
	if u.file != nil {
		u.all.mu.Lock()
		defer u.all.mu.Unlock()
		u.drop()
	}
}

// open reads the body from its start.
func (u *upload) open() io.Reader {
	if u.file == nil {
		return bytes.NewReader(u.small)
	}
	return io.NewSectionReader(u.file, 0, u.size)
}

// load brings the body into memory.
func (u *upload) load() ([]byte, error) {
	if u.file == nil {
		return u.small, nil
	}
	whole := make([]byte, u.size)
	_, err := io.ReadFull(u.open(), whole)
	return whole, err
}

// bodyReader blames the sender for a failed read.
type bodyReader struct{ io.Reader }

func (r bodyReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = events.Problemf(events.Invalid, "body", "did not arrive whole: %v", err).Try("send it again")
	}
	return n, err
}
