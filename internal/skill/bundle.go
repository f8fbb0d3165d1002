package skill

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/skill/search"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// Root is where sandboxes see the skills that do not come with a workspace.
	Root = "/skills"

	// What one of those may have.
	maxFiles = 1000
	maxBytes = 16 << 20

	maxPathBytes, maxNameBytes = 1024, 255
	// folderDigits of a skill's hash end the name of its folder.
	folderDigits = 12
)

var validName = regexp.MustCompile(`^[A-Za-z0-9_:-]+$`)

// A Kind is what a folder in Root holds, as messages call it.
type Kind string

// The kinds.
const (
	OfSkill  Kind = "skill"
	OfPlugin Kind = "plugin"
)

func (k Kind) tooLarge() error {
	return fmt.Errorf("a %s may have %d files, of %d MiB together", k, maxFiles, maxBytes>>20)
}

// Bundle checks all the files of a skill that is to be carried to sandboxes, and describes it.
// The result has them in order, with the manifest under its proper name.
func Bundle(files []*spindlev1.SkillFile, defaultName string) (*spindlev1.Skill, error) {
	files = inOrder(files)
	sha, size, err := Measure(OfSkill, files)
	if err != nil {
		return nil, err
	}
	manifest := Find(files, search.Manifest)
	if manifest == nil {
		return nil, errors.New("there is no " + search.Manifest + " at the top of the skill's folder")
	} else if len(manifest.GetData()) > MaxManifestBytes {
		return nil, fmt.Errorf("%s may have %d KiB: move the rest to files that it names", search.Manifest, MaxManifestBytes>>10)
	}
	skill, err := Parse(manifest.GetData(), defaultName)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", search.Manifest, err)
	}
	if !validName.MatchString(skill.GetName()) {
		return nil, fmt.Errorf("the name %q may have only letters, digits, dashes, underscores and colons: set one in %s", skill.GetName(), search.Manifest)
	}
	if skill.ExplicitOnly, err = ExplicitOnly(Find(files, search.Policy).GetData()); err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", search.Policy, err)
	}
	skill.Files, skill.Sha256, skill.Size = files, sha, size
	skill.Path = path.Join(Root, Folder(skill), search.Manifest)
	return skill, nil
}

// Folder returns the name of a bundled skill's folder in Root.
func Folder(skill *spindlev1.Skill) string { return FolderOf(skill.GetName(), skill.GetSha256()) }

// FolderOf returns the name in Root of the folder whose files have a hash.
func FolderOf(name, sha string) string {
	return strings.TrimLeft(strings.ReplaceAll(name, ":", "-")+"-"+sha[:folderDigits], "-")
}

// Find returns the file at a path, or nil.
func Find(files []*spindlev1.SkillFile, path string) *spindlev1.SkillFile {
	if at := slices.IndexFunc(files, func(file *spindlev1.SkillFile) bool { return file.GetPath() == path }); at >= 0 {
		return files[at]
	}
	return nil
}

func inOrder(given []*spindlev1.SkillFile) []*spindlev1.SkillFile {
	manifest, files := search.ManifestAmong(given, (*spindlev1.SkillFile).GetPath), slices.Clone(given)
	for i, file := range files {
		if manifest != "" && file.GetPath() == manifest {
			files[i] = &spindlev1.SkillFile{Path: search.Manifest, Data: file.GetData()}
		}
	}
	return Sorted(files)
}

// Sorted returns files in the order of their paths.
func Sorted(files []*spindlev1.SkillFile) []*spindlev1.SkillFile {
	return slices.SortedFunc(slices.Values(files), func(a, b *spindlev1.SkillFile) int { return strings.Compare(a.GetPath(), b.GetPath()) })
}

// checkFiles takes them in order, in which a file comes before any that would need it to be a folder.
func checkFiles(kind Kind, files []*spindlev1.SkillFile) error {
	size, taken := 0, map[string]bool{}
	for i, file := range files {
		if size += len(file.GetData()); i >= maxFiles || size > maxBytes {
			return kind.tooLarge()
		}
		name := file.GetPath()
		tooLong := len(name) > maxPathBytes || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxNameBytes })
		if !fs.ValidPath(name) || name == "." || tooLong || strings.ContainsAny(name, "\x00\\") {
			return fmt.Errorf("%q is not a path within a %s, such as scripts/check.sh", name, kind)
		}
		for above := name; above != "."; above = path.Dir(above) {
			if taken[above] {
				return fmt.Errorf("%q clashes with the file %q", name, above)
			}
		}
		taken[name] = true
	}
	return nil
}

// Measure takes sorted files, and refuses those that are too many, or that could not all be written inside one folder.
func Measure(kind Kind, files []*spindlev1.SkillFile) (sha string, size int64, _ error) {
	if err := checkFiles(kind, files); err != nil {
		return "", 0, err
	}
	hash := sha256.New()
	for _, file := range files {
		_, _ = fmt.Fprintf(hash, "%q %t %d\n", file.GetPath(), file.GetExecutable(), len(file.GetData())) // A hash cannot fail.
		hash.Write(file.GetData())
		size += int64(len(file.GetData()))
	}
	return hex.EncodeToString(hash.Sum(nil)), size, nil
}
