package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
)

// Dir is a data directory, whose journal is read from the files of the embedded NATS.
type Dir string

const (
	// damagedDir has a copy of each block that NATS might cut, by stream. Belfry never deletes one.
	damagedDir = "damaged"
	// linkedDir has hard links to a cluster member's journal, until the cluster is known to have the same one.
	linkedDir = "journal-at-start"
)

func (d Dir) path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

func (d Dir) blocks(stream string) ([]broker.BlockFile, error) {
	return broker.BlockFiles(stream, broker.BlocksDir(streamDir(string(d), stream)))
}

// Check reads the journal through, and returns its last sequence. Damage is a journal.DamageError.
func (d Dir) Check() (uint64, error) { return d.check(0, func(int) error { return nil }) }

// check expects every message from first on, or if that is zero, from the first that it finds.
// It keeps no copy, and is safe while NATS runs.
func (d Dir) check(first uint64, pace func(size int) error) (last uint64, err error) {
	var damage error
	next := first
	err = d.eachBlock(journal.Stream, func(file broker.BlockFile, block broker.Block, damaged bool) error {
		for _, record := range block.Records[:block.Sound] {
			if next != 0 && record.Seq > next && damage == nil {
				damage = &journal.DamageError{Seq: next, Problem: "it is missing from " + filepath.Dir(file.Path)}
			}
			next, last = max(next, record.Seq+1), record.Seq
		}
		if damaged && damage == nil {
			damage = &journal.DamageError{Seq: max(next, 1), Problem: "it fails its checksum in " + file.Path}
		}
		return pace(len(block.Raw))
	})
	if err := cmp.Or(damage, err); err != nil {
		return last, err
	}
	return last, d.eachBlock(journal.BaseStream, func(file broker.BlockFile, block broker.Block, damaged bool) error {
		if damaged {
			return &journal.DamageError{Seq: first, Problem: "the base snapshot fails its checksum in " + file.Path}
		}
		return pace(len(block.Raw))
	})
}

func (d Dir) eachBlock(stream string, visit func(file broker.BlockFile, block broker.Block, damaged bool) error) error {
	files, err := d.blocks(stream)
	for i := 0; i < len(files) && err == nil; i++ {
		var block broker.Block
		block, err = files[i].Read()
		if errors.Is(err, fs.ErrNotExist) { // It has been trimmed.
			err = nil
		} else if err == nil {
			// Only the last block is ever being written.
			err = visit(files[i], block, block.Condition == broker.Damaged || block.Condition == broker.Torn && i+1 < len(files))
		}
	}
	return err
}
