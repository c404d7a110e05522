package transfer

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
)

// An archive that nothing is unpacking is kept for idleTimeout, which lets a step's later items use it. All such archives
// are deleted when another would take the cache past maxCacheBytes.
const (
	idleTimeout   = 10 * time.Minute
	maxCacheBytes = events.MaxRunFilesBytes
)

// cache keeps fetched archives on disk, so that the work that needs one shares a download.
type cache struct {
	dir string

	mu       sync.Mutex
	archives map[events.Files]*cached
	bytes    int64
}

type cached struct {
	// filling is held to read or set path. If a download fails or is cancelled, the next user makes its own.
	filling *semaphore.Weighted
	path    string
	users   int
	expiry  *time.Timer
}

// get returns the path of an archive, which stays until release is called.
func (c *cache) get(ctx context.Context, files events.Files, download func(*os.File) error) (path string, release func(), err error) {
	archive := c.acquire(files)
	release = func() { c.release(files, archive) }
	err = archive.filling.Acquire(ctx, 1)
	if err == nil {
		if archive.path == "" {
			archive.path, err = c.fill(download)
		}
		path = archive.path
		archive.filling.Release(1)
	}
	if err != nil {
		release()
	}
	return path, release, err
}

func (c *cache) fill(download func(*os.File) error) (string, error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(c.dir, "*.zip")
	if err != nil {
		return "", err
	}
	if err := errors.Join(download(f), f.Close()); err != nil {
		os.Remove(f.Name())
		return "", err
	}
	return f.Name(), nil
}

func (c *cache) acquire(files events.Files) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	archive := c.archives[files]
	if archive == nil {
		if c.bytes+files.Bytes > maxCacheBytes {
			c.dropAllIdle()
		}
		archive = &cached{filling: semaphore.NewWeighted(1)}
		archive.expiry = time.AfterFunc(idleTimeout, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.dropIfIdle(files)
		})
		c.archives[files] = archive
		c.bytes += files.Bytes
	}
	archive.users++
	return archive
}

func (c *cache) release(files events.Files, archive *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	archive.users--
	archive.expiry.Reset(idleTimeout)
	if archive.users == 0 && archive.path == "" {
		c.dropIfIdle(files)
	}
}

// dropIfIdle and dropAllIdle need the lock.
func (c *cache) dropIfIdle(files events.Files) {
	if archive := c.archives[files]; archive != nil && archive.users == 0 {
		archive.expiry.Stop()
		os.Remove(archive.path)
		delete(c.archives, files)
		c.bytes -= files.Bytes
	}
}

func (c *cache) dropAllIdle() {
	for files := range c.archives {
		c.dropIfIdle(files)
	}
}

func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropAllIdle()
}
