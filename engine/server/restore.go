package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/fsutil"
)

// StageRestore checks a backup and leaves it in an empty data directory. The first server to
// start there loads it, so one backup can become a standalone server, a cluster or an external NATS's.
func StageRestore(ctx context.Context, file, path string) (journal.Manifest, error) {
	backup, err := journal.OpenBackup(file)
	if err != nil {
		return journal.Manifest{}, err
	}
	defer backup.Close()
	if err := backup.Verify(ctx); err != nil {
		return backup.Manifest, fmt.Errorf("%s is damaged, and nothing was restored: %w", file, err)
	}
	source, err := os.Open(file)
	if err != nil {
		return backup.Manifest, err
	}
	defer source.Close()
	return backup.Manifest, stage(path, func(staged string) error {
		return fsutil.Replace(staged, func(w io.Writer) error {
			_, err := io.Copy(w, source)
			return err
		})
	})
}

// Restored describes what was taken from an archive.
type Restored struct {
	journal.Manifest
	*archive.Point
}

// StageArchive is StageRestore for an archive as it stood at a time, or with none, as it stands.
func StageArchive(ctx context.Context, from *archive.Archive, at time.Time, path string) (r Restored, err error) {
	r.Point, err = from.PointAt(ctx, at)
	if err != nil {
		return r, err
	}
	err = stage(path, func(staged string) (err error) {
		r.Manifest, err = r.Save(ctx, staged)
		return err
	})
	return r, err
}

// stage has write put a backup into a data directory that has no server's data.
func stage(path string, write func(staged string) error) error {
	dir, unlock, err := lockDataDir(path)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // The lock goes with the process anyway.
	if dir.has(identityFile) || dir.has(storeDir) {
		return fmt.Errorf("%s holds a server's data, which a restore would lose; move it aside, or give another --data", dir)
	}
	if err := write(dir.path(stagedBackupFile)); err != nil {
		return err
	}
	return errors.Join(dir.giveToOwner(stagedBackupFile), dir.giveToOwner(lockFile))
}

func (s *Server) restoreInto(ctx context.Context, conn *nats.Conn) error {
	backup, err := journal.OpenBackup(s.dir.path(stagedBackupFile))
	if err != nil {
		return err
	}
	defer backup.Close()
	return journal.Restore(ctx, conn, s.replicas(), backup)
}

// withStore runs a private NATS on a store, with no fsync for each message.
func withStore(ctx context.Context, store string, log *slog.Logger, use func(*nats.Conn) error) error {
	private, err := broker.Start(ctx, broker.Config{Name: "belfry", Dir: store, Log: log, Bulk: true})
	if err != nil {
		return err
	}
	defer private.Stop()
	conn, err := private.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

// restoreAlone builds a standalone server's store beside its place, and moves it in once all of it is on disk.
func (s *Server) restoreAlone(ctx context.Context) error {
	if !s.dir.has(stagedBackupFile) || s.dir.has(storeDir) {
		return nil
	}
	building := s.dir.path(storeDir + ".partial")
	if err := os.RemoveAll(building); err != nil {
		return err
	}
	if err := withStore(ctx, building, s.config.Log, func(conn *nats.Conn) error { return s.restoreInto(ctx, conn) }); err != nil {
		return err
	}
	if err := filepath.WalkDir(building, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return fsutil.Sync(path)
	}); err != nil {
		return err
	}
	return errors.Join(os.Rename(building, s.dir.path(storeDir)), fsutil.Sync(s.Data))
}

// prepareJournal loads a staged backup, or makes sure that no other member is about to and that NATS has lost nothing.
func (s *Server) prepareJournal(ctx context.Context) error {
	staged := s.dir.has(stagedBackupFile)
	if s.config.mode() == clustered {
		slow := time.AfterFunc(3*time.Second, func() {
			s.config.Log.Info("waiting for the other servers; they need the same "+SecretVariable, "peers", strings.Join(s.config.Peers, ","))
		})
		defer slow.Stop()
		if err := s.awaitMembers(ctx, staged); err != nil {
			return err
		}
	}
	if !staged {
		return explainDamage(storage.Dir(s.Data).Confirm(ctx, s.conn, s.replicas()))
	}
	if err := s.restoreInto(ctx, s.conn); err != nil {
		return fmt.Errorf("%s: %w", s.dir.path(stagedBackupFile), err)
	}
	s.config.Log.Warn("the backup is restored, and firing is held; see what would catch up with `belfry firing`, then run `belfry firing release`")
	return os.Remove(s.dir.path(stagedBackupFile))
}

const (
	membersSubject = "belfry.node.roll"
	stagedAnswer   = " has a backup"
)

// awaitMembers returns once there is a journal, or every member has said that it has no backup to make one from.
func (s *Server) awaitMembers(ctx context.Context, staged bool) error {
	answer := string(s.config.Name)
	if staged {
		answer += stagedAnswer
	}
	if _, err := s.conn.Subscribe(membersSubject, func(m *nats.Msg) { _ = m.Respond([]byte(answer)) }); err != nil || staged {
		return err
	}
	answers, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	for empty := map[string]bool{}; len(empty) < len(s.config.Peers); {
		if exists, err := journal.Exists(ctx, s.conn); exists || err != nil {
			return err
		}
		_ = s.conn.PublishRequest(membersSubject, answers.Subject, nil) // It is asked again.
		for len(empty) < len(s.config.Peers) {
			m, err := answers.NextMsg(100 * time.Millisecond)
			if err != nil {
				break
			}
			if !strings.HasSuffix(string(m.Data), stagedAnswer) {
				empty[string(m.Data)] = true
			}
		}
	}
	return nil
}

func explainDamage(err error) error {
	if journal.IsDamage(err) {
		return fmt.Errorf("%w; nothing past it is read. %s", err, storage.DamageRemedy)
	}
	return err
}
