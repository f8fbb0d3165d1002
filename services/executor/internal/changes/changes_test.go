package changes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/captest"
)

// named returns the files of a patch, which must have plain names.
func named(r Result) string {
	var names []string
	for line := range strings.Lines(string(r.Patch)) {
		if rest, ok := strings.CutPrefix(line, "diff --git a/"); ok {
			names = append(names, strings.Fields(rest)[0])
		}
	}
	return strings.Join(names, " ")
}

func TestThePatchIsGits(t *testing.T) {
	t.Parallel()
	f := newRepository(t, map[string]string{"a b": "1\n2\n3\n", "gone": "x\ny", "run": "x\n"}, "")
	f.mark("turn")
	f.sh("printf '1\\nb\\n3\\n' > 'a b'; rm gone; chmod +x run; touch empty pad/1; mkfifo pipe")
	got := f.diff("turn")
	want := f.sh("git add -A; git diff --cached --full-index --no-renames")
	if string(got.Patch) != want || got.FilesChanged != 4 || got.LinesAdded != 1 || got.LinesRemoved != 3 {
		t.Errorf("got %d files +%d -%d:\n%s\nwant:\n%s", got.FilesChanged, got.LinesAdded, got.LinesRemoved, got.Patch, want)
	}
}

func TestTurns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ init, before, during, want string }{
		"dirty before":      {"", "echo dirt >> a; echo dirt > new; rm b", "echo more >> a", "a"},
		"commit and gc":     {"", "", "echo more >> a; git commit -qam next; git gc -q --prune=now", "a"},
		"switch branch":     {"", "git switch -qc other; git rm -q a; git commit -qm other; git switch -q -", "git switch -q other", "a"},
		"clone inside":      {"", "git init -q ../lib; cd ../lib; echo x > x; git add x; git commit -qm x", "git clone -q ../lib", "lib/x"},
		"nested before":     {"", "git clone -q . sub", "echo more >> sub/a", "sub/a"},
		"linked worktree":   {"", "cd ..; mv work main; git -C main worktree add -q ../work", "echo more >> a", "a"},
		"SHA-256":           {"--object-format=sha256", "", "echo more >> a", "a"},
		"index version 4":   {"", "git update-index --index-version 4", "echo more >> a", "a"},
		"split index":       {"", "git update-index --split-index; echo x >> b; git add b", "echo more >> a; rm b", "a b"},
		"damaged index":     {"", "truncate -s 100 .git/index", "echo more >> a", "a"},
		"same size at once": {"", "", "touch -r a ../time; echo z > a; touch -r ../time a", "a"},
		"autocrlf":          {"", "git config core.autocrlf true; rm a; git checkout -q a; git add a", "echo more >> a", "a"},
		"filter":            {"", "git config filter.f.clean 'head -c1'; echo 'a filter=f' > .git/info/attributes; echo long > a; git add a", "rm a", "a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newRepository(t, map[string]string{"a": "a\n", "b": "b\n"}, c.init)
			f.sh(c.before)
			if got := named(f.roundTrip("turn", func() { f.sh(c.during) })); got != c.want {
				t.Errorf("changed %q, want %q", got, c.want)
			}
		})
	}
}

func TestOddNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir())
	f.roundTrip("turn", func() {
		for _, name := range []string{" a /b", "a b/c ", "é", "\xff\n\"", "-"} {
			f.write(name+"empty", "")
			f.write(name, "text\n")
		}
	})
}

func TestIgnoredFiles(t *testing.T) {
	t.Parallel()
	f := newRepository(t, map[string]string{".gitignore": "*.log\nbuild/\n.env\n", "build/tracked": "", "kept.log": "", "notes": ""}, "")
	f.sh("echo secret > .env; touch old.log; git update-index --index-version 4 --split-index")
	f.mark("one")
	f.sh("for f in kept.log new.log build/tracked build/new; do echo x >> $f; done")
	if got := f.diff("one"); named(got) != "build/tracked kept.log" || got.Warning != "" {
		t.Errorf("changed %q; %s", named(got), got.Warning)
	}

	// Changing the rules neither adds nor deletes what was there.
	f.sh("touch untracked")
	f.mark("two")
	f.sh("echo untracked > .gitignore; echo more >> .env")
	if got := f.diff("two"); named(got) != ".gitignore" || !strings.Contains(got.Warning, ".env") {
		t.Errorf("changed %q; %s", named(got), got.Warning)
	}
}

func TestTheRepositoryIsNeitherWrittenNorObeyed(t *testing.T) {
	t.Parallel()
	f := newRepository(t, map[string]string{"a": "a\n", ".gitattributes": "* filter=x diff=x\n"}, "")
	f.sh(`for key in core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean filter.x.smudge; do
		git config $key "touch $PWD/ran"; done`)
	const describe = "find .git -printf '%p %C@\n' | sort"
	before := f.sh(describe)
	if got := named(f.roundTrip("turn", func() { f.write("a", "b\n") })); got != "a" || f.sh(describe) != before {
		t.Errorf("changed %q, or .git", got)
	}
}

func TestGitIsRunOnlyToBorrow(t *testing.T) {
	t.Parallel()
	f := newRepository(t, map[string]string{"a": "a\n"}, "")
	f.age()
	for turn, want := range []int{2, 0, 0} {
		f.spawns = 0
		f.roundTrip(fmt.Sprint(turn), func() { f.sh("echo more >> a") })
		if f.spawns != want {
			t.Errorf("turn %d ran git %d times, want %d", turn, f.spawns, want)
		}
	}
	if copies, _ := os.ReadDir(filepath.Join(f.StateDir, "copies")); len(copies) > 3 {
		t.Errorf("%d files were copied", len(copies))
	}
}

func TestMarkIsIdempotentAndDiffRepeatable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir())
	f.mark("../odd id")
	f.write("a", "a\n")
	f.mark("../odd id")
	for range 2 {
		if got := named(f.diff("../odd id")); got != "a" {
			t.Errorf("changed %q", got)
		}
	}
	if got := f.diff("never"); got.Patch != nil || got.Warning != "" {
		t.Errorf("an unmarked turn has %+v", got)
	}
}

func TestOmissionsAreNamed(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	f := newRepository(t, map[string]string{"a": "a\n"}, "")
	f.sh(fmt.Sprintf("truncate -s %d huge still", maxFileBytes+1))
	f.mark("turn")
	f.sh("rm -rf .git; echo more | tee -a a huge small")
	for _, name := range []string{"x1", "x2", "x3"} {
		f.write(name, strings.Repeat(strings.Repeat("x", 1<<16)+"\n", 200))
	}
	const want = "The diff leaves out huge (larger than 16 MiB); x3 (no room within 32 MiB); a (earlier content not available)."
	if got := f.diff("turn"); named(got) != "small x1 x2" || got.Warning != want {
		t.Errorf("changed %q; %s", named(got), got.Warning)
	}
}

func TestStateStaysBoundedAndRecovers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir())
	for turn := range 60 {
		f.write("a", fmt.Sprint(turn, strings.Repeat("x", sweepBytes/4)))
		f.mark(fmt.Sprint(turn))
	}
	if files := f.picture(f.StateDir); len(files) > 2*keptTurns+5 {
		t.Errorf("the state has %d files", len(files))
	}
	if got := f.diff(fmt.Sprint(60 - keptTurns)); named(got) != "a" {
		t.Errorf("the oldest kept turn has %q; %s", named(got), got.Warning)
	}
	f.sh("truncate -s 50 ../state/turn-* ../state/copies/*")
	if _, err := Diff(t.Context(), f.Tree, "59"); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a damaged baseline gave %v", err)
	}
	f.roundTrip("next", func() { f.write("a", "b\n") })
}

func BenchmarkRepository(b *testing.B) {
	for _, files := range []int{20, 1000, 50_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			f := newFixture(b, b.TempDir())
			for i := range files {
				f.write(fmt.Sprintf("src/%d/file%d.go", i/25, i), strings.Repeat(fmt.Sprintln("line", i), 50))
			}
			f.write(".gitignore", strings.Repeat("*.o\n/build/\nnode_modules\n**/tmp/*.log\n*.py[co]\n", 10))
			time.Sleep(time.Second)                                                          // Git trusts its index only for files from an earlier second.
			f.sh("git init -q; git -c core.bigFileThreshold=1 add -A; git commit -qm first") // That makes one pack.
			b.Run("git status", func(b *testing.B) {
				for b.Loop() {
					_, err := f.run(b.Context(), Command{Argv: []string{"git", "status", "--porcelain"}, Dir: f.Root})
					f.must(err)
				}
			})
			turn := 0
			b.Run("first Mark", func(b *testing.B) {
				for b.Loop() {
					turn++
					f.StateDir = filepath.Join(f.base, fmt.Sprint("state", turn))
					f.mark("first")
				}
			})
			b.Run("Mark and Diff", func(b *testing.B) {
				for b.Loop() {
					turn++
					f.mark(fmt.Sprint(turn))
					f.write("src/0/file0.go", fmt.Sprintln(turn))
					f.diff(fmt.Sprint(turn))
				}
			})
		})
	}
}

func TestAYoungFileIsNotTakenOnTrust(t *testing.T) {
	t.Parallel()
	const written = int64(1e18 + 1)
	file := entry{path: "a", id: "id", stamp: stamp{mode: modeFile, changed: written}}
	for age, want := range map[time.Duration]int{time.Millisecond: 1, time.Second: 0} {
		before := &baseline{taken: written + int64(age), entries: []entry{file}}
		if got := compare(before, before.entries, &omissions{}); len(got) != want {
			t.Errorf("at the age of %v, %d files are read, want %d", age, len(got), want)
		}
	}
}

func TestWhatCannotBeReadIsNotDeleted(t *testing.T) {
	t.Parallel()
	before := &baseline{entries: []entry{{path: "d/a", id: "id", stamp: stamp{mode: modeFile}}}}
	var omitted omissions
	got := compare(before, []entry{{path: "d/", stamp: stamp{mode: modeUnreadable}}}, &omitted)
	if len(got) != 0 || !strings.Contains(omitted.warning(), "d/ (cannot be read)") {
		t.Errorf("got %v; %s", got, omitted.warning())
	}
}
