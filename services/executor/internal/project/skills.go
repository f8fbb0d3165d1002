package project

import (
	"bytes"
	"path"

	"github.com/spindle/spindle/internal/skill/search"
	"github.com/spindle/spindle/services/executor/internal/changes"
)

// maxHeadBytes is the most that is read of a skill's manifest, or of its policy, in order to list it.
const maxHeadBytes = 32 << 10

// skillRoots are searched in each of a project's folders.
var skillRoots = []string{".codex/skills", ".agents/skills"}

// A Skill is the start of a manifest, and the policy that stands beside it.
type Skill struct {
	Manifest File
	Policy   *File `json:",omitempty"`
}

func findSkills(folders []string, watch *changes.Watch) (skills []Skill) {
	finder := search.Search{Look: watch.Add, Found: func(name string, err error) {
		if err != nil {
			skills = append(skills, Skill{Manifest: failed(name, err)})
		} else {
			skills = append(skills, readSkill(name, watch))
		}
	}}
	for _, dir := range folders {
		for _, root := range skillRoots {
			finder.Below(path.Join(dir, root))
		}
	}
	return skills
}

func readSkill(manifest string, watch *changes.Watch) Skill {
	watch.Add(manifest)
	skill := Skill{Manifest: load(manifest, maxHeadBytes)}
	skill.Manifest.Data = withoutBody(skill.Manifest.Data)
	// The skill's own folder is watched, which tells when the policy's folder appears.
	if policy := path.Join(path.Dir(manifest), search.Policy); exists(path.Dir(policy)) {
		if watch.Add(policy); exists(policy) {
			skill.Policy = new(load(policy, maxHeadBytes))
		}
	}
	return skill
}

// withoutBody saves sending what follows the front matter, where its end is plain to see.
func withoutBody(manifest []byte) []byte {
	end, begun := 0, false
	for line := range bytes.Lines(manifest) {
		end += len(line)
		if begun && string(bytes.TrimRight(line, " \t\r\n")) == "---" {
			return bytes.Clone(manifest[:end])
		}
		begun = begun || bytes.Contains(line, []byte("---"))
	}
	return manifest
}
