package pluginsource

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/text"
)

const (
	fetchTimeout      = 5 * time.Minute
	maxComplaintBytes = 1024
)

// fetch checks one commit out into an empty folder, and returns its name. It leaves no repository there.
func fetch(ctx context.Context, dir, address, ref string, mayBeLocal bool) (commit string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	protocols := "https:http:ssh:git"
	if mayBeLocal {
		protocols += ":file"
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--template="},
		{"fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", address, cmp.Or(ref, "HEAD")},
		{"checkout", "--quiet", "--detach", "FETCH_HEAD"},
		{"rev-parse", "HEAD"},
	} {
		// The same commit must give the same bytes on every machine.
		git := exec.CommandContext(ctx, "git", append([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.autocrlf=false"}, args...)...)
		var complaint bytes.Buffer
		git.Dir, git.Stderr, git.WaitDelay = dir, &complaint, time.Second
		git.Env = append(worktree.Environ(), "GIT_ALLOW_PROTOCOL="+protocols)
		said, err := git.Output()
		if err != nil {
			why := text.OneLine(text.Tail(text.FromBytes(complaint.Bytes()), maxComplaintBytes))
			return "", fmt.Errorf("git cannot fetch %s: %s", withoutCredentials(address), cmp.Or(why, cmp.Or(ctx.Err(), err).Error()))
		}
		commit = strings.TrimSpace(string(said))
	}
	return commit, os.RemoveAll(filepath.Join(dir, ".git"))
}

// withoutCredentials keeps the user of an SSH address. Over HTTP, that is often a token.
func withoutCredentials(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.User == nil {
		return address
	}
	if parsed.User = url.User(parsed.User.Username()); parsed.Scheme != "ssh" {
		parsed.User = nil
	}
	return parsed.String()
}
