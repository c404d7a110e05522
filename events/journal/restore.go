package journal

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A restored journal says so in its stream's metadata.
const (
	backupKey   = "belfry.backup"   // the backup's id, from the moment the stream is created
	restoredKey = "belfry.restored" // the backup's last commit, once all of it is stored
)

// ErrNotEmpty refuses a restore over a journal that exists.
var ErrNotEmpty = errors.New("there is a journal already; a backup can be restored only where every server starts from an empty data directory")

// Exists reports whether there is a journal.
func Exists(ctx context.Context, conn *nats.Conn) (bool, error) {
	j, err := attach(conn, 0)
	if err == nil {
		_, err = j.stream.info(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Restore creates the journal and the output stream from a backup. Open waits until it has
// finished. If it is interrupted, calling it again carries on; once done, that changes nothing.
func Restore(ctx context.Context, conn *nats.Conn, replicas int, backup *Backup) error {
	j, err := attach(conn, replicas)
	if err != nil {
		return err
	}
	info, err := j.stream.info(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		config := j.config()
		config.Metadata = map[string]string{backupKey: backup.ID}
		err = j.stream.ensure(ctx, config)
		if err == nil {
			return Restore(ctx, conn, replicas, backup)
		}
		return err
	case err != nil:
		return err
	case info.Config.Metadata[backupKey] != backup.ID:
		return ErrNotEmpty
	case info.Config.Metadata[restoredKey] != "":
		return nil
	}
	if err := j.fill(ctx, backup, info.State.LastSeq); err != nil {
		return fmt.Errorf("restore the backup: %w", err)
	}
	info.Config.Metadata[restoredKey] = strconv.FormatUint(backup.Head.Seq, 10)
	return retry(ctx, func(ctx context.Context) error {
		_, err := j.stream.js.UpdateStream(ctx, info.Config)
		return err
	})
}

func (j *Journal) fill(ctx context.Context, backup *Backup, last uint64) error {
	base, err := backup.Base(ctx)
	if err == nil {
		defer base.Close()
		if _, err = j.putBase(ctx, base); err == nil {
			err = j.stream.purge(ctx, backup.First)
		}
	}
	if err != nil && !errors.Is(err, ErrNoSnapshot) {
		return err
	}
	last = max(last, backup.First-1)
	if err := j.stream.load(ctx, func([]byte, int) string { return appendSubject }, backup.Messages(ctx, last), last, last); err != nil {
		return err
	}
	if err := backup.eachBundle(func(b Bundle, data []byte) error { return j.Bundles().Put(ctx, b, data) }); err != nil {
		return err
	}
	output, err := j.OpenOutput(ctx)
	if err == nil {
		last, err = output.Last(ctx)
	}
	if err != nil {
		return err
	}
	subject := func(data []byte, size int) string {
		record, _ := decodeRecord(stored{data: data}) // One that cannot be read has no project.
		return output.subject(record.Project, size)
	}
	return output.stream.load(ctx, subject, backup.output(), 0, last)
}

// load stores messages, which follow sequence seq, in a stream that has them up to sequence have.
// It waits for one acknowledgement a window: that message's fence vouches for those before it.
func (s stream) load(ctx context.Context, subject func(data []byte, storedSize int) string, messages Messages, seq, have uint64) error {
	const windowMessages, windowBytes = 1000, 4 << 20
	var window []*nats.Msg
	size := 0
	flush := func() error {
		defer func() { window, size = nil, 0 }()
		return retry(ctx, func(ctx context.Context) error {
			for _, m := range window[:len(window)-1] {
				if err := s.js.Conn().PublishMsg(m); err != nil {
					return err
				}
			}
			_, err := s.js.PublishMsg(ctx, window[len(window)-1], jetstream.WithRetryAttempts(0))
			if !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
				return err
			}
			if info, err := s.info(ctx); err != nil || info.State.LastSeq >= seq {
				return err
			}
			return errNotCurrent
		})
	}
	for data, err := range messages {
		if err != nil {
			return err
		}
		seq++
		if seq <= have {
			continue
		}
		fence := nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(seq-1, 10)}}
		packed := pack(data)
		window, size = append(window, &nats.Msg{Subject: subject(data, len(packed)), Header: fence, Data: packed}), size+len(data)
		if len(window) == windowMessages || size >= windowBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if len(window) == 0 {
		return nil
	}
	return flush()
}

// awaitRestore waits out a restore that another server has under way, and notes where it ended.
func (j *Journal) awaitRestore(ctx context.Context) error {
	return retry(ctx, func(ctx context.Context) error {
		info, err := j.stream.info(ctx)
		if err != nil || info.Config.Metadata[backupKey] == "" {
			return err
		}
		j.restored, err = strconv.ParseUint(info.Config.Metadata[restoredKey], 10, 64)
		if err != nil {
			return fmt.Errorf("a backup is being restored: %w", errNotCurrent)
		}
		return nil
	})
}

// EndsRestore reports whether seq is the last commit of the backup that this journal was restored from.
func (j *Journal) EndsRestore(seq uint64) bool { return seq != 0 && seq == j.restored }
