package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// stream reads one JetStream stream by sequence. It uses direct gets and no consumer, since
// a consumer lives on one replica and stalls for seconds when that replica is lost.
type stream struct {
	js       jetstream.JetStream
	name     string
	replicas int
	// batchBytes bounds what one request reads, if it is not zero.
	batchBytes int
	// exists says that the stream has been created, and is never deleted.
	exists bool
}

// sibling is another stream in the same place.
func (s stream) sibling(name string) stream {
	s.name, s.exists = name, false
	return s
}

// existing is the stream once it has been created.
func (s stream) existing() stream {
	s.exists = true
	return s
}

type stored struct {
	seq uint64
	// data is packed, except as between yields it: a whole batch could unpack to many times its size.
	data []byte
	// later counts the messages after it that the request matched. It is zero if NATS did not say.
	later uint64
}

// manage makes a request about the stream, until it is answered.
func (s stream) manage(ctx context.Context, request func(context.Context, jetstream.Stream) error) error {
	began := time.Now()
	return retry(ctx, func(ctx context.Context) error {
		handle, err := s.js.Stream(ctx, s.name)
		// A replica of a new stream may answer for it before it has made its own copy.
		if errors.Is(err, jetstream.ErrStreamNotFound) && s.exists && s.replicas > 1 && time.Since(began) < lossWindow {
			return errNotCurrent
		}
		if err != nil {
			return err
		}
		return request(ctx, handle)
	})
}

// info asks the stream's leader for its state.
func (s stream) info(ctx context.Context) (info *jetstream.StreamInfo, err error) {
	err = s.manage(ctx, func(_ context.Context, handle jetstream.Stream) error {
		info = handle.CachedInfo()
		if !hasQuorum(info) {
			return errNotCurrent
		}
		return nil
	})
	return info, err
}

const (
	// QuorumWindow is under Raft's shortest election timeout in NATS, four seconds, and over its heartbeat, one.
	// A leader that was paused and replaced can pass for the leader this long after it wakes, since it then reads old replies.
	QuorumWindow = 2500 * time.Millisecond
	// lossWindow is how long replicas must keep saying that a message is gone before they are believed.
	lossWindow = 3 * QuorumWindow
)

// infoReaching is info for a stream that has had seq. An answer that falls short may be a replaced leader's.
func (s stream) infoReaching(ctx context.Context, seq uint64) (*jetstream.StreamInfo, error) {
	for began := time.Now(); ; time.Sleep(retryPause) {
		info, err := s.info(ctx)
		if err != nil || info.State.LastSeq >= seq || info.Config.Replicas <= 1 || time.Since(began) > lossWindow {
			return info, err
		}
	}
}

// hasQuorum reports whether the answer came from a leader that cannot have been replaced yet.
// A leader that is cut off goes on answering for ten seconds or more.
func hasQuorum(info *jetstream.StreamInfo) bool {
	if info.Config.Replicas <= 1 || info.Cluster == nil {
		return true
	}
	heard := 1
	for _, peer := range info.Cluster.Replicas {
		if peer.Active > 0 && peer.Active < QuorumWindow {
			heard++
		}
	}
	return info.Cluster.Leader != "" && heard > info.Config.Replicas/2
}

// fetch returns up to limit messages from seq on, as far as the replica that answers has them.
func (s stream) fetch(ctx context.Context, seq uint64, limit int) ([]stored, error) {
	return s.get(ctx, `"seq":`+strconv.FormatUint(seq, 10), limit)
}

// get makes a direct get, whose start is a JSON member.
func (s stream) get(ctx context.Context, start string, limit int) (batch []stored, err error) {
	conn := s.js.Conn()
	err = retry(ctx, func(ctx context.Context) error {
		// SubscribeSync would allocate room for 65,536 replies.
		replies := make(chan *nats.Msg, limit+1)
		inbox, err := conn.ChanSubscribe(conn.NewInbox(), replies)
		if err != nil {
			return err
		}
		defer inbox.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
		request := fmt.Appendf(nil, `{%s,"batch":%d,"max_bytes":%d}`, start, limit, cmp.Or(s.batchBytes, readBatchBytes))
		if err := conn.PublishRequest("$JS.API.DIRECT.GET."+s.name, inbox.Subject, request); err != nil {
			return err
		}
		for len(batch) < limit {
			var reply *nats.Msg
			select {
			case reply = <-replies:
			case <-ctx.Done():
				if len(batch) > 0 {
					return nil
				}
				return ctx.Err()
			}
			switch status := reply.Header.Get("Status"); status {
			case "":
			case "503":
				return nats.ErrNoResponders
			case "204", "404": // The end of the batch; nothing stored from seq on.
				return nil
			default:
				return fmt.Errorf("read %s: %s %s", s.name, status, reply.Header.Get("Description"))
			}
			at, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
			if err != nil {
				return fmt.Errorf("read %s: %w", s.name, err)
			}
			later, _ := strconv.ParseUint(reply.Header.Get("Nats-Num-Pending"), 10, 64)
			batch = append(batch, stored{at, reply.Data, later})
		}
		return nil
	})
	return batch, err
}

// fetchKnown is fetch for a sequence that is known to have been stored: it waits out a replica that lags.
// It returns nothing if the stream no longer holds seq or anything after it.
func (s stream) fetchKnown(ctx context.Context, seq uint64, limit int) ([]stored, error) {
	const triesPerCheck = 4
	for tries, lastSeen := 1, time.Now(); ; tries++ {
		batch, err := s.fetch(ctx, seq, limit)
		if err != nil || len(batch) > 0 {
			return batch, err
		}
		if tries%triesPerCheck != 0 {
			continue
		}
		info, err := s.infoReaching(ctx, seq)
		if err != nil || info.State.Msgs == 0 || info.State.LastSeq < seq {
			return nil, err
		}
		// A store that has lost its last messages still counts them.
		if !s.leaderLacks(ctx, seq) {
			lastSeen = time.Now()
		} else if info.Config.Replicas <= 1 || time.Since(lastSeen) > lossWindow {
			return nil, nil
		}
		time.Sleep(retryPause)
	}
}

// leaderLacks reports whether the stream's leader says that it has nothing from seq on.
func (s stream) leaderLacks(ctx context.Context, seq uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	reply, err := s.js.Conn().RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+s.name, fmt.Appendf(nil, `{"seq":%d,"next_by_subj":">"}`, seq))
	var answer struct {
		Error jetstream.APIError `json:"error"`
	}
	return err == nil && json.Unmarshal(reply.Data, &answer) == nil && answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound
}

// between yields the stored messages after one sequence, up to and including another.
func (s stream) between(ctx context.Context, after, last uint64) iter.Seq2[stored, error] {
	return func(yield func(stored, error) bool) {
		// A reader that wants only a few messages should not pay for a full batch.
		for limit := uint64(16); after < last; limit = min(4*limit, readBatchMessages) {
			batch, err := s.fetchKnown(ctx, after+1, int(min(limit, last-after)))
			if err != nil {
				yield(stored{}, err)
			}
			if len(batch) == 0 {
				return
			}
			for _, m := range batch {
				after, m.data = m.seq, Unpack(m.data)
				if after > last || !yield(m, nil) {
					return
				}
			}
		}
	}
}

// watch subscribes to the subject on which the stream republishes what it stores.
func (s stream) watch(subject string, stored func(seq uint64, m *nats.Msg)) (stop func(), err error) {
	subscription, err := s.js.Conn().Subscribe(subject, func(m *nats.Msg) {
		if seq, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64); err == nil {
			stored(seq, m)
		}
	})
	return func() { _ = subscription.Unsubscribe() }, err
}

// purge drops the messages before seq. Past the end, it makes seq the next to be stored.
func (s stream) purge(ctx context.Context, seq uint64, options ...jetstream.StreamPurgeOpt) error {
	if seq <= 1 {
		return nil // JetStream takes 0 to mean everything.
	}
	return s.manage(ctx, func(ctx context.Context, handle jetstream.Stream) error {
		return handle.Purge(ctx, append(options, jetstream.WithPurgeSequence(seq))...)
	})
}

// ensure creates the stream unless it exists. An existing one keeps its settings, which an
// operator may have tuned, unless an earlier release created it with fewer subjects.
func (s stream) ensure(ctx context.Context, config jetstream.StreamConfig) error {
	config.Name, config.Replicas, config.Storage, config.AllowDirect = s.name, s.replicas, jetstream.FileStorage, true
	size, err := s.fit(ctx, config.MaxBytes)
	if err != nil {
		return fmt.Errorf("open stream %s: %w", s.name, err)
	}
	config.MaxBytes = size
	err = retry(ctx, func(ctx context.Context) error {
		handle, err := s.js.Stream(ctx, s.name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = s.js.CreateStream(ctx, config)
			if config.MaxBytes > 0 && lacksRoom(err) {
				return errNotCurrent // Another server's probe holds the room that fit found.
			}
		} else if err == nil && len(handle.CachedInfo().Config.Subjects) < len(config.Subjects) {
			kept := handle.CachedInfo().Config
			kept.Subjects, kept.RePublish = config.Subjects, config.RePublish
			_, err = s.js.UpdateStream(ctx, kept)
		}
		return err
	})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("open stream %s: %w", s.name, err)
	}
	return nil
}

// withoutFsync exempts a stream from an fsync a message. Replicated streams group their writes already.
func withoutFsync(replicas int) jetstream.PersistModeType {
	if replicas > 1 {
		return jetstream.DefaultPersistMode
	}
	return jetstream.AsyncPersistMode
}
