// Package project reads what a repository has to tell a model: instructions, settings and skills.
// It runs in the sandbox's init, so it sees just what commands see, and its imports must stay light.
package project

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const maxFilesOfAKind = 64

var (
	errTooMany   = errors.New("it has more than " + strconv.Itoa(maxFilesOfAKind) + " such files")
	errFolder    = errors.New("it is a folder, not a regular file")
	errIrregular = errors.New("it is not a regular file")
	errDangling  = errors.New("it is a link to nothing that the sandbox can see")
)

// A Place is a working folder, and the root of the workspace that it lies in.
type Place struct{ Root, Cwd string }

// A Query has the names to look for in each of a place's folders, and the most to read of each file.
type Query struct {
	Place
	Names    []string
	MaxBytes int64
}

// A File is the start of a file, or why it cannot be read.
type File struct {
	Path  string
	Data  []byte
	Size  int64
	Error string
}

// Folders lead down to the working folder, from the nearest that has a .git or else from the workspace's root.
func (p Place) Folders() []string {
	folders := []string{p.Cwd}
	for dir := p.Cwd; len(dir) > max(len(p.Root), 1) && !exists(dir+"/.git"); {
		dir = path.Dir(dir)
		folders = append(folders, dir)
	}
	slices.Reverse(folders)
	return folders
}

// check fails unless commands can work in the folder, and it lies in the workspace once links are followed.
func (p Place) check() error {
	if p.Cwd == p.Root {
		return nil
	}
	dir, err := os.OpenFile(p.Cwd+"/.", unix.O_PATH, 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer dir.Close()
	target, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())))
	if err == nil && !strings.HasPrefix(target+"/", strings.TrimSuffix(p.Root, "/")+"/") {
		return errors.New("it leads out of the workspace, to " + target)
	}
	return nil
}

// exists is true also of a link that leads nowhere.
func exists(name string) bool {
	var stat unix.Stat_t
	return unix.Lstat(name, &stat) == nil
}

// Chain returns the files that are there, the outermost first.
func Chain(query Query) (files []File, _ error) {
	for _, dir := range query.Folders() {
		files = append(files, query.readIn(dir)...)
	}
	return files, nil
}

func (q Query) readIn(dir string) (files []File) {
	for _, name := range q.Names {
		if folder, extension, many := strings.Cut(name, "/*."); many {
			files = append(files, q.readAll(path.Join(dir, folder), "."+extension)...)
		} else if name := path.Join(dir, name); exists(name) {
			files = append(files, load(name, q.MaxBytes))
		}
	}
	return files
}

// readAll returns a folder's files with an extension, or the folder itself if it cannot give them all.
func (q Query) readAll(folder, extension string) (files []File) {
	if !exists(folder) {
		return nil
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.EqualFold(path.Ext(entry.Name()), extension) {
			continue
		} else if len(files) == maxFilesOfAKind {
			return []File{failed(folder, errTooMany)}
		}
		files = append(files, load(path.Join(folder, entry.Name()), q.MaxBytes))
	}
	if err != nil {
		return []File{failed(folder, err)}
	}
	return files
}

// load is for a path at which something is.
func load(name string, limit int64) File {
	data, size, err := ReadStart(name, limit)
	if err != nil {
		return failed(name, err)
	}
	return File{Path: name, Data: data, Size: size}
}

func failed(name string, err error) File {
	if errors.Is(err, fs.ErrNotExist) {
		err = errDangling
	}
	return File{Path: name, Error: cmp.Or(errors.Unwrap(err), err).Error()}
}

// ReadStart returns the first bytes of a regular file, and its size.
func ReadStart(name string, limit int64) (data []byte, size int64, err error) {
	// Opening a pipe would otherwise wait for a writer.
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, 0, err
	case info.IsDir():
		return nil, 0, &fs.PathError{Op: "read", Path: name, Err: errFolder}
	case !info.Mode().IsRegular():
		return nil, 0, &fs.PathError{Op: "read", Path: name, Err: errIrregular}
	default:
		data, err = io.ReadAll(io.LimitReader(file, limit))
		return data, max(info.Size(), int64(len(data))), err
	}
}
