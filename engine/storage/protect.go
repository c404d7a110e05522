package storage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/fsutil"
)

const (
	// damagedDir has a copy of each block that NATS might cut, by stream. Belfry never deletes one.
	damagedDir = "damaged"
	// linkedDir has hard links to a cluster member's blocks, by stream, until the cluster is known to have
	// the same journal. NATS deletes a member's streams if the others do not know of them.
	linkedDir = "unconfirmed"
)

// Protect comes before NATS opens the store, and copies every block of the journal that NATS might cut.
// It refuses a cluster member with a damaged journal, which would pass its gap to the other members' readers.
func (d Dir) Protect(member bool, log *slog.Logger) error {
	var damaged bool
	// A member's latest commits may be only in a Raft log.
	for _, dir := range append(broker.RaftLogs(d.path(StoreDir)), d.stream(journal.Stream), d.stream(journal.BaseStream)) {
		if err := eachBlock(dir, func(file broker.BlockFile, block broker.Block) error {
			if block.Condition == broker.Intact {
				return nil
			}
			damaged = damaged || block.Condition == broker.Damaged
			return d.keepCopy(file, block, log)
		}); err != nil {
			return err
		}
	}
	if !member { // It goes on if its snapshot is past the damage. Confirm and the background check report that.
		return nil
	}
	if damaged {
		if _, err := d.Check(); err != nil {
			return err
		}
	}
	return errors.Join(d.link(journal.Stream), d.link(journal.BaseStream))
}

func (d Dir) keepCopy(file broker.BlockFile, block broker.Block, log *slog.Logger) error {
	sum := sha256.Sum256(block.Raw)
	dir := d.path(damagedDir, file.Stream)
	path := filepath.Join(dir, fmt.Sprintf("%d.%x.blk", file.Index, sum[:8]))
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := cmp.Or(os.MkdirAll(dir, 0o700), fsutil.WriteFile(path, block.Raw), fsutil.Sync(d.path(damagedDir)), fsutil.Sync(string(d))); err != nil {
		return fmt.Errorf("keep a copy of %s, which NATS would cut short: %w", file.Path, err)
	}
	log.Warn("kept a copy of a block that is damaged or was not written whole", "block", file.Path, "copy", path)
	return nil
}

// link leaves alone the links of an earlier start that was never confirmed.
func (d Dir) link(stream string) error {
	files, err := broker.BlockFiles(stream, broker.BlocksDir(d.stream(stream)))
	for _, file := range files {
		dir := d.path(linkedDir, stream)
		linkErr := cmp.Or(os.MkdirAll(dir, 0o700), os.Link(file.Path, filepath.Join(dir, filepath.Base(file.Path))))
		if !errors.Is(linkErr, fs.ErrExist) {
			err = cmp.Or(err, linkErr)
		}
	}
	return err
}

// Confirm comes after NATS has opened the store. It returns a DamageError unless the journal has the last
// commit that Protect kept. Going on without it would repeat what that commit and those before it started.
func (d Dir) Confirm(ctx context.Context, conn *nats.Conn, replicas int) error {
	files, err := broker.BlockFiles(journal.Stream, d.path(damagedDir, journal.Stream), d.path(linkedDir, journal.Stream))
	if err != nil || len(files) == 0 {
		return err
	}
	last, reached, err := lastRecord(files)
	if err != nil {
		return err
	}
	j, err := journal.Open(ctx, conn, replicas)
	if err == nil {
		err = j.Reaches(ctx, reached)
	}
	if journal.IsDamage(err) {
		return d.explainLoss(files, err)
	}
	if err != nil {
		return err
	}
	if _, err := os.Stat(d.path(linkedDir)); err != nil || last.Seq == 0 {
		return nil //nolint:nilerr // Without the directory there is nothing to confirm.
	}
	theirs, err := j.Message(ctx, last.Seq)
	if err == nil && !slices.Equal(theirs.Raw, journal.Unpack(last.Data)) {
		return &journal.DamageError{Seq: last.Seq, Problem: "the other members have another journal; this one's is kept in " + d.path(linkedDir)}
	}
	if err != nil && !errors.Is(err, journal.ErrTrimmed) {
		return err
	}
	return os.RemoveAll(d.path(linkedDir))
}

// explainLoss names the commit at which NATS cut the journal, if a kept block shows it, and where the rest is.
func (d Dir) explainLoss(kept []broker.BlockFile, loss error) error {
	for _, file := range kept {
		if block, err := file.Read(); err == nil && block.Condition == broker.Damaged && block.Sound > 0 {
			return &journal.DamageError{
				Seq: block.Records[block.Sound-1].Seq + 1, Problem: "it fails its checksum, and the block that NATS cut there is kept in " + file.Path,
			}
		}
	}
	return fmt.Errorf("%w; what NATS dropped is kept in %s", loss, filepath.Dir(kept[len(kept)-1].Path))
}

// lastRecord finds the last readable record in blocks and their copies, and the sequence that they show the stream to have reached.
func lastRecord(files []broker.BlockFile) (last broker.Record, reached uint64, err error) {
	lostAfter := false // a whole later block
	for i, file := range slices.Backward(files) {
		if last.Seq != 0 && file.Index != files[i+1].Index {
			break
		}
		block, err := file.Read()
		if err != nil {
			return last, 0, err
		}
		endsDamaged := block.Condition == broker.Damaged && block.Sound == len(block.Records)
		if len(block.Records) == 0 {
			lostAfter = lostAfter || endsDamaged
			continue
		}
		end := block.Records[len(block.Records)-1]
		if end.Seq > last.Seq {
			last = end
		}
		if endsDamaged || lostAfter {
			reached = max(reached, end.Seq+1)
		}
	}
	return last, max(reached, last.Seq), nil
}
