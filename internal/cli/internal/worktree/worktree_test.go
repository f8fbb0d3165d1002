package worktree_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
)

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", `commit() { git add -A; git -c user.name=T -c user.email=t@spindle.invalid commit -qm "$1"; }`+"\n"+script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func treeOf(t *testing.T, script string) worktree.Tree {
	t.Helper()
	tree := worktree.Tree{Root: t.TempDir(), Git: "git"}
	shell(t, tree.Root, script)
	return tree
}

func pack(t *testing.T, tree worktree.Tree, commits int) []byte {
	t.Helper()
	archive, err := tree.Pack(t.Context(), worktree.Packing{Commits: commits, MaxBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	return archive.Data
}

func namesIn(t *testing.T, archive []byte) (names []string) {
	t.Helper()
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	for entries := tar.NewReader(plain); err == nil; {
		var header *tar.Header
		if header, err = entries.Next(); err == nil {
			names = append(names, header.Name+header.Linkname)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return names
}

func TestAnArchiveHasWhatGitDoesNotIgnore(t *testing.T) {
	t.Parallel()
	const files = `mkdir -p build src; echo 'build/
*.log
!kept.log' >.gitignore; echo .env >src/.gitignore; touch build/out a.log kept.log src/.env src/main.go "$(printf 'odd\n\377')"; ln -s /etc link-to; mkfifo pipe;`
	usual := []string{".gitignore", "kept.log", "link-to/etc", "odd\n\xff", "src/.gitignore", "src/main.go"}
	for name, test := range map[string]struct {
		script string
		want   []string
	}{
		"a plain folder":             {files, usual},
		"before the first commit":    {"git init -q;" + files, usual},
		"tracked, though ignored":    {"git init -q; touch a.log gone; commit 1; rm gone; echo '*.log' >.gitignore; touch b.log", []string{".gitignore", "a.log"}},
		"excluded by the repository": {"git init -q; mkdir -p .git/info; echo mine >.git/info/exclude; touch mine ours", []string{"ours"}},
		"inner repositories": {
			"git init -q; for d in sub new; do git init -q $d; (cd $d; echo x >.gitignore; touch x y; commit 1); [ $d = new ] || commit 1; done",
			[]string{"new/.gitignore", "new/y", "sub/.gitignore", "sub/y"},
		},
		"a link in place of a folder": {"git init -q; mkdir d; touch d/passwd; commit 1; rm -r d; ln -s /etc d", []string{"d/etc"}},
	} {
		if diff := cmp.Diff(test.want, namesIn(t, pack(t, treeOf(t, test.script), 0))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyTheLastCommitsGoAlong(t *testing.T) {
	tree := treeOf(t, `git init -q -b work; git remote add origin https://me:password@spindle.invalid/r
for n in one two three; do echo $n >f; commit $n; done; git branch other; echo four >f; touch new; chmod +x new`)
	t.Setenv("GIT_INDEX_FILE", filepath.Join(tree.Root, "index-of-a-hook"))
	archive, copied := pack(t, tree, 2), t.TempDir()
	if err := os.WriteFile(filepath.Join(copied, "a.tgz"), archive, 0o600); err != nil {
		t.Fatal(err)
	}
	got := shell(t, copied, `unset GIT_INDEX_FILE; tar xf a.tgz --no-same-owner; rm a.tgz; git log --format=%s; git branch; git status --short; test -x new; ! grep -r -e password -e `+tree.Root+` .git`)
	if want := "three\ntwo\n* work\n M f\n?? new\n"; got != want {
		t.Errorf("the copy has\n%swant\n%s", got, want)
	}
	shell(t, tree.Root, "test ! -e index-of-a-hook")
}

func TestATreeThatIsTooLargeNamesItsLargestFile(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	tree, noise := treeOf(t, "touch small"), make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	if err := os.WriteFile(filepath.Join(tree.Root, "video"), noise, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := tree.Pack(t.Context(), worktree.Packing{MaxBytes: 1 << 20}); err == nil || !strings.Contains(err.Error(), "limit of 1.0 MiB, and its largest file is video") {
		t.Errorf("got %v", err)
	}
}

func TestAPatchAppliesWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	change := func(name, from, to string) string {
		return "diff --git a/" + name + " b/" + name + "\n--- a/" + name + "\n+++ b/" + name + "\n@@ -1 +1 @@\n-" + from + "\n+" + to + "\n"
	}
	create := func(name string) string {
		return "diff --git a/" + name + " b/" + name + "\nnew file mode 100755\n--- /dev/null\n+++ b/" + name + "\n@@ -0,0 +1 @@\n+x\n"
	}
	outer := treeOf(t, `git init -q; mkdir inner; cd inner; printf 'a\r\n' >a; echo b >b; ln -s .. up`)
	tree, good := worktree.Tree{Root: filepath.Join(outer.Root, "inner"), Git: "git"}, change("a", "a\r", "A \r")
	for _, bad := range []string{change("b", "other", "B"), create("../out"), create("up/out"), create(".git/hooks/pre-commit"), create("b")} {
		if err := tree.Apply(t.Context(), []byte(good+bad)); err == nil || tree.Has(t.Context(), []byte(good)) {
			t.Errorf("got %v for\n%s", err, bad)
		}
	}
	if err := tree.Apply(t.Context(), []byte(good)); err != nil || !tree.Has(t.Context(), []byte(good)) {
		t.Error(err)
	}
	if got := shell(t, tree.Root, "cat a b; ls -A . .."); got != "A \r\nb\n.:\na\nb\nup\n\n..:\n.git\ninner\n" {
		t.Errorf("got %q", got)
	}
}

func TestATreeHasAPatchOnlyOnceItIsApplied(t *testing.T) {
	settings := filepath.Join(t.TempDir(), "gitconfig")
	shell(t, ".", "git config --file "+settings+" apply.ignoreWhitespace change")
	t.Setenv("GIT_CONFIG_GLOBAL", settings)
	for name, change := range map[string]string{
		"a mode":                      "chmod +x f",
		"a block made like another":   "sed -i s/wrong/right/ f",
		"a line that the other lacks": "sed -i /extra/d f",
		"only blanks":                 "sed -i 's/^x y/x   y/' f",
	} {
		tree := treeOf(t, `git init -q; for middle in right wrong 'right\nextra'; do printf "a\nb\nc\n$middle\nd\ne\nf\n"; done >f; printf 'x y\nend\n' >>f; commit 1`)
		patch := []byte(shell(t, tree.Root, change+"; git diff; git checkout -q ."))
		if tree.Has(t.Context(), patch) {
			t.Errorf("%s: it has the change beforehand", name)
		}
		if err := tree.Apply(t.Context(), patch); err != nil || !tree.Has(t.Context(), patch) {
			t.Errorf("%s: it lacks the change afterwards (%v)", name, err)
		}
	}
}
