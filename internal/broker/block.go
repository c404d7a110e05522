package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// NATS keeps a stream in numbered block files, and cuts a block at the first record that it cannot
// read. This file reads blocks without NATS, and so without changing them.
//
// A record is: length (4 bytes), sequence (8), time (8), subject length (2), subject, the length (4)
// and text of the headers if it has any, the message, and a checksum (8) of all but the lengths.
const (
	recordHeader = 22
	checksumSize = 8
	hasHeaders   = 1 << 31 // in the length
	notAMessage  = 3 << 62 // in the sequence: the record is erased, or marks another as deleted
	maxSubject   = 255
)

// Condition says whether NATS would cut a block.
type Condition int

const (
	Intact Condition = iota
	// Torn means that the block ends inside a record, as after a write that was interrupted.
	Torn
	Damaged
)

// Record is a stored message whose checksum holds.
type Record struct {
	Seq uint64
	// Data needs a check of its own, since the checksum does not cover where it starts.
	Data []byte
}

// Block is a block file's contents.
type Block struct {
	Raw       []byte
	Condition Condition
	// Records are all that can be read, also past damage. The first Sound of them come before any.
	Records []Record
	Sound   int
	// readable are the bytes of each sound record, those that mark deletions too.
	readable [][]byte
}

// BlockFile is a block of a stream, or a copy of one, whose file name starts with the block's number.
type BlockFile struct {
	Path   string
	Stream string
	Index  int
}

// BlockFiles lists the blocks of a stream in some directories, by number and then in the order of the directories.
func BlockFiles(stream string, dirs ...string) (files []BlockFile, err error) {
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil && !os.IsNotExist(err) {
			return nil, err
		}
		for _, entry := range entries {
			file := BlockFile{Path: filepath.Join(dir, entry.Name()), Stream: stream}
			if _, err := fmt.Sscanf(entry.Name(), "%d.", &file.Index); err == nil && filepath.Ext(entry.Name()) == ".blk" {
				files = append(files, file)
			}
		}
	}
	slices.SortStableFunc(files, func(a, b BlockFile) int { return a.Index - b.Index })
	return files, nil
}

// Read reads and checks the whole block.
func (f BlockFile) Read() (block Block, err error) {
	block.Raw, err = os.ReadFile(f.Path)
	if err != nil {
		return block, err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", f.Stream, f.Index))
	rest, sound := decompress(block.Raw)
	for len(rest) > 0 {
		record, size := readRecord(rest, key[:])
		if size == 0 && block.Condition == Intact {
			block.Condition = Damaged
			if isTorn(rest, key[:]) {
				block.Condition = Torn
			}
		}
		if size > 0 && block.Condition == Torn {
			block.Condition = Damaged
		}
		if size > 0 {
			block.readable = append(block.readable, rest[:size])
		}
		if record.Seq != 0 && record.Seq&notAMessage == 0 {
			block.Records = append(block.Records, record)
		}
		if block.Condition == Intact {
			block.Sound = len(block.Records)
		}
		rest = rest[max(size, 1):] // Past damage, the next record may start at any byte.
	}
	if !sound {
		block.Condition = Damaged
	}
	return block, nil
}

// readRecord returns the record that b starts with and its size, which is zero if there is none.
func readRecord(b, key []byte) (Record, int) {
	if len(b) < recordHeader+checksumSize {
		return Record{}, 0
	}
	length := binary.LittleEndian.Uint32(b)
	return readSized(b, int(length&^hasHeaders), length&hasHeaders != 0, key)
}

func readSized(b []byte, size int, headers bool, key []byte) (Record, int) {
	subjectEnd := recordHeader + int(binary.LittleEndian.Uint16(b[20:]))
	body, data, end := subjectEnd, subjectEnd, size-checksumSize
	if headers {
		body += 4
	}
	if size > len(b) || body > end || subjectEnd > recordHeader+maxSubject {
		return Record{}, 0
	}
	if headers {
		data = body + int(binary.LittleEndian.Uint32(b[subjectEnd:]))
	}
	sum, _ := highwayhash.New64(key) // The key has the right length.
	sum.Write(b[4:20])
	sum.Write(b[recordHeader:subjectEnd])
	sum.Write(b[body:end])
	if data > end || !bytes.Equal(sum.Sum(nil), b[end:size]) {
		return Record{}, 0
	}
	return Record{binary.LittleEndian.Uint64(b[4:]), b[data:end:end]}, size
}

// isTorn reports whether the end of a block is a record that was never written whole.
func isTorn(end, key []byte) bool {
	if len(end) < recordHeader+checksumSize || bytes.HasSuffix(end, make([]byte, checksumSize)) {
		return true
	}
	length := binary.LittleEndian.Uint32(end)
	_, whole := readSized(end, len(end), length&hasHeaders != 0, key) // Then only its length is wrong.
	return int(length&^hasHeaders) > len(end) && whole == 0
}

// decompress returns what can be read of a block that NATS has compressed, and any other block as it is.
func decompress(raw []byte) (plain []byte, sound bool) {
	// A compressed block is a short prefix, an S2 stream, and the last record's checksum.
	const magic, chunkHeader, chunkChecksum, compressedChunk = "S2sTwO", 4, 4, 0
	var info server.CompressionInfo
	prefix, err := info.UnmarshalMetadata(raw)
	if err == nil && prefix > 0 {
		if plain, err := info.Algorithm.Decompress(raw[prefix:]); err == nil {
			return plain, true
		}
	} else if at := bytes.Index(raw[:min(len(raw), recordHeader)], []byte(magic)); at >= chunkHeader {
		prefix = at - chunkHeader
	} else {
		return raw, true
	}
	// The stream is damaged. Each chunk is decoded by itself, and the records' own checksums tell what is good.
	end := max(len(raw)-checksumSize, 0)
	for rest := raw[min(prefix+chunkHeader+len(magic), end):end]; len(rest) > chunkHeader+chunkChecksum; {
		size := min(max(chunkHeader+int(binary.LittleEndian.Uint32(rest)>>8), chunkHeader+chunkChecksum), len(rest))
		chunk := rest[chunkHeader+chunkChecksum : size]
		if decodedSize, err := s2.DecodedLen(chunk); rest[0] == compressedChunk && err == nil && decodedSize <= maxPayload {
			decoded := make([]byte, decodedSize)
			_, _ = s2.Decode(decoded, chunk) // What it decodes before an error is of use.
			chunk = decoded
		}
		plain, rest = append(plain, chunk...), rest[size:]
	}
	return append(plain, raw[end:]...), false
}
