package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/internal/timing"
)

// NATS reserves a stream's MaxBytes, and tells no client how much room its servers have. So an empty stream first finds
// how much NATS grants, and a stream with a size takes at most one share of that. The journal needs the rest.
const (
	shares = 4
	// leastBytes is the smallest useful stream.
	leastBytes  = 4 << 20
	probeStream = "BELFRY_PROBE"
)

// Error codes of the JetStream API that nats.go has no name for.
const (
	codeNoStorage      jetstream.ErrorCode = 10047
	codeStreamTooLarge jetstream.ErrorCode = 10122
)

func lacksRoom(err error) bool {
	return hasCode(err, codeNoStorage, codeStreamTooLarge) || hasCode(err, codeNoPeers) && strings.Contains(err.Error(), "insufficient storage")
}

// embedded reports whether NATS is in this process, where it has no limits.
func (s stream) embedded() bool { return s.js.Conn().Opts.InProcessServer != nil }

// fit returns the size to give the stream if it has to be created.
func (s stream) fit(ctx context.Context, wanted int64) (int64, error) {
	if wanted <= 0 || s.embedded() || s.name == FeedStream { // The feed is sized by feedLimit.
		return wanted, nil
	}
	// Another server's probe may hold the room, and a cluster takes a moment to learn that it is free again.
	for tries := 1; ; tries++ {
		size, err := s.largestGranted(ctx, wanted)
		if !lacksRoom(err) || tries == 5 || !timing.Sleep(ctx, time.Second) {
			return size, err
		}
	}
}

func (s stream) largestGranted(ctx context.Context, wanted int64) (int64, error) {
	for size := wanted; ; size /= 2 {
		err := retry(ctx, func(ctx context.Context) error {
			_, err := s.js.Stream(ctx, s.name)
			return err
		})
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return size, err
		}
		err = s.probe(ctx, shares*size)
		if !lacksRoom(err) {
			return size, err
		}
		if size <= leastBytes {
			return 0, fmt.Errorf("NATS has under %d MiB to spare (%w); raise its max_file_store, or the account's max_file", shares*size>>20, err)
		}
	}
}

// probe reserves so many bytes, and gives them back.
func (s stream) probe(ctx context.Context, bytes int64) error {
	remove := func(ctx context.Context) error {
		if err := s.js.DeleteStream(ctx, probeStream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	}
	var answer error
	err := retryFrom(ctx, bulkTimeout, func(ctx context.Context) error {
		if err := remove(ctx); err != nil { // A server may have stopped in the midst of this.
			return err
		}
		_, answer = s.js.CreateStream(ctx, jetstream.StreamConfig{Name: probeStream, Subjects: []string{"belfry.probe"}, MaxBytes: bytes, Replicas: s.replicas})
		switch {
		case lacksRoom(answer):
			return nil
		case errors.Is(answer, jetstream.ErrStreamNameAlreadyInUse), errors.Is(answer, jetstream.ErrStreamNotFound):
			return errNotCurrent // Another server is probing too.
		case answer != nil:
			return answer
		}
		return remove(ctx)
	})
	return cmp.Or(err, answer)
}

// filesLimit gives files as much room as output has, if that is less than usual.
func (j *Journal) filesLimit(ctx context.Context) (int64, error) {
	return j.besideOutput(ctx, filesMaxBytes, 1)
}

// feedLimit gives the feed half as much. A probe would come just after output's, when a cluster's count of its room is stale.
func (j *Journal) feedLimit(ctx context.Context) (int64, error) {
	return j.besideOutput(ctx, feedMaxBytes, 2)
}

func (j *Journal) besideOutput(ctx context.Context, usual, divisor int64) (limit int64, err error) {
	limit = usual
	if j.stream.embedded() {
		return limit, nil
	}
	err = j.stream.sibling(OutputStream).existing().manage(ctx, func(_ context.Context, output jetstream.Stream) error {
		if size := output.CachedInfo().Config.MaxBytes; size > 0 {
			limit = min(usual, size/divisor)
		}
		return nil
	})
	return limit, err
}
