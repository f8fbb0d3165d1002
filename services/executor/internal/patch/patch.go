// Package patch applies patches in the format of the apply_patch tool.
//
// A patch changes only the bytes that it names, wholly or not at all. It is parsed, then
// played on a picture of the files in memory, and only then written, with an undo log.
// Files are written in place, so they keep their modes, owners and links.
//
// The package runs in a sandbox's init, and so imports only what starts quickly.
package patch

import (
	"fmt"
	pathpkg "path"
)

const (
	// maxFileBytes is the size of the largest file that a patch may update or overwrite.
	maxFileBytes = 256 << 20
	// maxWorkBytes bounds the sizes of the files that a patch works on, summed over its operations.
	maxWorkBytes = 1 << 30
	// maxComparedBytes and maxDiffBytes bound a file, and its hunks, for Change.Diff.
	maxComparedBytes = 4 << 20
	maxDiffBytes     = 256 << 10
)

// Kind says what an operation does to its file.
type Kind string

// The kinds of operation. A move is an Update with a MovePath.
const (
	Add    Kind = "add"
	Update Kind = "update"
	Delete Kind = "delete"
)

// A Change is one operation of an applied patch.
type Change struct {
	// Path and MovePath are spelled as in the patch.
	Path     string
	Kind     Kind
	MovePath string
	// Diff has unified hunks for display, in the file's own bytes, which need not be UTF-8.
	// It is empty if the file or the change is very large.
	Diff string
}

// Apply applies the patch in text, with relative paths starting at dir, and returns its
// operations in order. Each operation sees the work of those before it.
//
// An error is written for the model that made the patch. After one, no file has changed,
// unless the error says which have.
func Apply(dir, text string) ([]Change, error) {
	p, err := prepare(dir, text)
	if err != nil {
		return nil, fmt.Errorf("%w\nNo file was changed", err)
	}
	if err := commit(p.steps); err != nil {
		return nil, err
	}
	return p.changes, nil
}

// prepare does all the work that needs no writing.
func prepare(dir, text string) (*plan, error) {
	operations, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("invalid patch: %w", err)
	}
	if !pathpkg.IsAbs(dir) {
		return nil, fmt.Errorf("the working directory %q is not an absolute path", dir)
	}
	p := &plan{files: newPicture(pathpkg.Clean(dir))}
	for _, op := range operations {
		if err := p.play(op); err != nil {
			return nil, fmt.Errorf("cannot %s %s: %w", op.kind, op.path, cause(err))
		}
	}
	return p, nil
}
