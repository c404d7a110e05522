package journal

import (
	"archive/zip"
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/goccy/go-json"
	"github.com/klauspost/compress/flate"
)

// ErrNotBackup means that a file is something else, or a backup that was cut short.
var ErrNotBackup = errors.New("it is not a whole Belfry backup")

// Backup is an open backup file. It is a Source.
type Backup struct {
	Manifest
	zipFile *zip.ReadCloser
}

// OpenBackup opens a file made by WriteBackup.
func OpenBackup(path string) (*Backup, error) {
	zipFile, err := zip.OpenReader(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, ErrNotBackup)
	}
	zipFile.RegisterDecompressor(zip.Deflate, flate.NewReader)
	b := &Backup{zipFile: zipFile}
	manifest, err := fs.ReadFile(zipFile, manifestEntry)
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
	zipFile.Close()
	return nil, fmt.Errorf("%s: %w", path, err)
}

// Close closes the file.
func (b *Backup) Close() error { return b.zipFile.Close() }

// Base opens the snapshot that a trimmed journal starts from. It returns ErrNoSnapshot if the journal is whole.
func (b *Backup) Base(context.Context) (*Snapshot, error) {
	file, err := b.zipFile.Open(baseEntry)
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
		file, err := b.zipFile.Open(journalEntry)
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
			seq++
			if (seq > after || err != nil) && (!yield(raw, err) || err != nil) {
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
		file, err := b.zipFile.Open(outputEntry)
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
	return b.eachBundle(func(Bundle, []byte) error { return nil })
}
