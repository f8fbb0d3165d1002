package filetree_test

import (
	"archive/tar"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnyEntriesStayInsideAndCopyWhole(t *testing.T) {
	list := func(dir string) map[string]string {
		found := map[string]string{}
		check(t, filetree.Walk(t.Context(), dir, func(name string, info fs.FileInfo) error {
			content, err := os.Readlink(dir + "/" + name)
			if info.Mode().IsRegular() && err != nil {
				data, _ := os.ReadFile(dir + "/" + name)
				content = string(data) + info.ModTime().String()
			}
			found[name] = info.Mode().String() + content
			return nil
		}))
		return found
	}
	rapid.Check(t, func(r *rapid.T) {
		top := t.TempDir()
		for _, dir := range []string{"/around/tree", "/around/a", "/copy"} {
			check(r, os.MkdirAll(top+dir, 0o755))
		}
		check(r, os.WriteFile(top+"/around/a/b", []byte("outside"), 0o644))
		outside := list(top + "/around/a")
		tree, err := filetree.Open(top+"/around/tree", idmap.Unprivileged())
		check(r, err)
		defer tree.Close()
		paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "\xff", "..", top + "/around"}), 1, 3), func(parts []string) string { return path.Join(parts...) })
		for range rapid.IntRange(1, 12).Draw(r, "entries") {
			entry := &tar.Header{
				Typeflag: rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink, 'x'}).Draw(r, "type"),
				Name:     paths.Draw(r, "name"), Linkname: paths.Draw(r, "to"), Mode: rapid.Int64Range(0, 0o7777).Draw(r, "mode"),
			}
			// Many of these cannot be done, and say so.
			if entry.Typeflag == 'x' {
				_ = tree.Remove(entry.Name)
			} else {
				_ = tree.Put(entry, strings.NewReader("inside"))
			}
		}
		check(r, filetree.Copy(t.Context(), top+"/around/tree", top+"/copy", idmap.Unprivileged(), budget(1<<30)))
		around, _ := os.ReadDir(top + "/around")
		if diff := cmp.Diff(outside, list(top+"/around/a")) + cmp.Diff(list(top+"/around/tree"), list(top+"/copy")); diff != "" || len(around) != 2 {
			r.Fatalf("beside the tree is %v\n%s", around, diff)
		}
	})
}
