package plugin

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/skill/search"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxPlaces bounds the paths of each of a manifest's keys.
const maxPlaces = 1000

func (r *reader) addSkills(m *manifest) error {
	if len(m.Skills) > maxPlaces || len(m.Commands) > maxPlaces {
		return errTooMuch
	}
	manifests := slices.DeleteFunc(r.filesAt("skills", m.Skills), func(file *spindlev1.SkillFile) bool {
		return !strings.EqualFold(path.Base(file.GetPath()), search.Manifest)
	})
	for _, file := range manifests {
		dir := path.Dir(file.GetPath())
		isAbove := func(other *spindlev1.SkillFile) bool { return strings.HasPrefix(dir, path.Dir(other.GetPath())+"/") }
		if slices.ContainsFunc(manifests, isAbove) { // It is one of that skill's files.
			continue
		}
		found, err := skill.Parse(file.GetData(), path.Base(path.Join(r.GetName(), dir)))
		if err == nil {
			found.ExplicitOnly, err = skill.ExplicitOnly(r.file(path.Join(dir, search.Policy)).GetData())
		}
		r.addSkill(file, found, err)
	}
	for _, file := range r.filesAt("commands", m.Commands) {
		if name, isCommand := strings.CutSuffix(path.Base(file.GetPath()), ".md"); isCommand && !slices.Contains(manifests, file) && name != "README" {
			r.addSkill(file, command(name, file), nil)
		}
	}
	return nil
}

// command makes a skill of one. If it does not say what it is for, only a mention gives it to the model.
func command(name string, file *spindlev1.SkillFile) *spindlev1.Skill {
	found, err := skill.Parse(file.GetData(), name)
	if err != nil {
		return &spindlev1.Skill{Name: shown(name), Description: "A command.", ExplicitOnly: true}
	}
	return found
}

var errLongSkill = errors.New("it has more than 256 KiB")

func (r *reader) addSkill(file *spindlev1.SkillFile, found *spindlev1.Skill, err error) {
	if len(file.GetData()) > skill.MaxManifestBytes {
		err = cmp.Or(err, errLongSkill)
	}
	if err != nil {
		r.warn("%s is left out: %v", file.GetPath(), err)
		return
	}
	found.Name, found.Path = r.GetName()+":"+found.GetName(), path.Join(r.GetRoot(), file.GetPath())
	found.Scope, found.PluginId, found.Size = spindlev1.SkillScope_SKILL_SCOPE_PLUGIN, r.GetId(), int64(len(file.GetData()))
	r.Skills = append(r.Skills, found)
}

// filesAt returns those at or below a key's paths. The usual folder has the key's name.
func (r *reader) filesAt(key string, given entries) []*spindlev1.SkillFile {
	places := map[string]bool{key: len(given) == 0}
	for _, entry := range given {
		if place, err := Within(entry.Str); err != nil {
			r.warn("some of its %s are left out: %v", key, err)
		} else {
			places[place] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.GetFiles()), func(file *spindlev1.SkillFile) bool {
		place := file.GetPath()
		for !places[place] && place != "." {
			place = path.Dir(place)
		}
		return !places[place]
	})
}
