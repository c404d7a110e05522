package archive

import (
	"sync"
	"time"

	"github.com/belfry/belfry/events"
)

const (
	cacheBytes = 32 << 20
	cacheLife  = time.Minute
)

// cache holds decoded parts by their checksums, since one question reads the same few many times.
// It is emptied when it is full and soon after it is first used, so an idle server keeps nothing.
type cache struct {
	mu    sync.Mutex
	parts map[events.Hash]decoded
	size  int
}

// decoded is a block's messages or a page's entries. It is shared, and read-only.
type decoded struct {
	messages [][]byte
	entries  []entry
	size     int
}

func (c *cache) get(p part, decode func() (decoded, error)) (decoded, error) {
	c.mu.Lock()
	d, found := c.parts[p.Sum]
	c.mu.Unlock()
	if found {
		return d, nil
	}
	d, err := decode()
	if err != nil {
		return d, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parts == nil {
		time.AfterFunc(cacheLife, c.empty)
	}
	if c.parts == nil || c.size+d.size > cacheBytes {
		c.parts, c.size = map[events.Hash]decoded{}, 0
	}
	c.parts[p.Sum], c.size = d, c.size+d.size
	return d, nil
}

func (c *cache) empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parts = nil
}
