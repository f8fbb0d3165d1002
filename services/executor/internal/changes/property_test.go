package changes

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// TestMain makes the properties repeatable and quick. The command line can override both.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "30")
	m.Run()
}

func scratch(t *testing.T, rt *rapid.T) *fixture {
	f := newFixture(rt, t.TempDir())
	rt.Cleanup(func() { os.RemoveAll(f.base) })
	return f
}

var (
	oddNames = rapid.SampledFrom([]string{"a", "b", "a.b", "a b", " c ", "é", "\xff", "q\"\\", "t\tn\n", "-x"})
	paths    = rapid.Map(rapid.SliceOfN(oddNames, 1, 2), func(parts []string) string { return strings.Join(parts, "/") })
	pieces   = rapid.SampledFrom([]string{"one\n", "two\n", "three\n", "4\n5\n6\n7\n", "\n", "crlf\r\n", "bare", "\xe9\n", "-- a\n", "++ b\n", "\\ No\n", "@@\n"})
	texts    = rapid.Map(rapid.SliceOfN(pieces, 0, 20), func(parts []string) string { return strings.Join(parts, "") })
)

// scramble makes random changes, of which some put a file in a folder's place or the reverse.
func scramble(t *rapid.T, f *fixture) {
	for range rapid.IntRange(0, 8).Draw(t, "changes") {
		name := paths.Draw(t, "path")
		path := filepath.Join(f.Root, name)
		if info, err := os.Lstat(filepath.Dir(path)); err == nil && !info.IsDir() {
			f.must(os.Remove(filepath.Dir(path)))
		}
		old, _ := os.ReadFile(path)
		f.must(os.RemoveAll(path))
		switch rapid.IntRange(0, 5).Draw(t, "kind") {
		case 0, 1:
			at := rapid.IntRange(0, len(old)).Draw(t, "at")
			f.write(name, string(old[:at])+texts.Draw(t, "text")+string(old[min(at+3, len(old)):]))
		case 2:
			f.write(name, "\x00"+string(rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "bytes")))
		case 3:
			f.write(name, string(old))
			f.must(os.Chmod(path, 0o755))
		case 4:
			f.must(os.MkdirAll(filepath.Dir(path), 0o755))
			f.must(os.Symlink("to/"+paths.Draw(t, "target"), path))
		}
	}
}

func TestGitAppliesEveryDiff(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		f := scratch(t, rt)
		if rapid.Bool().Draw(rt, "large") {
			f.pad()
		}
		for turn := range 2 {
			scramble(rt, f)
			commit := func() {
				if rapid.Bool().Draw(rt, "commit") {
					f.sh("git init -q; git add -A; git commit -q --allow-empty -m work")
				}
			}
			commit()
			f.roundTrip(fmt.Sprint(turn), func() {
				scramble(rt, f)
				commit()
			})
		}
	})
}

func TestIgnoresWhatGitIgnores(t *testing.T) {
	t.Parallel()
	atoms := rapid.SampledFrom([]string{
		"a", "b", "ab", ".c", "*", "*", "?", "[ab]", "[!a]", "[^/]", "[a-c]", "[]a]", "[[:alpha:]]", "[", `\*`, `\ `, " ", "é", "#",
	})
	part := rapid.OneOf(rapid.Just("**"), rapid.Map(rapid.SliceOfN(atoms, 1, 2), func(a []string) string { return strings.Join(a, "") }).
		Filter(func(s string) bool { return s != "**" }))
	rule := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") +
			strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts"), "/") +
			rapid.SampledFrom([]string{"\n", "\n", "/\n", "\r\n", "  \n"}).Draw(t, "end")
	})
	f := newFixture(t, t.TempDir())
	f.sh("git init -q")
	for _, dir := range []string{"", "a/", "a/b/", "a/b/a/", "b/", "b/a/"} {
		for _, name := range []string{"ab", "a.c", "b.c", "*", "a ", "é", "]", "#"} {
			f.write(dir+name, "")
		}
	}
	f.sh("git add a/b/ab b/a.c")
	rapid.Check(t, func(rt *rapid.T) {
		for range 5 {
			for _, file := range []string{".gitignore", "a/.gitignore", ".git/info/exclude"} {
				f.write(file, strings.Join(rapid.SliceOfN(rule, 0, 3).Draw(rt, file), ""))
			}
			want := strings.Split(strings.TrimSuffix(f.sh("git ls-files -zco --exclude-standard"), "\x00"), "\x00")
			slices.Sort(want)
			found, err := scan(t.Context(), f.Root, nil)
			f.must(err)
			var got []string
			for _, e := range found.entries {
				if e.isFile() {
					got = append(got, e.path)
				}
			}
			if d := cmp.Diff(want, got); d != "" {
				rt.Fatalf("(-git +scan):\n%s", d)
			}
		}
	})
}

func TestASurveyNeverContradictsGit(t *testing.T) {
	t.Parallel()
	commands := rapid.SampledFrom([]string{
		"git add -A", "git add -A; git commit -q --allow-empty -m work", "git add -A; git commit -q --allow-empty -m work", "git add -N .",
		"git config core.autocrlf true", "git config core.fileMode false", "git update-index --split-index", "git pack-refs --all",
		"echo 'a*' >.git/info/exclude", "git ls-files -z | xargs -0r git update-index --skip-worktree --", "git clean -fdq", "git reset -q",
	})
	rapid.Check(t, func(rt *rapid.T) {
		f, answers := scratch(t, rt), map[string]bool{}
		f.sh("git init -q")
		for range 6 {
			if rapid.Bool().Draw(rt, "edit") {
				scramble(rt, f)
			} else {
				f.sh(commands.Draw(rt, "command"))
			}
			survey := Inspect(t.Context(), f.Root, nil)
			head, status, _ := strings.Cut(f.sh("git rev-parse -q --verify HEAD || echo; git --no-optional-locks status --porcelain 2>/dev/null"), "\n")
			earlier, seen := answers[survey.Fingerprint]
			if dirty := status != ""; survey.Head != head || survey.Dirty && !dirty || seen && earlier != dirty {
				rt.Fatalf("got %+v, but git says %q and %q", survey, head, status)
			}
			if survey.Fingerprint != "" {
				answers[survey.Fingerprint] = status != ""
			}
		}
	})
}
