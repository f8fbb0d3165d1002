package patch

import (
	"fmt"
	"io/fs"
	pathpkg "path"

	"github.com/spindle/spindle/services/executor/internal/changes/hunks"
)

// A plan turns operations into the steps that will write them.
type plan struct {
	files   *picture
	steps   []step
	changes []Change
	work    int
}

func (p *plan) play(op operation) error {
	var before, after string
	var err error
	switch op.kind {
	case Add:
		after = op.content
		before, err = p.put(op.path, after, nil)
	case Update:
		before, after, err = p.update(op)
	case Delete:
		before, err = p.remove(op.path)
	}
	if err != nil {
		return err
	}
	if p.work += len(before); p.work > maxWorkBytes {
		return fmt.Errorf("the patch works on more than %d MiB; split it, and name each file once", maxWorkBytes>>20)
	}
	p.changes = append(p.changes, Change{Path: op.path, Kind: op.kind, MovePath: op.movePath, Diff: display(before, after)})
	return nil
}

func (p *plan) update(op operation) (before, after string, err error) {
	_, file, err := p.files.resolve(op.path, true)
	if err != nil {
		return "", "", err
	}
	if err := file.load(); err != nil {
		return "", "", err
	}
	before = file.content
	if after, err = edit(before, op.chunks); err != nil {
		return "", "", err
	}
	if op.movePath == "" {
		_, err = p.put(op.path, after, nil)
	} else if err = p.move(op, file, after); err != nil {
		err = fmt.Errorf("move to %s: %w", op.movePath, cause(err))
	}
	return before, after, err
}

func (p *plan) move(op operation, file *node, content string) error {
	if _, err := p.put(op.movePath, content, file); err != nil {
		return err
	}
	from, entry, err := p.files.resolve(op.path, false)
	if err != nil {
		return err
	}
	// The source stays if the destination is reached through it, as when both are one name.
	p.files.entries[from] = nil
	_, moved, err := p.files.resolve(op.movePath, true)
	if err == nil && moved == nil {
		p.files.entries[from] = entry
		return nil
	}
	p.steps = append(p.steps, removal{name: op.path, path: from})
	return err
}

// put gives the file that name leads to its content, and returns what it held.
// A file that has to be made takes the mode of like, if that is given.
func (p *plan) put(name, content string, like *node) (string, error) {
	path, file, err := p.files.resolve(name, true)
	if err != nil {
		return "", err
	}
	if file == nil {
		p.makeFolder(pathpkg.Dir(path))
		file = &node{planned: true}
		if like != nil {
			file.mode = like.mode
		}
		p.files.entries[path] = file
		p.steps = append(p.steps, creation{name: name, path: path, file: file})
	}
	if err := file.load(); err != nil {
		return "", err
	}
	before := file.content
	if !file.planned && content != before {
		file.planned = true
		p.steps = append(p.steps, rewrite{name: name, path: path, file: file, before: before})
	}
	file.content = content
	return before, nil
}

// makeFolder plans the missing folders of a path that has been resolved.
func (p *plan) makeFolder(path string) {
	if path == "/" || p.files.entries[path] != nil {
		return
	}
	p.makeFolder(pathpkg.Dir(path))
	p.files.entries[path] = &node{mode: fs.ModeDir, planned: true}
	p.steps = append(p.steps, folder{path: path})
}

// remove deletes a name, and so a link rather than its target. It returns the content for display.
func (p *plan) remove(name string) (string, error) {
	path, file, err := p.files.resolve(name, false)
	if err != nil {
		return "", err
	}
	if file == nil || file.mode&fs.ModeSymlink == 0 {
		if err := file.checkFile(); err != nil {
			return "", err
		}
	}
	p.files.entries[path] = nil
	p.steps = append(p.steps, removal{name: name, path: path})
	if file.size <= maxDiffBytes {
		_ = file.load() // What cannot be read can still be deleted.
	}
	return file.content, nil
}

func display(before, after string) string {
	if max(len(before), len(after)) > maxComparedBytes {
		return ""
	}
	diff := hunks.Between([]byte(before), []byte(after))
	if len(diff) > maxDiffBytes {
		return ""
	}
	return string(diff)
}
