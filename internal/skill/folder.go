package skill

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/skill/search"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// litter is what tools leave in a skill's folder, and is no part of it.
var litter = []string{".git", ".venv", "__pycache__", ".DS_Store"}

// A Listing has the names of the files in a skill's or a plugin's folder on this machine.
type Listing struct {
	kind Kind
	dir  string
	// homes are the folders that links may lead into: the skill's own, and that of its manifest if that is a link.
	homes []string
	files []listed
	size  int64
	// entries counts folders too, which bounds a loop of links.
	entries int
}

type listed struct {
	name string
	fs.FileInfo
}

// List reads no file's content. A link that leads out of the skill is an error, so
// that a skill from elsewhere cannot carry this machine's other files into a sandbox.
func List(dir string) (*Listing, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	manifest := search.ManifestAmong(entries, fs.DirEntry.Name)
	if manifest == "" {
		return nil, fmt.Errorf("%s has no %s", dir, search.Manifest)
	}
	home, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	if manifest, err = filepath.EvalSymlinks(filepath.Join(dir, manifest)); err != nil {
		return nil, err
	}
	l := &Listing{kind: OfSkill, dir: dir, homes: []string{home, filepath.Dir(manifest)}}
	return l, l.add(".")
}

// ReadPlugin returns the files in a plugin's folder. Its links may lead only into `home`, which has none in its path.
func ReadPlugin(dir, home string) ([]*spindlev1.SkillFile, error) {
	l := &Listing{kind: OfPlugin, dir: dir, homes: []string{home}}
	if err := l.add("."); err != nil {
		return nil, err
	}
	return l.contents()
}

func (l *Listing) add(name string) error {
	onDisk := filepath.Join(l.dir, name)
	info, err := l.stat(onDisk)
	if err != nil {
		return err
	}
	if l.entries++; info.Mode().IsRegular() {
		l.files, l.size = append(l.files, listed{name, info}), l.size+info.Size()
	}
	if len(l.files) > maxFiles || l.entries > 2*maxFiles || l.size > maxBytes {
		return l.kind.tooLarge()
	} else if !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(onDisk)
	for _, entry := range entries {
		if err == nil && !slices.Contains(litter, entry.Name()) {
			err = l.add(path.Join(name, entry.Name()))
		}
	}
	return err
}

func (l *Listing) stat(name string) (fs.FileInfo, error) {
	info, err := os.Lstat(name)
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return info, err
	}
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return nil, fmt.Errorf("the link %s leads nowhere: %w", name, err)
	}
	if !slices.ContainsFunc(l.homes, func(home string) bool { return IsAmongFiles(target, home) }) {
		return nil, fmt.Errorf("the link %s leads out of the %s: put a copy in its place", name, l.kind)
	}
	return os.Stat(target)
}

// IsAmongFiles reports whether a path is in a folder, and not in what git keeps there: a clone's own
// configuration may hold its user's credentials. Neither path may have a link in it.
func IsAmongFiles(name, folder string) bool {
	below, within := strings.CutPrefix(name+"/", folder+"/")
	return within && !strings.Contains("/"+strings.ToLower(below), "/.git/")
}

// Stamp changes when the files do.
func (l *Listing) Stamp() string {
	var stamp []byte
	for _, file := range l.files {
		stamp = fmt.Appendf(stamp, "%q %d %d %d\n", file.name, file.Mode(), file.Size(), file.ModTime().UnixNano())
	}
	return string(stamp)
}

// Read returns the skill with its files. Its default name is its folder's.
func (l *Listing) Read() (*spindlev1.Skill, error) {
	files, err := l.contents()
	if err != nil {
		return nil, err
	}
	return Bundle(files, filepath.Base(l.dir))
}

func (l *Listing) contents() ([]*spindlev1.SkillFile, error) {
	files := make([]*spindlev1.SkillFile, len(l.files))
	for i, file := range l.files {
		data, err := os.ReadFile(filepath.Join(l.dir, file.name))
		if err != nil {
			return nil, err
		}
		files[i] = &spindlev1.SkillFile{Path: file.name, Data: data, Executable: file.Mode()&0o100 != 0}
	}
	return files, nil
}
