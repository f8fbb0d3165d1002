package system

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

// gitIndex is rewritten by commands that only look, such as git status. It suits no other commit.
const gitIndex = ".git/index"

// A survey has a stamp for each name in a workspace.
type survey map[string]stamp

// A stamp changes whenever a file does. A folder's is only its mode.
type stamp struct {
	mode    fs.FileMode
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func stampOf(info fs.FileInfo) stamp {
	if info.IsDir() {
		return stamp{mode: info.Mode()}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{info.Mode(), stat.Ino, stat.Size, stat.Ctim}
}

func takeSurvey(ctx context.Context, workspace string) (survey, error) {
	found := survey{}
	return found, filetree.Walk(ctx, workspace, func(name string, info fs.FileInfo) error {
		found[name] = stampOf(info)
		return nil
	})
}

// A changeSet is a folder with what a script did to a workspace.
type changeSet string

// written has the files that it made or changed.
func (c changeSet) written() string { return filepath.Join(string(c), "written") }

// removed lists the names that it took away, each ended by NUL.
func (c changeSet) removed() string { return filepath.Join(string(c), "removed") }

// record uses up the survey. It reports whether the changes could be right for another workspace with the same key files.
func (c changeSet) record(ctx context.Context, workspace string, before survey, owner idmap.User, budget *filetree.Budget, isKey func(string) bool) (portable bool, err error) {
	if err := os.Mkdir(c.written(), 0o700); err != nil {
		return false, err
	}
	portable = true
	err = filetree.CopySome(ctx, workspace, c.written(), owner, budget, func(name string, info fs.FileInfo) bool {
		was, existed := before[name]
		delete(before, name)
		changed := was != stampOf(info)
		portable = portable && (!changed || !existed || name == gitIndex || isKey(name))
		// A folder keeps its mode for the files in it that are repeated.
		return changed || info.IsDir() && info.Mode().Perm() != 0o755
	})
	removed := slices.Collect(maps.Keys(before))
	return portable && len(removed) == 0, cmp.Or(err, os.WriteFile(c.removed(), []byte(strings.Join(append(removed, ""), "\x00")), 0o600))
}

// fit reports whether portable changes would replace none of a workspace's own files.
func (c changeSet) fit(ctx context.Context, workspace string, isKey func(string) bool) bool {
	return filetree.Walk(ctx, c.written(), func(name string, info fs.FileInfo) error {
		found, err := os.Lstat(workspace + "/" + name)
		if filetree.IsAbsent(err) || name == gitIndex || isKey(name) || err == nil && found.IsDir() && info.IsDir() {
			return nil
		}
		return fs.ErrExist
	}) == nil
}

// repeat makes the changes in a workspace, which is the same as the script's was, or else one that they fit.
func (c changeSet) repeat(ctx context.Context, workspace string, owner idmap.User, same bool) error {
	removed, err := os.ReadFile(c.removed())
	if err != nil {
		return err
	}
	tree, err := filetree.Open(workspace, owner)
	if err != nil {
		return err
	}
	defer tree.Close()
	for name := range strings.FieldsFuncSeq(string(removed), func(r rune) bool { return r == 0 }) {
		if err := tree.Remove(name); err != nil {
			return err
		}
	}
	return filetree.CopySome(ctx, c.written(), workspace, owner, budgetIn(workspace, resultName), func(name string, _ fs.FileInfo) bool { return same || name != gitIndex })
}
