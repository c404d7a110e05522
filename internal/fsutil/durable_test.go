package fsutil_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/belfry/belfry/internal/fsutil"
)

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir, full := t.TempDir(), errors.New("the disk is full")
	path := filepath.Join(dir, "file")
	if err := fsutil.WriteFile(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	err := fsutil.Replace(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<16))
		return full
	})
	content, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(dir); !errors.Is(err, full) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, with %.20q among %v", err, content, entries)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("others can read it: %v, %v", info, err)
	}
}

func TestLeftoversGoAndWholeFilesStay(t *testing.T) {
	dir := t.TempDir()
	kept := filepath.Join(dir, "kept")
	// A second name for the half-written file outlasts the write, as it would a crash.
	err := fsutil.ReplaceChecked(kept, func(io.Writer) error { return nil }, func(written string) error {
		return os.Link(written, filepath.Join(dir, ".other"+filepath.Base(written)))
	})
	err = errors.Join(err, fsutil.RemoveLeftovers(dir))
	if err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "kept" {
		t.Errorf("the directory holds %v", entries)
	}
}
