package checkpoint

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// packBytes is the size at which a pack takes no more blobs.
	packBytes = 16 << 20
	// maxPieceBytes bounds a piece of a file.
	maxPieceBytes = 2 << 20
	// maxPageBytes bounds a page. That is room for the pieces of more than 500 GB.
	maxPageBytes = 64 << 20
	// flushBytes is how much of a pack is gathered for one write.
	flushBytes = 256 << 10
)

// These fail only for bad options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(maxPieceBytes))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
		return decoder
	})
)

// A packer stores in a draft the blobs that its checkpoint's parent lacks. It may be used from many goroutines.
type packer struct {
	dir, workspace string
	parent         *node

	mu sync.Mutex
	// known has the parent's blobs and the new ones. It is made when first needed.
	known map[digest]*blob
	// Pages have packs of their own, so that a listing is read without the files' contents.
	pieces, pages packFile
	packedBytes   int64
}

// A packFile is the pack that is being filled, if it has a name.
type packFile struct {
	name    string
	file    *os.File
	size    int
	pending []byte
}

// put returns where content is stored, which is in the given pack if it is new.
func (p *packer) put(into *packFile, content []byte) (blob, error) {
	b := blob{hash: sha256.Sum256(content), size: int64(len(content))}
	p.mu.Lock()
	found := p.find(b.hash)
	p.mu.Unlock()
	if found != nil {
		return *found, nil
	}
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	if compressed := compressor().EncodeAll(content, scratch[:0]); len(compressed) < len(content) {
		content = compressed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if found := p.find(b.hash); found != nil {
		return *found, nil
	}
	if into.file == nil || into.size >= packBytes {
		if err := p.begin(into); err != nil {
			return blob{}, err
		}
	}
	b.pack, b.offset, b.length = into.name, uint32(into.size), uint32(len(content))
	p.known[b.hash] = &b
	p.packedBytes += int64(len(content))
	return b, into.write(content)
}

// find needs mu.
func (p *packer) find(hash digest) *blob {
	if p.known == nil {
		count := 0
		p.parent.visit(func(n *node) { count += len(n.blobs) })
		p.known = make(map[digest]*blob, count)
		p.parent.visit(func(n *node) {
			for i := range n.blobs {
				p.known[n.blobs[i].hash] = &n.blobs[i]
			}
		})
	}
	return p.known[hash]
}

func (p *packer) begin(f *packFile) (err error) {
	if err := f.close(); err != nil {
		return err
	}
	name := rand.Text()
	f.name, f.size = p.workspace+packsFolder+name, 0
	f.file, err = os.OpenFile(filepath.Join(p.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

func (p *packer) close() error { return errors.Join(p.pieces.close(), p.pages.close()) }

func (f *packFile) write(content []byte) error {
	f.size += len(content)
	if f.pending = append(f.pending, content...); len(f.pending) < flushBytes {
		return nil
	}
	return f.flush()
}

func (f *packFile) flush() error {
	_, err := f.file.Write(f.pending)
	f.pending = f.pending[:0]
	return err
}

func (f *packFile) close() error {
	if f.file == nil {
		return nil
	}
	err := errors.Join(f.flush(), f.file.Close())
	f.file = nil
	return err
}

// unpack checks and returns a blob's content, given its pack from the offset start on. It may use scratch.
func unpack(b blob, pack []byte, start int64, scratch []byte) ([]byte, error) {
	from := int64(b.offset) - start
	if from+int64(b.length) > int64(len(pack)) {
		return nil, damaged("%s is cut short", b.pack)
	}
	content, err := pack[from:from+int64(b.length)], error(nil)
	if int64(b.length) < b.size {
		if int64(cap(scratch)) < b.size {
			scratch = make([]byte, b.size)
		}
		content, err = decompressor().DecodeAll(content, scratch[:0])
	}
	if err != nil || int64(len(content)) != b.size || sha256.Sum256(content) != b.hash {
		return nil, damaged("%s has changed at byte %d", b.pack, b.offset)
	}
	return content, nil
}
