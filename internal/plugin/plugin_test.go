package plugin_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/plugin"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	manifest = ".codex-plugin/plugin.json"
	skill    = "---\ndescription: Does it.\n---\n"
	stop     = `{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}`
	schema   = `"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"`
)

func requestOf(files ...string) *spindlev1.InstallPluginRequest {
	request := &spindlev1.InstallPluginRequest{DefaultName: "dir"}
	for file := range slices.Chunk(files, 2) {
		request.Files = append(request.Files, &spindlev1.SkillFile{Path: file[0], Data: []byte(file[1])})
	}
	return request
}

// outline has a line for each part of a plugin, in order, or else the error.
func outline(files ...string) string {
	p, err := plugin.Load(requestOf(files...))
	if err != nil {
		return "error: " + err.Error()
	}
	var lines []string
	for _, s := range p.GetSkills() {
		lines = append(lines, fmt.Sprint("skill ", s.GetName(), " ", s.GetPath(), " ", s.GetExplicitOnly()))
	}
	for name, s := range p.GetMcpServers() {
		lines = append(lines, fmt.Sprint("server ", name, " ", s.GetCommand(), s.GetUrl(), s.GetArgs(), s.GetCwd(), s.GetHttpHeaders()["A"]))
	}
	for _, h := range p.GetHooks() {
		lines = append(lines, "hook "+h.GetKey())
	}
	for _, warning := range p.GetWarnings() {
		lines = append(lines, "warning "+warning)
	}
	slices.Sort(lines)
	return strings.ReplaceAll(strings.Join(append([]string{p.GetId() + " " + p.GetVersion()}, lines...), "\n"), p.GetRoot(), "ROOT")
}

func TestFormats(t *testing.T) {
	for name, row := range map[string]struct {
		files []string
		want  string
	}{
		"the usual places": {
			[]string{
				manifest, "\uFEFF{\r\n\"unknown\": 1}", "skills/a/SKILL.md", skill, "skills/a/example/SKILL.md", skill, "skills/deep/b/skill.md", skill,
				"skills/a/agents/openai.yaml", "policy: {allow_implicit_invocation: false}", "commands/c.md", "Do it.", "commands/d.md", skill,
				".mcp.json", `{"s": {"type": "stdio", "command": "./run", "args": ["${CLAUDE_PLUGIN_ROOT}/x"]}}`, "hooks/hooks.json", stop,
			},
			"dir@local local\nhook dir@local:hooks/hooks.json:stop:0:0\nserver s ROOT/run[ROOT/x]\nskill dir:a ROOT/skills/a/SKILL.md true\n" +
				"skill dir:b ROOT/skills/deep/b/skill.md false\nskill dir:c ROOT/commands/c.md true\nskill dir:d ROOT/commands/d.md false",
		},
		"its own places": {
			[]string{
				".claude-plugin/plugin.json", `{"name": "p", "version": "1.2", "skills": ["./own/"], "mcpServers": "./m.json", "hooks": ["./h.json", ` + stop + `]}`,
				"own/a/SKILL.md", skill, "skills/b/SKILL.md", skill, "h.json", stop, "hooks/hooks.json", "broken",
				"m.json", `{"mcpServers": {"s": {"command": "node", "cwd": "lib"}, "w": {"type": "http", "url": "https://example.com", "headers": {"A": "b"}}}}`,
			},
			"p@local 1.2\nhook p@local:h.json:stop:0:0\nhook p@local:plugin.json#hooks[1]:stop:0:0\nserver s node[]ROOT/lib\nserver w https://example.com[]b\nskill p:a ROOT/own/a/SKILL.md false",
		},
		"the portable format": {
			[]string{
				"plugin.json", `{` + schema + `, "name": "p", "skills": "./own", "extensions": {"com.openai": {"hooks": "./h.json"}}}`, manifest, `{"name": "other"}`,
				"skills/a/SKILL.md", skill, "h.json", stop, "mcp.json", `{"$schema": "x", "mcpServers": {"s": {"command": "node"}}}`,
			},
			"p@local local\nhook p@local:h.json:stop:0:0\nserver s node[]ROOT\nskill p:a ROOT/skills/a/SKILL.md false",
		},
		"somebody else's plugin.json": {[]string{"plugin.json", `{"name": "no"}`, manifest, `{"name": "yes"}`}, "yes@local local"},
		"broken parts": {
			[]string{
				manifest, `{"skills": ["./skills", "../up"], "apps": "./a.json", "mcpServers": {"bad": {"command": 1}, "empty": {}, "good": {"command": "x"}}}`,
				"skills/a/SKILL.md", "",
			},
			"dir@local local\nserver good x[]\nwarning its apps are left out: offer each as a connector\nwarning skills/a/SKILL.md is left out: it is blank\n" +
				`warning some of its skills are left out: "../up" is not a path within the folder, such as ./skills` + "\n" +
				`warning the MCP server "bad" is left out: plugin.json#mcpServers[0]: bad.command must be text in quotes` + "\n" +
				`warning the MCP server "empty" is left out: it has neither a command nor a url`,
		},
	} {
		if got := outline(row.files...); got != row.want {
			t.Errorf("%s gives\n%s\nand not\n%s", name, got, row.want)
		}
	}
}

func refuses(t *testing.T, want string, files ...string) {
	t.Helper()
	if got := outline(files...); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
		t.Errorf("got %.300s, and not an error with %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	refuses(t, "there is no manifest", "README.md", "")
	refuses(t, "plugin.json:2: not valid JSON", manifest, "{\n,")
	refuses(t, "name cannot be a JSON number", manifest, `{"name": 1}`)
	refuses(t, "must have 1 to 64", manifest, `{"name": "../up"}`)
	refuses(t, "hooks.json:1: not valid JSON", manifest, "{}", "hooks/hooks.json", "{")
	refuses(t, `there is no file "gone.json"`, manifest, `{"hooks": "./gone.json"}`)
	refuses(t, "not a path within", manifest, `{"hooks": "/etc/passwd"}`)
	renamed := requestOf(manifest, `{"name": "other"}`)
	renamed.Source = &spindlev1.PluginSource{Marketplace: "shop"}
	if _, err := plugin.Load(renamed); err == nil || !strings.Contains(err.Error(), "names it other") {
		t.Errorf("another name than the marketplace's gives %v", err)
	}
	pinned := requestOf(manifest, "{}")
	pinned.Sha256 = strings.Repeat("0", 64)
	if _, err := plugin.Load(pinned); err == nil || !strings.Contains(err.Error(), "have the hash") {
		t.Errorf("other files than those pinned give %v", err)
	}
}

func TestLimits(t *testing.T) {
	captest.Cap(t)
	many := func(count int, path, content string) []string {
		files := []string{manifest, "{}"}
		for i := range count {
			files = append(files, fmt.Sprintf(path, i), content)
		}
		return files
	}
	repeated := func(count int, item string) string { return strings.Repeat(item+",", count-1) + item }
	refuses(t, "a plugin may have 1000 files", many(1000, "%d", "")...)
	refuses(t, "of 16 MiB", many(17, "%d", strings.Repeat("a", 1<<20))...)
	refuses(t, "256 skills", many(257, "skills/%d/SKILL.md", skill)...)
	refuses(t, "256 KiB", many(256, "skills/%d/SKILL.md", "---\ndescription: "+strings.Repeat("a", 1024)+"\n---\n")...)
	refuses(t, "64 MCP servers", manifest, `{"mcpServers": {`+repeated(65, `"a": {}`)+`}}`)
	refuses(t, "256 hooks", manifest, `{"hooks": [`+repeated(257, stop)+`]}`)
	refuses(t, "1 MiB together", manifest, `{"hooks": [`+repeated(3, `"./h"`)+`]}`, "h", stop+strings.Repeat(" ", 400<<10))
}

func TestNoFileLeavesItsFolder(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "b", "..", ".", "", "\\", "\x00"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(part, 1, 4).Draw(t, "parts"), "/")
		if _, err := plugin.Load(requestOf(manifest, "{}", name, "")); err == nil && !filepath.IsLocal(name) {
			t.Fatalf("%q is taken as a file", name)
		}
		if place, err := plugin.Within(name); err == nil && !filepath.IsLocal(place) {
			t.Fatalf("%q is taken as the place %q", name, place)
		}
	})
}
