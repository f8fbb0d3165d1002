package skill_test

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/skill"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// frontMatters have the description that each should give, or a part of its error.
var frontMatters = map[string]string{
	"---\ndescription: plain\n---":                                       "plain",
	"\n\n--- \ndescription: >\n  two\n  lines\n---\t\nbody":              "two lines",
	"---\rdescription: old Mac\r---\r":                                   "old Mac",
	"---\ndescription: Use when: late\n  or when: early\n---":            "Use when: late or when: early",
	"---\ndescription: [WIP] soon\nhint: @me\nother: `x`\n---":           "[WIP] soon",
	"---\ndescription: \"Quoted\" and not\n---":                          `"Quoted" and not`,
	"---\ndescription: 'kept: so'\nmetadata:\n  note: a: b\n---":         "kept: so",
	"---\ndescription: |\n  first: line\nhint: a: b\nmetadata: [1]\n---": "first: line",
	"---\ndescription: 42\n---":                                          "42",
	"---\ndescription: \x93odd\x94\n---":                                 "\uFFFDodd\uFFFD",
	"":                                                                   "error: it is blank",
	"# Title\n---\n":                                                     "error: it must start",
	"---\ndescription: x\n":                                              "error: must end",
	"---\nname: x\n---":                                                  "error: needs a description",
	"---\ndescription: x\nname: " + strings.Repeat("n", 65) + "\n---":    "error: needs a name",
	"---\ndescription: x\nstray words\n---":                              "error: line 3",
}

func TestParse(t *testing.T) {
	for manifest, want := range frontMatters {
		got, err := skill.Parse([]byte(manifest), "folder")
		if mention, fails := strings.CutPrefix(want, "error: "); fails {
			if err == nil || !strings.Contains(err.Error(), mention) {
				t.Errorf("%q gave %v, want an error with %q", manifest, err, mention)
			}
		} else if got.GetDescription() != want || got.GetName() != "folder" {
			t.Errorf("%q gave %v, %v, want %q", manifest, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for manifest := range frontMatters {
		f.Add([]byte(manifest))
	}
	f.Add([]byte("---\ndescription: !!binary /w==\nname: &a x\nmetadata: {short-description: *a}\n---"))
	f.Fuzz(func(t *testing.T, manifest []byte) {
		_, _ = skill.ExplicitOnly(manifest)
		got, err := skill.Parse(manifest, "folder")
		if err != nil {
			if !utf8.ValidString(err.Error()) || strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error is not one line of text: %q", err)
			}
			return
		}
		if _, err := proto.Marshal(got); err != nil || got.GetName() == "" || got.GetDescription() == "" || strings.Contains(got.GetName()+got.GetDescription(), "\n") {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

const manifest = "---\ndescription: Does it.\n---\n"

func TestABundleCanBeWrittenAndIsNamedByItsContent(t *testing.T) {
	base := t.TempDir()
	paths := rapid.StringMatching(`(a|b|a\.b|\.\.|\.|SKILL\.md|)(/(a|b|\.\.|)){0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		files := []*spindlev1.SkillFile{{Path: "skill.md", Data: []byte(manifest)}}
		for _, path := range rapid.SliceOfN(paths, 0, 3).Draw(t, "paths") {
			files = append(files, &spindlev1.SkillFile{Path: path, Data: []byte(manifest)})
		}
		bundled, err := skill.Bundle(files, "it")
		if err != nil {
			return
		}
		dir := filepath.Join(base, rand.Text())
		for _, file := range bundled.GetFiles() {
			write(t, filepath.Join(dir, "it", file.GetPath()), string(file.GetData()))
		}
		slices.Reverse(files)
		reversed, _ := skill.Bundle(files, "it")
		fewer, _ := skill.Bundle(files[1:], "it")
		if again, err := read(dir + "/it"); !proto.Equal(again, bundled) || !proto.Equal(reversed, bundled) || fewer.GetPath() == bundled.GetPath() {
			t.Fatalf("%v came back as %v, %v", bundled, again, err)
		}
	})
}

func write(t interface{ Fatal(...any) }, name, content string) {
	if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func read(dir string) (*spindlev1.Skill, error) {
	listing, err := skill.List(dir)
	if err != nil {
		return nil, err
	}
	return listing.Read()
}

func TestLinksStayWithinASkill(t *testing.T) {
	for target, want := range map[string]string{
		"../kept/notes": "", "../private": "leads out", "missing": "leads nowhere", ".": "too many",
		".git/config": "leads out", ".git": "leads out",
	} {
		dir := t.TempDir()
		write(t, dir+"/kept/SKILL.md", manifest)
		write(t, dir+"/kept/notes", "")
		write(t, dir+"/private", "")
		write(t, dir+"/it/.git/config", "")
		if err := cmp.Or(os.Symlink("../kept/SKILL.md", dir+"/it/SKILL.md"), os.Symlink(target, dir+"/it/link")); err != nil {
			t.Fatal(err)
		}
		got, err := read(dir + "/it")
		if want == "" && len(got.GetFiles()) != 2 || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("a link to %s gave %v, %v", target, got, err)
		}
	}
}

func TestLimits(t *testing.T) {
	captest.Cap(t)
	many := make([]*spindlev1.SkillFile, 1000)
	for i := range many {
		many[i] = &spindlev1.SkillFile{Path: strconv.Itoa(i)}
	}
	for want, files := range map[string][]*spindlev1.SkillFile{
		"1000 files": many, "16 MiB": {{Path: "big", Data: make([]byte, 16<<20)}}, "not a path": {{Path: strings.Repeat("n", 256)}},
	} {
		if _, err := skill.Bundle(append(files, &spindlev1.SkillFile{Path: "SKILL.md", Data: []byte(manifest)}), "it"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
