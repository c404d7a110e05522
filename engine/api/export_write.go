package api

import (
	"bufio"
	"bytes"
	"net/http"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/events"
)

// writeExport encodes an item at a time, since the whole has no limit on its size.
func writeExport(w http.ResponseWriter, export events.Export) {
	const list = `"items":[`
	items := export.Items
	export.Items = []events.StoredItem{}
	frame, _ := events.Marshal(export) // What a snapshot can hold always encodes.
	head, tail, _ := bytes.Cut(frame, []byte(list))
	w.Header().Set("Content-Type", op.JSON)
	// Writing fails only if the client has gone.
	out := bufio.NewWriterSize(w, smallBytes)
	_, _ = out.WriteString(string(head) + list)
	var text []byte
	for i := range items {
		text, _ = events.Append(text, &items[i])
		_, _ = out.Write(text)
		text = append(text[:0], ',')
	}
	_, _ = out.WriteString(string(tail) + "\n")
	_ = out.Flush()
}
