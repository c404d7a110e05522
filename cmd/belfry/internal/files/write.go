package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// output is a file to write: an item, or else plain data.
type output struct {
	path string
	item events.Item
	// data is the item's old file, and nil if it must have none.
	data []byte
}

func outputFor(item events.Item, old *File) output {
	if old == nil {
		return output{path: pathFor(item.Key()), item: item}
	}
	return output{old.Path, item, append([]byte{}, old.data...)}
}

func writeFiles(dir string, progress Progress, outputs []output) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	made := map[string]bool{".": true}
	for _, out := range outputs {
		if parent := path.Dir(out.path); !made[parent] {
			if err := root.MkdirAll(parent, 0o777); err != nil {
				return fmt.Errorf("write to %s: %w", dir, err)
			}
			made[parent] = true
		}
	}
	return inParallel(outputs, progress, func(out output) error {
		if err := out.write(root); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s is in the way of %s; move it or, if two names differ only in letter case, rename one", filepath.Join(dir, out.path), out.item.Key())
		} else if err != nil {
			return fmt.Errorf("write %s: %w", filepath.Join(dir, out.path), err)
		}
		return nil
	})
}

func (out output) write(root *os.Root) error {
	if out.item == (events.Item{}) {
		if old, err := readRegular(root, out.path); err == nil && bytes.Equal(old, out.data) {
			return nil
		}
		return replaceFile(root, out.path, out.data, 0o666)
	}
	data, err := encodeItem(out.item, out.path, out.data)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if out.item.Script != nil {
		mode = 0o777
	}
	if out.data == nil {
		return createFile(root, out.path, data, mode)
	}
	if info, err := root.Stat(out.path); err == nil {
		mode = info.Mode().Perm()
	}
	return replaceFile(root, out.path, data, mode)
}

// createFile never overwrites, and leaves nothing behind if the disk is full.
func createFile(root *os.Root, name string, data []byte, mode fs.FileMode) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = root.Remove(name)
	}
	return err
}

// replaceFile leaves the old content or the new, whenever it is interrupted.
func replaceFile(root *os.Root, name string, data []byte, mode fs.FileMode) error {
	draft := path.Join(path.Dir(name), "."+path.Base(name)+".new")
	_ = root.Remove(draft)
	if err := createFile(root, draft, data, mode); err != nil {
		return err
	}
	return root.Rename(draft, name)
}

// readOrEmpty is Read for a directory that need not exist yet.
func readOrEmpty(dir, defaultZone string, now time.Time, vars userfile.Vars, progress Progress) (*Checkout, error) {
	c, err := Read(dir, defaultZone, now, vars, progress)
	if errors.Is(err, fs.ErrNotExist) {
		return &Checkout{Dir: dir}, nil
	}
	return c, err
}

// fileFor also finds a file that could not be read, if it is where the item's would be.
func (c *Checkout) fileFor(key events.ItemKey) *File {
	if f := c.Files[key]; f != nil {
		return f
	}
	return c.broken[brokenKey(key.Kind, pathFor(key))]
}

const holdsSomethingElse = "holds something else; pass --prefix to keep both, or --force to replace it"

// add writes normalized items into a checkout. Unless force is set, it writes none if one would replace a different file.
// ready runs once nothing is in the way.
func add(dir string, items []events.Item, force bool, ready func() error) error {
	c, err := readOrEmpty(dir, "UTC", time.Now(), userfile.Vars{}, nil)
	if err != nil {
		return err
	}
	outputs := schemaOutputs()
	var taken Faults
	for _, item := range items {
		old := c.fileFor(item.Key())
		if old != nil && old.version == item.Version() {
			continue
		}
		outputs = append(outputs, outputFor(item, old))
		if old != nil && !force {
			taken = append(taken, &userfile.Error{File: c.shown(old.Path), Message: holdsSomethingElse})
		}
	}
	if len(taken) > 0 {
		return taken
	}
	if err := ready(); err != nil {
		return err
	}
	return writeFiles(dir, nil, outputs)
}
