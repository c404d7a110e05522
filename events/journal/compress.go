package journal

import (
	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"
)

// A stream with one replica has NATS compress its blocks. A replicated one must not: when a
// replica restarts after a crash, nats-server 2.15.3 truncates its store, compresses the block
// that it goes on appending to, and so corrupts it. Those streams get compressed messages instead.
func blockCompression(replicas int) jetstream.StoreCompression {
	if replicas > 1 {
		return jetstream.NoCompression
	}
	return jetstream.S2Compression
}

const (
	// packedMark starts a compressed message. Any other starts with a line of JSON.
	packedMark = 0
	// A smaller message is mostly hashes and ids, which do not compress.
	worthPacking = 1024
	// With one replica only a busy server's messages are packed, as NATS copies each several times on its way to disk.
	worthPackingAlone = 8 << 10
)

// pack returns what to store for a message.
func (s stream) pack(message []byte) []byte {
	if len(message) < worthPacking || s.replicas <= 1 && len(message) < worthPackingAlone {
		return message
	}
	packed := make([]byte, 1+s2.MaxEncodedLen(len(message)))
	packed[0] = packedMark
	return packed[:1+len(s2.Encode(packed[1:], message))]
}

// unpack undoes pack. It passes on what it cannot read, for the reader to report.
func unpack(data []byte) []byte {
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
