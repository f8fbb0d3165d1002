package picture

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

const pngSignature = "\x89PNG\r\n\x1a\n"

// withoutDamagedExtras drops a PNG's optional chunks whose checksums are wrong, as most readers do. Go's refuses the whole image.
func withoutDamagedExtras(data []byte) []byte {
	const frameBytes, optionalBit = 12, 0x20 // A chunk has its length, type, data and checksum.
	rest, isPNG := bytes.CutPrefix(data, []byte(pngSignature))
	var kept []byte
	from := 0
	for isPNG && len(rest) >= frameBytes {
		size := int(binary.BigEndian.Uint32(rest)) + frameBytes
		if size > len(rest) {
			break
		}
		if rest[4]&optionalBit != 0 && crc32.ChecksumIEEE(rest[4:size-4]) != binary.BigEndian.Uint32(rest[size-4:]) {
			at := len(data) - len(rest)
			kept, from = append(kept, data[from:at]...), at+size
		}
		rest = rest[size:]
	}
	if from == 0 {
		return data
	}
	return slices.Concat(kept, data[from:])
}
