package skills

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spindle/spindle/internal/plugin"
	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/features/project"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// An inventory is every skill that was found, nearest scope first and then by name, and every file that was of no use.
type inventory struct {
	entries  []entry
	problems []problem
	// set has the files of those that are not a repository's.
	set *library.Set
}

type entry struct {
	*spindlev1.Skill
	// origin follows its path.
	origin   string
	disabled bool
}

type problem struct {
	*spindlev1.SkillProblem
	origin string
	// minor means that its skill is on offer all the same.
	minor bool
}

func gather(projects []project.Project, placed *sandbox.Skills, settings *spindlev1.Settings) inventory {
	found, disabled := inventory{set: placed.Set}, settings.GetSkills().GetDisabled()
	for _, each := range projects {
		for _, files := range each.GetSkills() {
			found.add(files, each.In.Environment().GetId(), each.Origin)
		}
	}
	carried := slices.Clip(placed.Skills)
	for _, each := range plugin.On(placed.Plugins, settings) {
		carried = append(carried, each.GetSkills()...)
	}
	for _, each := range carried {
		if reason, absent := placed.Absence(each.GetPath()); absent {
			found.problems = append(found.problems, problem{SkillProblem: &spindlev1.SkillProblem{Path: each.GetPath(), Message: leftOut + reason}})
		} else if !slices.ContainsFunc(found.entries, func(e entry) bool { return e.GetPath() == each.GetPath() }) {
			found.entries = append(found.entries, entry{Skill: each})
		}
	}
	for _, each := range placed.Problems {
		found.problems = append(found.problems, problem{SkillProblem: each})
	}
	for i, each := range found.entries {
		found.entries[i].disabled = slices.Contains(disabled, each.GetName()) || slices.Contains(disabled, each.GetPath())
	}
	found.problems = slices.DeleteFunc(found.problems, func(p problem) bool { return slices.Contains(disabled, p.GetPath()) })
	slices.SortStableFunc(found.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.GetScope(), b.GetScope()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return found
}

const leftOut = "was left out: "

// add takes one of a repository's skills.
func (v *inventory) add(files *executorv1.ProjectSkill, environmentID, origin string) {
	complain := func(of *executorv1.ProjectFile, minor bool, message string) {
		v.problems = append(v.problems, problem{&spindlev1.SkillProblem{Path: of.GetPath(), EnvironmentId: environmentID, Message: message}, origin, minor})
	}
	manifest, policy := files.GetManifest(), files.GetPolicy()
	parsed, err := skill.Parse(manifest.GetData(), path.Base(path.Dir(manifest.GetPath())))
	if err := cmp.Or(errorOf(manifest), err); err != nil {
		complain(manifest, false, leftOut+err.Error())
		return
	}
	if strings.ContainsRune(parsed.GetName()+parsed.GetDescription(), utf8.RuneError) {
		complain(manifest, true, text.NotUTF8)
	}
	parsed.ExplicitOnly, err = skill.ExplicitOnly(policy.GetData())
	if err := cmp.Or(errorOf(policy), err); err != nil {
		complain(policy, false, leftOut+err.Error())
	}
	parsed.Scope, parsed.Path, parsed.EnvironmentId, parsed.Size = spindlev1.SkillScope_SKILL_SCOPE_REPOSITORY, manifest.GetPath(), environmentID, manifest.GetSize()
	v.entries = append(v.entries, entry{Skill: parsed, origin: origin})
}

func errorOf(file *executorv1.ProjectFile) error {
	if file.GetError() == "" {
		return nil
	}
	return errors.New(file.GetError())
}
