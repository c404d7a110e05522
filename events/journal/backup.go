package journal

import (
	"archive/zip"
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/goccy/go-json"
	"github.com/klauspost/compress/flate"

	"github.com/belfry/belfry/events/durable"
)

// BackupFormat is the version of a backup's layout.
const BackupFormat = 1

// A backup is a zip archive of these.
const (
	manifestEntry = "manifest.json"
	baseEntry     = "base.snapshot" // only if the journal was trimmed
	journalEntry  = "journal.jsonl"
	outputEntry   = "output.bin" // each record behind its length, as a varint
)

// Manifest describes a backup.
type Manifest struct {
	Format int    `json:"backup"`
	ID     string `json:"id"`
	// First is the first message. Above 1, it is the last that the base snapshot covers.
	First uint64    `json:"first"`
	Head  Head      `json:"head"` // the last whole commit
	At    time.Time `json:"at"`   // the time of that commit
}

// WriteBackup copies the journal and output as they stand, checking the hash chain on the way.
func WriteBackup(ctx context.Context, w io.Writer, j *Journal, output *Output) error {
	archive := zip.NewWriter(w)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	manifest := Manifest{Format: BackupFormat, ID: rand.Text(), First: 1}
	entry := func(name string, fill func(io.Writer) error) error {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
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
	if err := entry(journalEntry, func(w io.Writer) error { return copyMessages(w, j.Messages(ctx, manifest.First-1), &manifest) }); err != nil {
		return err
	}
	if err := entry(outputEntry, func(w io.Writer) error { return output.copyTo(ctx, w) }); err != nil {
		return err
	}
	if err := entry(manifestEntry, func(w io.Writer) error { return json.NewEncoder(w).Encode(manifest) }); err != nil {
		return err
	}
	return archive.Close()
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
	err = durable.ReplaceChecked(path, fill, func(written string) error {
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

// ErrNotBackup means that a file is something else, or a backup that was cut short.
var ErrNotBackup = errors.New("it is not a whole Belfry backup")

// Backup is an open backup file. It is a Source.
type Backup struct {
	Manifest
	archive *zip.ReadCloser
}

// OpenBackup opens a file made by WriteBackup.
func OpenBackup(path string) (*Backup, error) {
	archive, err := zip.OpenReader(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, ErrNotBackup)
	}
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader)
	b := &Backup{archive: archive}
	manifest, err := fs.ReadFile(archive, manifestEntry)
	if err == nil {
		err = json.Unmarshal(manifest, &b.Manifest)
	}
	switch {
	case b.Format > BackupFormat:
		err = &NewerFormatError{What: "backup", Found: b.Format, Known: BackupFormat}
	case err != nil || b.Format < 1 || b.First < 1:
		err = ErrNotBackup
	default:
		return b, nil
	}
	archive.Close()
	return nil, fmt.Errorf("%s: %w", path, err)
}

// Close closes the file.
func (b *Backup) Close() error { return b.archive.Close() }

// Base opens the snapshot that a trimmed journal starts from. It returns ErrNoSnapshot if the journal is whole.
func (b *Backup) Base(context.Context) (*Snapshot, error) {
	file, err := b.archive.Open(baseEntry)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoSnapshot
	}
	if err != nil {
		return nil, err
	}
	return OpenSnapshot(file)
}

// Messages yields what is stored after a sequence.
func (b *Backup) Messages(ctx context.Context, after uint64) Messages {
	return func(yield func([]byte, error) bool) {
		if after+1 < b.First {
			yield(nil, fmt.Errorf("commit %d: %w; the backup starts after commit %d", after+1, ErrTrimmed, b.First))
			return
		}
		file, err := b.archive.Open(journalEntry)
		if err != nil {
			yield(nil, err)
			return
		}
		defer file.Close()
		seq := b.First - 1
		for raw, err := range ScanMessages(file) {
			if err == nil {
				err = ctx.Err()
			}
			if seq++; (seq > after || err != nil) && (!yield(raw, err) || err != nil) {
				return
			}
		}
		if seq < b.Head.Seq {
			yield(nil, lostEnd(seq, b.Head.Seq))
		}
	}
}

func (b *Backup) output() Messages {
	return func(yield func([]byte, error) bool) {
		file, err := b.archive.Open(outputEntry)
		if err != nil {
			yield(nil, err)
			return
		}
		defer file.Close()
		r := bufio.NewReader(file)
		for {
			size, err := binary.ReadUvarint(r)
			if errors.Is(err, io.EOF) {
				return
			}
			record := make([]byte, min(size, maxLineBytes))
			if err == nil {
				_, err = io.ReadFull(r, record)
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// Verify reads the whole backup and checks its checksums and its hash chain.
func (b *Backup) Verify(ctx context.Context) error {
	var found Manifest
	base, err := b.Base(ctx)
	if err == nil {
		defer base.Close()
		found.Head = base.Head
		_, err = io.Copy(io.Discard, base)
	}
	if err != nil && !errors.Is(err, ErrNoSnapshot) {
		return fmt.Errorf("read the backup's base snapshot: %w", err)
	}
	if err := copyMessages(io.Discard, b.Messages(ctx, b.First-1), &found); err != nil {
		return err
	}
	if found.Head != b.Head {
		return damaged(found.Head.Seq, "it is not the last commit that the backup's manifest names")
	}
	for _, err := range b.output() {
		if err != nil {
			return fmt.Errorf("read the backup's output: %w", err)
		}
	}
	return nil
}
