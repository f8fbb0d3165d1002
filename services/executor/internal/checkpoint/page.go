package checkpoint

import (
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
)

const (
	usualPageEntries = 128
	maxPageEntries   = 1024
)

// paginate cuts a folder's children at places that depend on their names, so that a change touches one page.
func paginate(children []*node) (pages [][]*node) {
	start := 0
	for i, c := range children {
		if i == len(children)-1 || i+1-start == maxPageEntries || crc32.ChecksumIEEE([]byte(c.name))%usualPageEntries == 0 {
			pages, start = append(pages, children[start:i+1]), i+1
		}
	}
	return pages
}

func encodePage(nodes []*node) *checkpointv1.Page {
	page := &checkpointv1.Page{Entries: make([]*checkpointv1.Entry, len(nodes))}
	numbers := map[string]uint32{}
	for i, n := range nodes {
		seconds, nanos := n.modified.Unix()
		entry := &checkpointv1.Entry{Name: []byte(n.name), Mode: n.mode, ModifiedSeconds: seconds, ModifiedNanos: uint32(nanos), Target: []byte(n.target)}
		for j := range n.blobs {
			b := &n.blobs[j]
			encoded := &checkpointv1.Blob{Size: b.size}
			if !b.isHole() {
				if _, known := numbers[b.pack]; !known {
					numbers[b.pack], page.Packs = uint32(len(numbers)), append(page.Packs, b.pack)
				}
				encoded.Sha256, encoded.Pack, encoded.Offset, encoded.Length = b.hash[:], numbers[b.pack], b.offset, b.length
			}
			entry.Blobs = append(entry.Blobs, encoded)
		}
		page.Entries[i] = entry
	}
	return page
}

// decodePage checks all but the entries' names.
func decodePage(page *checkpointv1.Page) ([]*node, error) {
	for _, pack := range page.GetPacks() {
		workspace, name, _ := strings.Cut(pack, packsFolder)
		if datadir.CheckID("", workspace) != nil || datadir.CheckID("", name) != nil {
			return nil, damaged("it names the pack %.200q", pack)
		}
	}
	nodes := make([]*node, len(page.GetEntries()))
	for i, entry := range page.GetEntries() {
		var ok bool
		if nodes[i], ok = decodeEntry(entry, page.GetPacks()); !ok {
			return nil, damaged("the entry of %.200q is malformed", entry.GetName())
		}
	}
	return nodes, nil
}

func decodeEntry(entry *checkpointv1.Entry, packs []string) (*node, bool) {
	n := &node{
		name: string(entry.GetName()), mode: entry.GetMode() & keptMode, target: string(entry.GetTarget()),
		modified: unix.Timespec{Sec: entry.GetModifiedSeconds(), Nsec: int64(entry.GetModifiedNanos())},
		blobs:    make([]blob, len(entry.GetBlobs())),
	}
	limit, room := int64(maxPieceBytes), int64(math.MaxInt64)
	if n.isFolder() {
		limit = maxPageBytes
	}
	for i, encoded := range entry.GetBlobs() {
		b, ok := decodeBlob(encoded, packs, limit)
		if room -= b.size; !ok || room < 0 || b.isHole() && !n.isFile() {
			return nil, false
		}
		n.blobs[i] = b
	}
	isLink := n.kind() == unix.S_IFLNK && len(n.blobs) == 0 && n.target != "" && len(n.target) < unix.PathMax && !strings.Contains(n.target, "\x00")
	return n, n.modified.Nsec < 1e9 && (isLink || n.target == "" && (n.isFile() || n.isFolder()))
}

func decodeBlob(encoded *checkpointv1.Blob, packs []string, limit int64) (blob, bool) {
	b := blob{size: encoded.GetSize()}
	if len(encoded.GetSha256()) == 0 {
		return b, b.size > 0
	}
	if len(encoded.GetSha256()) != len(b.hash) || int(encoded.GetPack()) >= len(packs) {
		return b, false
	}
	b.hash, b.pack, b.offset, b.length = digest(encoded.GetSha256()), packs[encoded.GetPack()], encoded.GetOffset(), encoded.GetLength()
	return b, b.length > 0 && int64(b.length) <= b.size && b.size <= limit && b.offset < packBytes
}

// checkNames makes sure that each child is one new name in its folder.
func checkNames(children []*node) error {
	previous := ""
	for _, c := range children {
		if c.name <= previous || slices.Contains([]string{".", ".."}, c.name) || len(c.name) > unix.NAME_MAX || strings.ContainsAny(c.name, "/\x00") {
			return damaged("it lists the name %.200q", c.name)
		}
		previous = c.name
	}
	return nil
}
