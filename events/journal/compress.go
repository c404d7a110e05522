package journal

import (
	"github.com/klauspost/compress/s2"
)

// Belfry compresses messages, and NATS does not compress blocks. After a crash NATS would unpack every block
// twice, and appends would wait while a reader had one unpacked. Worse, when a replica restarts after a crash,
// nats-server 2.15.3 truncates its store, compresses the block that it goes on appending to, and so corrupts it.
const (
	// packedMark starts a compressed message. Any other starts with a line of JSON.
	packedMark = 0
	// A smaller message is mostly hashes and ids, which do not compress.
	minPackedSize = 1024
)

// pack returns what to store for a message.
func pack(message []byte) []byte {
	if len(message) < minPackedSize {
		return message
	}
	packed := make([]byte, 1+s2.MaxEncodedLen(len(message)))
	packed[0] = packedMark
	return packed[:1+len(s2.Encode(packed[1:], message))]
}

// Unpack undoes pack. It passes on what it cannot read, for the reader to report.
func Unpack(data []byte) []byte {
	if len(data) == 0 || data[0] != packedMark {
		return data
	}
	if size, err := s2.DecodedLen(data[1:]); err != nil || size > maxLineBytes {
		return data
	}
	message, err := s2.Decode(nil, data[1:])
	if err != nil {
		return data
	}
	return message
}
