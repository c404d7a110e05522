package storage

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
)

// Kind names data that can be shed.
type Kind string

const (
	KindOutput Kind = "output"
	KindFiles  Kind = "files"
	KindFeed   Kind = "feed"
)

// bulkKind is a stream that is sized to the disk, shed, and trimmed by retention.
type bulkKind struct {
	kind   Kind
	stream string
	share  float64 // of the budget
	// partner, if set, has the same share. Each is sure of half of it, and may use what the other does not.
	partner Kind
	open    func(Parts) journal.Bulk
}

var bulkKinds = []bulkKind{
	{KindOutput, journal.OutputStream, 7.0 / 8, KindFiles, func(p Parts) journal.Bulk { return p.Output.Bulk }},
	{KindFiles, journal.FilesStream, 7.0 / 8, KindOutput, func(p Parts) journal.Bulk { return p.Files.Bulk }},
	{KindFeed, journal.FeedStream, 1.0 / 8, "", func(p Parts) journal.Bulk { return p.Journal.FeedBulk() }},
}

// keepShedding runs on every server, as each has a copy of the streams and only it knows its disk.
func (s *Storage) keepShedding(ctx context.Context) {
	sizes := map[Kind]int64{}
	for timing.Sleep(ctx, time.Second) {
		for _, kind := range bulkKinds {
			if err := s.shedKind(ctx, kind, sizes); err != nil && ctx.Err() == nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
				s.config.Log.Warn("cannot shed for room", "kind", kind.kind, "error", err)
				timing.Sleep(ctx, 5*time.Second)
			}
		}
		s.shed.save(s.config.Dir, s.config.Log)
	}
}

// limit is how many bytes a stream may hold now.
func (s *Storage) limit(kind bulkKind, usage journal.Usage, partnerBytes int64) int64 {
	limit := int64(math.MaxInt64)
	if usage.Limit > 0 {
		limit = usage.Limit - usage.Limit/16 // At its own limit, JetStream would drop every project's oldest.
	}
	if s.config.ExternalNATS {
		return limit
	}
	share := int64(kind.share * float64(s.space.Load().budget()))
	return min(limit, max(share/2, share-partnerBytes))
}

// shedKind notes the stream's size in sizes.
func (s *Storage) shedKind(ctx context.Context, kind bulkKind, sizes map[Kind]int64) error {
	stream := kind.open(s.parts)
	usage, err := stream.Size(ctx)
	sizes[kind.kind] = usage.Bytes
	if err != nil || usage.Bytes <= s.limit(kind, usage, sizes[kind.partner]) {
		return err
	}
	usage, err = stream.Usage(ctx)
	if err != nil {
		return err
	}
	// Going a little under the limit makes shedding less frequent.
	limit := s.limit(kind, usage, sizes[kind.partner])
	for project, size := range excess(usage.Projects, usage.Bytes-(limit-limit/32)) {
		for size > 0 {
			shed, err := stream.Shed(ctx, project, size)
			if err != nil {
				return err
			}
			if shed == 0 {
				break
			}
			s.shed.add(Shed{kind.kind, project, shed, s.config.Now()})
			size -= shed
		}
	}
	return nil
}

// excess says how much each project gives up of a total: the heaviest are cut down to one level, and those below it lose nothing.
func excess(sizes map[events.ProjectName]int64, total int64) map[events.ProjectName]int64 {
	heaviest := slices.SortedFunc(maps.Keys(sizes), func(a, b events.ProjectName) int { return cmp.Compare(sizes[b], sizes[a]) })
	var sum, level int64
	for i, project := range heaviest {
		sum += sizes[project]
		level = max(sum-total, 0) / int64(i+1)
		if i+1 == len(heaviest) || level >= sizes[heaviest[i+1]] {
			break
		}
	}
	over := map[events.ProjectName]int64{}
	for project, size := range sizes {
		if size > level {
			over[project] = size - level
		}
	}
	return over
}
