package translate

import (
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var skillScopes = map[spindlev1.SkillScope]string{
	spindlev1.SkillScope_SKILL_SCOPE_REPOSITORY: "repo",
	spindlev1.SkillScope_SKILL_SCOPE_TENANT:     "user",
	spindlev1.SkillScope_SKILL_SCOPE_OPERATOR:   "admin",
	spindlev1.SkillScope_SKILL_SCOPE_PLUGIN:     "user",
}

// Skills calls them all enabled. A mention of one that a setting disables gets a warning.
func Skills(cwd string, skills []*spindlev1.Skill, problems []*spindlev1.SkillProblem) wire.FolderSkills {
	listed := wire.FolderSkills{Cwd: cwd}
	for _, skill := range skills {
		listed.Skills = append(listed.Skills, wire.Skill{
			Name: skill.GetName(), Description: skill.GetDescription(), ShortDescription: skill.GetShortDescription(),
			Path: skill.GetPath(), Scope: skillScopes[skill.GetScope()], Enabled: true,
		})
	}
	for _, problem := range problems {
		listed.Errors = append(listed.Errors, wire.SkillError{Path: problem.GetPath(), Message: problem.GetMessage()})
	}
	return listed
}
