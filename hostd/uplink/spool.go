package uplink

import (
	"bufio"
	"bytes"
	"cmp"
	"container/list"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const (
	// MaxChunk bounds a chunk's data.
	MaxChunk = 64 << 10
	// chunkOverhead is about what a chunk takes in a message, beside its data and its dispatch's id.
	chunkOverhead = 100
	// maxCachedBytes of output are also kept in memory, so that a link which keeps up reads no file.
	maxCachedBytes = 1 << 20
	// mergeMs is how far apart chunks may have been read and still travel as one, under the time of the first.
	mergeMs = 100
)

// Spool holds captured output on disk until the engine has it, as a queue of files with a chunk on each line. Each
// dispatch's output can be taken apart from the rest.
// It is not synced: output that a power cut tears is skipped. It is not safe for concurrent use.
type Spool struct {
	dir    string
	files  []*spoolFile // oldest first
	last   int          // the greatest file number so far
	writer *os.File     // of the last file, or nil
	size   int64

	backlogs map[events.DispatchID]*backlog
	turns    list.List // of the dispatches that have a backlog
	bytes    int       // of all backlogs
	cached   int
	// takes counts the calls of Take, and delivered is the last whose output the engine has.
	takes, delivered uint64
}

type spoolFile struct {
	path     string
	size     int64
	untaken  int // lines
	lastTake uint64
}

// backlog is the output of one dispatch that has yet to be taken.
type backlog struct {
	lines []line
	bytes int
	turn  *list.Element
}

// line is where a chunk is stored. left counts the bytes at the end of its data that have yet to be taken.
type line struct {
	file         *spoolFile
	at           int64
	length, left int32
	cached       *hostproto.LogChunk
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
	s := &Spool{dir: dir, backlogs: map[events.DispatchID]*backlog{}}
	for _, entry := range entries {
		if number, notOurs := strconv.Atoi(entry.Name()); notOurs == nil {
			s.last = number
			s.load(filepath.Join(dir, entry.Name()))
		}
	}
	return s, err
}

func (s *Spool) load(path string) {
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer f.Close()
	file := &spoolFile{path: path}
	for lines := bufio.NewReaderSize(f, 2*MaxChunk); err == nil; {
		var text []byte
		text, err = lines.ReadBytes('\n')
		if chunk := decodeLine(text); chunk != nil {
			s.index(chunk, line{file: file, at: file.size, length: int32(len(text))})
		}
		file.size += int64(len(text))
	}
	s.files, s.size = append(s.files, file), s.size+file.size
}

// decodeLine returns nil for a line that is torn.
func decodeLine(text []byte) *hostproto.LogChunk {
	chunk := new(hostproto.LogChunk)
	if !bytes.HasPrefix(text, []byte("{")) || !bytes.HasSuffix(text, []byte("\n")) || json.Unmarshal(text, chunk) != nil || len(chunk.Data) == 0 {
		return nil
	}
	return chunk
}

// index gives a dispatch that had no backlog the next turn, so that what prints little never waits for what prints much.
func (s *Spool) index(chunk *hostproto.LogChunk, stored line) {
	b := s.backlogs[chunk.Dispatch]
	if b == nil {
		b = &backlog{turn: s.turns.PushFront(chunk.Dispatch)}
		s.backlogs[chunk.Dispatch] = b
	}
	stored.left = int32(len(chunk.Data))
	stored.file.untaken++
	b.lines, b.bytes, s.bytes = append(b.lines, stored), b.bytes+len(chunk.Data), s.bytes+len(chunk.Data)
}

// Size is the room that the spool takes.
func (s *Spool) Size() int64 { return s.size }

// Backlog is how many bytes of a dispatch's output have yet to be taken.
func (s *Spool) Backlog(id events.DispatchID) int {
	if b := s.backlogs[id]; b != nil {
		return b.bytes
	}
	return 0
}

// Waiting is the sum of all backlogs.
func (s *Spool) Waiting() int { return s.bytes }

// Add stores a chunk, whose data it may keep. A file is closed at fileSize, which is how much Shed drops at a time.
func (s *Spool) Add(chunk hostproto.LogChunk, fileSize int64) error {
	text, err := json.Marshal(chunk)
	if err != nil {
		return err
	}
	if s.writer == nil || s.files[len(s.files)-1].size >= fileSize {
		s.Close()
		s.last++
		_ = os.Mkdir(s.dir, 0o700) // Someone may have deleted it to free some room.
		path := filepath.Join(s.dir, strconv.Itoa(s.last))
		s.writer, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		s.files = append(s.files, &spoolFile{path: path})
	}
	newest := s.files[len(s.files)-1]
	n, err := s.writer.WriteAt(append(text, '\n'), newest.size)
	if err != nil {
		return err
	}
	stored := line{file: newest, at: newest.size, length: int32(n)}
	if s.cached+n <= maxCachedBytes {
		stored.cached, s.cached = &chunk, s.cached+n
	}
	s.index(&chunk, stored)
	newest.size, s.size = newest.size+int64(n), s.size+int64(n)
	return nil
}

// NextTurn returns each dispatch that has a backlog in turn. There must be one.
func (s *Spool) NextTurn() events.DispatchID {
	turn := s.turns.Front()
	s.turns.MoveToBack(turn)
	return turn.Value.(events.DispatchID)
}

// Take returns a dispatch's next output, and about what that adds to a message, which passes budget by little.
// The output stays on disk until it is Delivered.
func (s *Spool) Take(id events.DispatchID, budget int) (chunks []hostproto.LogChunk, size int) {
	s.takes++
	var reader lineReader
	defer reader.close()
	for size < budget && s.backlogs[id] != nil {
		next := &s.backlogs[id].lines[0]
		next.file.lastTake = s.takes
		stored := reader.read(next)
		if stored == nil { // What cannot be read must not hold back its result.
			s.consume(id, int(next.left))
			continue
		}
		chunk, from, n := *stored, len(stored.Data)-int(next.left), min(int(next.left), budget-size)
		chunk.Offset, chunk.Data = chunk.Offset+int64(from), chunk.Data[from:from+n:from+n]
		s.consume(id, n)
		size += n
		if last := len(chunks) - 1; last >= 0 && continues(chunks[last], chunk) {
			chunks[last].Data = append(chunks[last].Data, chunk.Data...)
		} else {
			chunks, size = append(chunks, chunk), size+len(id)+chunkOverhead
		}
	}
	return chunks, size
}

func continues(earlier, later hostproto.LogChunk) bool {
	return later.Offset == earlier.Offset+int64(len(earlier.Data)) && later.Member == earlier.Member && later.AtMs-earlier.AtMs < mergeMs
}

// consume removes bytes of its first line from a backlog.
func (s *Spool) consume(id events.DispatchID, bytes int) {
	b := s.backlogs[id]
	first := &b.lines[0]
	first.left, b.bytes, s.bytes = first.left-int32(bytes), b.bytes-bytes, s.bytes-bytes
	if first.left > 0 {
		return
	}
	if first.cached != nil {
		s.cached -= int(first.length)
	}
	first.file.untaken--
	*first, b.lines = line{}, b.lines[1:]
	if len(b.lines) == 0 {
		s.turns.Remove(b.turn)
		delete(s.backlogs, id)
	}
}

// Mark stands for all that has been taken so far.
func (s *Spool) Mark() uint64 { return s.takes }

// Delivered says that the engine has all that was taken up to a Mark, and deletes the files that hold nothing else.
// The one being written goes only if all is set.
func (s *Spool) Delivered(mark uint64, all bool) {
	s.delivered = max(s.delivered, mark)
	for i := len(s.files) - 1; i >= 0; i-- {
		if f := s.files[i]; f.untaken == 0 && f.lastTake <= s.delivered && (all || i < len(s.files)-1) {
			s.drop(i)
		}
	}
}

// Shed drops the oldest output until the spool fits in limit, and returns how many bytes of it will never arrive.
func (s *Spool) Shed(limit int64) (lost int64) {
	before := s.bytes
	for len(s.files) > 0 && s.size > limit {
		for id, b := range s.backlogs {
			for len(b.lines) > 0 && b.lines[0].file == s.files[0] {
				s.consume(id, int(b.lines[0].left))
			}
		}
		s.drop(0)
	}
	return int64(before - s.bytes)
}

func (s *Spool) drop(i int) {
	if i == len(s.files)-1 {
		s.Close()
	}
	os.Remove(s.files[i].path)
	s.size -= s.files[i].size
	s.files = slices.Delete(s.files, i, i+1)
}

// MoveTo keeps all further output in another directory.
func (s *Spool) MoveTo(dir string) {
	s.Close()
	s.dir = dir
}

// Close closes the file being written. Unsent output stays for the next daemon.
func (s *Spool) Close() {
	if s.writer != nil {
		s.writer.Close()
		s.writer = nil
	}
}

// lineReader keeps the last file that it read open.
type lineReader struct{ open *os.File }

// read returns nil if the line is no longer as it was written.
func (r *lineReader) read(stored *line) *hostproto.LogChunk {
	if stored.cached != nil {
		return stored.cached
	}
	if r.open == nil || r.open.Name() != stored.file.path {
		r.close()
		r.open, _ = os.Open(stored.file.path) // A read of no file fails.
	}
	text := make([]byte, stored.length)
	if _, err := r.open.ReadAt(text, stored.at); err != nil {
		return nil
	}
	if chunk := decodeLine(text); chunk != nil && len(chunk.Data) >= int(stored.left) {
		return chunk
	}
	return nil
}

func (r *lineReader) close() {
	if r.open != nil {
		r.open.Close()
	}
}
