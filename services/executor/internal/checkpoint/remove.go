package checkpoint

import (
	"crypto/rand"
	"errors"

	"golang.org/x/sys/unix"
)

// maxRemovalDepth bounds the folders that a removal has open.
const maxRemovalDepth = 64

// A removal moves what lies too deep up to its top folder, and so copes with a tree of any depth.
type removal struct {
	top     descriptor
	pending []string
}

// remove deletes a name and all that is in it.
func (d descriptor) remove(name string) error {
	r := removal{d, []string{name}}
	for len(r.pending) > 0 {
		name, r.pending = r.pending[0], r.pending[1:]
		if err := r.remove(d, name, 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *removal) remove(in descriptor, name string, depth int) error {
	err := call("remove", name, func() error { return unix.Unlinkat(int(in), name, 0) })
	if !errors.Is(err, unix.EISDIR) {
		return err
	}
	var stat unix.Stat_t
	if err := in.stat(name, &stat); err != nil {
		return err
	}
	folder, err := in.enter(name, &stat)
	if err != nil {
		return err
	}
	defer folder.close()
	if depth == maxRemovalDepth {
		moved := rand.Text()
		r.pending = append(r.pending, moved)
		return call("move", name, func() error { return unix.Renameat(int(in), name, int(r.top), moved) })
	}
	names, err := folder.names()
	for i := 0; i < len(names) && err == nil; i++ {
		err = r.remove(folder, names[i], depth+1)
	}
	if err != nil {
		return err
	}
	return call("remove", name, func() error { return unix.Unlinkat(int(in), name, unix.AT_REMOVEDIR) })
}
