package executor_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor"
)

func (a agent) project(known string) *executorv1.ReadProjectResponse {
	a.t.Helper()
	request := &executorv1.ReadProjectRequest{Scope: a.scope(), Names: []string{"AGENTS.override.md", "AGENTS.md"}, MaxBytes: 8, KnownDigest: known}
	read, err := a.ReadProject(a.t.Context(), request)
	check(a.t, err)
	return read
}

func (a agent) instructions() []*executorv1.ProjectFile { return a.project("").GetInstructions() }

func (a agent) describe() *executorv1.DescribeRepositoryResponse {
	a.t.Helper()
	described, err := a.DescribeRepository(a.t.Context(), &executorv1.DescribeRepositoryRequest{Scope: a.scope()})
	check(a.t, err)
	return described
}

func TestReadInstructions(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+"mkdir sub/deep; echo outside >../AGENTS.md; echo 0123456789 >AGENTS.md")
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/repo/sub/deep"))
	const top = `AGENTS.md 11 "01234567"`
	for _, step := range []struct {
		change string
		want   []string
	}{
		{"", []string{top}},
		{"ln -s ../f deep/AGENTS.md; echo mid >AGENTS.md", []string{top, `sub/AGENTS.md 4 "mid\n"`, `sub/deep/AGENTS.md 4 "one\n"`}},
		{"rm deep/AGENTS.md; touch AGENTS.override.md deep/Agents.MD; mkfifo deep/AGENTS.override.md", []string{
			top, `sub/AGENTS.override.md 0 ""`, `sub/AGENTS.md 4 "mid\n"`, "sub/deep/AGENTS.override.md: it is not a regular file", `sub/deep/Agents.MD 0 ""`,
		}},
		{"git init -q deep; ln -sf ../../../AGENTS.md deep/AGENTS.override.md; mkdir deep/AGENTS.md", []string{
			"sub/deep/AGENTS.override.md: it is a link to nothing that the sandbox can see", "sub/deep/AGENTS.md: it is a folder, not a regular file",
		}},
	} {
		onHost(t, dir+"/repo/sub", step.change)
		var got []string
		for _, file := range a.instructions() {
			line := fmt.Sprintf("%s %d %q", file.GetPath(), file.GetSize(), file.GetData())
			if file.GetError() != "" {
				line = file.GetPath() + ": " + file.GetError()
			}
			got = append(got, strings.TrimPrefix(line, dir+"/repo/"))
		}
		if !slices.Equal(got, step.want) {
			t.Errorf("after %q: got %q, want %q", step.change, got, step.want)
		}
	}

	managed := a.agent(nil)
	managed.run("echo here >AGENTS.md")
	if files := managed.instructions(); len(files) != 1 || files[0].GetPath() != "/workspace/AGENTS.md" {
		t.Errorf("without a repository: %v", files)
	}
}

func TestOnlyTheLatestTurnsFinishReleases(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{ReleaseDelay: time.Millisecond})
	first, witness := n.agent(nil), n.agent(nil)
	second, turnless := first, first
	second.turn, turnless.turn, witness.turn = "second", "", ""
	first.instructions()
	second.instructions()
	first.instructions()
	first.finish()
	turnless.run("true")
	turnless.finish()
	witness.run("true")
	eventually(t, "a sandbox that no turn holds is gone", func() bool { return witness.sandboxes() == 0 })
	if first.sandboxes() == 0 {
		t.Fatal("the second turn lost its sandbox")
	}
	second.finish()
	second.describe()
	eventually(t, "the turn's sandbox is gone", func() bool { return first.sandboxes() == 0 })
}

func TestATurnThatOnlyReadHasNoDiffAndNeedsNoSandbox(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("touch earlier")
	a.turn = "reading"
	a.instructions()
	turnless := a
	turnless.turn = ""
	turnless.run("touch f")
	a.close(false)
	if got := a.finish().GetFilesChanged() + turnless.finish().GetFilesChanged(); got != 0 || a.sandboxes() != 0 {
		t.Errorf("%d files changed, and %d sandboxes run", got, a.sandboxes())
	}
}

// agreesWithGit asks twice, so that an answer which was remembered is checked too.
func (a agent) agreesWithGit(after string) {
	a.t.Helper()
	first := a.describe()
	second := a.describe()
	head, dirty := a.run("git rev-parse -q --verify HEAD || true"), a.run("git --no-optional-locks status --porcelain") != ""
	for _, got := range []*executorv1.DescribeRepositoryResponse{first, second} {
		if got.GetHead() != head || got.HasChanges == nil || got.GetHasChanges() != dirty {
			a.t.Errorf("after %q: got %v, want %q and %t", after, got, head, dirty)
		}
	}
}

func TestDescribeRepositoryAgreesWithGit(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	if got := a.describe(); got.GetRoot() != "" || got.HasChanges != nil {
		t.Errorf("an empty workspace gave %v", got)
	}
	for _, change := range []string{
		"git init -q", "echo one >f", "git add f", "git commit -qm one", "echo two >f", "git commit -qam two; git pack-refs --all",
		"git reset -q --soft HEAD~", "git reset -q --hard; git checkout -q --detach", "chmod +x f", "chmod -x f", "rm f", "git checkout -q f",
		"git update-index --assume-unchanged f; echo longer >f", "git update-index --no-assume-unchanged f", "git checkout -q f",
		"git init -q inner; git -C inner commit -qm one --allow-empty", "git add inner; git commit -qm inner",
		"git -C inner commit -qm two --allow-empty", "git commit -qam inner", "touch inner/new", "git rm -q --cached inner; rm -rf inner; git commit -qm out",
		"touch new; echo new >~/ignore; git config --global core.excludesFile ~/ignore", "echo >~/ignore",
	} {
		a.run(change + "; sleep 0.025") // Only the answer for a tree that has settled is remembered.
		a.agreesWithGit(change)
	}
}

func TestDescribeRepositoryHidesCredentials(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run(`git init -q; git remote add origin https://me:secret@a.test/r.git?key=secret; git remote add Up.stream git@b.test:r
		git remote add third https://secret@c.test/r; git remote add ssh ssh://git@d.test/r; git remote add odd https://me:se/cret@e.test/r`)
	want := map[string]string{"origin": "https://a.test/r.git", "Up.stream": "git@b.test:r", "third": "https://c.test/r", "ssh": "ssh://git@d.test/r"}
	for _, change := range []string{"true", "mv .git/config .git/more; git config include.path more"} {
		a.run(change)
		if got := a.describe(); !maps.Equal(got.GetRemoteUrls(), want) || got.GetRoot() != "/workspace" {
			t.Errorf("after %q: got %v", change, got)
		}
	}
}

func TestDescribeRepositorySparesGit(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+"git worktree add -q ../tree; git config core.fsmonitor 'echo >>/tmp/monitor'; touch ../tree/sub/f")
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir + "/tree")).mode(fullAccess)
	a.run(`mkdir -p ~/.local/bin; printf '#!/bin/sh\necho >>/tmp/runs; exec /usr/bin/git "$@"' >~/.local/bin/git; chmod +x ~/.local/bin/git`)
	index, err := os.Stat(dir + "/repo/.git/worktrees/tree/index")
	check(t, err)
	eventually(t, "a clean tree is described without git", func() bool {
		got := a.describe()
		if got.HasChanges == nil || got.GetHasChanges() || len(got.GetHead()) != 40 {
			t.Fatalf("got %v", got)
		}
		return a.run("rm /tmp/runs 2>/dev/null || echo none") == "none"
	})
	a.run("echo more >>sub/f")
	if !a.describe().GetHasChanges() {
		t.Error("a longer file is no change")
	}
	a.prints("ls /tmp | grep -c -e runs -e monitor || true", "0")
	if now, err := os.Stat(dir + "/repo/.git/worktrees/tree/index"); err != nil || !os.SameFile(index, now) {
		t.Errorf("the index was written (%v)", err)
	}
}

func TestReadChainFollowsTheWorkingFolderOfARunningSandbox(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run("mkdir -p .codex sub/.codex/config.toml sub/deep; echo 0123456789 >.codex/config.toml; echo deep >sub/deep/other; touch sub/deep/.codex")
	a.workspace = proto.CloneOf(a.workspace)
	a.workspace.Environment.Cwd = "/workspace/sub/deep"
	a.prints("pwd", "/workspace/sub/deep")
	read, err := a.ReadChain(t.Context(), &executorv1.ReadChainRequest{Scope: a.scope(), Names: []string{".codex/config.toml", "other"}, MaxBytes: 8})
	check(t, err)
	var got []string
	for _, file := range read.GetFiles() {
		got = append(got, fmt.Sprintf("%s %d %q %t", file.GetPath(), file.GetSize(), file.GetData(), file.GetError() != ""))
	}
	want := []string{`/workspace/.codex/config.toml 11 "01234567" false`, `/workspace/sub/.codex/config.toml 0 "" true`, `/workspace/sub/deep/other 5 "deep\n" false`}
	if !slices.Equal(got, want) || a.sandboxes() != 1 {
		t.Errorf("got %q in %d sandboxes, want %q in one", got, a.sandboxes(), want)
	}
}
