package settings

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/plugin"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var rolesField = fieldAt("agents.roles")

func parseRoleFile(file *executorv1.ProjectFile) (projectFile, error) {
	doc, err := tomlfile.Parse(file.GetPath(), bytes.NewReader(file.GetData()))
	if err != nil {
		return projectFile{}, err
	}
	var reader settingsfile.Reader
	settings := &spindlev1.Settings{Agents: reader.Role(doc, file.GetPath())}
	return projectFile{settings: settings, warnings: reader.Ignored()}, doc.Err()
}

// describeRoles gives a file's roles what a project's config has said of them, and they leave open.
func describeRoles(file projectFile, earlier []projectFile) {
	for name, role := range file.settings.GetAgents().GetRoles() {
		for _, other := range earlier {
			declared := other.settings.GetAgents().GetRoles()[name]
			if role.Description = cmp.Or(role.GetDescription(), declared.GetDescription()); len(role.GetNicknameCandidates()) == 0 {
				role.NicknameCandidates = declared.GetNicknameCandidates()
			}
		}
	}
}

// checkRoles warns of those that would switch hooks off, which guard a sub-agent as they do its parent.
func (c *composition) checkRoles() {
	for _, e := range c.entries {
		if role := c.merged.GetAgents().GetRoles()[e.key]; e.field == rolesField && e.setAside == "" && HooksOff(&spindlev1.Settings{Features: role.GetFeatures()}) {
			c.warnings = append(c.warnings, fmt.Sprintf("%s sets features.hooks in the role %q, which is not used: a role cannot switch hooks off", e.author, e.key))
		} else if e.field == rolesField && e.setAside == "" && plugin.AllOff(&spindlev1.Settings{Features: role.GetFeatures()}) {
			c.warnings = append(c.warnings, fmt.Sprintf("%s sets features.plugins in the role %q, which is not used: a role cannot switch plugins off", e.author, e.key))
		}
	}
}

// vetAgents says why a project may not have its value for one of the settings of sub-agents, if it may not.
func vetAgents(e *entry, without *spindlev1.Settings) string {
	const noProvider = "a project cannot choose a provider"
	held, isSet := e.field.in(without)
	switch value := e.value.Interface().(type) {
	case int32:
		return unless(!isSet || int64(value) <= held.Int(), "a project can only lower the limits that another layer sets")
	case string:
		return unless(!strings.Contains(value, "/"), noProvider)
	}
	if held := without.GetAgents().GetRoles()[e.key]; held != nil {
		return "a project cannot replace another layer's role"
	}
	return unless(!strings.Contains(e.value.Message().Interface().(*spindlev1.AgentRole).GetModel(), "/"), noProvider)
}
