package journal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/goccy/go-json"
	"github.com/klauspost/compress/s2"

	"github.com/belfry/belfry/events"
)

// SnapshotFormat is the version of the envelope around a snapshot's contents.
const SnapshotFormat = 1

// ErrNoSnapshot means that there is no snapshot to start from.
var ErrNoSnapshot = errors.New("there is no snapshot")

// SnapshotHeader is a snapshot's first line. The contents follow, compressed and checksummed with S2.
type SnapshotHeader struct {
	Format int         `json:"snapshot"`
	Head   events.Head `json:"head"` // the last commit that it includes
	At     time.Time   `json:"at"`   // the time of that commit
}

// Snapshot is an open snapshot. Reading it gives the contents; damage shows as a read error.
type Snapshot struct {
	SnapshotHeader
	io.Reader
	io.Closer
}

// WriteSnapshot writes a snapshot of the state at head, whose contents come from fill.
func WriteSnapshot(w io.Writer, head events.Head, at time.Time, fill func(io.Writer) error) error {
	if err := json.NewEncoder(w).Encode(SnapshotHeader{SnapshotFormat, head, at}); err != nil {
		return err
	}
	contents := s2.NewWriter(w, s2.WriterConcurrency(1), s2.WriterBlockSize(256<<10))
	return errors.Join(fill(contents), contents.Close())
}

// OpenSnapshot reads a snapshot's header. It takes over closing r.
func OpenSnapshot(r io.ReadCloser) (*Snapshot, error) {
	buffered := bufio.NewReader(r)
	s := &Snapshot{Reader: s2.NewReader(buffered, s2.ReaderAllocBlock(4096)), Closer: r}
	line, err := buffered.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &s.SnapshotHeader)
	}
	switch {
	case s.Format > SnapshotFormat:
		err = &NewerFormatError{What: "snapshot", Found: s.Format, Known: SnapshotFormat}
	case err != nil:
		err = fmt.Errorf("the snapshot's header is unreadable: %w", err)
	case s.Format < 1:
		err = errors.New("the file is not a snapshot")
	default:
		return s, nil
	}
	r.Close()
	return nil, err
}

// Copy writes out what has not been read of the snapshot, which should be all of it.
func (s *Snapshot) Copy(w io.Writer) error {
	return WriteSnapshot(w, s.Head, s.At, func(contents io.Writer) error {
		_, err := io.Copy(contents, s.Reader)
		return err
	})
}

// Holds checks that head is a position in this journal, and not in one that was restored over or replaced.
func (j *Journal) Holds(ctx context.Context, head events.Head) error {
	m, err := j.Message(ctx, head.Seq)
	if err == nil && m.Hash != head.Hash {
		return fmt.Errorf("commit %d is not the one that it was made from", head.Seq)
	}
	return err
}
