package instructions

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

var names = []string{"AGENTS.override.md", "AGENTS.md", "CLAUDE.md"}

func file(path, content string) *executorv1.ProjectFile {
	return &executorv1.ProjectFile{Path: path, Data: []byte(content), Size: int64(len(content))}
}

func TestEveryFileHasItsReason(t *testing.T) {
	cases := []struct {
		file         *executorv1.ProjectFile
		text, reason string
		warning      string
	}{
		{file("/AGENTS.md", "lost"), "", "raise project_doc_max_bytes", "was left out"},
		{file("/a/AGENTS.override.md", "\uFEFF \r\n"), "", "blank", ""},
		{file("/a/AGENTS.md", "ééé"), "é", "raise project_doc_max_bytes", "was cut"},
		{file("/a/CLAUDE.md", "shadowed"), "", "AGENTS.md takes its place", ""},
		{&executorv1.ProjectFile{Path: "/a/b/AGENTS.override.md", Error: "permission denied"}, "", "permission denied", "was left out"},
		{file("/a/b/CLAUDE.md", "it\x92s"), "it\uFFFDs", "", "not UTF-8"},
		{file("/a/b/c/agents.md", ""), "", "rename it to AGENTS.md", "letter case"},
		{file("/a/b/c/d/AGENTS.md", "a\r\nb\x00\r\x00\n\x00"), "a\nb", "", "not UTF-8"}, // PowerShell's >> has added UTF-16.
	}
	var files []*executorv1.ProjectFile
	for _, c := range cases {
		files = append(files, c.file)
	}
	has := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
	for i, got := range choose(files, names, 12) {
		if want := cases[i]; got.text != want.text || !has(got.reason, want.reason) || !has(got.warning(), want.warning) {
			t.Errorf("%s: got %q, the reason %q and the warning %q", got.GetPath(), got.text, got.reason, got.warning())
		}
	}
	for _, got := range choose(files, names, 0) {
		if got.use != skipped || got.warning() != "" {
			t.Errorf("with no budget, %s is %v with the warning %q", got.GetPath(), got.use, got.warning())
		}
	}
}

func TestTheNearestFileIsNeverTheOneLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget, contents := rapid.IntRange(1, 40).Draw(t, "budget"), rapid.SliceOf(rapid.StringMatching(`[aé€]{1,12}`)).Draw(t, "files")
		var files []*executorv1.ProjectFile
		for i, content := range contents {
			files = append(files, file(fmt.Sprintf("/%d/AGENTS.md", i), content))
		}
		total, short := 0, false
		for i, got := range slices.Backward(choose(files, names, budget)) {
			whole, fits := got.text == contents[i], !short && total+len(contents[i]) <= budget
			if total += len(got.text); total > budget || whole != fits || whole != (got.use == used) || short && got.text != "" || !utf8.ValidString(got.text) {
				t.Fatalf("file %d is %v as %q", i, got.use, got.text)
			}
			short = !whole
		}
	})
}
