package patch

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// files maps names to contents. A content of "-> target" is a link, and "|" is a pipe.
type files map[string]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) create(t testing.TB) string {
	dir := t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(target, path))
		} else if content == "|" {
			must(t, syscall.Mkfifo(path, 0o644))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func (f files) check(t *testing.T, dir string) {
	t.Helper()
	got := files{}
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, _ error) error {
		switch name := strings.TrimPrefix(path, dir+"/"); e.Type() {
		case fs.ModeSymlink:
			target, _ := os.Readlink(path)
			got[name] = "-> " + target
		case fs.ModeNamedPipe:
			got[name] = "|"
		case 0:
			content, _ := os.ReadFile(path) //nolint:gosec // The test owns the folder.
			got[name] = string(content)
		}
		return nil
	}))
	if d := cmp.Diff(f, got); d != "" {
		t.Errorf("files (-want +got):\n%s", d)
	}
}

func envelope(body string) string { return beginMarker + "\n" + body + "\n" + endMarker + "\n" }

func TestUpdates(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, chunks, after string }{
		"first match wins":       {"a\na\n", "-a\n+b", "b\na\n"},
		"anchor":                 {"a\nf()\na\n", "@@ f()\n-a\n+b", "a\nf()\nb\n"},
		"cursor moves on":        {"a\na\n", "@@\n-a\n+b\n@@\n-a\n+c", "b\nc\n"},
		"end of file":            {"a\na\n", "-a\n+b\n*** End of File\n", "a\nb\n"},
		"exact beats loose":      {" a\na \na\n", "-a\n+b", " a\na \nb\n"},
		"right trim beats trim":  {" a\na \n", "-a\n+b", " a\nb\n"},
		"loose context is kept":  {"\tif x { \nold\n", "   if x {\n-old\n+new", "\tif x { \nnew\n"},
		"folded context is kept": {"a\u2014\u201Cb\u2019\u00A0c\nold\n", " a-\"b' c\n-old\n+new", "a\u2014\u201Cb\u2019\u00A0c\nnew\n"},
		"blank line is context":  {"a\nb\na\n\nb\n", " a\n\n-b\n+c", "a\nb\na\n\nc\n"},
		"trailing blank":         {"a\nb\n", "-a\n+c\n\n@@\n-b\n+d\n", "c\nd\n"},
		"additions are appended": {"a\nb\n", "@@ a\n+z\n@@\n-b\n+c", "a\nc\nz\n"},
		"empty file":             {"", "+a", "a\n"},
		"marker as context":      {"*** Add File: x\na\n", " *** Add File: x\n-a", "*** Add File: x\n"},
		"CRLF":                   {"a\r\nb\r\n", "-a\n+c\n+d", "c\r\nd\r\nb\r\n"},
		"CR in the chunk":        {"a\r\nb\r\n", "-a\r\n+c\r", "c\r\nb\r\n"},
		"mixed endings":          {"a\r\nb\nc\nd\r\n", " b\n-c\n+e\n d", "a\r\nb\ne\r\nd\r\n"},
		"CR endings":             {"a\rb\r", "-a\n+c", "c\rb\r"},
		"Latin-1":                {"caf\xe9\na\n", "-a\n+b", "caf\xe9\nb\n"},
		"BOM":                    {"\uFEFFa\n", "-a\n+b", "\uFEFFb\n"},
		"BOM in the chunk":       {"\uFEFFa\n", "-\uFEFFa\n+\uFEFFb", "\uFEFFb\n"},
		"no final newline":       {"a\nb", "-a\n+c\n b", "c\nb"},
		"final blank line":       {"a\nb\n\n", "-a\n+c", "c\nb\n\n"},
		"append to unended":      {"a\r\nb", "+c", "a\r\nb\r\nc\r\n"},
		"replace unended":        {"a\nb", "-b\n+c", "a\nc\n"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := files{"f": c.before}.create(t)
			_, err := Apply(dir, envelope("*** Update File: f\n"+c.chunks))
			must(t, err)
			files{"f": c.after}.check(t, dir)
		})
	}
}

func TestOperations(t *testing.T) {
	t.Parallel()
	const update, change = "*** Update File: ", "\n-a\n+b"
	for name, c := range map[string]struct {
		before files
		body   string
		after  files
	}{
		"add":                  {files{"old": "x"}, "*** Add File: d/e/f\n+a\n+\n\n*** Add File: old\n*** Add File: bat\n+a\r", files{"d/e/f": "a\n\n", "old": "", "bat": "a\r\n"}},
		"environment":          {files{"f": "a\n"}, "*** Environment ID: e\n*** Delete File: f", files{}},
		"named twice":          {files{"f": "a\n"}, update + "f" + change + "\n" + update + "./f\n-b\n+c", files{"f": "c\n"}},
		"add, update, delete":  {files{}, "*** Add File: f\n+a\n" + update + "f" + change + "\n*** Delete File: f", files{}},
		"file becomes folder":  {files{"f": "a\n"}, "*** Delete File: f\n*** Add File: f/g\n+b", files{"f/g": "b\n"}},
		"move over a file":     {files{"f": "a\n", "g": "x"}, update + "f\n*** Move to: g" + change, files{"g": "b\n"}},
		"move onto itself":     {files{"f": "a\n"}, update + "f\n*** Move to: ./f" + change, files{"f": "b\n"}},
		"move onto its link":   {files{"f": "a\n", "l": "-> f"}, update + "f\n*** Move to: l" + change, files{"f": "b\n", "l": "-> f"}},
		"update through link":  {files{"d/f": "a\n", "l": "-> d/f"}, update + "l" + change, files{"d/f": "b\n", "l": "-> d/f"}},
		"delete only the link": {files{"f": "a\n", "l": "-> f"}, "*** Delete File: l", files{"f": "a\n"}},
		"up from a link":       {files{"d/e/x": "", "d/f": "a\n", "l": "-> d/e"}, update + "l/../f" + change, files{"d/e/x": "", "d/f": "b\n", "l": "-> d/e"}},
		"link becomes folder":  {files{"d/f": "a\n", "l": "-> d"}, "*** Delete File: l\n*** Add File: l/f\n+b", files{"d/f": "a\n", "l/f": "b\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := c.before.create(t)
			_, err := Apply(dir, envelope(c.body))
			must(t, err)
			c.after.check(t, dir)
		})
	}
}

func TestWrappings(t *testing.T) {
	t.Parallel()
	text := envelope("*** Update File: f\n-a\n+b\n*** Add File: g\n+c")
	for _, wrapped := range []string{
		strings.ReplaceAll(text, "\n", "\r\n"), "\uFEFF\n " + text + "\n",
		"<<'EOF'\n" + text + "EOF\n", "apply_patch <<\"PATCH\"\n" + text + "PATCH",
	} {
		dir := files{"f": "a\n"}.create(t)
		_, err := Apply(dir, wrapped)
		must(t, err)
		files{"f": "b\n", "g": "c\n"}.check(t, dir)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	before := files{"ok": "a\n", "f": "one\ntwo\nthree\n", "d/x": "", "pipe": "|", "loop": "-> loop", "wide": "\xff\xfea\x00", "bare": "a\x00\n\x00"}
	dir := before.create(t)
	for body, want := range map[string]string{
		"*** Update File: f\n one\n-too":              `line 2 is "two" and not "too"`,
		"*** Update File: f\n-zero":                   "The first of them is not there",
		"*** Update File: f\n three\n-four":           `the file ends before "four"`,
		"*** Update File: f\n-two\n@@\n-one":          "put the chunks in the file's order",
		"*** Update File: f\n-one\n*** End of File":   "not the file's last lines",
		"*** Update File: f\n@@ -1,2 +1,2 @@\n-one":   "no line numbers",
		"*** Update File: f\n@@\n@@\n-one":            `line 7 is "@@"`,
		"*** Update File: f\n*** Move to: g":          "even a move",
		"*** Update File: f\none":                     `line 6 is "one"`,
		"*** Update File: gone\n-a":                   "no such file",
		"*** Update File: wide\n-a":                   "UTF-16",
		"*** Update File: bare\n+a":                   "UTF-16",
		"*** Update File: pipe\n+a":                   "pipe",
		"*** Update File: loop\n+a":                   "too many levels",
		"*** Add File: pipe\n+a":                      "pipe",
		"*** Add File: f/g\n+a":                       "/f is not a directory",
		"*** Add File: g\n+a\n\n+b":                   "empty lines too",
		"*** Add File:":                               "the path of a file",
		"*** Add File: n/" + strings.Repeat("x", 300): "file name too long",
		"*** Delete File: d":                          "is a directory",
		"*** Delete File: f\n*** Delete File: f":      "no such file",
		"*** Rename File: f":                          `expected "*** Add File:"`,
	} {
		_, err := Apply(dir, envelope("*** Update File: ok\n-a\n+b\n"+body))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasSuffix(err.Error(), "No file was changed") {
			t.Errorf("%q: got %v, want %q", body, err, want)
		}
		before.check(t, dir)
	}
	for text, want := range map[string]string{"": "first line", beginMarker: "last line", envelope(""): "names no file"} {
		if _, err := Apply(dir, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestModesLinksAndChanges(t *testing.T) {
	t.Parallel()
	dir := files{"f": "a\n", "script": "a\n", "gone": "x\n"}.create(t)
	must(t, os.Link(dir+"/f", dir+"/twin"))
	must(t, os.Chmod(dir+"/f", 0o600))
	must(t, os.Chmod(dir+"/script", 0o775))
	got, err := Apply(dir, envelope("*** Update File: f\n-a\n+b\n*** Update File: twin\n+c\n"+
		"*** Update File: script\n*** Move to: bin/run\n a\n*** Delete File: "+dir+"/gone\n*** Add File: new\n+n"))
	must(t, err)
	files{"f": "b\nc\n", "twin": "b\nc\n", "bin/run": "a\n", "new": "n\n"}.check(t, dir)
	for name, mode := range map[string]fs.FileMode{"f": 0o600, "bin/run": 0o775} {
		if info, _ := os.Stat(filepath.Join(dir, name)); info.Mode() != mode {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), mode)
		}
	}
	if d := cmp.Diff([]Change{
		{Path: "f", Kind: Update, Diff: "@@ -1,1 +1,1 @@\n-a\n+b\n"},
		{Path: "twin", Kind: Update, Diff: "@@ -1,1 +1,2 @@\n b\n+c\n"},
		{Path: "script", Kind: Update, MovePath: "bin/run"},
		{Path: dir + "/gone", Kind: Delete, Diff: "@@ -1,1 +0,0 @@\n-x\n"},
		{Path: "new", Kind: Add, Diff: "@@ -0,0 +1,1 @@\n+n\n"},
	}, got); d != "" {
		t.Error(d)
	}
}

// An interference is a step that stands for another process at work.
type interference func() error

func (i interference) run(*journal) error { return i() }

func TestRollback(t *testing.T) {
	t.Parallel()
	text := envelope("*** Update File: f\n+more\n*** Delete File: g\n*** Add File: d/e/h\n+a\n*** Add File: last\n+a")
	for want, meddle := range map[string]func(dir string) files{
		"cannot create last: file exists\nNo file was changed": func(string) files {
			return files{"f": "a", "g": "b", "last": "theirs"}
		},
		"These changes remain, and no others:\n  f was overwritten, wholly or in part (no such file or directory)": func(dir string) files {
			must(t, os.Rename(dir+"/f", dir+"/away"))
			return files{"away": "a\nmore\n", "g": "b", "last": "theirs"}
		},
	} {
		dir := files{"f": "a", "g": "b"}.create(t)
		p, err := prepare(dir, text)
		must(t, err)
		var after files
		err = commit(slices.Insert(p.steps, len(p.steps)-1, step(interference(func() error {
			after = meddle(dir)
			return os.WriteFile(dir+"/last", []byte("theirs"), 0o644)
		}))))
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		after.check(t, dir)
		if _, err := os.Stat(dir + "/d"); err == nil {
			t.Error("the new directory is still there")
		}
	}
}

// BenchmarkApply's chunks match only when trimmed, which costs the most passes.
func BenchmarkApply(b *testing.B) {
	for _, size := range []struct{ files, lines, chunks int }{
		{1, 500, 1}, {100, 50, 1}, {1000, 50, 1}, {1, 100_000, 100}, {1, 1_000_000, 1000},
	} {
		b.Run(fmt.Sprintf("%+v", size), func(b *testing.B) {
			var content, chunks, body strings.Builder
			for i := range size.lines {
				fmt.Fprintf(&content, "\t%048d\n", i)
				if i%(size.lines/size.chunks) == 7 {
					fmt.Fprintf(&chunks, "@@\n %048d\n+added\n", i)
				}
			}
			before := files{}
			for i := range size.files {
				before[fmt.Sprint(i)] = content.String()
				fmt.Fprintf(&body, "*** Update File: %d\n%s", i, &chunks)
			}
			dir, text := before.create(b), envelope(strings.TrimSpace(body.String()))
			for b.Loop() {
				_, err := Apply(dir, text)
				must(b, err)
			}
		})
	}
}
