package skills

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var mentions = map[string][]mention{
	"$a, ($b-c) and $d:e.":                      {{name: "a", bare: true}, {name: "b-c", bare: true}, {name: "d:e", bare: true}},
	"Use $pdf: it is quick":                     {{name: "pdf", bare: true}},
	"$PATH $home ${x} US$5 a$b $ $-":            nil,
	"[$My skill](skill:///a b/SKILL.md) [x](y)": {{name: "My skill", path: "/a b/SKILL.md"}},
	"[$drive](app://drive) [$a]":                {{name: "a", bare: true}},
}

func TestScan(t *testing.T) {
	for text, want := range mentions {
		if got := scan(text); !slices.Equal(got, want) {
			t.Errorf("%q gave %v, want %v", text, got, want)
		}
	}
}

func FuzzScan(f *testing.F) {
	for text := range mentions {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, m := range scan(text) {
			if m.name == "" || !strings.Contains(text, "$"+m.name) || !strings.Contains(text, m.path) || m.bare && strings.EqualFold(m.name, "PATH") {
				t.Fatalf("got %+v", m)
			}
		}
		if found := scan(text + "\n$last"); len(found) == 0 || found[len(found)-1].name != "last" {
			t.Fatalf("a mention on the next line was lost: %v", found)
		}
	})
}

func TestTheCatalogShortensEvenlyAndThenOmits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var found inventory
		bare, whole := 0, 0
		for i, description := range rapid.SliceOfN(rapid.StringMatching(`[aé]{1,60}`), 1, 8).Draw(t, "descriptions") {
			each := entry{Skill: &spindlev1.Skill{Name: fmt.Sprint("s", i), Description: description, Path: "/p"}}
			found.entries, bare, whole = append(found.entries, each), bare+len(each.line(0)), whole+len(each.line(60))
		}
		budget := rapid.IntRange(1, 600).Draw(t, "budget")
		got := found.render(budget)
		lines, shortened := strings.Split(got.Text, "\n- ")[1:], map[int]bool{}
		size, changed := 0, false
		for i, source := range got.Sources {
			size, changed = size+int(source.GetUsedBytes()), changed || source.GetReason() != ""
			if listed := source.GetUse() != spindlev1.InstructionUse_INSTRUCTION_USE_SKIPPED; listed != (i < len(lines)) {
				t.Fatalf("skill %d is %v in %q", i, source.GetUse(), lines)
			} else if source.GetUse() == spindlev1.InstructionUse_INSTRUCTION_USE_CUT {
				shortened[utf8.RuneCountInString(lines[i])] = true
			}
		}
		omitted := len(lines) < len(found.entries)
		if size > budget || len(shortened) > 1 || changed != (whole > budget) || omitted != (bare > budget) || omitted != (len(got.Warnings) == 1) {
			t.Fatalf("got %q and the warnings %q", lines, got.Warnings)
		}
	})
}
