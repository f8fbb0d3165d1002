package checkpoint

import (
	"cmp"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// finish sets what is in a folder before the folder itself, whose mode may bar the way.
func (r *restorer) finish(in descriptor, name string, want *node) (*node, error) {
	done := &node{name: want.name, mode: want.mode, modified: want.modified, target: want.target, blobs: want.blobs}
	if !want.isFolder() {
		return done, r.setAttributes(in, name, done)
	}
	folder, err := in.open(name, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	done.children = make([]*node, len(want.children))
	err = r.crew.Each(len(want.children), func(i int) (err error) {
		done.children[i], err = r.finish(folder, want.children[i].name, want.children[i])
		return err
	})
	if err = cmp.Or(err, r.ctx.Err()); err == nil {
		err = r.setAttributes(in, name, done)
	}
	if err == nil && in == workingDir && r.wrote.Load() {
		// Otherwise a loss of power could leave empty files, which the next checkpoint would take for the truth.
		err = os.NewSyscallError("flush the files", unix.Syncfs(int(folder)))
	}
	return done, err
}

// setAttributes changes only what differs, and gives n its stamp.
func (r *restorer) setAttributes(in descriptor, name string, n *node) error {
	var stat unix.Stat_t
	if err := in.stat(name, &stat); err != nil {
		return err
	}
	var errs []error
	if int(stat.Uid) != r.owner.UID || int(stat.Gid) != r.owner.GID {
		errs = append(errs, call("set the owner of", name, func() error {
			return unix.Fchownat(int(in), name, r.owner.UID, r.owner.GID, unix.AT_SYMLINK_NOFOLLOW)
		}))
	}
	if stat.Mode != n.mode && n.kind() != unix.S_IFLNK {
		errs = append(errs, in.chmod(name, n.mode))
	}
	if stat.Mtim != n.modified {
		errs = append(errs, call("set the time of", name, func() error {
			return unix.UtimesNanoAt(int(in), name, []unix.Timespec{n.modified, n.modified}, unix.AT_SYMLINK_NOFOLLOW)
		}))
	}
	if len(errs) > 0 {
		errs = append(errs, in.stat(name, &stat))
	}
	n.stamp = stampOf(&stat)
	return errors.Join(errs...)
}

// settle lets the files' clock pass their stamps, so that any later write shows. It drops those that are further ahead.
func settle(root *node) {
	const longestTick = 20 * time.Millisecond
	var newest int64
	root.visit(func(n *node) { newest = max(newest, n.stamp.changed) })
	for start := time.Now(); fileClock() <= newest && time.Since(start) < longestTick; {
		time.Sleep(time.Millisecond)
	}
	now := fileClock()
	root.visit(func(n *node) { n.stamp = n.stamp.settledBy(now) })
}
