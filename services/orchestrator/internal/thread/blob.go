package thread

import (
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/protobuf/proto"
)

// A Blob is a payload that is stored once, and that events name by its hash.
type Blob struct {
	// SHA256 is in hexadecimal.
	SHA256 string
	Data   []byte
}

// NewBlob keeps data, which must not change.
func NewBlob(data []byte) Blob {
	sum := sha256.Sum256(data)
	return Blob{SHA256: hex.EncodeToString(sum[:]), Data: data}
}

// BlobOf encodes a message so that equal ones have the same hash.
func BlobOf(message proto.Message) (Blob, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	return NewBlob(encoded), err
}

// Keep makes a blob part of the next commit. Until then it cannot be read.
func (l *Log) Keep(blob Blob) { l.batch.Blobs = append(l.batch.Blobs, blob) }
