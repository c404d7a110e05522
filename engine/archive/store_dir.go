package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belfry/belfry/internal/fsutil"
)

// dirStore is a directory, perhaps on a network mount that can hang.
type dirStore string

func (d dirStore) path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// abandonable gives work up when its time is over. The result is read only if the work has ended.
func abandonable[T any](ctx context.Context, size int64, work func() (T, error)) (none T, err error) {
	ctx, cancel := withRequestTimeout(ctx, size)
	defer cancel()
	var result T
	if err := fsutil.Until(ctx, func() (err error) {
		result, err = work()
		return err
	}); err != nil {
		return none, err
	}
	return result, nil
}

func (d dirStore) put(ctx context.Context, name string, data []byte, replace bool) error {
	_, err := abandonable(ctx, int64(len(data)), func() (struct{}, error) {
		path := d.path(name)
		// Only the manifest creates the archive's own directory, so that nothing is written beneath a mount that has gone.
		mkdir := os.Mkdir
		if name == manifestName {
			mkdir = os.MkdirAll
		}
		if err := mkdir(filepath.Dir(path), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return struct{}{}, err
		}
		write := fsutil.CreateFile
		if replace {
			write = fsutil.WriteFile
		}
		return struct{}{}, cmp.Or(write(path, data), fsutil.Sync(string(d)))
	})
	return err
}

func (d dirStore) get(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	return abandonable(ctx, size, func() ([]byte, error) {
		if size == 0 {
			return os.ReadFile(d.path(name))
		}
		file, err := os.Open(d.path(name))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		data := make([]byte, size)
		n, err := file.ReadAt(data, offset)
		if errors.Is(err, io.EOF) { // Its checksum tells of an object that was cut short.
			err = nil
		}
		return data[:n], err
	})
}

func (d dirStore) list(ctx context.Context, dir, after string) ([]object, error) {
	return abandonable(ctx, 0, func() (objects []object, err error) {
		entries, err := os.ReadDir(d.path(dir))
		for _, entry := range entries {
			if name := entry.Name(); name > after && !strings.HasPrefix(name, ".") {
				// One that has gone since was merged into another.
				if info, err := entry.Info(); err == nil {
					objects = append(objects, object{name, info.Size()})
				}
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return objects, err
	})
}

func (d dirStore) remove(ctx context.Context, name string) error {
	_, err := abandonable(ctx, 0, func() (struct{}, error) { return struct{}{}, os.RemoveAll(d.path(name)) })
	return err
}
