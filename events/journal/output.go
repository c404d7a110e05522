package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/goccy/go-json"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const (
	// OutputStream is the name of the stream that holds what work printed.
	OutputStream = "BELFRY_OUTPUT"
	// OutputFormat is the version of a stored Record.
	OutputFormat = 1

	outputPrefix = "belfry.output.project"
	// outputSubject has the output that the first release stored.
	outputSubject       = "belfry.output.append"
	outputStoredSubject = "belfry.output.stored"
	outputMaxAge        = 30 * 24 * time.Hour
	outputMaxBytes      = 8 << 30
)

// ErrExpired means that output was dropped for its age, or for room.
var ErrExpired = errors.New("the output is no longer kept")

// Record is one project's part of the output that came in one message from a host. A host
// may send a chunk twice, or one for work that is not its own: readers check.
type Record struct {
	Seq     uint64
	Host    events.HostID
	Project events.ProjectName // empty if it is not known
	Chunks  []hostproto.LogChunk
	// Moved says that its chunks were in a record that was erased, and so may come after those that follow them.
	Moved bool
}

// A stored Record is this as a line of JSON, then the bytes of each chunk.
type recordHeader struct {
	Format  int                `json:"output"`
	Host    events.HostID      `json:"host"`
	Project events.ProjectName `json:"project,omitempty"`
	Chunks  []chunkHeader      `json:"chunks"`
	Moved   bool               `json:"moved,omitempty"`
}

type chunkHeader struct {
	Dispatch events.DispatchID `json:"dispatch_id"`
	Offset   int64             `json:"offset"`
	Size     int               `json:"size"`
	Member   int               `json:"member,omitempty"`
	AtMs     int64             `json:"at_ms,omitempty"`
}

func (r Record) encode() ([]byte, error) {
	header := recordHeader{Format: OutputFormat, Host: r.Host, Project: r.Project, Moved: r.Moved}
	parts := make([][]byte, 2, 2+len(r.Chunks))
	for _, chunk := range r.Chunks {
		header.Chunks = append(header.Chunks, chunkHeader{chunk.Dispatch, chunk.Offset, len(chunk.Data), chunk.Member, chunk.AtMs})
		parts = append(parts, chunk.Data)
	}
	line, err := json.Marshal(&header)
	parts[0], parts[1] = line, lineEnd
	return bytes.Join(parts, nil), err
}

func decodeRecord(m stored) (Record, error) {
	line, data, _ := bytes.Cut(m.data, lineEnd)
	var header recordHeader
	err := json.Unmarshal(line, &header)
	if header.Format > OutputFormat {
		return Record{}, &NewerFormatError{What: "output", Found: header.Format, Known: OutputFormat}
	}
	if err != nil {
		return Record{}, fmt.Errorf("output record %d is unreadable: %w", m.seq, err)
	}
	r := Record{Seq: m.seq, Host: header.Host, Project: header.Project, Moved: header.Moved}
	for _, chunk := range header.Chunks {
		if chunk.Size < 0 || chunk.Size > len(data) {
			return Record{}, fmt.Errorf("output record %d is cut short", m.seq)
		}
		r.Chunks = append(r.Chunks, hostproto.LogChunk{Dispatch: chunk.Dispatch, Offset: chunk.Offset, Member: chunk.Member, AtMs: chunk.AtMs, Data: data[:chunk.Size:chunk.Size]})
		data = data[chunk.Size:]
	}
	return r, nil
}

// Output is the stream of what work printed.
type Output struct {
	Bulk
	// reading bounds the records that are on their way to readers, each of which NATS copies several times.
	reading *semaphore.Weighted

	mu sync.Mutex
	// announced has the summaries that Watch heard of, and Summaries has yet to yield.
	announced map[uint64]Summary
}

// OpenOutput finds or creates the output stream.
func (j *Journal) OpenOutput(ctx context.Context) (*Output, error) {
	o := &Output{
		Bulk:    Bulk{stream: j.stream.sibling(OutputStream).existing(), prefix: outputPrefix, unsorted: outputSubject},
		reading: semaphore.NewWeighted(4), announced: map[uint64]Summary{},
	}
	return o, o.stream.ensure(ctx, jetstream.StreamConfig{
		Description: "What Belfry's runs printed, for thirty days",
		Subjects:    []string{outputSubject, outputPrefix + ".*.*"},
		RePublish:   &jetstream.RePublish{Source: outputPrefix + ".*.*", Destination: outputStoredSubject, HeadersOnly: true},
		PersistMode: withoutFsync(j.stream.replicas),
		MaxAge:      outputMaxAge,
		MaxBytes:    outputMaxBytes,
	})
}

// Append stores a record and returns its sequence. Calls may overlap.
func (o *Output) Append(ctx context.Context, r Record) (seq uint64, err error) {
	data, err := r.encode()
	if err != nil {
		return 0, err
	}
	return o.append(ctx, r.Project, r.summary().header(), data)
}

// Last is at or past every record stored before the call.
func (o *Output) Last(ctx context.Context) (uint64, error) {
	info, err := o.stream.info(ctx)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// Between yields the records still kept after one sequence, up to and including another that is known to be stored.
func (o *Output) Between(ctx context.Context, after, last uint64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for m, err := range o.stream.between(ctx, after, last) {
			var r Record
			if err == nil {
				r, err = decodeRecord(m)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// Get returns one record, or ErrExpired.
func (o *Output) Get(ctx context.Context, seq uint64) (Record, error) {
	if err := o.reading.Acquire(ctx, 1); err != nil {
		return Record{}, err
	}
	defer o.reading.Release(1)
	for r, err := range o.Between(ctx, seq-1, seq) {
		return r, err
	}
	return Record{}, ErrExpired
}

// Resume makes the stream go on after seq, if a power cut took records that a view had already seen.
func (o *Output) Resume(ctx context.Context, seq uint64) error {
	last, err := o.Last(ctx)
	for ; err == nil && last < seq; last, err = o.Append(ctx, Record{}) {
	}
	return err
}
