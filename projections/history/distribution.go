package history

import (
	"math/bits"
	"slices"
)

// distribution gathers milliseconds in bounded memory. It keeps the first mostExact values, and then only counts by range.
type distribution struct {
	// values are the values themselves while count is at most mostExact, and then the count in each bin.
	values  []uint32
	count   int
	sum     uint64
	longest uint32
}

const (
	mostExact = 256
	// Each doubling has 1<<binBits bins, so the middle of a bin is within 1% of its values.
	binBits = 6
)

func (d *distribution) add(ms uint32) {
	if ms == unmeasured {
		return
	}
	d.count, d.sum, d.longest = d.count+1, d.sum+uint64(ms), max(d.longest, ms)
	if d.count <= mostExact {
		d.values = append(d.values, ms)
		return
	}
	if d.count == mostExact+1 {
		exact := d.values
		d.values = nil
		for _, earlier := range exact {
			d.addToBin(earlier)
		}
	}
	d.addToBin(ms)
}

func (d *distribution) addToBin(ms uint32) {
	shift := max(bits.Len32(ms)-binBits-1, 0)
	bin := shift<<binBits + int(ms>>shift)
	if bin >= len(d.values) {
		d.values = append(d.values, make([]uint32, bin+1-len(d.values))...)
	}
	d.values[bin]++
}

// percentile is the least value that this percentage of them do not exceed.
func (d *distribution) percentile(percent int) int64 {
	rank := (d.count*percent + 99) / 100
	if d.count <= mostExact {
		slices.Sort(d.values)
		return int64(d.values[rank-1])
	}
	bin := 0
	for ; rank > int(d.values[bin]); bin++ {
		rank -= int(d.values[bin])
	}
	shift := max(bin>>binBits-1, 0)
	return min(int64(bin-shift<<binBits)<<shift+int64(1)<<shift/2, int64(d.longest))
}

// Percentiles are of milliseconds: exact for up to 256 runs, and within 1% for more.
type Percentiles struct{ P50, P95, P99, Max, Mean int64 }

func (d *distribution) percentiles() *Percentiles {
	if d.count == 0 {
		return nil
	}
	return &Percentiles{d.percentile(50), d.percentile(95), d.percentile(99), int64(d.longest), int64(d.sum / uint64(d.count))}
}
