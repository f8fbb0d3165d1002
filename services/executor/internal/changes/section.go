package changes

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spindle/spindle/services/executor/internal/changes/hunks"
)

// A version is one side of a file's change. With no mode, the file is not there.
type version struct {
	mode    mode
	content []byte
}

func (v version) exists() bool   { return v.mode != 0 }
func (v version) isBinary() bool { return bytes.IndexByte(v.content, 0) >= 0 }

// A section is the part of a git patch that concerns one path.
type section struct {
	bytes.Buffer
	path           string
	idBytes        int
	added, removed int
}

func (s *section) write(was, now version) {
	same := bytes.Equal(was.content, now.content)
	if same && was.mode == now.mode {
		return
	}
	if was.exists() && now.exists() && (was.mode == modeLink) != (now.mode == modeLink) {
		s.write(was, version{})
		s.write(version{}, now)
		return
	}
	fmt.Fprintf(s, "diff --git %s %s\n", quotePath("a/"+s.path), quotePath("b/"+s.path))
	s.writeModes(was, now)
	switch {
	case same:
	case was.isBinary() || now.isBinary():
		s.WriteString("GIT binary patch\n")
		s.writeLiteral(now.content)
		s.writeLiteral(was.content)
	default:
		fmt.Fprintf(s, "--- %s\n+++ %s\n", s.label("a/", was), s.label("b/", now))
		text := hunks.Between(was.content, now.content)
		added, removed := hunks.Count(text)
		s.added, s.removed = s.added+added, s.removed+removed
		s.Write(text)
	}
}

func (s *section) writeModes(was, now version) {
	var kept string
	switch {
	case !was.exists():
		fmt.Fprintf(s, "new file mode %o\n", now.mode)
	case !now.exists():
		fmt.Fprintf(s, "deleted file mode %o\n", was.mode)
	case was.mode != now.mode:
		fmt.Fprintf(s, "old mode %o\nnew mode %o\n", was.mode, now.mode)
	default:
		kept = fmt.Sprintf(" %o", now.mode)
	}
	if from, to := s.id(was), s.id(now); from != to {
		fmt.Fprintf(s, "index %x..%x%s\n", from, to, kept)
	}
}

func (s *section) id(v version) string {
	if !v.exists() {
		return strings.Repeat("\x00", s.idBytes)
	}
	return blobID(v.content, s.idBytes)
}

func (s *section) label(side string, v version) string {
	switch {
	case !v.exists():
		return "/dev/null"
	case strings.Contains(s.path, " "): // The tab shows where the name ends.
		return quotePath(side+s.path) + "\t"
	}
	return quotePath(side + s.path)
}

// writeLiteral writes content deflated, in lines of git's base 85 that start with their length.
func (s *section) writeLiteral(content []byte) {
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	fmt.Fprintf(s, "literal %d\n", len(content))
	for line := range slices.Chunk(deflate(content), len(lengths)) {
		s.WriteByte(lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			var word [4]byte
			copy(word[:], group)
			n := binary.BigEndian.Uint32(word[:])
			s.Write([]byte{digits[n/(85*85*85*85)], digits[n/(85*85*85)%85], digits[n/(85*85)%85], digits[n/85%85], digits[n%85]})
		}
		s.WriteByte('\n')
	}
	s.WriteByte('\n')
}

// compressors are reused, since making one costs far more than a small file does.
var compressors sync.Pool

func deflate(content []byte) []byte {
	var out bytes.Buffer
	w, ok := compressors.Get().(*zlib.Writer)
	if !ok {
		w, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed) // The level is valid.
	}
	defer compressors.Put(w)
	w.Reset(&out)
	_, _ = w.Write(content) // A buffer takes everything.
	w.Close()
	return out.Bytes()
}

// quotePath quotes as git does, so that a name is always printable ASCII. It also quotes
// a folder that ends in a space, without which git cannot read its own header.
func quotePath(path string) string {
	const plain, escapes = "\a\b\t\n\v\f\r\"\\", `abtnvfr"\`
	var out strings.Builder
	for _, c := range []byte(path) {
		if at := strings.IndexByte(plain, c); at >= 0 {
			out.WriteString(`\` + escapes[at:at+1])
		} else if c < ' ' || c > '~' {
			fmt.Fprintf(&out, `\%03o`, c)
		} else {
			out.WriteByte(c)
		}
	}
	if out.Len() == len(path) && !strings.Contains(path, " /") {
		return path
	}
	return `"` + out.String() + `"`
}
