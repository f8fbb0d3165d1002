package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/overlay"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// copyFolder fills the workspace from a folder of the image, whose path becomes its root. The copy
// covers the original, so that whatever in the image points there finds the workspace.
func (s *system) copyFolder(ctx context.Context) error {
	folder := cmp.Or(s.Environment.GetSpec().GetFromImage().GetFolder(), s.image.WorkingDir)
	if folder == "" {
		return fault.Invalid.Errorf("the image has no working directory: name a folder in from_image")
	}
	scratch, err := s.Workspaces.Jobs.Data.Scratch()
	if err != nil {
		return err
	}
	err = s.inOverlay(scratch, func(root *overlay.Overlay) (err error) {
		if s.Environment.Root, err = s.locate(root, folder); err != nil {
			return fault.Invalid.Errorf("cannot start from the image's folder %q: %w", folder, err)
		}
		return filetree.Copy(ctx, root.Path()+s.Environment.GetRoot(), s.Files, s.owner, budgetIn(s.Files, "the image's folder, with each hard link as a file,"))
	})
	if err == nil {
		s.Environment.BaseCommit, err = s.Workspaces.Head(ctx, s.Files)
	}
	return errors.Join(err, datadir.RemoveAll(scratch))
}

func (s *system) locate(root *overlay.Overlay, folder string) (string, error) {
	tree, err := filetree.Open(root.Path(), s.owner)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	actual, info, err := tree.Resolve(folder)
	switch {
	case filetree.IsAbsent(err):
		return "", errors.New("the image does not have it")
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", errors.New("it is not a folder")
	case sandbox.Reserved(actual) || sandbox.Within("/tmp", actual) || sandbox.Within("/var/tmp", actual):
		return "", fmt.Errorf("%s would cover a part of the sandbox: choose a narrower folder", actual)
	case !utf8.ValidString(actual):
		return "", errors.New("it leads to a path that is not UTF-8")
	}
	return actual, nil
}
