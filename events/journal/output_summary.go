package journal

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/goccy/go-json"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events"
)

// Summary says whose output a Record has. It travels in a header, which NATS republishes, so that an index need not read
// the record back. NATS reuses the memory of a block that was only written, but keeps one that was read for ten seconds.
type Summary struct {
	Seq        uint64              `json:"-"`
	Host       events.HostID       `json:"host"`
	Dispatches []events.DispatchID `json:"dispatch_ids"`
	Moved      bool                `json:"moved,omitempty"`
}

const (
	summaryHeader = "Belfry-Output"
	// A record whose summary is over maxSummaryBytes, or that is announced while maxAnnounced are waiting, is read back.
	maxSummaryBytes, maxAnnounced = 8 << 10, 1024
)

func (r Record) summary() Summary {
	s := Summary{Seq: r.Seq, Host: r.Host, Moved: r.Moved}
	for _, chunk := range r.Chunks {
		s.Dispatches = append(s.Dispatches, chunk.Dispatch)
	}
	slices.Sort(s.Dispatches)
	s.Dispatches = slices.Compact(s.Dispatches)
	return s
}

func (s Summary) header() nats.Header {
	text, err := json.Marshal(s)
	if err != nil || len(text) > maxSummaryBytes {
		return nil
	}
	return nats.Header{summaryHeader: {string(text)}}
}

// Watch calls stored with the sequence of each new record, at most once.
func (o *Output) Watch(stored func(seq uint64)) (stop func(), err error) {
	return o.stream.watch(outputStoredSubject, func(seq uint64, m *nats.Msg) {
		s := Summary{Seq: seq}
		if json.Unmarshal([]byte(m.Header.Get(summaryHeader)), &s) == nil {
			o.mu.Lock()
			if len(o.announced) < maxAnnounced {
				o.announced[seq] = s
			}
			o.mu.Unlock()
		}
		stored(seq)
	})
}

// Summaries is Between for one reader that needs only summaries. It reads the stream from the first that Watch did not hear of.
func (o *Output) Summaries(ctx context.Context, after, last uint64) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		for _, s := range o.takeAnnounced(after, last) {
			after = s.Seq
			if !yield(s, nil) {
				return
			}
		}
		for r, err := range o.Between(ctx, after, last) {
			if !yield(r.summary(), err) {
				return
			}
		}
	}
}

// takeAnnounced returns the summaries that follow after with no gap, and forgets all up to last.
func (o *Output) takeAnnounced(after, last uint64) (taken []Summary) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for seq := after + 1; seq <= last && o.announced[seq].Seq == seq; seq++ {
		taken = append(taken, o.announced[seq])
	}
	maps.DeleteFunc(o.announced, func(seq uint64, _ Summary) bool { return seq <= last })
	return taken
}
