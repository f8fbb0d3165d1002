package workspace

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// maxUpload bounds an upload once it is unpacked.
var maxUpload = filetree.Size{Bytes: 4 << 30, Entries: 500_000}

const gzipMagic = "\x1f\x8b"

// An unpacker writes through an os.Root, so neither ".." nor a link leads out of the workspace.
type unpacker struct {
	root  *os.Root
	owner idmap.User
	// dirs has the folders made so far, with their entries if they have had one.
	dirs   map[string]*tar.Header
	budget *filetree.Budget
}

// unpack reads a tar archive, gzipped or not. It keeps modes, times and links,
// but neither owners nor the setuid and setgid bits.
func unpack(ctx context.Context, archive io.Reader, dir string, owner idmap.User, budget *filetree.Budget) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, owner: owner, dirs: map[string]*tar.Header{}, budget: budget}
	if err = u.read(ctx, archive); err == nil {
		err = u.finishDirs()
	}
	if err != nil && fault.KindOf(err) != fault.Unavailable {
		return fault.Invalid.Errorf("cannot unpack the upload, which must be a tar or tar.gz archive: %w", err)
	}
	return err
}

func (u *unpacker) read(ctx context.Context, archive io.Reader) error {
	buffered := bufio.NewReader(archive)
	magic, err := buffered.Peek(len(gzipMagic))
	if err != nil {
		return err
	}
	if archive = buffered; string(magic) == gzipMagic {
		if archive, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	entries := tar.NewReader(archive)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return checkSum(archive)
		} else if err != nil {
			return err
		}
		if err := u.add(ctx, header, entries); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

// checkSum reads to the end, where gzip checks its sum. BSD's tar pads past that with zeros.
func checkSum(rest io.Reader) error {
	if _, err := io.Copy(io.Discard, io.LimitReader(rest, maxUpload.Bytes)); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

func (u *unpacker) add(ctx context.Context, header *tar.Header, content io.Reader) error {
	if err := u.budget.Admit(header.Size); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	name := filepath.Clean(header.Name)
	if !filepath.IsLocal(name) || len(name) >= unix.PathMax {
		return errors.New("the path is too long or leads out of the workspace")
	}
	if header.Typeflag == tar.TypeDir {
		err := u.makeDir(name)
		u.dirs[name] = &tar.Header{Mode: header.Mode, ModTime: header.ModTime}
		return err
	}
	if err := u.makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	err := u.makeFile(ctx, name, header, content)
	if errors.Is(err, fs.ErrExist) && u.root.Remove(name) == nil {
		// As with tar, a later entry replaces an earlier one.
		delete(u.dirs, name)
		err = u.makeFile(ctx, name, header, content)
	}
	return cmp.Or(err, u.root.Lchown(name, u.owner.UID, u.owner.GID))
}

func (u *unpacker) makeDir(name string) error {
	if _, made := u.dirs[name]; made || name == "." {
		return nil
	}
	if err := cmp.Or(u.makeDir(filepath.Dir(name)), u.budget.Admit(0)); err != nil {
		return err
	}
	if err := u.root.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	u.dirs[name] = nil
	return u.root.Lchown(name, u.owner.UID, u.owner.GID)
}

func (u *unpacker) makeFile(ctx context.Context, name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return u.root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeGNUSparse:
	default:
		return errors.New("only files, folders and links can be uploaded")
	}
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = u.budget.Transfer(ctx, file, content, header.Size)
	return cmp.Or(err, file.Chmod(fs.FileMode(header.Mode).Perm()), file.Close(), u.root.Chtimes(name, header.ModTime, header.ModTime))
}

// finishDirs comes last, and goes from the inside out, because a folder's mode may lock it.
func (u *unpacker) finishDirs() error {
	delete(u.dirs, ".")
	for _, name := range slices.SortedFunc(maps.Keys(u.dirs), func(a, b string) int { return strings.Compare(b, a) }) {
		if header := u.dirs[name]; header != nil {
			err := cmp.Or(u.root.Chtimes(name, header.ModTime, header.ModTime), u.root.Chmod(name, fs.FileMode(header.Mode).Perm()))
			if err != nil {
				return err
			}
		}
	}
	return nil
}
