package egress

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"html"
	"math/bits"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
)

const (
	maskByte = '*'
	// A sieve has sieveSparseness bits for each sample, so that few others pass it, up to 1<<maxSieveBits.
	sieveSparseness, maxSieveBits = 128, 23
	// maxAnchorBytes is how much of a spelling's end the sieve knows.
	maxAnchorBytes = 64
	wordBytes      = 8
)

// A masker overwrites values wherever they stand in data, so lengths and offsets hold. It never changes.
//
// It samples the data at a stride too short for any spelling to fit between, and compares only where a sample is one of a spelling's.
// Samples are long and hashed under a random key, so the time that it takes tells nothing of a guess that is nearly right.
type masker struct {
	// spellings are longest first. None is shorter than a word, or has a control character.
	spellings                    []string
	longest, sampleBytes, stride int
	keys                         [2]uint64
	// sieve has a bit for the top of each sample's hash, and samples are in the order of their hashes.
	sieve      []uint64
	sieveShift int
	samples    []sample
}

// A sample is a part of a spelling.
type sample struct {
	hash             uint64
	spelling, offset int32
}

// newMasker shares the bytes of the spellings.
func newMasker(spellings ...string) *masker {
	if len(spellings) == 0 {
		return &masker{}
	}
	all := slices.Compact(slices.SortedFunc(slices.Values(spellings), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }))
	anchor := min(len(all[len(all)-1]), maxAnchorBytes)
	m := &masker{spellings: all, longest: len(all[0]), sampleBytes: min(max(anchor*2/3, wordBytes), 2*wordBytes)}
	m.keys = [2]uint64{rand.Uint64() | 1, rand.Uint64() | 1} //nolint:gosec // It is ChaCha8, seeded by the kernel.
	m.stride = anchor - m.sampleBytes + 1
	sieveBits := min(bits.Len(uint(len(all)*m.stride*sieveSparseness)), maxSieveBits)
	m.sieve, m.sieveShift, m.samples = make([]uint64, 1<<sieveBits/64), 64-sieveBits, make([]sample, 0, len(all)*m.stride)
	for i, spelling := range all {
		end := []byte(spelling[len(spelling)-anchor:])
		for at := range m.stride {
			hash := mix(m.keys[0], m.keys[1], end[at:], end[at+m.sampleBytes-wordBytes:])
			m.sieve[hash>>m.sieveShift/64] |= 1 << (hash >> m.sieveShift % 64)
			m.samples = append(m.samples, sample{hash, int32(i), int32(len(spelling) - anchor + at)})
		}
	}
	slices.SortFunc(m.samples, func(a, b sample) int { return cmp.Compare(a.hash, b.hash) })
	return m
}

// spellings returns the ways in which a server is likely to repeat a value. One that is unreadable is empty, and has none.
func spellings(value string) []string {
	if len(value) < wordBytes {
		return nil
	}
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)         // Any string can be encoded.
	escaped, _ := json.Marshal(value) // Likewise.
	inJSON := plain.String()[1 : plain.Len()-2]
	all := []string{
		value, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), string(escaped[1 : len(escaped)-1]),
		url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value), hex.EncodeToString([]byte(value)),
	}
	// In base64, as in a Basic login, these are the digits that do not depend on what surrounds the value.
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for before := range 3 {
			digits := encoding.EncodeToString(append(make([]byte, before), value...))
			all = append(all, digits[(before*8+5)/6:(before+len(value))*8/6])
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// mix hashes a sample's first word and its last.
func mix(firstKey, lastKey uint64, first, last []byte) uint64 {
	return binary.LittleEndian.Uint64(first)*firstKey + binary.LittleEndian.Uint64(last)*lastKey
}

// A span is where a spelling starts and ends.
type span struct{ start, end int }

// find comes before any overwriting, which would hide a value that overlaps another.
func (m *masker) find(data []byte) (found []span) {
	for at, hash := m.sift(data, 0); at >= 0; at, hash = m.sift(data, at+m.stride) {
		i, _ := slices.BinarySearchFunc(m.samples, hash, func(s sample, hash uint64) int { return cmp.Compare(s.hash, hash) })
		for ; i < len(m.samples) && m.samples[i].hash == hash; i++ {
			spelling, start := m.spellings[m.samples[i].spelling], at-int(m.samples[i].offset)
			if end := start + len(spelling); start >= 0 && end <= len(data) && string(data[start:end]) == spelling {
				found = joined(found, span{start, end})
			}
		}
	}
	return found
}

// sift returns where the next sample that passes the sieve starts, or -1. All of a download goes through this loop.
func (m *masker) sift(data []byte, at int) (_ int, hash uint64) {
	sieve, shift, stride, second := m.sieve, m.sieveShift&63, m.stride, m.sampleBytes-wordBytes
	if stride == 0 || len(data) < m.sampleBytes {
		return -1, 0
	}
	// Each sample's two words are at the same index of these, which spares the loop most checks of bounds.
	seconds, keys := data[second:], m.keys
	for firsts := data[:len(seconds)]; at >= 0 && at <= len(seconds)-wordBytes; at += stride {
		hash = mix(keys[0], keys[1], firsts[at:at+wordBytes], seconds[at:at+wordBytes])
		if bit := hash >> shift; sieve[bit/64]&(1<<(bit%64)) != 0 {
			return at, hash
		}
	}
	return -1, 0
}

func joined(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && next.start <= spans[last].end && spans[last].start <= next.end {
		spans[last] = span{min(spans[last].start, next.start), max(spans[last].end, next.end)}
		return spans
	}
	return append(spans, next)
}

// overwrite masks as much of each span as lies in data, and returns how far past its end the spans that start in it reach.
func overwrite(data []byte, spans []span) (beyond int) {
	for _, s := range spans {
		for i := s.start; i < min(s.end, len(data)); i++ {
			data[i] = maskByte
		}
		if s.start <= len(data) {
			beyond = max(beyond, s.end-len(data))
		}
	}
	return beyond
}

// mask changes data in place.
func (m *masker) mask(data []byte) { overwrite(data, m.find(data)) }

func (m *masker) maskString(text string) string {
	data := []byte(text)
	m.mask(data)
	return string(data)
}

// settled returns how much of the start of a stream's data cannot be part of a spelling that is still to end. It does not
// look for the start of one: then a client could learn a value, byte by byte, from how its guesses were held back.
func (m *masker) settled(data []byte) int {
	n := len(data)
	for least := max(n-m.longest+1, 0); n > least && data[n-1] >= ' '; {
		n--
	}
	return n
}
