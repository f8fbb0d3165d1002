package image

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/overlay"
)

const (
	whiteoutPrefix = ".wh."
	// opaqueName hides all that lower layers have in its folder.
	opaqueName = ".wh..wh..opq"

	bufferBytes = 256 << 10
	// maxPaddingBytes bounds what may follow an archive's end.
	maxPaddingBytes = 16 << 20
	// roomInterval is how many bytes are unpacked between two looks at the disk.
	roomInterval = 64 << 20
)

// A stack is the layers of an image so far.
type stack struct {
	layers []string
	size   filetree.Size
}

// addLayer unpacks onto an overlay of the layers below, so that whiteouts, and links into those, mean what they
// did when the image was built. The overlay's changes are then the layer. It returns the size of the whole stack.
func (p Pull) addLayer(ctx context.Context, from *registry, digest string, below stack, files, scratch string) (filetree.Size, error) {
	archive, err := from.openLayer(ctx, digest)
	if err != nil {
		return below.size, err
	}
	defer archive.Close()
	mounted, err := overlay.Mount(scratch, below.layers, p.Owner)
	if err != nil {
		return below.size, err
	}
	u := &unpacker{Pull: p, size: below.size, own: pathSet{}}
	if u.tree, err = filetree.Open(mounted.Path(), p.Owner); err == nil {
		err = u.unpack(ctx, bufio.NewReaderSize(archive, bufferBytes))
		u.tree.Close()
	}
	mounted.Close()
	if err != nil {
		return u.size, err
	}
	return u.size, cmp.Or(os.Remove(files), os.Rename(overlay.Changes(scratch), files))
}

// openLayer returns a tar archive, whose digest is checked when it has been read to its end.
func (r *registry) openLayer(ctx context.Context, digest string) (io.ReadCloser, error) {
	puller, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	layer, err := puller.Layer(context.WithValue(ctx, layerKey{}, true), r.repository.Digest(digest))
	if err != nil {
		return nil, err
	}
	return layer.Uncompressed()
}

// A pathSet takes the same memory for a path however long that is.
type pathSet map[[sha256.Size]byte]bool

func (s pathSet) add(name string)      { s[sha256.Sum256([]byte(name))] = true }
func (s pathSet) has(name string) bool { return s[sha256.Sum256([]byte(name))] }

type unpacker struct {
	Pull
	tree *filetree.Tree
	size filetree.Size
	// own has the paths that this layer has made, which its whiteouts spare, and the folders above them.
	own pathSet
	// checked is the size at the last look at the disk.
	checked int64
}

func (u *unpacker) unpack(ctx context.Context, archive io.Reader) error {
	for entries := tar.NewReader(archive); ctx.Err() == nil; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return readToEnd(archive)
		} else if err != nil {
			return err
		}
		if err := u.add(entry, entries); err != nil {
			return fmt.Errorf("%.200q: %w", entry.Name, err)
		}
	}
	return context.Cause(ctx)
}

func readToEnd(rest io.Reader) error {
	if _, err := io.CopyN(io.Discard, rest, maxPaddingBytes); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("it goes on after its archive's end"))
	}
	return nil
}

func (u *unpacker) count(bytes int64) error {
	u.size.Add(min(bytes, u.Limit.Bytes+1))
	if u.size.Bytes > u.Limit.Bytes || u.size.Entries > u.Limit.Entries {
		return fmt.Errorf("unpacked, the image has more than %d MiB or %d entries", u.Limit.Bytes>>20, u.Limit.Entries)
	}
	if u.size.Bytes-u.checked < roomInterval {
		return nil
	}
	u.checked = u.size.Bytes
	return u.CheckRoom()
}

func (u *unpacker) add(entry *tar.Header, content io.Reader) error {
	if err := u.count(entry.Size); err != nil || entry.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	name := path.Clean(strings.TrimLeft(entry.Name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") || len(name) >= unix.PathMax {
		return errors.New("the path is too long or leads out of the image")
	}
	dir, base := path.Dir(name), path.Base(name)
	switch hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix); {
	case base == opaqueName:
		return u.hideWithin(dir)
	case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return fs.ErrInvalid
	case isWhiteout:
		return u.hide(path.Join(dir, hidden))
	}
	// A folder that the archive does not list takes room all the same.
	for u.own.add(name); dir != "." && !u.own.has(dir); dir = path.Dir(dir) {
		u.own.add(dir)
		if err := u.count(0); err != nil {
			return err
		}
	}
	return u.tree.Put(entry, content)
}

// hide removes what the lower layers have at a path.
func (u *unpacker) hide(name string) error {
	if u.own.has(name) {
		return u.hideWithin(name)
	}
	return u.tree.Remove(name)
}

func (u *unpacker) hideWithin(dir string) error {
	names, err := u.tree.List(dir)
	if filetree.IsAbsent(err) || errors.Is(err, syscall.ELOOP) {
		return nil
	}
	for _, name := range names {
		err = cmp.Or(err, u.hide(path.Join(dir, name)))
	}
	return err
}
