package mcpclient

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/tidwall/gjson"
)

var errLongLine = fmt.Errorf("it sent more than the maximum line length of %d MiB", maxMessageBytes>>20)

// A chatterFilter turns each line that is no message into blanks. Servers and their launchers print banners
// and logs there, at which the SDK would hang up. As blanks they still count towards a flood.
type chatterFilter struct {
	io.Closer
	lines *bufio.Scanner
	// rest is what has yet to be read of the current line.
	rest    []byte
	tooLong func(error)
}

func withoutChatter(output io.ReadCloser, tooLong func(error)) *chatterFilter {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxMessageBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, _, err := bufio.ScanLines(data, atEOF)
		if n == 0 {
			return 0, nil, err
		}
		return n, data[:n], err // With its line break.
	})
	return &chatterFilter{Closer: output, lines: lines, tooLong: tooLong}
}

func (f *chatterFilter) Read(data []byte) (int, error) {
	if len(f.rest) == 0 {
		if !f.lines.Scan() {
			if errors.Is(f.lines.Err(), bufio.ErrTooLong) {
				f.tooLong(errLongLine)
			}
			return 0, cmp.Or(f.lines.Err(), io.EOF)
		}
		if f.rest = f.lines.Bytes(); !isMessage(f.rest) {
			f.rest = append(bytes.Repeat([]byte(" "), len(f.rest)-1), '\n')
		}
	}
	n := copy(data, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}

func isMessage(line []byte) bool {
	line = bytes.TrimSpace(line)
	return bytes.HasPrefix(line, []byte("{")) && gjson.GetBytes(line, "jsonrpc").Exists() ||
		bytes.HasPrefix(line, []byte("[{")) && gjson.GetBytes(line, "0.jsonrpc").Exists()
}
