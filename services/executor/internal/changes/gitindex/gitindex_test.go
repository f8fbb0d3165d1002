package gitindex

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestReadsWhatGitWrites(t *testing.T) {
	t.Parallel()
	long := "a/" + strings.Repeat("x", 200) // Dropping it takes two bytes in version 4.
	for version, add := range map[string]string{"2": "git add b", "3": "git add -N b", "4": "git add -N b"} {
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", "git init -q; mkdir a; echo 12 | tee a/b b "+long+
			"; git add a; "+add+"; git update-index --index-version "+version)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		data, _ := os.ReadFile(dir + "/.git/index")
		index, err := Parse(string(data), 20)
		var paths []string
		for _, e := range index.Entries {
			paths = append(paths, e.Path)
		}
		if err != nil || !slices.Equal(paths, []string{"a/b", long, "b"}) {
			t.Fatalf("version %s: got %q, %v", version, paths, err)
		}
		info, _ := os.Stat(dir + "/a/b")
		if e := index.Entries[0]; e.Size != 3 || e.Modified/1e9 != info.ModTime().Unix() {
			t.Errorf("version %s: got %+v", version, e)
		}
		for cut := range data {
			if _, err := Parse(string(data[:cut]), 20); err == nil {
				t.Errorf("version %s: the first %d bytes pass for an index", version, cut)
			}
		}
	}
}
