package checkpoint

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/fanout"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// A restorer makes a tree equal to a listing in three passes. The first gives it the right names, and notes the
// pieces that its files lack. The second fetches those, in the order of the packs. The third sets owners, modes and times.
type restorer struct {
	ctx    context.Context
	remote remote
	family Family
	owner  idmap.User
	crew   fanout.Crew
	// wrote says that there is something to flush.
	wrote atomic.Bool

	mu   sync.Mutex
	gaps []gap
}

// restore returns the listing of the tree as it then is, with its stamps. What prior says of it saves reading files.
func (r *restorer) restore(root string, want, prior *node) (*node, error) {
	top := &trail{name: root}
	if err := r.shapeFolder(workingDir, top, want, prior); err != nil {
		return nil, err
	}
	if err := r.fill(); err != nil {
		return nil, err
	}
	done, err := r.finish(workingDir, root, want)
	if err == nil {
		settle(done)
	}
	return done, err
}

// examine returns a mode of zero if the name is free. What is of another kind than want, it removes.
func (r *restorer) examine(in descriptor, name string, want *node) (stat unix.Stat_t, err error) {
	if err := in.stat(name, &stat); err != nil {
		return unix.Stat_t{}, ignore(err, unix.ENOENT)
	} else if stat.Mode&unix.S_IFMT != want.kind() {
		return unix.Stat_t{}, in.remove(name)
	}
	return stat, nil
}

func (r *restorer) shapeFolder(in descriptor, at *trail, want, prior *node) error {
	stat, err := r.examine(in, at.name, want)
	if err == nil && stat.Mode == 0 {
		r.wrote.Store(true)
		stat.Mode = unix.S_IFDIR | unix.S_IRWXU
		err = call("make", at.name, func() error { return unix.Mkdirat(int(in), at.name, unix.S_IRWXU) })
	}
	if err != nil {
		return err
	}
	folder, err := in.enter(at.name, &stat)
	if err != nil {
		return err
	}
	defer folder.close()
	if err := cmp.Or(r.ctx.Err(), r.removeExtras(folder, want)); err != nil {
		return err
	}
	return r.crew.Each(len(want.children), func(i int) error {
		switch c := want.children[i]; c.kind() {
		case unix.S_IFDIR:
			return r.shapeFolder(folder, &trail{c.name, at.depth + 1, at}, c, prior.child(c.name))
		case unix.S_IFREG:
			return r.shapeFile(folder, at, c, prior.child(c.name))
		default:
			return r.shapeLink(folder, c)
		}
	})
}

func (r *restorer) removeExtras(folder descriptor, want *node) error {
	names, err := folder.names()
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return want.child(name) != nil })
	return r.crew.Each(len(names), func(i int) error {
		r.wrote.Store(true)
		return folder.remove(names[i])
	})
}

func (r *restorer) shapeLink(in descriptor, want *node) error {
	stat, err := r.examine(in, want.name, want)
	if err == nil && stat.Mode != 0 {
		if target, err := in.readlink(want.name); err != nil || target == want.target && reusable(&stat, want) {
			return err
		}
		err = in.remove(want.name)
	}
	if err != nil {
		return err
	}
	r.wrote.Store(true)
	return call("make", want.name, func() error { return unix.Symlinkat(want.target, int(in), want.name) })
}

// reusable reports whether what is there can be read, and given want's mode and time, without changing another name's.
func reusable(stat *unix.Stat_t, want *node) bool {
	return stat.Nlink == 1 || stat.Mode == want.mode && stat.Mtim == want.modified && stat.Mode&unix.S_IRUSR != 0
}

func (r *restorer) shapeFile(in descriptor, at *trail, want, prior *node) error {
	stat, err := r.examine(in, want.name, want)
	switch {
	case err != nil:
		return err
	case stat.Mode == 0:
		return r.createFile(in, at, want, closed, nil)
	case !reusable(&stat, want):
		return r.replaceFile(in, at, want, closed, nil)
	}
	known := prior.unchanged(&stat)
	if known && sameContent(prior.blobs, want.blobs) {
		return nil
	}
	return in.read(want.name, &stat, func(old descriptor) error {
		if !known && stat.Size == want.size() && old.holds(r.ctx, want.blobs) {
			return nil
		}
		return r.replaceFile(in, at, want, old, prior)
	})
}

func (r *restorer) replaceFile(in descriptor, at *trail, want *node, old descriptor, prior *node) error {
	if err := in.remove(want.name); err != nil {
		return err
	}
	return r.createFile(in, at, want, old, prior)
}

// createFile makes a file. It copies the pieces that the old one has where prior says, and notes the rest.
func (r *restorer) createFile(in descriptor, at *trail, want *node, old descriptor, prior *node) error {
	r.wrote.Store(true)
	file, err := in.open(want.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer file.close()
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	places := placesOf(prior)
	var offset int64
	for i := range want.blobs {
		piece := &want.blobs[i]
		switch from, found := places[piece.hash]; {
		case piece.isHole():
			err = call("extend", want.name, func() error { return unix.Ftruncate(int(file), offset+piece.size) })
		case found && old.holdsAt(from, *piece, scratch):
			err = file.writeAt(scratch[:piece.size], offset)
		default:
			r.mu.Lock()
			r.gaps = append(r.gaps, gap{at, want.name, offset, piece})
			r.mu.Unlock()
		}
		if err := cmp.Or(err, r.ctx.Err()); err != nil {
			return err
		}
		offset += piece.size
	}
	return nil
}

// placesOf returns the offsets of a file's pieces.
func placesOf(file *node) map[digest]int64 {
	if !file.isFile() {
		return nil
	}
	places := make(map[digest]int64, len(file.blobs))
	var offset int64
	for _, piece := range file.blobs {
		places[piece.hash] = offset
		offset += piece.size
	}
	return places
}
