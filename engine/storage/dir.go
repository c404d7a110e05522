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

func (d Dir) path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

func (d Dir) stream(name string) string { return broker.StreamDir(d.path(StoreDir), name) }

// Check reads the journal through, and returns its last sequence. Damage is a journal.DamageError.
func (d Dir) Check() (uint64, error) {
	return d.check(0, func(broker.BlockFile, broker.Block) error { return nil })
}

// check expects every message from first on, or if that is zero, from the first that it finds. It is safe while NATS runs.
func (d Dir) check(first uint64, visit func(broker.BlockFile, broker.Block) error) (last uint64, err error) {
	var damage error
	next := first
	found := func(problem string) {
		damage = cmp.Or[error](damage, &journal.DamageError{Seq: max(next, 1), Problem: problem})
	}
	err = eachBlock(d.stream(journal.Stream), func(file broker.BlockFile, block broker.Block, damaged bool) error {
		for _, record := range block.Records[:block.Sound] {
			if next != 0 && record.Seq > next {
				found("it is missing from " + filepath.Dir(file.Path))
			}
			if string(record.Subject) != journal.AppendSubject {
				found("its record is garbled in " + file.Path)
			}
			next, last = max(next, record.Seq+1), record.Seq
		}
		if damaged {
			found("it fails its checksum in " + file.Path)
		}
		return visit(file, block)
	})
	next = first
	baseErr := eachBlock(d.stream(journal.BaseStream), func(file broker.BlockFile, block broker.Block, damaged bool) error {
		if damaged {
			found("the base snapshot fails its checksum in " + file.Path)
		}
		return visit(file, block)
	})
	return last, cmp.Or(err, baseErr, damage)
}

// eachBlock reads the blocks in the directory of a stream or a Raft log.
func eachBlock(dir string, visit func(file broker.BlockFile, block broker.Block, damaged bool) error) error {
	files, err := broker.BlockFiles(filepath.Base(dir), broker.BlocksDir(dir))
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
