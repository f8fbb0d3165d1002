package stats

import (
	"encoding/binary"
	"errors"
)

var errDamaged = errors.New("a stored cell is damaged")

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// A reader takes varints and texts off its data. After a fault it returns zeros.
type reader struct {
	data   []byte
	broken bool
}

func (r *reader) number() int64 {
	number, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.broken = true
		return 0
	}
	r.data = r.data[size:]
	return int64(number)
}

func (r *reader) text() string {
	size := uint64(r.number())
	if size > uint64(len(r.data)) {
		r.broken = true
		return ""
	}
	text := string(r.data[:size])
	r.data = r.data[size:]
	return text
}

func (r *reader) err() error {
	if r.broken {
		return errDamaged
	}
	return nil
}
