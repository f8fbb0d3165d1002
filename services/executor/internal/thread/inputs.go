package thread

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

const inputsDir = "inputs"

// inputs returns the names that PutInput has placed.
func (t *thread) inputs() (names []string, err error) {
	err = fs.WalkDir(os.DirFS(filepath.Join(t.dir, inputsDir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// PutInput places a file where all of the thread's sandboxes can read it.
func (r *Registry) PutInput(request *executorv1.PutInputRequest) error {
	name := filepath.Clean(request.GetName())
	if !filepath.IsLocal(name) || name == "." || strings.ContainsRune(name, 0) {
		return fault.Invalid.Errorf("%q is not a relative path to a file", request.GetName())
	}
	t, err := r.asOwner(request.GetOwner(), nil)
	if err != nil {
		return err
	}
	defer t.leave()
	dir, err := t.makeInputDir(filepath.Dir(name))
	if err == nil {
		err = r.config.Data.WriteFile(filepath.Join(dir, filepath.Base(name)), request.GetData(), 0o644)
	}
	if errno, _ := errors.AsType[unix.Errno](err); errno == unix.ENOTDIR || errno == unix.EEXIST || errno == unix.ENAMETOOLONG {
		return fault.Invalid.Errorf("the name %q is too long, or clashes with an earlier input's: %w", name, errno)
	}
	return err
}

// makeInputDir makes a folder among the inputs that any sandbox's user can
// read, whatever the umask. No sandbox can write there, so it holds no links.
func (t *thread) makeInputDir(name string) (string, error) {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return "", err
	}
	dir := t.dir
	for part := range strings.SplitSeq(filepath.Join(inputsDir, name), "/") {
		dir = filepath.Join(dir, part)
		err := os.Mkdir(dir, 0o755)
		if err == nil {
			err = os.Chmod(dir, 0o755)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
