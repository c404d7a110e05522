package trigger

import "sync"

// cache holds results up to a limit, and then starts again. It computes outside its lock, so that no caller waits for another's parse.
type cache[K comparable, V any] struct {
	limit  int
	lock   sync.RWMutex
	values map[K]V
}

func (c *cache[K, V]) get(key K, compute func() (V, error)) (V, error) {
	c.lock.RLock()
	value, found := c.values[key]
	c.lock.RUnlock()
	if found {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return value, err
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.values == nil || len(c.values) >= c.limit {
		c.values = map[K]V{}
	}
	c.values[key] = value
	return value, nil
}
