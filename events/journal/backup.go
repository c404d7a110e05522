package journal

import (
	"archive/zip"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/goccy/go-json"
	"github.com/klauspost/compress/flate"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// BackupFormat is the version of a backup's layout.
const BackupFormat = 1

// A backup is a zip archive of these.
const (
	manifestEntry = "manifest.json"
	baseEntry     = "base.snapshot" // only if the journal was trimmed
	journalEntry  = "journal.jsonl"
	outputEntry   = "output.bin" // each record behind its length, as a varint
	bundleEntries = "secrets/"   // before the name of each bundle's stream
)

// Manifest describes a backup.
type Manifest struct {
	Format int    `json:"backup"`
	ID     string `json:"id"`
	// First is the first message. Above 1, it is the last that the base snapshot covers.
	First uint64      `json:"first"`
	Head  events.Head `json:"head"` // the last whole commit
	At    time.Time   `json:"at"`   // the time of that commit
	// Secrets says that it holds some, encrypted under the cluster secret.
	Secrets bool `json:"secrets,omitempty"`
}

// WriteBackup copies the journal, the output and the secrets beside it as they stand, checking the hash chain on the way.
func WriteBackup(ctx context.Context, w io.Writer, j Source, output *Output) error {
	bundles := map[Bundle][]byte{}
	messages := func(after uint64) Messages {
		return Bundles{output.stream}.around(ctx, j.Messages(ctx, after), bundles)
	}
	return writeBackup(ctx, w, j, messages, bundles, func(w io.Writer) error { return output.copyTo(ctx, w) })
}

// WriteBackupOf is WriteBackup for a journal and secrets that are not in JetStream. It has no output.
func WriteBackupOf(ctx context.Context, w io.Writer, j Source, bundles map[Bundle][]byte) error {
	return writeBackup(ctx, w, j, func(after uint64) Messages { return j.Messages(ctx, after) }, bundles, func(io.Writer) error { return nil })
}

// writeBackup takes the bundles once it has read the messages.
func writeBackup(ctx context.Context, w io.Writer, j Source, messagesAfter func(uint64) Messages, bundles map[Bundle][]byte, copyOutput func(io.Writer) error) error {
	zipFile := zip.NewWriter(w)
	zipFile.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	manifest := Manifest{Format: BackupFormat, ID: rand.Text(), First: 1}
	entry := func(name string, fill func(io.Writer) error) error {
		w, err := zipFile.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
		if err != nil {
			return err
		}
		return fill(w)
	}

	base, err := j.Base(ctx)
	if err == nil {
		defer base.Close()
		manifest.First, manifest.Head, manifest.At = base.Head.Seq, base.Head, base.At
		err = entry(baseEntry, base.Copy)
	}
	if err != nil && !errors.Is(err, ErrNoSnapshot) {
		return err
	}
	messages := messagesAfter(manifest.First - 1)
	if err := entry(journalEntry, func(w io.Writer) error { return copyMessages(w, messages, &manifest) }); err != nil {
		return err
	}
	for bundle, data := range bundles {
		manifest.Secrets = true
		if err := entry(bundleEntries+bundle.Name(), func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}); err != nil {
			return err
		}
	}
	if err := entry(outputEntry, copyOutput); err != nil {
		return err
	}
	if err := entry(manifestEntry, func(w io.Writer) error { return json.NewEncoder(w).Encode(manifest) }); err != nil {
		return err
	}
	return zipFile.Close()
}

// copyMessages checks that messages lead on from the manifest's head, and moves the head to their end.
func copyMessages(w io.Writer, messages Messages, manifest *Manifest) error {
	chain, covered := NewChain(manifest.Head), manifest.Head.Seq > 0
	for raw, err := range messages {
		if err != nil {
			return err
		}
		if covered {
			covered = false
			if m, err := ParseMessage(raw); err != nil || m.Hash != manifest.Head.Hash {
				return damaged(manifest.Head.Seq, "it is not the commit that the base snapshot was made from")
			}
		} else if commit, whole, err := chain.Add(raw); err != nil {
			return err
		} else if whole {
			manifest.Head, manifest.At = commit.Head, commit.At
		}
		if _, err := w.Write(raw); err != nil {
			return err
		}
	}
	return nil
}

func (o *Output) copyTo(ctx context.Context, w io.Writer) error {
	last, err := o.Last(ctx)
	if err != nil {
		return err
	}
	for m, err := range o.stream.between(ctx, 0, last) {
		if err != nil {
			return err
		}
		if _, err := w.Write(append(binary.AppendUvarint(nil, uint64(len(m.data))), m.data...)); err != nil {
			return err
		}
	}
	return nil
}

// SaveBackup puts the backup that fill writes at path, once it has been read back and verified.
// It replaces an earlier backup, but no other kind of file.
func SaveBackup(ctx context.Context, path string, fill func(io.Writer) error) (manifest Manifest, size int64, err error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		earlier, err := OpenBackup(path)
		if err != nil {
			return manifest, 0, fmt.Errorf("%w, so it is left alone; remove it, or give another name", err)
		}
		earlier.Close()
	}
	err = fsutil.ReplaceChecked(path, fill, func(written string) error {
		backup, err := OpenBackup(written)
		if err != nil {
			return err
		}
		defer backup.Close()
		manifest = backup.Manifest
		if info, err := os.Stat(written); err == nil {
			size = info.Size()
		}
		return backup.Verify(ctx)
	})
	return manifest, size, err
}
