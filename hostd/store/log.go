package store

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"

	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/hostd/ledger"
)

// A line holds one commit: a checksum of the rest, how much of the file was synced when it was written, and a JSON
// array of records.
const checksumWidth = len("00000000 ")

func appendLine(buffer *bytes.Buffer, synced int64, records []ledger.Record) error {
	start := buffer.Len()
	fmt.Fprintf(buffer, "%*s%d ", checksumWidth, "", synced)
	if err := json.NewEncoder(buffer).Encode(records); err != nil {
		buffer.Truncate(start)
		return err
	}
	line := buffer.Bytes()[start:]
	copy(line, checksum(line[checksumWidth:]))
	return nil
}

func checksum(content []byte) string { return fmt.Sprintf("%08x ", crc32.ChecksumIEEE(content)) }

func parseLine(line []byte) (synced int64, records []byte, intact bool) {
	if len(line) <= checksumWidth || string(line[:checksumWidth]) != checksum(line[checksumWidth:]) {
		return 0, nil, false
	}
	number, records, _ := bytes.Cut(line[checksumWidth:], []byte(" "))
	synced, err := strconv.ParseInt(string(number), 10, 64)
	return synced, records, err == nil
}

// replay applies a file's commits and returns the size of those that are intact. A crash can tear only what was not
// synced, so a bad line is damage if a later line says that it was.
func replay(path string, state *ledger.State) (intactSize int64, torn bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, false, err
	}
	defer f.Close()
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadBytes('\n')
		if err == io.EOF {
			return intactSize, torn || len(line) > 0, nil
		} else if err != nil {
			return 0, false, err
		}
		synced, encoded, intact := parseLine(line)
		if torn = torn || !intact; torn {
			if synced > intactSize {
				return 0, false, damaged(path, fmt.Errorf("the commit at byte %d fails its checksum", intactSize))
			}
			continue
		}
		var records []ledger.Record
		if err := json.Unmarshal(encoded, &records); err != nil {
			return 0, false, damaged(path, err)
		}
		for _, record := range records {
			state.Apply(record)
		}
		intactSize += int64(len(line))
	}
}

// logFile appends commits. One that fails is kept and goes out with the next, so a full disk loses nothing.
type logFile struct {
	file    *os.File
	synced  int64
	tail    bytes.Buffer // everything after synced
	written int          // how much of tail is in the file
}

func (l *logFile) size() int64 { return l.synced + int64(l.tail.Len()) }

func (l *logFile) append(records []ledger.Record, sync bool) error {
	if len(records) > 0 {
		if err := appendLine(&l.tail, l.synced, records); err != nil {
			return err
		}
	}
	if unwritten := l.tail.Bytes()[l.written:]; len(unwritten) > 0 {
		if _, err := l.file.WriteAt(unwritten, l.synced+int64(l.written)); err != nil {
			return err
		}
		l.written = l.tail.Len()
	}
	if !sync || l.written == 0 {
		return nil
	}
	if err := l.file.Sync(); err != nil {
		l.written = 0 // After a failed fsync the kernel may have dropped the pages.
		return err
	}
	l.synced, l.written = l.size(), 0
	l.tail.Reset()
	return nil
}
