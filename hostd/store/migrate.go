package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/hostd/ledger"
)

// migrate moves a ledger of format 1, which was files named log.N, snapshot.N and archive.*, into a database at path.
// It takes effect when the identity names the new format. A crash before that leaves the old files as they were.
func migrate(dir, path string, log *slog.Logger) error {
	id, badID := readIdentity(dir)
	listing, err := os.ReadDir(dir)
	if err := cmp.Or(badID, err); err != nil {
		return err
	}
	files := map[string][]string{}
	for _, file := range listing {
		kind, _, _ := strings.Cut(file.Name(), ".")
		files[kind] = append(files[kind], filepath.Join(dir, file.Name()))
	}
	if id.Format < Format && len(files["log"]) > 0 {
		log.Info("the ledger is being moved to a newer format", "dir", dir)
		if err := importFormat1(dir, path, files, log); err != nil {
			return err
		}
		if err := writeIdentity(dir, id); err != nil {
			return err
		}
	}
	for _, file := range slices.Concat(files["log"], files["snapshot"], files["archive"]) {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	return nil
}

func importFormat1(dir, path string, files map[string][]string, log *slog.Logger) (err error) {
	s := &Store{State: ledger.New(time.UTC)}
	first := max(1, lastGeneration(files["snapshot"]))
	var replayed []string
	if len(files["snapshot"]) > 0 {
		replayed = append(replayed, fmt.Sprint("snapshot.", first))
	}
	for generation := first; generation <= max(first, lastGeneration(files["log"])); generation++ {
		replayed = append(replayed, fmt.Sprint("log.", generation))
	}
	for i, name := range replayed {
		if err := replay(filepath.Join(dir, name), s.State, i == len(replayed)-1); err != nil {
			return damaged(filepath.Join(dir, name), err)
		}
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	s.db, err = openDatabase(path, log)
	if err != nil {
		return err
	}
	for _, file := range files["archive"] {
		entries, err := readArchive(file)
		if err != nil {
			return errors.Join(fmt.Errorf("%s is damaged: %w; delete that file to go on without the finished work in it", file, err), s.db.Close())
		}
		batch := s.db.NewBatch()
		if err := cmp.Or(s.archive(batch, entries), s.write(batch)); err != nil {
			return err
		}
	}
	if err := s.checkpoint(); err != nil {
		return err
	}
	return s.db.write(s.db.Close)
}

func lastGeneration(files []string) (last int) {
	for _, file := range files {
		generation, _ := strconv.Atoi(strings.TrimPrefix(filepath.Ext(file), "."))
		last = max(last, generation)
	}
	return last
}

// replay applies a file of commits. A line has a checksum of the rest, how much of the file had been synced, and the
// records. A crash can tear only the end of the last file, so a bad line is damage if a later one says it was synced.
func replay(path string, state *ledger.State, isLast bool) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	good, torn := 0, false
	for line := range bytes.Lines(content) {
		checksum, rest, _ := bytes.Cut(line, []byte(" "))
		number, encoded, _ := bytes.Cut(rest, []byte(" "))
		synced, _ := strconv.Atoi(string(number))
		intact := len(rest) > 0 && string(checksum) == fmt.Sprintf("%08x", crc32.ChecksumIEEE(rest))
		torn = torn || !intact
		if torn && (!isLast || intact && synced > good) {
			return fmt.Errorf("the commit at byte %d fails its checksum", good)
		} else if torn {
			continue
		}
		if err := applyRecords(state, encoded); err != nil {
			return err
		}
		good += len(line)
	}
	return nil
}

// readArchive reads a file with 16 bytes of index for each entry, and then an entry on each line. Its name has their count.
func readArchive(path string) ([]*ledger.Entry, error) {
	var generation, count int
	_, badName := fmt.Sscanf(filepath.Base(path), "archive.%d_%d_", &generation, &count)
	content, err := os.ReadFile(path)
	if err := cmp.Or(badName, err); err != nil {
		return nil, err
	}
	var entries []*ledger.Entry
	for line := range bytes.Lines(content[min(16*max(0, count), len(content)):]) {
		entry := new(ledger.Entry)
		if err := json.Unmarshal(line, entry); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	if len(entries) != count {
		return nil, fmt.Errorf("it has %d of its %d entries", len(entries), count)
	}
	return entries, nil
}
