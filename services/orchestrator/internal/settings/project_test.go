package settings

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type chain []*executorv1.ProjectFile

func (chain) Environment() *spindlev1.Environment { return nil }

func (c chain) ReadChain(context.Context, int64, ...string) ([]*executorv1.ProjectFile, error) {
	return c, nil
}

func TestABrokenOptionalFileCostsOnlyItself(t *testing.T) {
	captest.Cap(t)
	file := func(name, content string, padding int) *executorv1.ProjectFile {
		content += strings.Repeat(" ", padding)
		return &executorv1.ProjectFile{Path: "/p/.codex/" + name, Data: []byte(content), Size: int64(len(content))}
	}
	var crowd chain
	for i := range 4 {
		crowd = append(crowd, file(fmt.Sprintf("agents/%d.toml", i), "", 60<<10))
	}
	for want, files := range map[string]chain{
		"left out: /p/.codex/agents/a.toml:1":        {file("agents/a.toml", "= broken", 0)},
		"left out: /p/.codex/agents/b.toml":          {file("agents/b.toml", `name = "no/name"`, 0)},
		"c.toml is too large":                        {file("agents/c.toml", "", 64<<10+1)},
		"role files may have 256 KiB together":       append(crowd, file("agents/d.toml", "", 60<<10)),
		"/p/.codex/agents cannot be read":            {{Path: "/p/.codex/agents", Error: "too many"}},
		"not run: /p/.codex/hooks.json cannot be":    {{Path: "/p/.codex/hooks.json", Error: "denied"}},
		"not run: /p/.codex/hooks.json is too large": {file("hooks.json", "{}", 64<<10)},
		"not run: /p/.codex/hooks.json:1":            {file("hooks.json", "{broken", 10<<10)},
	} {
		w := &world{tenant: &spindlev1.TenantConfiguration{}, agent: &spindlev1.AgentSpec{}}
		resolver, request := w.prepare(nil, &spindlev1.Settings{TrustProject: new(true)})
		request.Project = func(*spindlev1.Settings) Project {
			return append(files, file("config.toml", `model = "small"`, 63<<10), file("agents/sound.toml", `description = "d"`, 2<<10))
		}
		configuration, warnings, err := resolver.Resolve(t.Context(), request)
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("want one warning of %q, and got %q and %v", want, warnings, err)
		}
		if got := configuration.GetSettings(); got.GetModel() != "small" || got.GetAgents().GetRoles()["sound"] == nil {
			t.Errorf("%q has cost other files: %v", want, got)
		}
	}
}
