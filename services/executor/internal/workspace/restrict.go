package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/internal/pathpattern"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	// maxRestrictions bounds the mounts that denied and read-only paths come to.
	maxRestrictions = 1024
	// maxFolderBytes leaves room, within the longest path that the kernel takes, for where the workspace is on the host.
	maxFolderBytes = 2048
)

// A restriction lays denied and read-only paths over a sandbox's mounts. Its paths are as commands see them.
type restriction struct {
	*sandbox.Spec
	root string
	// shown are the mounts before any restriction.
	shown []sandbox.Mount
}

// A match is a file that a pattern names, once links are followed.
type match struct {
	sandbox.Mount
	// way has the links and folders that must keep their names if the pattern is to match it again.
	way []string
}

// restrict goes by the files as they are now. One that appears later is covered in the next sandbox.
func (v *View) restrict(spec *sandbox.Spec) error {
	denied, readOnly := v.permissions.GetDeniedPaths(), v.permissions.GetReadOnlyPaths()
	if v.permissions.GetSandboxMode() == spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS || !spec.Writes() {
		readOnly = nil
	}
	if len(denied)+len(readOnly) == 0 {
		return nil
	}
	r := restriction{Spec: spec, root: v.root.Target, shown: slices.Clone(spec.Mounts)}
	if covered := pathpattern.Cover(denied, r.root, r.root); covered != "" {
		return fault.Invalid.Errorf("denied_paths has %s, and so the whole workspace", covered)
	}
	toProtect, err := r.find(readOnly)
	toDeny, denyErr := r.find(denied)
	if err := cmp.Or(err, denyErr); err != nil {
		return err
	}
	for _, found := range toProtect {
		if r.at(found.Target).Writable && !v.granted(found.Target) && found.Target != r.root {
			r.keepWay(found)
			r.Mounts, r.Guards = append(r.Mounts, found.Mount), append(r.Guards, found.Mount)
			r.Mounts = append(r.Mounts, slices.DeleteFunc(slices.Clone(v.grants), func(grant sandbox.Mount) bool {
				return grant.Checked == nil || !sandbox.Within(grant.Target, found.Target)
			})...)
		}
	}
	for _, found := range toDeny {
		r.deny(found)
	}
	r.Mounts = slices.DeleteFunc(r.Mounts, func(mount sandbox.Mount) bool {
		return mount.Target != r.root && pathpattern.Cover(denied, r.root, mount.Target) != "" || r.isDenied(mount.Target)
	})
	r.Pins = slices.DeleteFunc(r.Pins, r.isDenied)
	if len(r.Mounts)+len(r.Denied)+len(r.Pins) > len(r.shown)+maxRestrictions {
		return errTooManyRestrictions
	}
	return nil
}

var errTooManyRestrictions = fault.Invalid.Errorf("denied_paths and read_only_paths match more than %d files and folders: name the folders that hold them", maxRestrictions)

// at returns the mount through which a path is seen, or the zero Mount.
func (r restriction) at(name string) sandbox.Mount { return sandbox.MountAt(r.Mounts, name) }

// onHost returns where a path is, or the host's root, which is a plain folder, if no mount shows it.
func (r restriction) onHost(name string) string {
	if mount := sandbox.MountAt(r.shown, name); mount.Source != "" {
		return mount.Source + name[len(mount.Target):]
	}
	return "/"
}

// follow returns what a path leads to, if the sandbox would show that. For a path that cannot be
// looked at, and so may be there, it returns the last folder on the way that can.
func (r restriction) follow(name string) (found match, ok bool) {
	way, end := trailThrough(r.onHost, "/", strings.TrimPrefix(name, "/"))
	for r.onHost(end) != "/" {
		mount, err := resolve(r.onHost(end))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
			break
		} else if err == nil && mount.Source == r.onHost(end) {
			mount.Target = end
			return match{mount, slices.DeleteFunc(way, func(step string) bool { return sandbox.Within(step, end) })}, true
		}
		end = path.Dir(end)
	}
	found.Target, found.way = end, way
	return found, false
}

// find does not look into a folder that matches.
func (r restriction) find(patterns []string) (matches []match, _ error) {
	if len(patterns) == 0 {
		return nil, nil
	} else if err := unix.Access(r.onHost(r.root), unix.R_OK|unix.X_OK); err != nil {
		return nil, fault.Invalid.Errorf("denied_paths and read_only_paths cannot be looked for in %s: %w", r.root, err)
	}
	var wild []pathpattern.Pattern
	ways := map[pathpattern.Pattern][]string{}
	for _, written := range patterns {
		pattern := pathpattern.Anchor(written, r.root)
		base, exists := r.follow(pattern.Base)
		if exists && (pattern.Rest == "" || unix.Access(base.Source, unix.X_OK) != nil && base.Checked.IsDir()) {
			matches = append(matches, base)
		} else if pattern.Rest != "" {
			pattern.Base = base.Target
			wild, ways[pattern] = append(wild, pattern), append(base.way, base.Target)
		}
	}
	search := walk{wild, func(name string, by pathpattern.Pattern) bool {
		if found, exists := r.follow(name); exists {
			if found.Target == name && by.AtAnyDepth() {
				found.way = nil
			}
			found.way = slices.Concat(ways[by], found.way)
			matches = append(matches, found)
		}
		return len(matches) <= maxRestrictions
	}}
	for _, mount := range r.shown {
		if mount.Checked == nil || mount.Checked.IsDir() {
			search.enter(mount.Target, func() (*os.Root, error) { return os.OpenRoot(mount.Source) })
		}
	}
	if len(matches) > maxRestrictions {
		return nil, errTooManyRestrictions
	}
	// The outermost come first, and make those within them needless.
	slices.SortFunc(matches, func(a, b match) int { return cmp.Compare(a.Target, b.Target) })
	return matches, nil
}

// A walk reports each path that a pattern matches, for as long as `see` returns true. It follows no link.
// A folder that cannot be listed, or that lies too deep, may hold a match, and is reported as one.
type walk struct {
	patterns []pathpattern.Pattern
	see      func(name string, by pathpattern.Pattern) bool
}

// enter takes the folder that commands know by `name`, and the means to open it.
func (w walk) enter(name string, open func() (*os.Root, error)) bool {
	by := slices.IndexFunc(w.patterns, func(p pathpattern.Pattern) bool { return p.Enters(name) })
	if by < 0 {
		return true
	}
	folder, err := open()
	var entries []fs.DirEntry
	if err == nil {
		defer folder.Close()
		entries, err = fs.ReadDir(folder.FS(), ".")
	}
	if err != nil || len(name) > maxFolderBytes {
		return w.see(name, w.patterns[by])
	}
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		below := name + "/" + entry.Name()
		if by := slices.IndexFunc(w.patterns, func(p pathpattern.Pattern) bool { return p.Matches(below) }); by >= 0 {
			return !w.see(below, w.patterns[by])
		}
		return entry.IsDir() && !w.enter(below, func() (*os.Root, error) { return folder.OpenRoot(entry.Name()) })
	})
}

func (r restriction) isDenied(name string) bool {
	return slices.ContainsFunc(r.Denied, func(denied sandbox.Mount) bool { return sandbox.Within(name, denied.Target) })
}

// deny covers a file wherever it is shown, since one folder can be mounted under two names.
func (r restriction) deny(found match) {
	if sandbox.Within(r.root, found.Target) { // A link back to the workspace hides nothing of its own.
		return
	}
	r.keepWay(found)
	for _, mount := range r.shown {
		if seen := found.Mount; sandbox.Within(seen.Source, mount.Source) {
			if seen.Target = mount.Target + seen.Source[len(mount.Source):]; seen.Target != mount.Target && !r.isDenied(seen.Target) {
				r.Denied, r.Guards = append(r.Denied, seen), append(r.Guards, seen)
			} else if seen.Target == mount.Target {
				r.Mounts = slices.DeleteFunc(r.Mounts, func(other sandbox.Mount) bool { return sandbox.Within(other.Target, seen.Target) })
			}
		}
	}
}

// keepWay keeps commands from carrying a file out from under its pattern. A mount point cannot be renamed.
func (r restriction) keepWay(found match) {
	for _, step := range found.way {
		if above := r.at(step); !above.Writable || above.Target == step || slices.Contains(r.Pins, step) {
			continue
		}
		if folder := locate(r.onHost(step)); folder.Checked != nil && folder.Source == r.onHost(step) {
			folder.Target, folder.Writable = step, true
			r.Mounts = append(r.Mounts, folder)
		} else {
			r.Pins = append(r.Pins, step)
		}
	}
}
