package hostproto

import (
	"slices"

	"github.com/belfry/belfry/events"
)

// Part is some of the JSON of a Dispatch. The parts of one dispatch are sent in order, one to an order, and again whole if it goes unanswered.
type Part struct {
	Dispatch events.DispatchID `json:"dispatch_id"`
	Offset   int               `json:"offset"`
	Total    int               `json:"total"`
	Data     []byte            `json:"data"`
}

// Whole reports whether the part is its dispatch's only one.
func (p Part) Whole() bool { return p.Offset == 0 && len(p.Data) == p.Total }

// PartBytes fits in an order as base64.
const PartBytes = 600 << 10

// Split cuts a dispatch into parts.
func Split(d *Dispatch) (parts []Part) {
	whole, _ := events.Marshal(d) // All that it holds was checked when it came.
	for data := range slices.Chunk(whole, PartBytes) {
		parts = append(parts, Part{d.ID, len(parts) * PartBytes, len(whole), data})
	}
	return parts
}

// Joiner puts parts together. It forgets a dispatch of which one was lost.
type Joiner struct {
	id   events.DispatchID
	data []byte
}

func (j *Joiner) Join(order *HostOrder) {
	for _, part := range order.Parts {
		var d Dispatch
		if whole := j.add(part); whole != nil && events.Unmarshal(whole, &d) == nil {
			order.Dispatches = append(order.Dispatches, d)
		}
	}
	order.Parts = nil
}

// add returns the JSON of the dispatch that a part completes, if any.
func (j *Joiner) add(part Part) (whole []byte) {
	if part.Whole() { // It may come between the parts of another.
		return part.Data
	}
	if part.Offset == 0 {
		*j = Joiner{id: part.Dispatch}
	}
	if part.Dispatch != j.id || part.Offset != len(j.data) {
		return nil
	}
	j.data = append(j.data, part.Data...)
	if len(j.data) >= part.Total {
		whole, *j = j.data, Joiner{}
	}
	return whole
}
