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
	budget := &filetree.Budget{What: "unpacked, the image", Limit: p.Limit, Used: below.size, CheckRoom: p.CheckRoom}
	u := &unpacker{budget: budget, changes: overlay.Changes(scratch), own: pathSet{}}
	if u.tree, err = filetree.Open(mounted.Path(), p.Owner); err == nil {
		err = u.unpack(ctx, bufio.NewReaderSize(archive, bufferBytes))
		u.tree.Close()
	}
	mounted.Close()
	if err != nil {
		return budget.Used, err
	}
	return budget.Used, cmp.Or(os.Remove(files), os.Rename(u.changes, files))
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
	tree   *filetree.Tree
	budget *filetree.Budget
	// changes is the folder that has what this layer has written.
	changes string
	// own has the paths that this layer has made, which its whiteouts spare, and the folders above them.
	own pathSet
}

func (u *unpacker) unpack(ctx context.Context, archive io.Reader) error {
	for entries := tar.NewReader(archive); ctx.Err() == nil; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return readToEnd(archive)
		} else if err != nil {
			return err
		}
		if err := u.add(ctx, entry, entries); err != nil {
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

// cost returns how many bytes an entry adds. For a hard link to a lower layer's file, the overlay copies that.
func (u *unpacker) cost(entry *tar.Header) int64 {
	if entry.Typeflag != tar.TypeLink {
		return entry.Size
	}
	target, info, err := u.tree.Resolve(path.Join("/", entry.Linkname)) //nolint:gosec // The kernel resolves it within the tree.
	if err != nil {
		return 0
	}
	if _, err := os.Lstat(u.changes + target); err == nil {
		return 0
	}
	return info.Size()
}

func (u *unpacker) add(ctx context.Context, entry *tar.Header, content io.Reader) error {
	if err := u.budget.Admit(u.cost(entry)); err != nil || entry.Typeflag == tar.TypeXGlobalHeader {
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
		if err := u.budget.Admit(0); err != nil {
			return err
		}
	}
	return u.tree.PutWith(entry, func(file *os.File) error { return u.budget.Transfer(ctx, file, content, entry.Size) })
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
