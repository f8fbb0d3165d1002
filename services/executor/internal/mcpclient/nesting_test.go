package mcpclient

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spindle/spindle/internal/captest"
)

func TestAMessagesNestingIsBounded(t *testing.T) {
	captest.Cap(t)
	nested := func(key string, depth int) string {
		return strings.Repeat(`{"`+key+`":`, depth) + "1" + strings.Repeat("}", depth)
	}
	deepest, tooDeep, long := nested("a", maxDepth), nested(`\"}\\`, maxDepth+1), strings.Repeat("[", maxPathBytes)
	for sent, want := range map[string]error{
		deepest + "\n" + deepest:                                   nil,
		`{"` + long + `":1,"a":["` + long + `",{}]}`:               nil,
		": " + long + "\ndata: [\r\n\r\ndata: " + deepest + "\n\n": nil,
		tooDeep:                                               errNesting,
		nested(long[:maxPathBytes/2], 3):                      errNesting,
		strings.Repeat("[\n\n", maxDepth+1):                   errNesting,
		": \"\ndata: \"\n\ndata:" + tooDeep + "\n\n":          errNesting,
		strings.Repeat("data: [\nid: ]\n", maxDepth+1) + "\n": errNesting,
	} {
		for _, from := range []io.Reader{strings.NewReader(sent), iotest.OneByteReader(strings.NewReader(sent))} {
			var ended error
			m := &meter{exceeded: func(why error) { ended = why }}
			m.renew()
			if _, err := io.ReadAll(m.reader(io.NopCloser(from), true)); !errors.Is(err, want) || !errors.Is(ended, want) {
				t.Errorf("%.60q: the read gave %v and the server ended with %v, want %v", sent, err, ended, want)
			}
		}
	}
}
