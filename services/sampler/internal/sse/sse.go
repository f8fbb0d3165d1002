// Package sse reads server-sent events, for every provider.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

const (
	// MaxEventBytes bounds one event. A response's last event repeats all its output.
	MaxEventBytes = 32 << 20

	bufferBytes   = 64 << 10
	maxStrayBytes = 64 << 10
	// searchBytes keeps the search for one kind of line end from running far past the other.
	searchBytes = 512
)

// ErrTooLarge reports an event of over MaxEventBytes.
var ErrTooLarge = errors.New("an event is too large")

var (
	buffers       = sync.Pool{New: func() any { return new([bufferBytes]byte) }}
	byteOrderMark = []byte("\uFEFF")
)

// An Event is valid until the next call of its Reader.
type Event struct {
	Name, Data []byte
}

// A Reader asks its source for more only when it holds no whole event.
type Reader struct {
	buffer *[bufferBytes]byte
	lines  *bufio.Scanner
	// searched is how much of the unfinished line is known to have no end in it.
	searched int
	// afterCR is set if the last line ended in CR, so that an LF may still belong to it.
	afterCR bool
	event   Event
	stray   []byte
}

// NewReader returns a Reader, which must be released.
func NewReader(source io.Reader) *Reader {
	r := &Reader{buffer: buffers.Get().(*[bufferBytes]byte), lines: bufio.NewScanner(source)}
	r.lines.Buffer(r.buffer[:], MaxEventBytes)
	r.lines.Split(r.splitLine)
	return r
}

// Release gives the Reader's buffer up for reuse.
func (r *Reader) Release() { buffers.Put(r.buffer) }

// Next returns the next event that has data, or io.EOF. The last event counts
// even without the blank line that should end it, so its data may be cut short.
func (r *Reader) Next() (Event, error) {
	r.event = Event{Name: r.event.Name[:0], Data: r.event.Data[:0]}
	for r.lines.Scan() {
		switch line := r.lines.Bytes(); {
		case len(line) > 0:
			r.readField(line)
		case len(r.event.Data) > 0:
			return r.event, nil
		default:
			r.event.Name = r.event.Name[:0]
		}
		if len(r.event.Data) > MaxEventBytes {
			return Event{}, ErrTooLarge
		}
	}
	switch err := r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return Event{}, ErrTooLarge
	case err != nil:
		return Event{}, err
	case len(r.event.Data) > 0:
		return r.event, nil
	}
	return Event{}, io.EOF
}

// Stray returns the start of whatever was no part of an event stream, such as a web page.
func (r *Reader) Stray() []byte { return r.stray }

func (r *Reader) readField(line []byte) {
	line = bytes.TrimPrefix(line, byteOrderMark)
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "data":
		if len(r.event.Data) > 0 {
			r.event.Data = append(r.event.Data, '\n')
		}
		r.event.Data = append(r.event.Data, value...)
	case "event":
		r.event.Name = append(r.event.Name[:0], value...)
	case "", "id", "retry":
	default:
		if room := maxStrayBytes - len(r.stray); room > 0 {
			r.stray = append(append(r.stray, line[:min(len(line), room)]...), '\n')
		}
	}
}

// splitLine ends lines at LF, CRLF or CR, without waiting to see what follows a CR.
func (r *Reader) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	for r.searched = max(r.searched, start); r.searched < len(data); {
		window := data[r.searched:min(len(data), r.searched+searchBytes)]
		if i := lineEnd(window); i >= 0 {
			end := r.searched + i
			r.searched, r.afterCR = 0, data[end] == '\r'
			return end + 1, data[start:end], nil
		}
		r.searched += len(window)
	}
	if atEOF && len(data) > start {
		return len(data), data[start:], bufio.ErrFinalToken
	}
	return 0, nil, nil
}

// lineEnd is bytes.IndexAny(data, "\r\n"), at the speed of bytes.IndexByte.
func lineEnd(data []byte) int {
	lf := bytes.IndexByte(data, '\n')
	if lf >= 0 {
		data = data[:lf]
	}
	if cr := bytes.IndexByte(data, '\r'); cr >= 0 {
		return cr
	}
	return lf
}
