package project

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/services/executor/internal/changes"
)

// A Request asks for a project, unless it still has the digest Known.
type Request struct {
	Query
	Known string
}

// A Project is a repository's instructions and skills. One that the caller knows has only its Digest.
type Project struct {
	Digest       string
	Instructions []File  `json:",omitempty"`
	Skills       []Skill `json:",omitempty"`
	CwdError     string  `json:",omitempty"`
}

// A Reader reads again only the part of a project that may have changed. It is for one goroutine.
type Reader struct {
	instructions part[[]File]
	skills       part[[]Skill]
}

// Read sees every change that came before it.
func (r *Reader) Read(request Request) (Project, error) {
	folders := request.Folders()
	r.instructions.update(fmt.Sprintf("%q %q %d", folders, request.Names, request.MaxBytes), func(watch *changes.Watch) []File {
		return request.instructions(folders, watch)
	})
	r.skills.update(strings.Join(folders, "\x00"), func(watch *changes.Watch) []Skill { return findSkills(folders, watch) })
	project := Project{Instructions: r.instructions.value, Skills: r.skills.value}
	if err := request.check(); err != nil {
		project.CwdError = err.Error()
	}
	if project.Digest = digest([]string{r.instructions.digest, r.skills.digest, project.CwdError}); project.Digest == request.Known {
		return Project{Digest: project.Digest}, nil
	}
	return project, nil
}

// A part is what was last read for a question.
type part[Value any] struct {
	question, digest string
	value            Value
	watch            *changes.Watch
}

func (p *part[Value]) update(question string, read func(*changes.Watch) Value) {
	if p.question != question || p.watch == nil || !p.watch.Unchanged() {
		p.question, p.watch = question, changes.NewWatch()
		p.value = read(p.watch)
		p.digest = digest(p.value)
	}
}

func digest(value any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // It holds nothing that JSON cannot.
	return hex.EncodeToString(hash.Sum(nil))
}

func (q Query) instructions(folders []string, watch *changes.Watch) (files []File) {
	for _, dir := range folders {
		watch.Add(dir)
		for _, name := range q.Names {
			watch.Add(path.Join(dir, name))
		}
		found := q.readIn(dir)
		files = slices.Concat(files, found, q.misspeltIn(dir, found))
	}
	return files
}

// misspeltIn returns the files whose names would do but for their letter case. Where the file system
// ignores case, such a file has been found already.
func (q Query) misspeltIn(dir string, found []File) (files []File) {
	entries, _ := os.ReadDir(dir) // A folder that cannot be listed has only the files that were asked for.
	for _, entry := range entries {
		like := func(name string) bool { return strings.EqualFold(name, entry.Name()) }
		if slices.ContainsFunc(q.Names, like) && !slices.ContainsFunc(found, func(file File) bool { return like(path.Base(file.Path)) }) {
			files = append(files, load(path.Join(dir, entry.Name()), 0))
		}
	}
	return files
}
