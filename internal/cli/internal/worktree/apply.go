package worktree

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
)

// applyArgs keep git from seeing a repository, whose settings would convert line ends and hide submodules' files.
var applyArgs = []string{"--git-dir", os.DevNull, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", "--no-ignore-whitespace"}

// misfit matches what git says of a hunk that it found away from its place, and of a file that has another mode.
var misfit = regexp.MustCompile(`(?m)^Hunk #\d+ succeeded at \d+ \(offset -?(\d+) lines?\)\.$|^warning: .* has type \d+, expected \d+$`)

// Apply changes the files by all of a patch, or not at all. The index stays as it is.
// Git refuses a path that leaves the tree, passes through a link, or is within a .git.
func (t Tree) Apply(ctx context.Context, patch []byte) error {
	// A git that is killed halfway would leave half of the changes.
	_, err := t.git(context.WithoutCancel(ctx), patch, applyArgs...)
	return err
}

// Has reports whether the files have all of a patch's changes already. That it can be undone does not
// show it: git overlooks modes, and would undo a hunk in any other place that reads as its result does.
func (t Tree) Has(ctx context.Context, patch []byte) bool {
	backward, undoable := t.fit(ctx, patch, "--reverse")
	if !undoable {
		return false
	}
	forward, doable := t.fit(ctx, patch)
	return !doable || backward <= forward
}

// fit reports whether a patch would apply, and how far the files are from what it expects.
func (t Tree) fit(ctx context.Context, patch []byte, flags ...string) (distance int, applies bool) {
	command := t.command(ctx, patch, slices.Concat(applyArgs, []string{"--check", "--verbose"}, flags)...)
	command.Env = append(command.Env, "LC_ALL=C")
	said, err := command.CombinedOutput()
	for _, found := range misfit.FindAllSubmatch(said, -1) {
		lines, _ := strconv.Atoi(string(found[1])) // A mode has none.
		distance += max(lines, 1)
	}
	return distance, err == nil
}
