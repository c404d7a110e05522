package storage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/fsutil"
)

// Stopped is the journal in the directory of a stopped server. It is read from
// the store's files and from the copies that Protect kept, and none of them is changed.
type Stopped struct {
	Dir Dir
	// Copy and Output are on a copy of the store's other streams. Copy gives only the base snapshot.
	Copy   *journal.Journal
	Output *journal.Output
	// Reached is a sequence that the journal is known to have had.
	Reached   uint64
	Snapshots journal.SnapshotDir
}

func (d Dir) allBlocks() ([]broker.BlockFile, error) {
	return broker.BlockFiles(journal.Stream, d.path(linkedDir, journal.Stream), broker.BlocksDir(d.stream(journal.Stream)), d.path(damagedDir, journal.Stream))
}

// records yields every readable record after a sequence, in order, passing over gaps.
func (d Dir) records(ctx context.Context, after uint64) iter.Seq2[broker.Record, error] {
	return func(yield func(broker.Record, error) bool) {
		files, err := d.allBlocks()
		var records []broker.Record // of one block and its copies
		for i := 0; i < len(files) && err == nil; i++ {
			block, readErr := files[i].Read()
			records, err = append(records, block.Records...), cmp.Or(readErr, ctx.Err())
			if err != nil || i+1 < len(files) && files[i+1].Index == files[i].Index {
				continue
			}
			slices.SortStableFunc(records, func(a, b broker.Record) int { return cmp.Compare(a.Seq, b.Seq) })
			for _, record := range records {
				if record.Seq <= after {
					continue
				}
				if !yield(broker.Record{Seq: record.Seq, Data: journal.Unpack(record.Data)}, nil) {
					return
				}
				after = record.Seq
			}
			records = nil
		}
		if err != nil {
			yield(broker.Record{}, err)
		}
	}
}

// span is the journal from a base snapshot up to a sequence. It is a journal.Source.
type span struct {
	dir  Dir
	base func(context.Context) (*journal.Snapshot, error)
	last uint64
}

func (s span) Base(ctx context.Context) (*journal.Snapshot, error) { return s.base(ctx) }

func (s span) Messages(ctx context.Context, after uint64) journal.Messages {
	return func(yield func([]byte, error) bool) {
		for record, err := range s.dir.records(ctx, after) {
			if record.Seq > s.last || !yield(record.Data, err) {
				return
			}
		}
	}
}

// follow finds how far the hash chain leads on from a base. If that is not the journal's end, it also returns a DamageError.
func (s Stopped) follow(ctx context.Context, base func(context.Context) (*journal.Snapshot, error)) (span, error) {
	sound := span{dir: s.Dir, base: base}
	files, err := s.Dir.allBlocks()
	if err != nil {
		return sound, err
	}
	_, reached, err := lastRecord(files)
	if err != nil {
		return sound, err
	}
	head, err := journal.BaseHead(ctx, sound)
	if err != nil {
		return sound, &journal.DamageError{Seq: 1, Problem: err.Error()}
	}
	chain := journal.NewChain(head)
	for record, err := range s.Dir.records(ctx, head.Seq) {
		if err == nil && record.Seq == chain.Head().Seq+1 {
			_, _, err = chain.Add(record.Data)
		}
		sound.last = chain.Head().Seq
		if err != nil {
			return sound, err
		}
		if record.Seq > sound.last {
			break
		}
	}
	sound.last = chain.Head().Seq
	reached = max(reached, s.Reached)
	if sound.last < reached {
		return sound, &journal.DamageError{Seq: sound.last + 1, Problem: fmt.Sprintf("it is missing or fails its checksum, and the journal reached commit %d", reached)}
	}
	return sound, nil
}

// WriteBackup writes a backup of the whole journal, or returns a DamageError.
func (s Stopped) WriteBackup(ctx context.Context, w io.Writer) error {
	whole, err := s.follow(ctx, s.Copy.Base)
	if err != nil {
		return err
	}
	return journal.WriteBackup(ctx, w, whole, s.Output)
}

// Salvaged says what Salvage wrote.
type Salvaged struct {
	// Damage is empty if the journal is sound.
	Damage string `json:"damage,omitempty"`
	// Before is a backup of all up to the damage, unless nothing there is sound.
	Before *SavedBackup `json:"before,omitempty"`
	// Rest has the messages that can be read past the damage, unless there are none.
	Rest *Export `json:"rest,omitempty"`
	// Latest is a backup of the final state, if a snapshot is past all the damage. It has no history from before that snapshot.
	Latest *SavedBackup `json:"latest,omitempty"`
}

// SavedBackup is a verified backup file.
type SavedBackup struct {
	File string `json:"file"`
	journal.Manifest
}

// Export is a file of stored messages, as JSON Lines.
type Export struct {
	File    string `json:"file"`
	Commits int    `json:"commits"`
	First   uint64 `json:"first"`
	Last    uint64 `json:"last"`
}

// Salvage saves all that can be read, in file and in files named after it. It replaces none, as a salvage may hold less than an earlier backup.
func (s Stopped) Salvage(ctx context.Context, file string) (saved Salvaged, err error) {
	restFile, latestFile := file+".rest.jsonl", file+".latest"
	for _, path := range []string{file, restFile, latestFile} {
		if _, err := os.Lstat(path); err == nil {
			return saved, fmt.Errorf("%s exists, and a salvage replaces nothing; give another name", path)
		}
	}
	sound, damage := s.follow(ctx, s.Copy.Base)
	if !journal.IsDamage(damage) && damage != nil {
		return saved, damage
	}
	var saveErr error
	if sound.last > 0 || damage == nil {
		saved.Before, saveErr = s.save(ctx, file, sound)
	}
	if saveErr == nil && damage == nil || ctx.Err() != nil {
		return saved, saveErr
	}
	// If the base snapshot is what is damaged, there is no backup, and every message is exported.
	saved.Damage = cmp.Or(saveErr, damage).Error()
	var after uint64
	if saved.Before != nil {
		after = saved.Before.Head.Seq
	}
	saved.Rest, err = s.export(ctx, restFile, after)
	if err != nil {
		return saved, err
	}
	for _, path := range s.Snapshots.Paths() {
		latest, err := s.follow(ctx, func(context.Context) (*journal.Snapshot, error) { return journal.OpenSnapshotFile(path) })
		if err == nil && saved.Latest == nil && latest.last > after {
			saved.Latest, _ = s.save(ctx, latestFile, latest) // A snapshot may be damaged too, and the files above stand without it.
		}
	}
	return saved, saveErr
}

func (s Stopped) save(ctx context.Context, file string, from span) (*SavedBackup, error) {
	manifest, _, err := journal.SaveBackup(ctx, file, func(w io.Writer) error { return journal.WriteBackup(ctx, w, from, s.Output) })
	if err != nil {
		return nil, err
	}
	return &SavedBackup{file, manifest}, nil
}

func (s Stopped) export(ctx context.Context, file string, after uint64) (*Export, error) {
	export := &Export{File: file}
	err := fsutil.Replace(file, func(w io.Writer) error {
		for record, err := range s.Dir.records(ctx, after) {
			if err != nil {
				return err
			}
			if _, err := journal.ParseMessage(record.Data); err != nil {
				continue
			}
			if _, err := w.Write(record.Data); err != nil {
				return err
			}
			export.Commits, export.First, export.Last = export.Commits+1, cmp.Or(export.First, record.Seq), record.Seq
		}
		return nil
	})
	if err == nil && export.Commits == 0 {
		return nil, os.Remove(file)
	}
	return export, err
}
