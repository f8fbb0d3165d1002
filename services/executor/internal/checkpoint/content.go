package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"sync"

	"github.com/restic/chunker"
	"golang.org/x/sys/unix"
)

// Files are cut where their content says, so that an insertion changes one piece. These decide only what is shared.
const (
	minPieceBytes = 256 << 10
	// cutBits makes a piece about 256 KiB longer than the least.
	cutBits = 18
	// cutPolynomial is irreducible, as Rabin's fingerprint needs.
	cutPolynomial = 0x3DA3358B4DC173
)

type buffer [maxPieceBytes]byte

var (
	buffers = sync.Pool{New: func() any { return new(buffer) }}
	cutters = sync.Pool{New: func() any { return chunker.New(nil, cutPolynomial) }}
)

// storeFile puts the first size bytes of a file in packs, and returns its pieces. It does not read holes.
func (p *packer) storeFile(ctx context.Context, file descriptor, size int64) ([]blob, error) {
	var pieces []blob
	store := func(content []byte) error {
		piece, err := p.put(&p.pieces, content)
		if pieces = append(pieces, piece); err != nil {
			return err
		}
		return ctx.Err()
	}
	for at := int64(0); at < size; {
		start, end := int64(0), size
		if size > minPieceBytes {
			start, end = file.nextData(at, size)
		}
		if start > at {
			pieces = append(pieces, blob{size: start - at})
		}
		if err := cut(io.NewSectionReader(file, start, end-start), store); err != nil {
			return nil, err
		}
		at = end
	}
	return pieces, nil
}

func cut(data *io.SectionReader, each func([]byte) error) error {
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	if data.Size() <= minPieceBytes {
		count, err := data.ReadAt(scratch[:data.Size()], 0)
		if count == 0 || err != nil && !errors.Is(err, io.EOF) {
			return ignore(err, io.EOF)
		}
		return each(scratch[:count])
	}
	cutter := cutters.Get().(*chunker.Chunker)
	defer cutters.Put(cutter)
	cutter.ResetWithBoundaries(data, cutPolynomial, minPieceBytes, maxPieceBytes)
	cutter.SetAverageBits(cutBits)
	for {
		piece, err := cutter.Next(scratch[:0])
		if err != nil {
			return ignore(err, io.EOF)
		}
		if err := each(piece.Data); err != nil {
			return err
		}
	}
}

// nextData returns the first stretch, from at on and before size, that is no hole. With none, both ends are size.
func (d descriptor) nextData(at, size int64) (start, end int64) {
	start, err := unix.Seek(int(d), at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || start >= size {
		return size, size
	} else if err != nil {
		return at, size
	}
	if end, err = unix.Seek(int(d), start, unix.SEEK_HOLE); err != nil || end <= start {
		return start, size
	}
	return start, min(end, size)
}

// holds reports whether a file starts with these pieces. What cannot be read does not.
func (d descriptor) holds(ctx context.Context, pieces []blob) bool {
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	var at int64
	for _, piece := range pieces {
		if ctx.Err() != nil || !d.holdsAt(at, piece, scratch) {
			return false
		}
		at += piece.size
	}
	return true
}

// holdsAt leaves the piece's content in scratch, unless it is a hole.
func (d descriptor) holdsAt(at int64, piece blob, scratch *buffer) bool {
	if piece.isHole() {
		start, end := d.nextData(at, at+piece.size)
		return start == end
	}
	_, err := d.ReadAt(scratch[:piece.size], at)
	return err == nil && sha256.Sum256(scratch[:piece.size]) == piece.hash
}

// hasWriter reports whether a process has the file open for writing, as far as a lease can tell.
// Through a mapping, it could write without changing the file's stamp.
func (d descriptor) hasWriter() bool {
	_, err := unix.FcntlInt(uintptr(d), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(d), unix.F_SETLEASE, unix.F_UNLCK) // Closing ends it too.
	}
	return errors.Is(err, unix.EAGAIN)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
