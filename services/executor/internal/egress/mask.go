package egress

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"html"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
)

const (
	maskByte = '*'
	// sieveBits is the logarithm of the sieve's size.
	sieveBits = 15
	// maxAnchorBytes is how much of a spelling's end the sieve knows.
	maxAnchorBytes = 128
	wordBytes      = 8
)

// A masker overwrites values wherever they stand in data, so lengths and offsets hold.
//
// It samples the data at a stride too short for any spelling to fit between, and searches only where a sample is in its
// sieve. Samples are long and hashed under a random key, so the time that it takes tells nothing of a guess that is nearly right.
type masker struct {
	// spellings are longest first. None is shorter than a word, or has a control character.
	spellings                    [][]byte
	longest, sampleBytes, stride int
	keys                         [2]uint64
	sieve                        [1 << sieveBits / 64]uint64
}

func newMasker(values ...string) *masker {
	var all []string
	for _, value := range values {
		if len(value) >= wordBytes {
			all = append(all, spellings(value)...)
		}
	}
	if len(all) == 0 {
		return &masker{}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	anchor := min(len(all[len(all)-1]), maxAnchorBytes)
	m := &masker{longest: len(all[0]), sampleBytes: min(max(anchor*2/3, wordBytes), 2*wordBytes), keys: [2]uint64{rand.Uint64() | 1, rand.Uint64() | 1}} //nolint:gosec // It is ChaCha8, seeded by the kernel.
	m.stride = anchor - m.sampleBytes + 1
	for _, spelling := range slices.Compact(all) {
		m.spellings = append(m.spellings, []byte(spelling))
		for i := range m.stride {
			word, bit := m.slot(m.spellings[len(m.spellings)-1][len(spelling)-anchor+i:])
			m.sieve[word] |= bit
		}
	}
	return m
}

// spellings returns the ways in which a server is likely to repeat a value.
func spellings(value string) []string {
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
	return all
}

func (m *masker) slot(sample []byte) (word, bit uint64) {
	hash := binary.LittleEndian.Uint64(sample)*m.keys[0] + binary.LittleEndian.Uint64(sample[m.sampleBytes-wordBytes:])*m.keys[1]
	hash >>= 64 - sieveBits
	return hash / 64, 1 << (hash % 64)
}

// A span is where a spelling starts and ends.
type span struct{ start, end int }

// find comes before any overwriting, which would hide a value that overlaps another.
func (m *masker) find(data []byte) (found []span) {
	for at := 0; m.stride > 0 && at+m.sampleBytes <= len(data); at += m.stride {
		if word, bit := m.slot(data[at:]); m.sieve[word]&bit == 0 {
			continue
		}
		for _, spelling := range m.spellings {
			end := at + m.sampleBytes // A spelling that has this sample ends less than a stride after it.
			from, to := max(end-len(spelling), 0), min(end+m.stride-1, len(data))
			for i := bytes.Index(data[from:to], spelling); i >= 0; i = bytes.Index(data[from:to], spelling) {
				found, from = joined(found, span{from + i, from + i + len(spelling)}), from+i+1
			}
		}
	}
	return found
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
