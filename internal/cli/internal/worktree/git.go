// Package worktree takes a user's folder to a server as an archive, and brings a patch back to it.
// The user's own git decides what is ignored, so the result is what `git status` leads them to expect.
package worktree

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// namesARepository matches the variables with which a git hook would turn the commands for a scratch repository on the user's.
var namesARepository = regexp.MustCompile(`^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)=`)

// A Tree is a repository's working tree, or a plain folder.
type Tree struct {
	// Root is absolute.
	Root string
	// Git is the program.
	Git string
}

// IsRepository is not misled by the empty .git that a running sandbox puts in a plain folder.
func IsRepository(dir string) bool {
	git := filepath.Join(dir, ".git")
	if info, err := os.Stat(git); err == nil && !info.IsDir() {
		return true
	}
	_, err := os.Stat(filepath.Join(git, "HEAD"))
	return err == nil
}

// Environ returns the user's variables, for a git that is to work in the folder where it starts.
func Environ() []string { return slices.DeleteFunc(os.Environ(), namesARepository.MatchString) }

func (t Tree) command(ctx context.Context, input []byte, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, t.Git, args...)
	command.Dir, command.Stdin = t.Root, bytes.NewReader(input)
	command.Env = Environ()
	return command
}

// git runs in the root, and returns the output. A failure is in git's own words.
func (t Tree) git(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	command := t.command(ctx, input, args...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil && complaint.Len() > 0 {
		words := strings.NewReplacer("error: ", "", "fatal: ", "", "\n", "; ").Replace(strings.TrimSpace(complaint.String()))
		return nil, cmp.Or(ctx.Err(), errors.New(words))
	}
	return output, err
}

// FindGit returns the program, or says how to install it.
func FindGit() (string, error) {
	for _, name := range []string{"git", "/usr/bin/git"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("git is not installed: run `sudo apt-get install git` (Fedora: `sudo dnf install git`)")
}
