package system

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"

	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
)

const (
	maxKeyFiles     = 1024
	maxKeyFileBytes = 64 << 20
	// maxDigestedBytes is more than any file of an upload has.
	maxDigestedBytes = 1 << 40
)

// hostPrograms change when the host's programs are installed or upgraded.
var hostPrograms = []string{"/usr/bin", "/usr/local/bin", "/etc/ld.so.cache"}

// setupKey stands for all that a script's result depends on, on any executor.
func (s *system) setupKey(workspace any) string {
	spec := s.Environment.GetSpec()
	setup, set := spec.GetSetup(), func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	return cache.Key("setup", s.Environment.GetSystem().GetImage(), setup.GetScript(),
		set(setup.GetAllowedHosts()), set(setup.GetDeniedHosts()), set(setup.GetDeniedPaths()), set(setup.GetReadOnlyPaths()),
		spec.GetEnv(), set(spec.GetMounts()), spec.GetBound() != nil, s.Environment.GetRoot(), workspace)
}

// localKey adds what it depends on here.
func (s *system) localKey(setupKey string) string {
	parts := []any{setupKey, s.owner, s.Env}
	if s.image == nil {
		parts = append(parts, s.Mounts)
		for _, path := range hostPrograms {
			if info, err := os.Stat(path); err == nil {
				parts = append(parts, info.ModTime().UnixNano())
			}
		}
	}
	return cache.Key("setup", parts...)
}

// workspaceDigest is the same for workspaces that begin alike.
func (s *system) workspaceDigest(ctx context.Context) (string, error) {
	spec := s.Environment.GetSpec()
	if spec.GetUpload() != nil {
		return s.digestFiles(ctx)
	}
	git := spec.GetGit()
	remote, err := url.Parse(git.GetUrl())
	if err != nil {
		return "", errors.New("the workspace's URL does not parse") // The error would quote its password.
	}
	remote.User = nil
	return cache.Key("workspace", spec.GetFromImage() != nil, s.Environment.GetBaseCommit(),
		remote.String(), git.GetRef(), git.GetSubmodules(), git.GetAuthor().GetName(), git.GetAuthor().GetEmail()), nil
}

// digestFiles leaves out times, which differ between two archives of one tree.
func (s *system) digestFiles(ctx context.Context) (string, error) {
	tree, err := filetree.Open(s.Files, s.owner)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	hash := sha256.New()
	err = filetree.Walk(ctx, s.Files, func(name string, info fs.FileInfo) (err error) {
		var content string
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			content, err = os.Readlink(s.Files + "/" + name)
		case 0:
			content, err = digestFile(tree, name, maxDigestedBytes)
		}
		fmt.Fprintf(hash, "%q %v %q\n", name, info.Mode(), content)
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)), err
}

func digestFile(tree *filetree.Tree, name string, maxBytes int64) (string, error) {
	hash := sha256.New()
	err := tree.Read(name, hash, maxBytes)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// keyFiles returns the digest of each. A name that matches nothing is refused, since a misspelt one would make a result last for ever.
func (s *system) keyFiles(dir string) (map[string]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	tree, err := filetree.Open(dir, s.owner)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	digests := map[string]string{}
	for _, pattern := range s.Environment.GetSpec().GetSetup().GetKeyFiles() {
		names, err := fs.Glob(root.FS(), path.Clean(pattern))
		if len(names) == 0 {
			err = cmp.Or(err, errors.New("the workspace has no such file"))
		} else if len(digests)+len(names) > maxKeyFiles {
			err = fmt.Errorf("there are more than %d in all", maxKeyFiles)
		}
		for i := 0; i < len(names) && err == nil; i++ {
			digests[names[i]], err = digestFile(tree, names[i], maxKeyFileBytes)
		}
		if err != nil {
			return nil, fault.Invalid.Errorf("setup.key_files: %q: %w", pattern, err)
		}
	}
	return digests, nil
}

func (s *system) isKeyFile(name string) bool {
	return slices.ContainsFunc(s.Environment.GetSpec().GetSetup().GetKeyFiles(), func(pattern string) bool {
		matches, _ := path.Match(path.Clean(pattern), name) // A malformed one has been refused.
		return matches
	})
}
