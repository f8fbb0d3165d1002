package skills

import (
	"path"
	"regexp"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

// mentionPattern matches [$name](path), or a $name that does not go on from a word.
var mentionPattern = regexp.MustCompile(`\[\$([^\]\[\n$]{1,256})\]\(([^)(\n]+)\)|\B\$([A-Za-z0-9_:-]+)`)

// variables are what a $ means in a shell, in any letter case.
var variables = strings.Fields("PATH HOME USER SHELL PWD TMPDIR TEMP TMP LANG TERM XDG_CONFIG_HOME")

// A mention is a user's reference to a skill.
type mention struct {
	name, path string
	// bare means that it may as well be a variable or a price.
	bare bool
}

// mentionsIn returns each once, in order.
func mentionsIn(parts []*spindlev1.Part) (mentions []mention) {
	seen := map[mention]bool{}
	for _, part := range parts {
		found := scan(part.GetText())
		if given := part.GetSkill(); given != nil {
			found = append(found, mention{name: given.GetName(), path: given.GetPath()})
		}
		for _, each := range found {
			if !seen[each] {
				seen[each], mentions = true, append(mentions, each)
			}
		}
	}
	return mentions
}

func scan(text string) (mentions []mention) {
	if !strings.Contains(text, "$") {
		return nil
	}
	for _, match := range mentionPattern.FindAllStringSubmatch(text, -1) {
		// A dash or a colon at the end belongs to the sentence.
		name, target := strings.TrimRight(match[3], ":-"), strings.TrimPrefix(strings.TrimSpace(match[2]), "skill://")
		switch {
		case match[1] != "" && !strings.Contains(target, "://"): // Others link to what is no skill.
			mentions = append(mentions, mention{name: match[1], path: target})
		case name != "" && !slices.Contains(variables, strings.ToUpper(name)):
			mentions = append(mentions, mention{name: name, bare: true})
		}
	}
	return mentions
}

// An index finds skills by their names, and by the paths of their manifests and folders.
type index struct{ byName, byPath map[string][]entry }

func newIndex(entries []entry) index {
	x := index{map[string][]entry{}, map[string][]entry{}}
	for _, each := range entries {
		x.byName[each.GetName()] = append(x.byName[each.GetName()], each)
		for _, name := range []string{each.GetPath(), path.Dir(each.GetPath())} {
			x.byPath[name] = append(x.byPath[name], each)
		}
	}
	return x
}

// resolve tries the path first. It returns a skill that is disabled only if the mention can mean no other.
func (x index) resolve(m mention, cwd string) []entry {
	var matches []entry
	if m.path != "" {
		matches = x.byPath[permission.Resolve(cwd, m.path)]
		matches = matches[:min(len(matches), 1)] // Of environments that have the same path, the first is the default.
	}
	if len(matches) == 0 {
		matches = x.byName[m.name]
	}
	if enabled := slices.DeleteFunc(slices.Clone(matches), func(e entry) bool { return e.disabled }); len(enabled) > 0 {
		return enabled
	}
	return matches[:min(len(matches), 1)]
}
