// Package gitindex reads git's index file, versions 2 to 4, as gitformat-index(5) describes it.
package gitindex

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"
)

const (
	headerBytes = 12
	statBytes   = 40
	extendedBit = 0x4000
	// flagBits are assume-unchanged, extended (skip-worktree or intent-to-add) and the merge stage.
	flagBits = 0xf000
	// Of a mode's type bits, submodules and sparse folders have this one, and files and links do not.
	folderBit = 0o40000
)

var errMalformed = errors.New("not a git index of version 2, 3 or 4")

// An Index lists a repository's tracked files.
type Index struct {
	// Entries are sorted by path, unless the index is split.
	Entries []Entry
	// Shared names the file, beside this one, that has the rest of a split index.
	Shared string
}

// An Entry is a file as git last saw it.
type Entry struct {
	Path string
	// ID is the raw name of the blob.
	ID string
	// The times are in nanoseconds. Git keeps only the low bits of Inode and Size.
	Changed, Modified int64
	Inode, Size       uint32
	// Special means that git does not simply compare the entry with a file or link.
	Special bool
}

// Parse reads an index whose object names have idBytes bytes. The entries point into data.
func Parse(data string, idBytes int) (Index, error) {
	if len(data) < headerBytes+idBytes || !strings.HasPrefix(data, "DIRC") {
		return Index{}, errMalformed
	}
	version, count := number(data, 4), int(number(data, 8))
	if version < 2 || version > 4 || count > len(data)/statBytes {
		return Index{}, errMalformed
	}
	r := reader{rest: data[headerBytes : len(data)-idBytes], idBytes: idBytes, compressed: version == 4}
	index := Index{Entries: make([]Entry, count)}
	for i := range index.Entries {
		if !r.entry(&index.Entries[i]) {
			return Index{}, errMalformed
		}
	}
	for len(r.rest) >= 8 && int(number(r.rest, 4)) <= len(r.rest)-8 {
		name, body := r.rest[:4], r.rest[8:8+int(number(r.rest, 4))]
		if name == "link" && len(body) >= idBytes && strings.Trim(body[:idBytes], "\x00") != "" {
			index.Shared = "sharedindex." + hex.EncodeToString([]byte(body[:idBytes]))
		}
		r.rest = r.rest[8+len(body):]
	}
	if r.rest != "" {
		return Index{}, errMalformed
	}
	return index, nil
}

type reader struct {
	rest       string
	idBytes    int
	compressed bool
	previous   string
}

func (r *reader) entry(e *Entry) bool {
	data, fixed := r.rest, statBytes+r.idBytes+2
	if len(data) < fixed+2 {
		return false
	}
	e.Changed, e.Modified = instant(data, 0), instant(data, 8)
	e.Inode, e.Size = number(data, 20), number(data, 36)
	e.ID = data[statBytes : statBytes+r.idBytes]
	e.Special = number(data, fixed-4)&flagBits != 0 || number(data, 24)&folderBit != 0
	if number(data, fixed-4)&extendedBit != 0 {
		fixed += 2
	}
	var ok bool
	if r.compressed {
		e.Path, ok = r.compressedPath(data[fixed:])
		return ok
	}
	e.Path, _, ok = strings.Cut(data[fixed:], "\x00")
	padded := (fixed + len(e.Path) + 8) &^ 7
	if !ok || padded > len(data) {
		return false
	}
	r.rest = data[padded:]
	return true
}

// compressedPath reads how many bytes to drop from the previous path, and what to put there.
func (r *reader) compressedPath(data string) (string, bool) {
	drop := -1
	for more := true; more; data = data[1:] {
		if data == "" || drop > len(r.previous) {
			return "", false
		}
		drop, more = (drop+1)<<7|int(data[0]&0x7f), data[0]&0x80 != 0
	}
	tail, rest, ok := strings.Cut(data, "\x00")
	if !ok || drop > len(r.previous) {
		return "", false
	}
	r.previous, r.rest = r.previous[:len(r.previous)-drop]+tail, rest
	return r.previous, true
}

func number(data string, at int) uint32 { return binary.BigEndian.Uint32([]byte(data[at : at+4])) }

func instant(data string, at int) int64 {
	return int64(number(data, at))*1e9 + int64(number(data, at+4))
}
