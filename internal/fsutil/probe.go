package fsutil

import (
	"context"
	"sync"
	"time"
)

// A call to a file system that hangs, such as a network mount whose server is gone, cannot be interrupted, so it is left behind.
// One mount often holds many paths, so once a probe is stuck the others get less time.
const probeTimeout, shortProbeTimeout = time.Second, 50 * time.Millisecond

var (
	mutex sync.Mutex
	stuck = map[string]bool{}
)

// Promptly returns what probe finds out about path, unless that takes too long. Until such a probe has returned, the
// path is not probed again, so a hung mount costs one wait and one thread.
func Promptly[T any](path string, probe func() T) (found T, answered bool) {
	mutex.Lock()
	hangs, wait := stuck[path], probeTimeout
	if len(stuck) > 0 {
		wait = shortProbeTimeout
	}
	mutex.Unlock()
	if hangs {
		return found, false
	}
	answer := begin(probe)
	select {
	case found = <-answer:
		return found, true
	case <-time.After(wait):
	}
	mutex.Lock()
	defer mutex.Unlock()
	stuck[path] = true
	go func() {
		<-answer
		mutex.Lock()
		defer mutex.Unlock()
		delete(stuck, path)
	}()
	return found, false
}

// Until returns work's error, or the cause of ctx if work is still going a moment after ctx has ended.
func Until(ctx context.Context, work func() error) error {
	answer := begin(work)
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-answer:
		return err
	case <-time.After(probeTimeout):
		return context.Cause(ctx)
	}
}

func begin[T any](work func() T) <-chan T {
	answer := make(chan T, 1)
	go func() { answer <- work() }()
	return answer
}
