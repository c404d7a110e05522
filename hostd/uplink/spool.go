package uplink

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// MaxChunk bounds a chunk's data, so that any chunk fits in a message.
const MaxChunk = 64 << 10

// Spool holds captured output on disk until the engine has it, as a queue of files with a chunk on each line.
// It is not synced: output that a power cut tears is skipped. It is not safe for concurrent use.
type Spool struct {
	dir      string
	segments []*segment // oldest first
	last     int        // the greatest segment number so far
	writer   *os.File   // of the last segment, or nil
	unsent   map[events.DispatchID]int
	size     int64
}

type segment struct {
	path       string
	read, size int64
}

// OpenSpool finds what an earlier daemon left. Some of it may have been sent already; readers drop repeats.
func OpenSpool(dir string) (*Spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	slices.SortFunc(entries, func(a, b os.DirEntry) int {
		return cmp.Or(cmp.Compare(len(a.Name()), len(b.Name())), cmp.Compare(a.Name(), b.Name()))
	})
	s := &Spool{dir: dir, unsent: map[events.DispatchID]int{}}
	for _, entry := range entries {
		number, notSegment := strconv.Atoi(entry.Name())
		info, gone := entry.Info()
		if notSegment != nil || gone != nil {
			continue
		}
		found := &segment{path: filepath.Join(dir, entry.Name()), size: info.Size()}
		s.segments, s.last, s.size = append(s.segments, found), number, s.size+found.size
		scan := *found
		scan.take(found.size, func(chunk hostproto.LogChunk) { s.unsent[chunk.Dispatch]++ })
	}
	return s, err
}

// Size is the room that the spool takes.
func (s *Spool) Size() int64 { return s.size }

// Holds reports whether some of a dispatch's output has yet to be taken.
func (s *Spool) Holds(id events.DispatchID) bool { return s.unsent[id] > 0 }

// Waiting reports whether Take has anything.
func (s *Spool) Waiting() bool { return len(s.unsent) > 0 }

// Add stores a chunk. A file is closed at segmentSize, which is how much Shed drops at a time.
func (s *Spool) Add(chunk hostproto.LogChunk, segmentSize int64) error {
	line, err := json.Marshal(chunk)
	if err != nil {
		return err
	}
	if s.writer == nil || s.segments[len(s.segments)-1].size >= segmentSize {
		s.Close()
		s.last++
		_ = os.Mkdir(s.dir, 0o700) // Someone may have deleted it to free some room.
		path := filepath.Join(s.dir, strconv.Itoa(s.last))
		s.writer, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		s.segments = append(s.segments, &segment{path: path})
	}
	newest := s.segments[len(s.segments)-1]
	n, err := s.writer.WriteAt(append(line, '\n'), newest.size)
	if err != nil {
		return err
	}
	newest.size, s.size = newest.size+int64(n), s.size+int64(n)
	s.unsent[chunk.Dispatch]++
	return nil
}

// Take returns the next chunks and the size of their JSON, which passes budget by one chunk at most. They stay on
// disk until Sent.
func (s *Spool) Take(budget int64) (chunks []hostproto.LogChunk, size int64) {
	for _, oldest := range s.segments {
		size += oldest.take(budget-size, func(chunk hostproto.LogChunk) {
			s.forget(chunk)
			chunks = append(chunks, chunk)
		})
	}
	if size < budget {
		clear(s.unsent) // Whatever could not be read must not hold back its result.
	}
	return chunks, size
}

// Sent deletes the files that have been taken in full. The one being written goes only if all is set.
func (s *Spool) Sent(all bool) {
	for len(s.segments) > 0 && s.segments[0].read >= s.segments[0].size && (all || len(s.segments) > 1) {
		s.dropOldest()
	}
}

// Shed drops the oldest output until the spool fits in limit, and returns how many bytes of it will never arrive.
func (s *Spool) Shed(limit int64) (lost int64) {
	for len(s.segments) > 0 && s.size > limit {
		s.segments[0].take(s.size, func(chunk hostproto.LogChunk) {
			s.forget(chunk)
			lost += int64(len(chunk.Data))
		})
		s.dropOldest()
	}
	return lost
}

func (s *Spool) forget(chunk hostproto.LogChunk) {
	s.unsent[chunk.Dispatch]--
	if s.unsent[chunk.Dispatch] <= 0 {
		delete(s.unsent, chunk.Dispatch)
	}
}

func (s *Spool) dropOldest() {
	if len(s.segments) == 1 {
		s.Close()
	}
	os.Remove(s.segments[0].path)
	s.size -= s.segments[0].size
	s.segments = s.segments[1:]
}

// Close closes the file being written. Unsent output stays for the next daemon.
func (s *Spool) Close() {
	if s.writer != nil {
		s.writer.Close()
		s.writer = nil
	}
}

// take visits chunks until it has passed budget bytes of the file, and returns how many it passed.
func (s *segment) take(budget int64, visit func(hostproto.LogChunk)) (passed int64) {
	if budget <= 0 || s.read >= s.size {
		return 0
	}
	f, err := os.Open(s.path)
	if err != nil {
		s.read = s.size
		return 0
	}
	defer f.Close()
	lines := bufio.NewReaderSize(io.NewSectionReader(f, s.read, s.size-s.read), int(min(s.size-s.read, 2*MaxChunk)))
	for passed < budget {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			s.read = s.size
			break
		}
		s.read, passed = s.read+int64(len(line)), passed+int64(len(line))
		var chunk hostproto.LogChunk
		if bytes.HasPrefix(line, []byte("{")) && json.Unmarshal(line, &chunk) == nil {
			visit(chunk)
		}
	}
	return passed
}
