package worktree

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
)

const tarBlockBytes = 512

// Packing says what an archive has besides the files, and how large it may be.
type Packing struct {
	// Commits is how many of a repository's newest go along, in a .git that has nothing else.
	Commits  int
	MaxBytes int
	// Progress, if set, is told how many bytes have been packed, of about how many.
	Progress func(done, total int64)
}

// An Archive is a gzipped tar file.
type Archive struct {
	Data []byte
	// Files counts those of the tree.
	Files int
}

// Pack returns the files that are tracked or not ignored, as they are now. Links stay links.
func (t Tree) Pack(ctx context.Context, packing Packing) (Archive, error) {
	scratch, err := os.MkdirTemp("", "spindle-upload-")
	if err != nil {
		return Archive{}, err
	}
	defer os.RemoveAll(scratch)
	if _, err := t.git(ctx, nil, "init", "--quiet", "--template=", scratch); err != nil {
		return Archive{}, err
	}
	files, err := t.list(ctx, scratch, "")
	if err != nil {
		return Archive{}, err
	}
	history, err := t.history(ctx, scratch, packing.Commits)
	if err != nil {
		return Archive{}, err
	}
	data, err := packing.write(ctx, slices.Concat(files, history))
	return Archive{Data: data, Files: len(files)}, err
}

func (p Packing) write(ctx context.Context, entries []entry) ([]byte, error) {
	var done, total int64
	for _, e := range entries {
		total += tarBlockBytes + (e.info.Size()+tarBlockBytes-1)/tarBlockBytes*tarBlockBytes
	}
	packed := &boundedBuffer{room: p.MaxBytes}
	compressor := gzip.NewWriter(packed)
	archive := tar.NewWriter(writerFunc(func(data []byte) (int, error) {
		if done += int64(len(data)); p.Progress != nil {
			p.Progress(done, total)
		}
		n, err := compressor.Write(data)
		return n, cmp.Or(err, ctx.Err())
	}))
	var err error
	for i := 0; err == nil && i < len(entries); i++ {
		err = entries[i].write(archive)
	}
	if err = cmp.Or(err, archive.Close(), compressor.Close()); packed.room < 0 {
		largest := slices.MaxFunc(entries, func(a, b entry) int { return cmp.Compare(a.info.Size(), b.info.Size()) })
		return nil, fmt.Errorf("compressed, it is over the limit of %s, and its largest file is %s, with %s",
			humanize.IBytes(uint64(p.MaxBytes)), largest.name, humanize.IBytes(uint64(largest.info.Size())))
	}
	return packed.data.Bytes(), err
}

func (e entry) write(archive *tar.Writer) (err error) {
	header := &tar.Header{Name: e.name, Mode: int64(e.info.Mode().Perm()), ModTime: e.info.ModTime(), Format: tar.FormatGNU}
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(e.source); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag, header.Size = tar.TypeReg, e.info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, file, header.Size); err != nil {
		return fmt.Errorf("read all of %s: %w", e.name, err)
	}
	return nil
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(data []byte) (int, error) { return write(data) }

// A boundedBuffer fails once it has no room.
type boundedBuffer struct {
	data bytes.Buffer
	room int
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.room -= len(data); b.room < 0 {
		return 0, bytes.ErrTooLarge
	}
	return b.data.Write(data)
}
