package journal

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// NATS reserves a stream's MaxBytes, and tells no client how much room its servers have. So a stream with a size first
// reserves several times that, or the most that NATS grants, and then keeps one share. The journal needs the rest.
const (
	shares = 4
	// leastBytes is the smallest useful stream.
	leastBytes = 4 << 20
	// reservingKey marks a stream that has yet to give the other shares back.
	reservingKey = "belfry.reserving"
)

// Error codes of the JetStream API that nats.go has no name for.
const (
	codeNoStorage      jetstream.ErrorCode = 10047
	codeStreamTooLarge jetstream.ErrorCode = 10122
)

func lacksRoom(err error) bool {
	return hasCode(err, codeNoStorage, codeStreamTooLarge) || hasCode(err, codeNoPeers) && strings.Contains(err.Error(), "insufficient storage")
}

// create makes a stream, which is to be passed to keepShare.
func (s stream) create(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	if config.MaxBytes <= 0 {
		return s.js.CreateStream(ctx, config)
	}
	config.Metadata = map[string]string{reservingKey: "true"}
	for config.MaxBytes *= shares; ; config.MaxBytes /= 2 {
		handle, err := s.js.CreateStream(ctx, config)
		if !lacksRoom(err) {
			return handle, err
		}
		if config.MaxBytes <= shares*leastBytes {
			if handle, err := s.js.Stream(ctx, s.name); err == nil { // Another server has reserved the room meanwhile.
				return handle, nil
			}
			return nil, fmt.Errorf("NATS has under %d MiB to spare (%v); raise its max_file_store, or the account's max_file", config.MaxBytes>>20, err) //nolint:errorlint // It must not be retried.
		}
	}
}

// keepShare finishes create, also for a server that stopped in between.
func (s stream) keepShare(ctx context.Context, config jetstream.StreamConfig) error {
	if config.Metadata[reservingKey] == "" {
		return nil
	}
	delete(config.Metadata, reservingKey)
	config.MaxBytes /= shares
	_, err := s.js.UpdateStream(ctx, config)
	return err
}

// filesLimit gives files as much room as output has, if that is less than usual.
func (j *Journal) filesLimit(ctx context.Context) (limit int64, err error) {
	err = j.stream.sibling(OutputStream).existing().manage(ctx, func(_ context.Context, output jetstream.Stream) error {
		limit = filesMaxBytes
		if size := output.CachedInfo().Config.MaxBytes; size > 0 {
			limit = min(limit, size)
		}
		return nil
	})
	return limit, err
}
