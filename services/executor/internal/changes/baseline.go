package changes

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A mode is git's mode for a file, or says why a path has none.
type mode uint32

const (
	// modeIgnored and modeUnreadable stand for a file, or for all that is in a folder.
	modeIgnored    mode = 1
	modeUnreadable mode = 2

	modeFile       mode = 0o100644
	modeExecutable mode = 0o100755
	modeLink       mode = 0o120000
)

// An entry is a file. A folder that was not entered is one too, and its path ends in a slash.
type entry struct {
	path string
	stamp
	// id is the raw name that git gives the content. It is empty if the content was not kept.
	id string
	// lender is the object folder of the repository that has the content. It is empty for a copy.
	lender string
	// inline is the copy itself, if that is kept in the baseline and not as a file.
	inline string
}

// A stamp is the metadata that changes whenever a file does.
type stamp struct {
	mode              mode
	size              int64
	inode             uint64
	modified, changed int64
}

// stampOf leaves the mode unset.
func stampOf(stat *unix.Stat_t) stamp {
	return stamp{size: stat.Size, inode: stat.Ino, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano()}
}

// statPath returns the zero stamp for what is not there.
func statPath(path string) stamp {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return stamp{}
	}
	return stampOf(&stat)
}

// settledBy reports whether any write after a moment would alter the stamp. File times move
// in ticks, so a file that was written just before could be written again and keep them.
func (s stamp) settledBy(moment int64) bool {
	tick := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 { // The file system keeps whole seconds, or pairs of them.
		tick += 2 * time.Second
	}
	return s.changed+int64(tick) < moment
}

func (s stamp) isFile() bool { return s.mode > modeUnreadable }

// A baseline is a workspace at one moment.
type baseline struct {
	taken int64
	// unswept is the room taken by the contents that were copied since the last sweep.
	unswept int64
	// entries are sorted by path.
	entries []entry
}

// vouchesFor reports whether a file is surely as it was.
func (b *baseline) vouchesFor(was *entry, now stamp) bool {
	return was.stamp == now && now.settledBy(b.taken)
}

func comparePath(e entry, path string) int { return strings.Compare(e.path, path) }

// hasFile reports whether there is a file at path, or below it if it ends in a slash.
func (b *baseline) hasFile(path string) bool {
	at, _ := slices.BinarySearchFunc(b.entries, path, comparePath)
	for ; at < len(b.entries) && covers(path, b.entries[at].path); at++ {
		if b.entries[at].isFile() {
			return true
		}
	}
	return false
}

// covers reports whether outer is path, or a folder above it.
func covers(outer, path string) bool {
	return outer == path || strings.HasSuffix(outer, "/") && strings.HasPrefix(path, outer)
}

// baselineMagic starts a baseline's file, and changes with its format.
const baselineMagic = "spindle baseline 2\n"

var errDamaged = errors.New("its baseline is damaged")

func (b *baseline) encode() []byte {
	out := append(make([]byte, 0, 64+len(b.entries)*112), baselineMagic...)
	numbers := func(values ...int64) {
		for _, v := range values {
			out = binary.LittleEndian.AppendUint64(out, uint64(v))
		}
	}
	text := func(s string) { out = append(binary.LittleEndian.AppendUint16(out, uint16(len(s))), s...) }
	numbers(b.taken, b.unswept, int64(len(b.entries)))
	lender := ""
	for i := range b.entries {
		e := &b.entries[i]
		numbers(int64(e.mode), e.size, int64(e.inode), e.modified, e.changed)
		text(e.path)
		text(e.id)
		text(e.inline)
		if e.lender == lender {
			text(sameLender)
		} else {
			lender = e.lender
			text(lender)
		}
	}
	return out
}

// sameLender stands for the lender of the entry before.
const sameLender = "="

func decodeBaseline(data string) (*baseline, error) {
	data, ok := strings.CutPrefix(data, baselineMagic)
	d := decoder{rest: data, failed: !ok}
	b := &baseline{taken: d.number(), unswept: d.number()}
	count := d.number()
	if count < 0 || count > int64(len(data)/40) {
		return nil, errDamaged
	}
	b.entries = make([]entry, count)
	lender := ""
	for i := range b.entries {
		e := &b.entries[i]
		e.stamp = stamp{mode(d.number()), d.number(), uint64(d.number()), d.number(), d.number()}
		e.path, e.id, e.inline = d.text(), d.text(), d.text()
		if text := d.text(); text != sameLender {
			lender = text
		}
		e.lender = lender
	}
	if d.failed || d.rest != "" {
		return nil, errDamaged
	}
	return b, nil
}

type decoder struct {
	rest   string
	failed bool
}

func (d *decoder) take(n int) string {
	if n > len(d.rest) {
		d.failed = true
		return strings.Repeat("\x00", n)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) number() int64 { return int64(binary.LittleEndian.Uint64([]byte(d.take(8)))) }
func (d *decoder) text() string  { return d.take(int(binary.LittleEndian.Uint16([]byte(d.take(2))))) }
