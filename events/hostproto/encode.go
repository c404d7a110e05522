package hostproto

import (
	"bytes"
	"errors"
	"slices"

	"github.com/belfry/belfry/events"
)

// messageHeader is a message less the bytes of its logs. Those follow on the next line, since base64 would add a third.
type messageHeader struct {
	HostMessage
	Sizes []int `json:"sizes,omitempty"`
}

// Encode returns the message as a host sends it.
func (m *HostMessage) Encode() ([]byte, error) {
	if len(m.Logs) == 0 {
		return events.Marshal(m)
	}
	header, parts := messageHeader{HostMessage: *m}, [][]byte{nil, []byte("\n")}
	header.Logs = slices.Clone(m.Logs)
	for i, chunk := range m.Logs {
		header.Logs[i].Data, header.Sizes, parts = nil, append(header.Sizes, len(chunk.Data)), append(parts, chunk.Data)
	}
	var err error
	parts[0], err = events.Marshal(&header)
	return bytes.Join(parts, nil), err
}

var errLogSizes = errors.New("the sizes of its logs do not match them")

// DecodeMessage undoes Encode. It also reads a message of version 1, whose logs are in its JSON.
func DecodeMessage(data []byte) (*HostMessage, error) {
	if len(data) > MaxStreamedBytes {
		return nil, errTooLong
	}
	header, rest, err := DecodeChunk[messageHeader](data)
	if err != nil {
		return nil, err
	}
	for i, size := range header.Sizes {
		if i >= len(header.Logs) || size < 0 || size > len(rest) {
			return nil, errLogSizes
		}
		header.Logs[i].Data, rest = rest[:size:size], rest[size:]
	}
	return &header.HostMessage, nil
}
