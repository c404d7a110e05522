package main

import (
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestScript(t *testing.T) {
	t.Parallel()
	harness.Scripts(t, "testdata/script")
}
