package store

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var (
	// endOfTime is later than any time that protobuf allows.
	endOfTime = time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC)

	// ErrPageToken is for the caller.
	ErrPageToken = errors.New("page_token is not valid: pass on next_page_token unchanged, or leave it empty")
)

// A Cursor is a place in the order of facts. Facts that arrive later do not move it.
type Cursor struct {
	start time.Time
	turn  uuid.UUID
}

// ParseCursor reads a page token. An empty one means the first page.
func ParseCursor(token string) (Cursor, error) {
	if token == "" {
		return Cursor{start: endOfTime}, nil
	}
	const idBytes, timeBytes = len(uuid.UUID{}), 8
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(data) != idBytes+timeBytes {
		return Cursor{}, ErrPageToken
	}
	start := time.UnixMicro(int64(binary.BigEndian.Uint64(data[idBytes:])))
	if checkTime("page_token", start) != nil {
		return Cursor{}, ErrPageToken
	}
	return Cursor{start: start, turn: uuid.UUID(data[:idBytes])}, nil
}

// tokenAfter takes a fact that has been stored, and so has a good id.
func tokenAfter(fact *spindlev1.TurnFact) string {
	turn := uuid.MustParse(fact.GetTurnId())
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(turn[:], uint64(startTime(fact).UnixMicro())))
}
