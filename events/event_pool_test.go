package events

import (
	"runtime"
	"strings"
	"testing"
)

func TestEncodingALargeValueLeavesNoLargeBufferBehind(t *testing.T) {
	const size = 32 << 20
	inUse := func() int64 {
		var memory runtime.MemStats
		runtime.GC() // A pool keeps what it has through one collection.
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	before := inUse()
	if text, err := Append([]byte("a "), strings.Repeat("x", size)); err != nil || len(text) != size+len(`a ""`) || text[len(text)-1] != '"' {
		t.Fatalf("got %d bytes, %v", len(text), err)
	}
	if kept := inUse() - before; kept > size/2 {
		t.Errorf("%d bytes are still in use", kept)
	}
}
