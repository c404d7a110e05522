package hostproto

import (
	"bytes"
	"strings"

	"github.com/belfry/belfry/events"
)

// A step's files travel as one zip archive with no compression, cut into chunks. Each chunk is one request and one
// answer, on subjects and connections that carry nothing else. A request stands alone, so any server can answer it
// and a host can repeat it. Over a thin link a chunk travels in pieces, each with a request of its own.

const (
	// FileChunkBytes is the size of every chunk of an archive but the last, which may be smaller.
	FileChunkBytes = 256 << 10
	// FileWindowBytes bounds the chunks that a host has asked to store or fetch, and has had no answer for.
	FileWindowBytes = 8 * FileChunkBytes
	// MaxFileRequests bounds a host's unanswered requests, however small.
	MaxFileRequests = 16
	// MaxFilePieces bounds the pieces of a chunk.
	MaxFilePieces = FileChunkBytes / (minWindowBytes / 4)
	// MaxFiles bounds the files, links and directories of one archive, and MaxFilePathBytes the path of each.
	MaxFiles, MaxFilePathBytes = 10_000, 1024
	// MaxArchiveIndexBytes bounds an archive's central directory, and also the headers of its files.
	MaxArchiveIndexBytes = MaxFiles * (MaxFilePathBytes + 128)
	// MaxFileChunks bounds the chunks of one archive.
	MaxFileChunks = (events.MaxRunFilesBytes+2*MaxArchiveIndexBytes)/FileChunkBytes + 1
)

// AllFileRequests matches the FileRequestSubject of every host.
const AllFileRequests = "belfry.host.*.files.up"

// FileRequestSubject is where a host asks to store or fetch a chunk.
func FileRequestSubject(h events.HostID) string { return "belfry.host." + string(h) + ".files.up" }

// FileAnswerSubject is where a host gets the answers.
func FileAnswerSubject(h events.HostID) string { return "belfry.host." + string(h) + ".files.down" }

// FileSender returns the host that a subject matching AllFileRequests belongs to.
func FileSender(subject string) events.HostID {
	return events.HostID(strings.TrimSuffix(strings.TrimPrefix(subject, "belfry.host."), ".files.up"))
}

// FileRequest stores the chunk that comes with it, unless it has Fetch.
type FileRequest struct {
	// Ticket pairs the request with its answer.
	Ticket uint64 `json:"ticket"`
	// Dispatch is the host's own work, which left the archive or was given it.
	Dispatch events.DispatchID `json:"dispatch_id"`
	// Earlier comes with an archive's last chunk, and has the sequences of the others, in order.
	Earlier []uint64 `json:"earlier,omitempty"`
	// Pieces were stored as chunks, and are now to be stored as one. The request then has no data.
	Pieces []uint64   `json:"pieces,omitempty"`
	Fetch  *FileChunk `json:"fetch,omitempty"`
	// From and Bytes, if that is not zero, narrow Fetch to a piece.
	From  int `json:"from,omitempty"`
	Bytes int `json:"bytes,omitempty"`
}

// FileChunk names a stored chunk of the archive that a dispatch left.
type FileChunk struct {
	Of  events.DispatchID `json:"of"`
	Seq uint64            `json:"seq"`
}

// FileAnswer comes with the chunk that was fetched, or has the sequence of the one that was stored.
type FileAnswer struct {
	Ticket  uint64   `json:"ticket"`
	Seq     uint64   `json:"seq,omitempty"`
	Earlier []uint64 `json:"earlier,omitempty"`
	// Size is that of the whole chunk. It and Earlier come only with a chunk's first piece.
	Size int `json:"size,omitempty"`
	// Error says why the request failed. That is final unless Retry is set.
	Error string `json:"error,omitempty"`
	Retry bool   `json:"retry,omitempty"`
}

// EncodeChunk writes a header as a line of JSON, and then the chunk.
func EncodeChunk[Header any](header Header, chunk []byte) ([]byte, error) {
	line, err := events.Marshal(header)
	return bytes.Join([][]byte{line, chunk}, []byte("\n")), err
}

// DecodeChunk undoes EncodeChunk. The chunk is part of message.
func DecodeChunk[Header any](message []byte) (header Header, chunk []byte, err error) {
	line, chunk, _ := bytes.Cut(message, []byte("\n"))
	err = events.Unmarshal(line, &header)
	return header, chunk, err
}
