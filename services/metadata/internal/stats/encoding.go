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

// pair reads two numbers. Most of a cell is pairs of one byte each, and most of a query's time goes to reading those.
func (r *reader) pair() (first, second int64) {
	if data := r.data; len(data) >= 2 && data[0]|data[1] < 0x80 {
		r.data = data[2:]
		return int64(data[0]), int64(data[1])
	}
	return r.number(), r.number()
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
