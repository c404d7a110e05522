// Package natscheck checks what Belfry assumes of a NATS that it does not run.
package natscheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/words"
)

// Topic is that of all the checks.
const Topic doctor.Topic = "nats"

// leastVersion has batched direct gets, and streams that are exempt from an fsync a message. So has 2.12.0, but there such
// a get deadlocks its stream when it meets a write.
var leastVersion = []int{2, 12, 4}

// answerTimeout is for each request. JetStream gives no answer while it elects a leader.
const answerTimeout = 2 * time.Second

var streams = []string{journal.Stream, journal.OutputStream, journal.FilesStream, journal.FeedStream}

// ErrNoAnswer means that nothing is known to be wrong yet, and that the check should be made again.
var ErrNoAnswer = errors.New("JetStream does not answer")

// Require returns what keeps Belfry from working there, if anything, and else how many replicas new streams are to have.
// That is replicas, unless it is zero.
func Require(ctx context.Context, conn *nats.Conn, replicas int) (int, error) {
	found, err := inspect(ctx, conn, replicas)
	return found.replicas, err
}

// Diagnose is Require for a server that is running, and also reports what is wrong but does not stop it.
func Diagnose(ctx context.Context, conn *nats.Conn, replicas int) []doctor.Check {
	found, err := inspect(ctx, conn, replicas)
	if err != nil {
		return []doctor.Check{doctor.Fail(Topic, "%v", err)}
	}
	checks := []doctor.Check{
		doctor.Pass(Topic, "%s runs %s, and takes messages of %s", conn.ConnectedAddr(), conn.ConnectedServerVersion(), doctor.Size(conn.MaxPayload())),
		found.checkRoom(),
	}
	if most := found.account.Limits.MaxStreams; most > 0 && found.account.Streams+2 > most {
		checks = append(checks, doctor.Warn(Topic, "the account has %d of its %d streams, and a change of secrets or a trim may need two more", found.account.Streams, most).Try("raise its max_streams"))
	}
	for _, stream := range found.streams {
		if stream.Compression != jetstream.NoCompression {
			checks = append(checks, doctor.Warn(Topic, "stream %s is compressed, and NATS can corrupt such a replica after a crash", stream.Name).Try("turn that off; Belfry compresses its messages itself"))
		}
	}
	if err := conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		checks = append(checks, doctor.Warn(Topic, "%v", forbidden(err)))
	}
	return checks
}

// findings are about one connection.
type findings struct {
	replicas int
	account  jetstream.Tier
	streams  []jetstream.StreamConfig // those of Belfry's that exist
}

func inspect(ctx context.Context, conn *nats.Conn, replicas int) (found findings, _ error) {
	if !conn.IsConnected() {
		return found, fmt.Errorf("%w: the connection to NATS is down", ErrNoAnswer)
	}
	if err := checkServer(conn.ConnectedServerVersion(), conn.MaxPayload()); err != nil {
		return found, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return found, err
	}
	account, err := within(ctx, js.AccountInfo)
	switch last := conn.LastError(); {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return found, errors.New("JetStream is off for Belfry's account in NATS; give the account `jetstream: enabled`")
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return found, errors.New("JetStream is off in that NATS, or out of its reach; start nats-server with -js, or a jetstream block in its file")
	case err != nil && errors.Is(last, nats.ErrPermissionViolation):
		return found, forbidden(last)
	case err != nil:
		return found, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	for _, name := range streams {
		// One that cannot be read now has no leader, which is not a matter of settings.
		if stream, err := within(ctx, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, name) }); err == nil {
			found.streams = append(found.streams, stream.CachedInfo().Config)
		}
	}
	found.replicas, err = found.chooseReplicas(ctx, conn, replicas)
	if err != nil {
		return found, err
	}
	found.account = account.Tier
	if len(account.Tiers) > 0 {
		found.account = account.Tiers[fmt.Sprint("R", found.replicas)]
	}
	return found, errors.Join(found.checkLimits(), found.checkStreams())
}

func within[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return request(ctx)
}

func forbidden(violation error) error {
	return fmt.Errorf("%w; let Belfry's user publish and subscribe to belfry.>, $JS.> and $O.BELFRY_BASE.>", violation)
}

func checkServer(version string, maxPayload int64) error {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // One that cannot be read counts as too old.
	if slices.Compare([]int{major, minor, patch}, leastVersion) < 0 {
		return fmt.Errorf("that NATS is version %s, and Belfry needs %d.%d.%d or later; upgrade it, or leave out --nats-url to use the built-in one",
			version, leastVersion[0], leastVersion[1], leastVersion[2])
	}
	if maxPayload < hostproto.MaxStreamedBytes {
		return fmt.Errorf("that NATS takes messages of up to %s, and Belfry needs 1 MiB; set max_payload to 1MB, its default, or more", doctor.Size(maxPayload))
	}
	return nil
}

// codeClusterRequired has no name in nats.go.
const codeClusterRequired jetstream.ErrorCode = 10010

func (f *findings) chooseReplicas(ctx context.Context, conn *nats.Conn, asked int) (int, error) {
	if asked == 0 && len(f.streams) > 0 {
		return f.streams[0].Replicas, nil
	}
	// A lone leaf node names a cluster too, so JetStream itself is asked. Only a cluster looks for the stream, and finds none.
	reply, err := within(ctx, func(ctx context.Context) (*nats.Msg, error) {
		return conn.RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN.BELFRY_NO_SUCH_STREAM", nil)
	})
	var answer struct {
		Error jetstream.APIError `json:"error"`
	}
	if err == nil {
		err = events.Unmarshal(reply.Data, &answer)
	}
	switch code := answer.Error.ErrorCode; {
	case code == codeClusterRequired && asked > 1:
		return 0, fmt.Errorf("--replicas is %d, but that JetStream is a single server; leave the flag out", asked)
	case asked > 0:
		return asked, nil
	case code == codeClusterRequired:
		return 1, nil
	case code == jetstream.JSErrCodeStreamNotFound:
		return 3, nil
	}
	return 0, fmt.Errorf("%w whether it is a cluster (%w); --replicas spares the question", ErrNoAnswer, cmp.Or[error](err, &answer.Error))
}

func (f *findings) checkLimits() error {
	switch limits := f.account.Limits; {
	case limits.MaxStore == 0:
		return fmt.Errorf("the account in NATS may keep no files in streams of %s; raise its max_file, or choose other --replicas", words.Count(f.replicas, "replica"))
	case limits.MaxBytesRequired:
		return errors.New("the account in NATS requires a size for each stream, and Belfry's journal has none; turn off its max_bytes_required")
	case limits.MaxStreams > 0 && limits.MaxStreams < len(streams):
		return fmt.Errorf("the account in NATS may have %s, and Belfry needs %d, one more to trim, and two for each project with secrets; raise its max_streams",
			words.Count(limits.MaxStreams, "stream"), len(streams))
	}
	return nil
}

// checkStreams looks for what an operator may have changed.
func (f *findings) checkStreams() error {
	for _, s := range f.streams {
		switch {
		case !s.AllowDirect:
			return fmt.Errorf("stream %s does not allow direct gets, by which Belfry reads it; turn allow_direct back on", s.Name)
		case s.Name == journal.Stream && (s.MaxAge > 0 || s.MaxMsgsPerSubject > 0 && !s.DiscardNewPerSubject || s.Discard == jetstream.DiscardOld && (s.MaxBytes > 0 || s.MaxMsgs > 0)):
			return fmt.Errorf("stream %s has a limit at which NATS drops its oldest messages, and with them the state; remove it, and trim with --retain", s.Name)
		}
	}
	return nil
}

func (f *findings) checkRoom() doctor.Check {
	const remedy = "raise the account's max_file, or trim the journal with --retain"
	used, most := doctor.Size(f.account.Store), doctor.Size(f.account.Limits.MaxStore)
	switch {
	case most < 0:
		return doctor.Pass(Topic, "the account stores %s, with no limit of its own; its servers' max_file_store cannot be seen", used)
	case used > most-most/50:
		return doctor.Fail(Topic, "the account has filled its %s, so nothing can be recorded", most).Try(remedy)
	case used > most-most/5:
		return doctor.Warn(Topic, "the account stores %s of its %s", used, most).Try(remedy)
	}
	return doctor.Pass(Topic, "the account stores %s of its %s", used, most)
}
