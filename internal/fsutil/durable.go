// Package fsutil has what package os lacks: files that survive a crash, sockets at long paths, and mounts that hang.
package fsutil

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const partial = ".partial"

// WriteFile is Replace for content that is at hand.
func WriteFile(path string, content []byte) error {
	return Replace(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// CreateFile is WriteFile for a name that must be free. If it is not, the error is an fs.ErrExist.
func CreateFile(path string, content []byte) error {
	return install(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}, func(written string) error { return os.Link(written, path) })
}

// Replace gives path what fill writes, for its owner alone. A crash leaves the old file or the whole new one.
func Replace(path string, fill func(io.Writer) error) error {
	return ReplaceChecked(path, fill, func(string) error { return nil })
}

// ReplaceChecked is Replace with a check of the new file before it takes the old one's place.
func ReplaceChecked(path string, fill func(io.Writer) error, accept func(written string) error) error {
	// A rename would put a plain file in the place of a device or a pipe.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; give the name of one", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return install(path, fill, func(written string) error {
		if err := accept(written); err != nil {
			return err
		}
		return os.Rename(written, path)
	})
}

// install writes a file beside path, and has place give it that name once it is on disk.
func install(path string, fill func(io.Writer) error, place func(written string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*"+partial)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	buffered := bufio.NewWriter(&syncingWriter{file: file})
	for _, step := range []func() error{
		func() error { return fill(buffered) }, buffered.Flush, file.Sync,
		func() error { return place(file.Name()) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return Sync(filepath.Dir(path))
}

// syncEvery keeps each sync of a large file short, as the journal's and the ledger's wait behind it.
const syncEvery = 2 << 20

type syncingWriter struct {
	file     *os.File
	unsynced int
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.unsynced += n
	if err == nil && w.unsynced >= syncEvery {
		w.unsynced, err = 0, w.file.Sync()
	}
	return n, err
}

// RemoveLeftovers clears a directory of what a crash left half written. Nothing may be writing there.
func RemoveLeftovers(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, ".") && strings.HasSuffix(name, partial) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// Sync puts a file, or a directory's list of names, on disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
