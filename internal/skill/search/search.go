// Package search finds the skills below a folder. A sandbox's init imports it, so its own imports must stay light.
package search

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	// Manifest makes its folder a skill.
	Manifest = "SKILL.md"
	// Policy is where a skill may say how it is offered.
	Policy = "agents/openai.yaml"

	maxDepth = 6
	// maxFolders bounds one search, whatever its roots.
	maxFolders = 2000
)

var errTooMany = errors.New("the search for skills stops after " + strconv.Itoa(maxFolders) + " folders")

// A Search follows links, and enters each folder once by whichever path comes first.
type Search struct {
	// Look, if set, is told of each path before the search depends on what is there.
	Look func(path string)
	// Found gets each manifest's path, in the order of the names, or else a path that could not be searched.
	Found func(path string, err error)

	seen map[[2]uint64]bool
}

// Below searches a folder, which need not exist.
func (s *Search) Below(root string) {
	if s.seen == nil {
		s.seen = map[[2]uint64]bool{}
	}
	s.enter(root, 0)
}

func (s *Search) enter(dir string, depth int) {
	if len(s.seen) > maxFolders {
		return
	}
	entries, err := s.list(dir)
	if err != nil {
		s.Found(dir, err)
		return
	}
	if name := ManifestAmong(entries, fs.DirEntry.Name); name != "" {
		if s.Found(dir+"/"+name, nil); depth > 0 {
			return
		}
	}
	for _, entry := range entries {
		name := entry.Name()
		if depth < maxDepth && entry.Type()&(fs.ModeDir|fs.ModeSymlink) != 0 && name[0] != '.' && name != "node_modules" {
			s.enter(dir+"/"+name, depth+1)
		}
	}
}

// list returns nothing for what is not there, is no folder, or has been listed.
func (s *Search) list(dir string) ([]fs.DirEntry, error) {
	if s.Look != nil {
		s.Look(dir)
	}
	info, err := os.Stat(dir)
	if err != nil {
		if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			return nil, nil
		}
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	id := [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert // It is narrower on macOS.
	if !info.IsDir() || s.seen[id] {
		return nil, nil
	}
	if s.seen[id] = true; len(s.seen) > maxFolders {
		return nil, errTooMany
	}
	return os.ReadDir(dir)
}

// ManifestAmong returns the name of a folder's manifest, in any letter case, or nothing.
func ManifestAmong[File any](files []File, name func(File) string) string {
	if slices.ContainsFunc(files, func(file File) bool { return name(file) == Manifest }) {
		return Manifest
	}
	if at := slices.IndexFunc(files, func(file File) bool { return strings.EqualFold(name(file), Manifest) }); at >= 0 {
		return name(files[at])
	}
	return ""
}
