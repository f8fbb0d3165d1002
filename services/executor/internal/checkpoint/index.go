package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/durable"
)

// An index file is a header and then IndexRecords, each after its length and checksum. A capture appends
// the folders that it changed, innermost first, and then its manifest, so its cost is that of the change.
const (
	indexHeader = "spindle index 1\n"
	frameBytes  = 8
	// An index is written anew when it is twice as large as it need be, and this much more.
	indexSlackBytes = 256 << 10
)

// A head is a tree's last checkpoint. With none, it has no manifest and no root.
type head struct {
	manifest *checkpointv1.Manifest
	root     *node
	// size is the length of the index up to this head, and baseSize that up to its first.
	size, baseSize int64
}

type indexWriter struct {
	start int64
	data  []byte
	// all writes also the folders that have records.
	all bool
}

// writeIndex replaces the index with one that has only this checkpoint.
func writeIndex(dir string, manifest *checkpointv1.Manifest, root *node) (head, error) {
	w := indexWriter{data: []byte(indexHeader), all: true}
	if root != nil {
		if _, err := w.add([]*node{root}, manifest); err != nil {
			return head{}, err
		}
	}
	size := int64(len(w.data))
	return head{manifest, root, size, size}, durable.Replace(filepath.Join(dir, indexFile), bytes.NewReader(w.data))
}

// extend adds a checkpoint to the index. Until that is committed, readIndex passes over it.
func (h head) extend(dir string, manifest *checkpointv1.Manifest, root *node) (_ head, err error) {
	if h.size == 0 || h.size > 2*h.baseSize+indexSlackBytes {
		if h, err = writeIndex(dir, h.manifest, h.root); err != nil {
			return head{}, err
		}
	}
	w := indexWriter{start: h.size}
	if _, err := w.add([]*node{root}, manifest); err != nil {
		return head{}, err
	}
	file, err := os.OpenFile(filepath.Join(dir, indexFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return head{}, err
	}
	if err = file.Truncate(h.size); err == nil {
		_, err = file.Write(w.data)
	}
	next := head{manifest, root, h.size + int64(len(w.data)), h.baseSize}
	if h.root == nil {
		next.baseSize = next.size
	}
	return next, errors.Join(err, file.Sync(), file.Close())
}

// add returns where the record of these nodes starts.
func (w *indexWriter) add(nodes []*node, manifest *checkpointv1.Manifest) (at int64, err error) {
	record := &checkpointv1.IndexRecord{Page: encodePage(nodes), Manifest: manifest, Appended: manifest != nil && !w.all}
	for _, n := range nodes {
		if n.isFolder() && (w.all || n.record == 0) {
			if n.record, err = w.add(n.children, nil); err != nil {
				return 0, err
			}
		}
		record.Inodes, record.Changed = append(record.Inodes, n.stamp.inode), append(record.Changed, n.stamp.changed)
		record.Records = append(record.Records, n.record)
	}
	frame := len(w.data)
	if w.data, err = (proto.MarshalOptions{}).MarshalAppend(append(w.data, make([]byte, frameBytes)...), record); err != nil {
		return 0, err
	}
	body := w.data[frame+frameBytes:]
	binary.LittleEndian.PutUint32(w.data[frame:], uint32(len(body)))
	binary.LittleEndian.PutUint32(w.data[frame+4:], ^crc32.ChecksumIEEE(body)) // Inverted, so that zeros are no record.
	return w.start + int64(frame), nil
}

// readIndex returns the newest head that is committed.
// A damaged index costs only time: the next capture stores what has changed since an earlier head, or everything.
func readIndex(dir string, committed func(Ref) bool) (head, error) {
	data, err := os.ReadFile(filepath.Join(dir, indexFile))
	if err != nil || !bytes.HasPrefix(data, []byte(indexHeader)) {
		return head{}, ignore(err, fs.ErrNotExist)
	}
	var newest head
	folders := map[int64][]*node{}
	for at := int64(len(indexHeader)); ; {
		record, size := readRecord(data[at:])
		nodes, ok := decodeRecord(record, folders)
		if size == 0 || !ok {
			return newest, nil
		}
		folders[at] = nodes
		at += size
		if m := record.GetManifest(); m != nil && len(nodes) == 1 && (!record.GetAppended() || committed(refOf(m))) {
			newest = head{m, nodes[0], at, cmp.Or(newest.baseSize, at)}
		}
	}
}

// readRecord returns a size of zero unless data starts with a whole record.
func readRecord(data []byte) (*checkpointv1.IndexRecord, int64) {
	if len(data) < frameBytes {
		return nil, 0
	}
	size := frameBytes + int64(binary.LittleEndian.Uint32(data))
	record := &checkpointv1.IndexRecord{}
	if size > int64(len(data)) || ^crc32.ChecksumIEEE(data[frameBytes:size]) != binary.LittleEndian.Uint32(data[4:]) ||
		proto.Unmarshal(data[frameBytes:size], record) != nil {
		return nil, 0
	}
	return record, size
}

func decodeRecord(record *checkpointv1.IndexRecord, folders map[int64][]*node) ([]*node, bool) {
	nodes, err := decodePage(record.GetPage())
	inodes, changed, records := record.GetInodes(), record.GetChanged(), record.GetRecords()
	if err != nil || len(inodes) != len(nodes) || len(changed) != len(nodes) || len(records) != len(nodes) {
		return nil, false
	}
	for i, n := range nodes {
		children, found := folders[records[i]]
		if found != n.isFolder() {
			return nil, false
		}
		n.stamp, n.record, n.children = stamp{inodes[i], changed[i]}, records[i], children
	}
	return nodes, true
}
