package archive

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// A segment is parts, each compressed with zstd: blocks, snapshots and pages of its index. The last part is its
// contents, as JSON. A trailer follows, with the SHA-256 of that part and then its length in four bytes.
const trailerBytes = sha256.Size + 4

type part struct {
	Offset int64       `json:"offset"`
	Size   int64       `json:"size"`
	Sum    events.Hash `json:"sha256"`
}

type contents struct {
	Format int `json:"segment"`
	// After is the head of the segment before it.
	After  events.Head `json:"after"`
	Blocks []*block    `json:"blocks"`
	// IDs and Trails are the two tables of the index.
	IDs    []*page `json:"ids,omitempty"`
	Trails []*page `json:"trails,omitempty"`

	// tail is the whole of a small segment, which one request has read.
	tail []byte
}

type block struct {
	part
	// Head and At are those of its last commit. Earliest is the least time of any, as a clock can be set back.
	Head     events.Head `json:"head"`
	At       time.Time   `json:"at"`
	Earliest time.Time   `json:"earliest"`
	// Bytes is the size of its messages.
	Bytes int `json:"bytes"`
	// Snapshot is the state at Head.
	Snapshot *part `json:"snapshot,omitempty"`
}

func (c *contents) head() events.Head { return c.Blocks[len(c.Blocks)-1].Head }

// before is the commit after which a block starts.
func (c *contents) before(i int) events.Head {
	if i == 0 {
		return c.After
	}
	return c.Blocks[i-1].Head
}

// blockOf is the number of the block that has a message, or of blocks if none does.
func (c *contents) blockOf(seq uint64) int {
	return sort.Search(len(c.Blocks), func(i int) bool { return c.Blocks[i].Head.Seq >= seq })
}

const (
	logLevel = 0
	// finalLevel is never merged again.
	finalLevel = 9
	// openEnded is the last of the newest log, whose name does not say where it ends.
	openEnded = math.MaxUint64
)

// segment is an object with the messages from first to last. One without a name stands for a gap.
type segment struct {
	object
	first, last uint64
	level       int
	// loaded is shared by the catalogs that list the object.
	loaded *atomic.Pointer[contents]
}

// logName depends only on where the log starts, so two writers that continue from one head contend for one name.
func logName(first uint64) string { return fmt.Sprintf("%020d.log", first) }

// mergedName starts with the end, so that listing from a log's name finds whatever has replaced it.
func mergedName(first, last uint64, level int) string {
	return fmt.Sprintf("%020d-%020d.%d", last, first, level)
}

// seqDigits is the length of the number that a segment's name starts with.
const seqDigits = 20

func parseSegment(o object) (s segment, ok bool) {
	s = segment{object: o, loaded: new(atomic.Pointer[contents])}
	if _, err := fmt.Sscanf(o.name, "%d-%d.%d", &s.last, &s.first, &s.level); err == nil {
		return s, o.name == mergedName(s.first, s.last, s.level) && s.level > logLevel && s.first > 0 && s.first <= s.last
	}
	s.first, s.last = s.last, openEnded
	return s, o.name == logName(s.first) && s.first > 0
}

func (s segment) path() string { return segmentsDir + "/" + s.name }

func (s segment) isGap() bool { return s.name == "" }

// damaged also drops what was read of the segment, which may have been written again since.
func (s segment) damaged(seq uint64, problem string) error {
	s.loaded.Store(nil)
	return &journal.DamageError{Seq: seq, Problem: fmt.Sprintf("%s of the archive %s", s.path(), problem)}
}

func missing(first, last uint64) error {
	return &journal.DamageError{Seq: first, Problem: fmt.Sprintf("the archive has no segment for commits %d to %d", first, last)}
}

var (
	// Neither fails with these options.
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithWindowSize(blockBytes), zstd.WithEncoderConcurrency(2))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))
		return decoder
	})
)

// get reads a range of a segment, for the sake of the commit at seq.
func (a *Archive) get(ctx context.Context, s segment, seq uint64, offset, size int64) ([]byte, error) {
	data, err := a.store.get(ctx, s.path(), offset, size)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.damaged(seq, "is missing")
	}
	return data, err
}

// tailBytes is enough for the contents of most segments.
const tailBytes = 32 << 10

func (a *Archive) contentsOf(ctx context.Context, s segment) (*contents, error) {
	if s.isGap() {
		return nil, missing(s.first, s.last)
	}
	if c := s.loaded.Load(); c != nil {
		return c, nil
	}
	if s.size < trailerBytes {
		return nil, s.damaged(s.first, "was cut short")
	}
	var tail, packed []byte
	for want := min(s.size, tailBytes); packed == nil; {
		var err error
		tail, err = a.get(ctx, s, s.first, s.size-want, want)
		if err != nil {
			return nil, err
		}
		if int64(len(tail)) != want {
			return nil, s.damaged(s.first, "was cut short")
		}
		switch size := int64(binary.BigEndian.Uint32(tail[want-4:])) + trailerBytes; {
		case size > s.size:
			return nil, s.damaged(s.first, "fails its checksum")
		case size > want:
			want = size
		default:
			packed = tail[want-size : want-trailerBytes]
		}
	}
	if sha256.Sum256(packed) != events.Hash(tail[len(tail)-trailerBytes:]) {
		return nil, s.damaged(s.first, "fails its checksum")
	}
	c := new(contents)
	text, err := decompressor().DecodeAll(packed, nil)
	if err == nil {
		err = events.Unmarshal(text, c)
	}
	switch {
	case c.Format > Format:
		return nil, &journal.NewerFormatError{What: "archive's " + s.path(), Found: c.Format, Known: Format}
	case err != nil || len(c.Blocks) == 0 || c.After.Seq+1 != s.first || s.level != logLevel && c.head().Seq != s.last:
		return nil, s.damaged(s.first, "does not hold what its name says")
	case int64(len(tail)) == s.size && s.level == logLevel:
		c.tail = tail
	}
	s.loaded.Store(c)
	return c, nil
}

// opened is a segment with its contents.
type opened struct {
	*Archive
	segment
	*contents
}

func (a *Archive) open(ctx context.Context, s segment) (opened, error) {
	c, err := a.contentsOf(ctx, s)
	return opened{a, s, c}, err
}

// fetch returns a part, checked and still compressed.
func (o opened) fetch(ctx context.Context, p part, seq uint64) (packed []byte, err error) {
	switch {
	case p.Offset < 0 || p.Size <= 0 || p.Size > o.size-p.Offset:
	case o.tail != nil:
		packed = o.tail[p.Offset : p.Offset+p.Size]
	default:
		packed, err = o.get(ctx, o.segment, seq, p.Offset, p.Size)
	}
	if err == nil && sha256.Sum256(packed) != p.Sum {
		err = o.damaged(seq, "fails its checksum")
	}
	return packed, err
}

func (o opened) unpack(ctx context.Context, p part, seq uint64) ([]byte, error) {
	packed, err := o.fetch(ctx, p, seq)
	if err != nil {
		return nil, err
	}
	data, err := decompressor().DecodeAll(packed, nil)
	if err != nil {
		return nil, o.damaged(seq, "cannot be unpacked")
	}
	return data, nil
}

// readBlock reads from the store, whatever is cached.
func (o opened) readBlock(ctx context.Context, i int) ([][]byte, error) {
	b, first := o.Blocks[i], o.before(i).Seq+1
	data, err := o.unpack(ctx, b.part, first)
	if err != nil {
		return nil, err
	}
	messages, hash, err := decodeBlock(data)
	if err != nil || hash != b.Head.Hash || first+uint64(len(messages)) != b.Head.Seq+1 {
		return nil, o.damaged(first, "does not hold the commits that it lists")
	}
	return messages, nil
}

func (o opened) checkIndex(ctx context.Context) error {
	for _, p := range slices.Concat(o.IDs, o.Trails) {
		if _, err := o.fetch(ctx, p.part, o.first); err != nil {
			return err
		}
	}
	return nil
}

// checkBlock is readBlock that also checks the block's snapshot, and with the first block, the index.
func (o opened) checkBlock(ctx context.Context, i int) ([][]byte, error) {
	if i == 0 {
		if err := o.checkIndex(ctx); err != nil {
			return nil, err
		}
	}
	if snapshot := o.Blocks[i].Snapshot; snapshot != nil {
		if _, err := o.fetch(ctx, *snapshot, o.before(i).Seq+1); err != nil {
			return nil, err
		}
	}
	return o.readBlock(ctx, i)
}

func (o opened) messages(ctx context.Context, i int) ([][]byte, error) {
	d, err := o.cache.get(o.Blocks[i].part, func() (decoded, error) {
		messages, err := o.readBlock(ctx, i)
		return decoded{messages: messages, size: o.Blocks[i].Bytes}, err
	})
	return d.messages, err
}
