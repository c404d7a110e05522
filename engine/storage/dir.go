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
	var chain *journal.Chain
	if first != 0 {
		chain = journal.NewChainAfter(first - 1)
	}
	err = eachBlock(d.stream(journal.Stream), func(file broker.BlockFile, block broker.Block) error {
		for _, record := range block.Records[:block.Sound] {
			if chain == nil {
				chain = journal.NewChainAfter(record.Seq - 1)
			}
			if damage == nil && record.Seq > chain.Head().Seq {
				_, _, damage = chain.Add(journal.Unpack(record.Data))
				last = chain.Head().Seq
			}
		}
		if damage == nil && block.Condition == broker.Damaged {
			damage = &journal.DamageError{Seq: max(last+1, first), Problem: "it fails its checksum in " + file.Path}
		}
		return visit(file, block)
	})
	baseErr := eachBlock(d.stream(journal.BaseStream), func(file broker.BlockFile, block broker.Block) error {
		if damage == nil && block.Condition == broker.Damaged {
			damage = &journal.DamageError{Seq: max(first, 1), Problem: "the base snapshot fails its checksum in " + file.Path}
		}
		return visit(file, block)
	})
	return last, cmp.Or(err, baseErr, damage)
}

// eachBlock reads the blocks in the directory of a stream or a Raft log.
func eachBlock(dir string, visit func(broker.BlockFile, broker.Block) error) error {
	files, err := broker.BlockFiles(filepath.Base(dir), broker.BlocksDir(dir))
	if err != nil {
		return err
	}
	for i, file := range files {
		block, err := file.Read()
		if errors.Is(err, fs.ErrNotExist) { // It has been trimmed.
			continue
		}
		if block.Condition == broker.Torn && i+1 < len(files) { // Only the last block is ever being written.
			block.Condition = broker.Damaged
		}
		if err == nil {
			err = visit(file, block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
