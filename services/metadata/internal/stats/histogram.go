package stats

import (
	"encoding/binary"
	"math/bits"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Each power of two has 32 bins, so a bin's middle is within 1/64 of any value in it. Stored cells depend on that.
const (
	octaveBits = 5
	octave     = 1 << octaveBits
	// maxValue keeps sums from overflowing, whatever a provider reports. It is 557 years, or $17,592.
	maxValue = 1<<44 - 1
)

func binOf(value int64) int {
	shift := max(bits.Len64(uint64(value))-octaveBits-1, 0)
	return shift*octave + int(value>>shift)
}

func middleOf(bin int) int64 {
	shift := max(bin/octave-1, 0)
	return int64(bin-shift*octave)<<shift + 1<<shift/2
}

// A histogram counts values by bin. Histograms add and subtract without loss, in any order. The zero value is empty.
type histogram struct {
	count, sum int64
	// bins begins at the bin `first`, and spans only the octaves that have been used.
	first int
	bins  []uint32
}

func (h *histogram) addToBin(bin int, count int64) {
	if uint(bin-h.first) >= uint(len(h.bins)) {
		h.widen(bin / octave * octave)
	}
	h.bins[bin-h.first] += uint32(count)
}

// widen makes room for the octave that begins at a bin.
func (h *histogram) widen(start int) {
	if h.bins == nil {
		h.first = start
	}
	first := min(h.first, start)
	wider := make([]uint32, max(h.first+len(h.bins), start+octave)-first)
	copy(wider[h.first-first:], h.bins)
	h.first, h.bins = first, wider
}

func (h *histogram) add(value int64) {
	h.addToBin(binOf(value), 1)
	h.count, h.sum = h.count+1, h.sum+value
}

// appendTo writes the count and, unless that is zero, the sum and then each bin in use: its distance from the one before, and its count.
func (h *histogram) appendTo(data []byte) []byte {
	if data = binary.AppendUvarint(data, uint64(h.count)); h.count == 0 {
		return data
	}
	data = binary.AppendUvarint(data, uint64(h.sum))
	previous := -h.first
	for i, count := range h.bins {
		if count > 0 {
			data, previous = binary.AppendUvarint(binary.AppendUvarint(data, uint64(i-previous)), uint64(count)), i
		}
	}
	return data
}

// merge adds what appendTo wrote or, with a sign of -1, takes it away.
func (h *histogram) merge(from *reader, sign int64) {
	left := from.number()
	if left == 0 {
		return
	}
	h.count, h.sum = h.count+sign*left, h.sum+sign*from.number()
	for bin, last := 0, binOf(maxValue); left > 0; {
		step, count := from.pair()
		if bin += int(step); count <= 0 || uint(bin) > uint(last) {
			from.broken = true
			return
		}
		h.addToBin(bin, sign*count)
		left -= count
	}
}

// percentile is by nearest rank.
func (h *histogram) percentile(percent int64) int64 {
	if h.count == 1 {
		return h.sum
	}
	rank := (h.count*percent + 99) / 100
	for i, count := range h.bins {
		if rank -= int64(count); rank <= 0 && count > 0 {
			return middleOf(h.first + i)
		}
	}
	return 0
}

func (h *histogram) describe() *spindlev1.Distribution {
	return &spindlev1.Distribution{
		Count: h.count, Sum: h.sum, P50: h.percentile(50), P90: h.percentile(90), P95: h.percentile(95), P99: h.percentile(99), Max: h.percentile(100),
	}
}
