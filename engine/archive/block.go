package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// A block is whole commits. Most of a small commit is the two hashes in its header, which do not compress but can be computed
// again. So a block leaves a header out whenever it follows from the header before, the time and the count of events.
//
// Its layout is the length of a table, the table, and the text. For each message the table has either 0, and the text has the
// whole message, or one more than its count of events and then the nanoseconds since the last, and the text has its events.

// blockBytes is how much of the journal makes a block, which is the least that a reader fetches.
const blockBytes = 2 << 20

type blockEncoder struct {
	table, text []byte
	// bytes is the size of the messages that it was given.
	bytes int
	// last is the previous commit, if the next header can follow from it.
	last   journal.Commit
	header []byte
}

// appendHeader writes a header as format 1 of the journal has it, up to its digest.
func appendHeader(dst []byte, after events.Head, at time.Time, writer string, count int) []byte {
	dst = strconv.AppendUint(append(dst, `{"journal":1,"seq":`...), after.Seq+1, 10)
	dst = at.UTC().AppendFormat(append(dst, `,"at":"`...), time.RFC3339Nano)
	dst = append(append(dst, `","writer":"`...), writer...)
	dst = strconv.AppendUint(append(dst, `","before":`...), after.Events, 10)
	dst = strconv.AppendInt(append(dst, `,"count":`...), int64(count), 10)
	return append(hex.AppendEncode(append(dst, `,"prev":"`...), after.Hash[:]), `","digest":"`...)
}

const headerEnd = "\"}\n"

// add takes a commit and the messages since the commit before it, which a chain has checked.
func (e *blockEncoder) add(commit journal.Commit, messages [][]byte) {
	last := e.last
	e.last = journal.Commit{}
	for _, raw := range messages {
		e.bytes += len(raw)
	}
	if len(messages) == 1 {
		e.last = commit
		elapsed := commit.At.Sub(last.At)
		e.header = appendHeader(e.header[:0], last.Head, last.At.Add(elapsed), last.Writer, len(commit.Lines))
		rest, follows := bytes.CutPrefix(messages[0], e.header)
		if body, ends := bytes.CutPrefix(rest[min(len(rest), 2*sha256.Size):], []byte(headerEnd)); follows && ends && last.Seq != 0 {
			e.table = binary.AppendVarint(binary.AppendUvarint(e.table, uint64(len(commit.Lines))+1), int64(elapsed))
			e.text = append(e.text, body...)
			return
		}
	}
	for _, raw := range messages {
		e.table, e.text = append(e.table, 0), append(e.text, raw...)
	}
}

// take returns the block, and begins the next.
func (e *blockEncoder) take() []byte {
	block := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64+len(e.table)+len(e.text)), uint64(len(e.table)))
	block = append(append(block, e.table...), e.text...)
	*e = blockEncoder{table: e.table[:0], text: e.text[:0]}
	return block
}

var errMalformed = errors.New("it is malformed")

// cutLines splits text after a number of lines.
func cutLines(text []byte, count uint64) (lines, rest []byte, err error) {
	end := 0
	for range count {
		next := bytes.IndexByte(text[end:], '\n')
		if next < 0 {
			return nil, nil, errMalformed
		}
		end += next + 1
	}
	return text[:end:end], text[end:], nil
}

// decodeBlock returns the messages as the journal stored them, and the hash of the last.
func decodeBlock(block []byte) (messages [][]byte, hash events.Hash, err error) {
	size, n := binary.Uvarint(block)
	if n <= 0 || size > uint64(len(block)-n) {
		return nil, hash, errMalformed
	}
	table, text := bytes.NewReader(block[n:n+int(size)]), block[n+int(size):]
	var last journal.Header
	for table.Len() > 0 {
		var raw []byte
		mark, err := binary.ReadUvarint(table)
		if err != nil {
			return nil, hash, errMalformed
		}
		if mark == 0 {
			line, _, _ := bytes.Cut(text, []byte("\n"))
			last = journal.Header{}
			if events.Unmarshal(line, &last) != nil || last.Count < 0 {
				return nil, hash, errMalformed
			}
			raw, text, err = cutLines(text, uint64(last.Count)+1)
		} else {
			elapsed, unread := binary.ReadVarint(table)
			var body []byte
			body, text, err = cutLines(text, mark-1)
			err = errors.Join(err, unread)
			after := events.Head{Seq: last.Seq, Hash: hash, Events: last.Before + uint64(last.Count)}
			last.Seq, last.At, last.Before, last.Count = last.Seq+1, last.At.Add(time.Duration(elapsed)), after.Events, int(mark-1)
			digest := sha256.Sum256(body)
			raw = appendHeader(make([]byte, 0, 280+len(last.Writer)+len(body)), after, last.At, last.Writer, last.Count)
			raw = append(append(hex.AppendEncode(raw, digest[:]), headerEnd...), body...)
		}
		if err != nil {
			return nil, hash, errMalformed
		}
		messages, hash = append(messages, raw), sha256.Sum256(raw[:bytes.IndexByte(raw, '\n')])
	}
	return messages, hash, nil
}
