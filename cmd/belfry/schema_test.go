package main

import (
	"bytes"
	"os"
	"testing"
)

func TestPublishedSchemasAreCurrent(t *testing.T) {
	for _, kind := range fileKinds() {
		if published, _ := os.ReadFile("../../docs/schema/" + kind + ".json"); !bytes.Equal(published, fileSchema(kind)) {
			t.Errorf("docs/schema/%s.json is out of date; run make schemas", kind)
		}
	}
}
