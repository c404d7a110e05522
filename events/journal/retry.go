package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/internal/timing"
)

const (
	// A request that goes to a stopped or cut-off replica gets no answer, so it is tried
	// again soon. The timeout stays short for as long as an election lasts, and then grows,
	// in case the answer is merely slow.
	firstTimeout = 250 * time.Millisecond
	shortTimeout = 750 * time.Millisecond
	bulkTimeout  = 2 * time.Second
	longTimeout  = 4 * time.Second
	retryPause   = 20 * time.Millisecond

	readBatchMessages = 4096
	readBatchBytes    = 4 << 20
	// smallBatchBytes is for readers that may be many, and slow.
	smallBatchBytes = 256 << 10
)

// retry calls attempt until it gets an answer from JetStream or ctx ends.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	return retryFrom(ctx, firstTimeout, attempt)
}

// retryFrom is retry with another timeout for the first attempt.
func retryFrom(ctx context.Context, first time.Duration, attempt func(context.Context) error) error {
	for timeout, began := first, time.Now(); ; {
		limited, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(limited)
		if limited.Err() != nil {
			timeout = min(2*timeout, max(first, shortTimeout, time.Since(began)/16), longTimeout)
		}
		cancel()
		if !outcomeUnknown(err) {
			return err
		}
		if !timing.Sleep(ctx, retryPause) {
			return fmt.Errorf("JetStream does not answer (%v): %w", err, context.Cause(ctx)) //nolint:errorlint // Callers test for the context's error.
		}
	}
}

// Error codes of the JetStream API that nats.go has no name for.
const (
	codeClusterUnavailable jetstream.ErrorCode = 10008
	codeNoPeers            jetstream.ErrorCode = 10005
	codeStreamOffline      jetstream.ErrorCode = 10118
	codeWriteInFlight      jetstream.ErrorCode = 10164
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

var errNotCurrent = errors.New("the replica is behind")

// outcomeUnknown reports whether err leaves the outcome of a request open.
func outcomeUnknown(err error) bool {
	for _, open := range []error{
		context.DeadlineExceeded, context.Canceled, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected,
		nats.ErrReconnectBufExceeded, nats.ErrSlowConsumer, jetstream.ErrNoStreamResponse, errNotCurrent,
	} {
		if errors.Is(err, open) {
			return true
		}
	}
	return hasCode(err, codeClusterUnavailable, codeNoPeers, codeStreamOffline, codeWriteInFlight)
}
