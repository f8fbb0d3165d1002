package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// An entry is a file, a link or a folder of the archive.
type entry struct {
	name, source string
	info         fs.FileInfo
}

// list returns the files that are tracked or not ignored, those of submodules and inner repositories too.
// A plain folder is looked at through the empty repository in scratch.
func (t Tree) list(ctx context.Context, scratch, prefix string) (entries []entry, _ error) {
	args := []string{"ls-files", "-z", "--cached", "--others", "--exclude-standard"}
	if !IsRepository(t.Root) {
		args = append([]string{"--git-dir", filepath.Join(scratch, ".git"), "--work-tree", t.Root}, args...)
	}
	output, err := t.git(ctx, nil, args...)
	if err != nil {
		return nil, err
	}
	names := strings.FieldsFunc(string(output), func(r rune) bool { return r == 0 })
	slices.Sort(names)
	for _, name := range slices.Compact(names) { // A file with a conflict comes once for each side.
		source := filepath.Join(t.Root, name)
		info, err := os.Lstat(source)
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || isBehindLink(t.Root, name): // It is tracked, and deleted.
		case err != nil:
			return nil, err
		case info.IsDir() && IsRepository(source):
			inner, err := Tree{Root: source, Git: t.Git}.list(ctx, scratch, path.Join(prefix, name))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			entries = append(entries, inner...)
		case info.Mode().IsRegular() || info.Mode().Type() == fs.ModeSymlink:
			entries = append(entries, entry{path.Join(prefix, name), source, info})
		}
	}
	return entries, nil
}

// isBehindLink reports whether a link has taken the place of a folder that git knows, and so leads to other files.
func isBehindLink(root, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(root, dir)); err == nil && !info.IsDir() {
			return true
		}
	}
	return false
}

// history fetches the newest commits into the empty repository in scratch, and returns its files.
// The user's own .git stays here, with its remotes' credentials, hooks, stashes and other branches.
func (t Tree) history(ctx context.Context, scratch string, commits int) (entries []entry, _ error) {
	if commits == 0 || !IsRepository(t.Root) {
		return nil, nil
	}
	if _, err := t.git(ctx, nil, "rev-parse", "--quiet", "--verify", "HEAD"); err != nil {
		return nil, ctx.Err() // There is no commit yet.
	}
	branch, err := t.git(ctx, nil, "branch", "--show-current")
	if err != nil {
		return nil, err
	}
	steps := [][]string{
		{"-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-recurse-submodules", "--depth", strconv.Itoa(commits), t.Root, "HEAD"},
		{"update-ref", "HEAD", "FETCH_HEAD"},
		{"config", "core.ignoreCase", "false"}, // Whatever this machine's file system does.
		{"read-tree", "HEAD"},
	}
	if name := strings.TrimSpace(string(branch)); name != "" {
		steps = slices.Insert(steps, 0, []string{"symbolic-ref", "HEAD", "refs/heads/" + name})
	}
	for _, step := range steps {
		if _, err := (Tree{Root: scratch, Git: t.Git}).git(ctx, nil, step...); err != nil {
			return nil, fmt.Errorf("copy the last commits: %w", err)
		}
	}
	err = fs.WalkDir(os.DirFS(scratch), ".git", func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == ".git/FETCH_HEAD" { // That names the folder.
			return err
		}
		info, err := found.Info()
		entries = append(entries, entry{name, filepath.Join(scratch, name), info})
		return err
	})
	return entries, err
}
