// Package collector paces Go's garbage collector for a process that is mostly idle and sometimes bursts.
package collector

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Headroom is how much may be allocated between collections, at least. By default a small heap
// would be collected several times in the course of a burst, which makes it a third slower.
type Headroom uint64

// These are about what a burst of 10,000 fires allocates.
const (
	Server Headroom = 128 << 20
	Host   Headroom = 32 << 20
)

const (
	// After quietFor with under quietBytes allocated, memory that a burst took goes back to the system.
	quietFor   = 30 * time.Second
	quietBytes = 16 << 20
)

// Pace takes over until ctx ends, unless GOGC is set. Call it once start-up is over.
func Pace(ctx context.Context, headroom Headroom) {
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.FreeOSMemory()
	leave(headroom)
	releasedAt := allocated()
	for before, ticks := releasedAt, time.Tick(quietFor); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := allocated()
		// A release costs a whole collection, so it waits until there is as much to gain.
		if now-before < quietBytes && now-releasedAt > max(quietBytes/4, read("/gc/heap/live:bytes")/4) {
			debug.FreeOSMemory()
			releasedAt = now
		}
		before = now
	}
}

// leave runs again after each collection.
func leave(headroom Headroom) {
	// The runtime scales its least heap, 4 MiB, by the same percentage.
	base := max(read("/gc/heap/live:bytes")+read("/gc/scan/globals:bytes")+read("/gc/scan/stack:bytes"), 4<<20)
	debug.SetGCPercent(int(max(100, 100*uint64(headroom)/base)))
	runtime.AddCleanup(new(*byte), leave, headroom)
}

func allocated() uint64 { return read("/gc/heap/allocs:bytes") }

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
