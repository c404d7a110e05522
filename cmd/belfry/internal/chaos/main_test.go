// Package chaos tests real belfry processes under faults, and judges them by what their work's receiver saw.
package chaos

import (
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
