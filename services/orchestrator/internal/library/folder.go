package library

import (
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/skill/search"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A folder holds the operator's skills. Only those whose files have changed are read again.
type folder struct {
	roots []string

	mu      sync.Mutex
	checked time.Time
	found   []finding
	shelf   *shelf
}

// A finding is what was at a manifest's path: a skill, or a problem.
type finding struct {
	path, stamp, problem string
	skill                *spindlev1.Skill
	listing              *skill.Listing
}

// A shelf is the operator's skills at one moment.
type shelf struct {
	skills   []*spindlev1.Skill
	problems []*spindlev1.SkillProblem
	// listings are by the skills' hashes.
	listings map[string]*skill.Listing
}

func (f *folder) current() *shelf {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.checked) >= recheckAfter {
		if found := f.search(); f.shelf == nil || !slices.Equal(found, f.found) {
			f.found, f.shelf = found, newShelf(found)
		}
		f.checked = time.Now()
	}
	return f.shelf
}

func (f *folder) search() (found []finding) {
	earlier := map[string]finding{}
	for _, each := range f.found {
		earlier[each.path] = each
	}
	finder := search.Search{Found: func(path string, err error) {
		now := finding{path: path}
		if err == nil {
			now, err = examine(path, earlier[path])
		}
		if err != nil {
			now = finding{path: path, problem: err.Error()}
		}
		found = append(found, now)
	}}
	for _, root := range f.roots {
		finder.Below(root)
	}
	return found
}

func examine(manifest string, earlier finding) (now finding, err error) {
	if now.listing, err = skill.List(filepath.Dir(manifest)); err != nil {
		return now, err
	}
	if now.path, now.stamp = manifest, now.listing.Stamp(); now.stamp == earlier.stamp {
		return earlier, nil
	}
	if now.skill, err = now.listing.Read(); err == nil {
		now.skill.Files, now.skill.Scope = nil, spindlev1.SkillScope_SKILL_SCOPE_OPERATOR
	}
	return now, err
}

func newShelf(found []finding) *shelf {
	s := &shelf{listings: map[string]*skill.Listing{}}
	for _, each := range found {
		if each.skill == nil {
			s.problems = append(s.problems, &spindlev1.SkillProblem{
				Path: text.FromBytes([]byte(each.path)), Message: "was left out: " + text.FromBytes([]byte(each.problem)),
			})
		} else {
			s.skills, s.listings[each.skill.GetSha256()] = append(s.skills, each.skill), each.listing
		}
	}
	return s
}
