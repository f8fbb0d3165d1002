package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// The places that every sandbox has.
const (
	Home     = "/home/agent"
	Inputs   = "/inputs"
	Skills   = "/skills"
	stateDir = "/run/spindle"
)

// The folders of a Spec.Dir that are shown at Home, /tmp and stateDir.
const (
	homeName  = "home"
	tmpName   = "tmp"
	stateName = "state"
)

// Scratch are the folders that are a sandbox's own and writable in every mode.
var Scratch = []string{Home, "/tmp", "/var/tmp", "/dev/shm"}

// fixtures are the folders in which nothing of the host's can be mounted.
var fixtures = []string{"/proc", "/dev", Inputs, Skills, stateDir, egress.Dir}

// Builtin reports whether every sandbox shows a clean path, if it exists, with no mount of its own.
func Builtin(path string) bool {
	return InImage(path) || slices.ContainsFunc(fixtures, func(own string) bool { return Within(path, own) })
}

// A Mount shows a host file or folder in a sandbox.
type Mount struct {
	Source, Target string
	Writable       bool
	// Checked is the file that Source was when it was allowed. If set, the
	// sandbox starts only if that very file arrives at Target.
	Checked fs.FileInfo

	// private marks a folder of the executor's, in which it may make mount points.
	private bool
}

// bindOption returns the word by which bubblewrap makes the mount.
func (m Mount) bindOption() string {
	if m.Writable {
		return "--bind"
	}
	return "--ro-bind"
}

// Within reports whether a clean path is a folder or lies below it.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Reserved reports whether a mount at this path would displace a part of the sandbox.
func Reserved(path string) bool {
	if Within(Home, path) || path == "/etc" {
		return true
	}
	return slices.ContainsFunc(fixtures, func(own string) bool { return Within(own, path) || Within(path, own) })
}

// A layout is a sandbox's mounts. Of two at one target, the later is seen.
type layout []Mount

// at returns the mount through which a path is seen, or the zero Mount.
func (l layout) at(path string) Mount {
	var nearest Mount
	for _, mount := range l {
		if Within(path, mount.Target) && len(mount.Target) >= len(nearest.Target) {
			nearest = mount
		}
	}
	return nearest
}

// exposed reports whether a path leads through a mount that some sandbox may be able to write.
func (l layout) exposed(path string) bool {
	return slices.ContainsFunc(l, func(above Mount) bool {
		return above.Target != "/etc" && above.Target != path && Within(path, above.Target)
	})
}

// hide covers a host folder with an empty one, wherever a mount would show it.
func (l layout) hide(secret, empty string) layout {
	for _, mount := range l {
		if !Within(secret, mount.Source) {
			continue
		}
		target := mount.Target + strings.TrimPrefix(secret, mount.Source)
		// A mount point cannot be renamed, which would carry the folder out from under its cover.
		for source, dir := filepath.Dir(secret), filepath.Dir(target); len(dir) > len(mount.Target); source, dir = filepath.Dir(source), filepath.Dir(dir) {
			if above := l.at(dir); above.Writable && above.Target != dir {
				l = append(l, Mount{Source: source, Target: dir, Writable: true})
			}
		}
		l = append(l, Mount{Source: empty, Target: target})
	}
	return l
}

// ordered puts each mount after those above it, and drops those that would not be seen.
func (l layout) ordered() layout {
	l = slices.Clone(l)
	slices.Reverse(l)
	slices.SortStableFunc(l, func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	return slices.CompactFunc(l, func(a, b Mount) bool { return a.Target == b.Target })
}

// makeMountPoints prepares the targets that lie in private folders. Left to
// bubblewrap, they would be made through whatever links an earlier command put there.
func (l layout) makeMountPoints(user idmap.User) error {
	for _, mount := range l {
		above := l.at(filepath.Dir(mount.Target))
		if !above.private || mount.Target == "/" {
			continue
		}
		source, err := os.Stat(mount.Source)
		if err == nil {
			err = makeMountPoint(above.Source, strings.TrimPrefix(mount.Target[len(above.Target):], "/"), source.IsDir(), user)
		}
		if err != nil {
			return fmt.Errorf("make room for %s: %w", mount.Target, err)
		}
	}
	return nil
}

func makeMountPoint(dir, name string, isDir bool, user idmap.User) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var path string
	for part := range strings.SplitSeq(name, "/") {
		path = filepath.Join(path, part)
		if err := ensure(root, path, isDir || path != name); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := root.Lchown(path, user.UID, user.GID); err != nil {
			return err
		}
	}
	return nil
}

// ensure makes a folder or an empty file, in place of anything of another type.
func ensure(root *os.Root, name string, isDir bool) error {
	if info, err := root.Lstat(name); err == nil {
		if isDir && info.IsDir() || !isDir && info.Mode().IsRegular() {
			return nil
		}
		if err := root.RemoveAll(name); err != nil {
			return err
		}
	}
	if isDir {
		return root.Mkdir(name, 0o755)
	}
	file, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

func (l layout) checkedFiles() map[string]wire.FileID {
	files := map[string]wire.FileID{}
	for _, mount := range l {
		if mount.Checked != nil {
			stat := mount.Checked.Sys().(*syscall.Stat_t)
			files[mount.Target] = wire.FileID{Device: stat.Dev, Inode: stat.Ino}
		}
	}
	return files
}

// below reports whether any mount lies in a folder.
func (l layout) below(dir string) bool {
	return slices.ContainsFunc(l, func(mount Mount) bool { return Within(mount.Target, dir) })
}
