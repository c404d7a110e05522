// Package timingtest waits, in tests, for what real servers and processes do in their own time.
package timingtest

import (
	"testing"
	"time"
)

// Eventually fails the test if holds is still false after a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
