package worktree

import (
	"context"
	"os"
	"slices"
)

// applyArgs keep git from seeing a repository, whose settings would convert line ends and hide submodules' files.
var applyArgs = []string{"--git-dir", os.DevNull, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"}

// Apply changes the files by all of a patch, or not at all. The index stays as it is.
// Git refuses a path that leaves the tree, passes through a link, or is within a .git.
func (t Tree) Apply(ctx context.Context, patch []byte) error {
	// A git that is killed halfway would leave half of the changes.
	_, err := t.git(context.WithoutCancel(ctx), patch, applyArgs...)
	return err
}

// Has reports whether the files have all of a patch's changes already.
func (t Tree) Has(ctx context.Context, patch []byte) bool {
	_, err := t.git(ctx, patch, slices.Concat(applyArgs, []string{"--reverse", "--check"})...)
	return err == nil
}
