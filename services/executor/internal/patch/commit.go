package patch

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	pathpkg "path"
	"slices"
	"strings"
)

// A step is one change to the disk. Before it can have changed anything, even in part,
// it tells the journal how to undo that.
type step interface {
	run(j *journal) error
}

type journal struct {
	undos []undo
	// asides are deleted files, kept under other names until every step has succeeded.
	asides []string
}

type undo struct {
	// damage says what is left if the undo fails.
	damage string
	run    func() error
}

func (j *journal) onFailure(damage string, run func() error) {
	j.undos = append(j.undos, undo{damage: damage, run: run})
}

func commit(steps []step) error {
	var j journal
	for _, s := range steps {
		if err := s.run(&j); err != nil {
			return fmt.Errorf("%w\n%s", err, j.rollBack())
		}
	}
	for _, aside := range j.asides {
		_ = os.Remove(aside) // Renaming it needed the same rights, and the patch stands either way.
	}
	return nil
}

// rollBack undoes all that it can, and says what is left.
func (j *journal) rollBack() string {
	var left []string
	for _, u := range slices.Backward(j.undos) {
		if err := u.run(); err != nil {
			left = append(left, fmt.Sprintf("%s (%v)", u.damage, cause(err)))
		}
	}
	if len(left) == 0 {
		return "No file was changed"
	}
	slices.Reverse(left)
	return "Undoing the patch failed too. These changes remain, and no others:\n  " + strings.Join(left, "\n  ")
}

type folder struct{ path string }

func (s folder) run(j *journal) error {
	if err := os.Mkdir(s.path, 0o777); err != nil {
		return failure("make the directory", s.path, err)
	}
	j.onFailure("the directory "+s.path+" was made", func() error { return os.Remove(s.path) })
	return nil
}

type creation struct {
	name, path string
	// A file with no mode gets the usual one.
	file *node
}

func (s creation) run(j *journal) error {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return failure("create", s.name, err)
	}
	j.onFailure(s.name+" was created", func() error { return os.Remove(s.path) })
	if s.file.mode != 0 {
		err = file.Chmod(s.file.mode)
	}
	return failure("write", s.name, errors.Join(err, fill(file, s.file.content)))
}

type rewrite struct {
	name, path string
	file       *node
	before     string
}

func (s rewrite) run(j *journal) error {
	file, err := openRegular(s.path, os.O_WRONLY)
	if err != nil {
		return failure("write", s.name, err)
	}
	j.onFailure(s.name+" was overwritten, wholly or in part", func() error {
		file, err := openRegular(s.path, os.O_WRONLY)
		if err != nil {
			return err
		}
		return fill(file, s.before)
	})
	return failure("write", s.name, fill(file, s.file.content))
}

// fill replaces a file's content and closes it. It truncates last, so that on a full disk
// the blocks for the old content are still there.
func fill(file *os.File, content string) error {
	_, err := file.WriteString(content)
	if err == nil {
		err = file.Truncate(int64(len(content)))
	}
	return errors.Join(err, file.Close())
}

type removal struct{ name, path string }

func (s removal) run(j *journal) error {
	aside := pathpkg.Join(pathpkg.Dir(s.path), fmt.Sprintf(".deleted-%016x", rand.Uint64())) //nolint:gosec // The name must only be unused.
	if err := os.Rename(s.path, aside); err != nil {
		return failure("delete", s.name, err)
	}
	j.asides = append(j.asides, aside)
	j.onFailure(s.name+" was renamed to "+aside, func() error { return os.Rename(aside, s.path) })
	return nil
}

func failure(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w", action, name, cause(err))
}

// cause strips the system call and its real path from an error, for a message that names the file itself.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
