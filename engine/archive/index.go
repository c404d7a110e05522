package archive

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// A merged segment's index says which blocks may hold something. Keys are short and can collide, so a reader checks what it finds.
//
// The table of ids has the blocks in which runs finished and cards closed, and in which a schedule had a run finish.
// The table of trails has the blocks with events of a history.Subject, by type, and those in which reruns finished.
// It is apart because most segments have little in it.
type entry struct {
	key   uint64
	block int
}

// keys is a range, with both its ends.
type keys struct{ from, to uint64 }

func hashOf(text string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(text))) }

func oneKey(key uint64) keys { return keys{key, key} }

const idDigits = 8

// idKeys covers the UUIDs that start with some text. Other text has one key.
func idKeys(start string) keys {
	digits := start[:min(len(start), idDigits)]
	from, err := strconv.ParseUint(digits+strings.Repeat("0", idDigits-len(digits)), 16, 32)
	if err != nil {
		return oneKey(hashOf(start))
	}
	return keys{from, from + 1<<(4*(idDigits-len(digits))) - 1}
}

func ownerKey(schedule events.ScheduleID, hostSchedule events.HostScheduleID) uint64 {
	return hashOf(cmp.Or(string(schedule), string(hostSchedule)))
}

func trailKey(subject history.Subject, t events.Type) uint64 {
	return hashOf(string(subject))<<8 | hashOf(string(t))&0xff
}

func trailKeys(q history.TrailQuery) (all []keys) {
	if len(q.Types) == 0 {
		first := hashOf(string(q.Subject)) << 8
		return []keys{{first, first | 0xff}}
	}
	for _, t := range q.Types {
		all = append(all, oneKey(trailKey(q.Subject, t)))
	}
	return all
}

func rerunKey(original events.RunID) uint64 { return hashOf(string(original)) << 8 }

// page is entries in order, each as two varints: how far its key is past the last, and its block.
type page struct {
	part
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

const pageEntries = 4096

func (b *builder) addPages(entries []entry) (pages []*page) {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.key, b.key), a.block-b.block) })
	for some := range slices.Chunk(slices.Compact(entries), pageEntries) {
		p := &page{From: some[0].key, To: some[len(some)-1].key}
		var data []byte
		key := p.From
		for _, e := range some {
			data, key = binary.AppendUvarint(binary.AppendUvarint(data, e.key-key), uint64(e.block)), e.key
		}
		b.addPart(&p.part, data)
		pages = append(pages, p)
	}
	return pages
}

func (o opened) entries(ctx context.Context, p *page) ([]entry, error) {
	d, err := o.cache.get(p.part, func() (d decoded, err error) {
		data, err := o.unpack(ctx, p.part, o.first)
		for past := uint64(0); len(data) > 0; {
			step, n := binary.Uvarint(data)
			block, m := binary.Uvarint(data[max(n, 0):])
			if n <= 0 || m <= 0 || block >= uint64(len(o.Blocks)) {
				return d, o.damaged(o.first, "has a malformed index")
			}
			past, data = past+step, data[n+m:]
			d.entries, d.size = append(d.entries, entry{past, int(block)}), d.size+16
		}
		return d, err
	})
	return d.entries, err
}

// blocksWith returns the blocks that a table lists for any of the keys, the newest first.
func (o opened) blocksWith(ctx context.Context, table []*page, wanted []keys) (blocks []int, err error) {
	for _, p := range table {
		for _, k := range wanted {
			if k.to < p.From || k.from > p.To {
				continue
			}
			// Their keys count from the page's first, so that pages with the same bytes can share the cache.
			entries, err := o.entries(ctx, p)
			if err != nil {
				return nil, err
			}
			at, _ := slices.BinarySearchFunc(entries, k.from, func(e entry, key uint64) int { return cmp.Compare(p.From+e.key, key) })
			for ; at < len(entries) && p.From+entries[at].key <= k.to; at++ {
				blocks = append(blocks, entries[at].block)
			}
		}
	}
	slices.SortFunc(blocks, func(a, b int) int { return b - a })
	return slices.Compact(blocks), nil
}
