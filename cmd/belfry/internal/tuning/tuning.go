// Package tuning fits Go's runtime to a process that is mostly idle, sometimes bursts, and must be on time.
package tuning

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
	// settled is when the last of start-up, such as a first connection, is surely over.
	settled = 500 * time.Millisecond
)

// leastThreads keeps a fire from queueing behind background work for Go's 10 ms time slices:
// the kernel, unlike Go's scheduler, prefers a thread that has just woken.
const leastThreads = 4

// Keep tunes the runtime until ctx ends, except what GOMAXPROCS and GOGC set. Call it once start-up is over.
func Keep(ctx context.Context, headroom Headroom) {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastThreads {
		runtime.GOMAXPROCS(leastThreads)
	}
	time.AfterFunc(settled, unmapStartUp)
	if os.Getenv("GOGC") == "" {
		paceCollector(ctx, headroom)
	}
}

func paceCollector(ctx context.Context, headroom Headroom) {
	debug.FreeOSMemory()
	(&pacer{headroom: headroom, since: time.Now(), allocated: allocated()}).leaveRoom()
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

// Fires are late while the collector runs, so a steady load gets restFor between collections, up to mostForLoad
// less twice the live heap. Any heap may grow by half: a large one is mostly schedules, and is held to that.
const (
	restFor     = 3 * time.Second
	mostForLoad = 1280 << 20
)

// steadyAfter is how long a load must last to count as steady.
const steadyAfter = 5 * time.Second

type pacer struct {
	headroom Headroom
	// steady is how much was allocated in each restFor up to since, when the total was allocated.
	steady, allocated uint64
	since             time.Time
}

// leaveRoom runs again after each collection.
func (p *pacer) leaveRoom() {
	if lasted, total := time.Since(p.since), allocated(); lasted >= steadyAfter {
		p.steady = uint64(float64(total-p.allocated) * restFor.Seconds() / lasted.Seconds())
		p.allocated, p.since = total, time.Now()
	}
	// The runtime scales its least heap, 4 MiB, by the same percentage.
	base := max(read("/gc/heap/live:bytes")+read("/gc/scan/globals:bytes")+read("/gc/scan/stack:bytes"), 4<<20)
	// A small heap is soon collected, and may be on a small machine.
	forLoad := min(p.steady, 3*base, mostForLoad-min(2*base, mostForLoad))
	debug.SetGCPercent(int(100 * max(uint64(p.headroom), forLoad, base/2) / base))
	runtime.AddCleanup(new(*byte), (*pacer).leaveRoom, p)
}

func allocated() uint64 { return read("/gc/heap/allocs:bytes") }

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
