package workspace

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	maxPointerBytes = 8192
	maxModulesBytes = 1 << 20
	maxSubmodules   = 256
)

func isGitRoot(dir string) bool {
	return isRegular(filepath.Join(dir, ".git")) || isRegular(filepath.Join(dir, ".git", "HEAD"))
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// A gitDir is the repository that a .git file points to.
type gitDir struct {
	sandbox.Mount
	// vouched means that the repository names the workspace as its worktree.
	vouched bool
}

// linkedGitDir finds the repository of a linked worktree or a submodule.
// Anyone may have written the .git file, so by itself it opens no doors.
func (p *Policy) linkedGitDir(root string) (gitDir, bool) {
	dotGit := filepath.Join(root, ".git")
	own := readPointer(dotGit, "gitdir: ")
	if own == "" || !isRegular(filepath.Join(own, "HEAD")) {
		return gitDir{}, false
	}
	// The file commondir could name any folder. A worktree's place in its repository cannot.
	common, vouched := own, false
	if parent := filepath.Dir(own); filepath.Base(parent) == "worktrees" {
		common = filepath.Dir(parent)
		vouched = !sandbox.Within(own, root) && readPointer(filepath.Join(own, "gitdir"), "") == dotGit
	}
	mount, err := resolve(common)
	usable := err == nil && mount.Source == common && isRegular(filepath.Join(common, "HEAD")) &&
		p.checkExposure(common) == nil && (vouched || within(common, p.allowed))
	return gitDir{mount, vouched}, usable
}

// readPointer returns the real path that a one-line file of git's leads to, or "".
func readPointer(path, prefix string) string {
	target, ok := strings.CutPrefix(strings.TrimRight(readStart(path, maxPointerBytes), "\r\n"), prefix)
	if !ok || target == "" {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(path), target)
	}
	return locate(filepath.Clean(target)).Source
}

// readStart returns the start of a regular file that is no link, or "".
func readStart(path string, limit int64) string {
	if !isRegular(path) {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return ""
	}
	return string(data)
}

// submoduleGits returns the .git of each submodule that is checked out, relative to the root.
// The user's own `git status` obeys what they point to.
func submoduleGits(root string) (names []string) {
	for line := range strings.Lines(readStart(filepath.Join(root, ".gitmodules"), maxModulesBytes)) {
		key, value, _ := strings.Cut(line, "=")
		name := filepath.Join(strings.Trim(strings.TrimSpace(value), `"`), ".git")
		if strings.TrimSpace(key) == "path" && filepath.IsLocal(name) && name != ".git" && len(names) < maxSubmodules && isGitRoot(filepath.Join(root, filepath.Dir(name))) {
			names = append(names, name)
		}
	}
	return names
}

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// plainHead reads what is checked out, if HEAD and its branch are files in the workspace's own .git folder.
func plainHead(root string) (commit string, known bool) {
	read := func(name string, limit int64) string {
		path := filepath.Join(root, ".git", name)
		if !filepath.IsLocal(name) || locate(path).Source != path {
			return ""
		}
		return strings.TrimSpace(readStart(path, limit))
	}
	commit = read("HEAD", maxPointerBytes)
	if branch, symbolic := strings.CutPrefix(commit, "ref: "); symbolic {
		if commit = read(branch, maxPointerBytes); commit == "" {
			before, _, _ := strings.Cut(read("packed-refs", maxModulesBytes)+"\n", " "+branch+"\n")
			commit = before[strings.LastIndexByte(before, '\n')+1:]
		}
	}
	return commit, commitID.MatchString(commit)
}
