// Package pluginsource gets plugins from folders, git repositories and marketplaces. It runs on the installer's
// machine, with their own git and its credentials, and runs nothing of a plugin.
package pluginsource

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/plugin"
	"github.com/spindle/spindle/internal/skill"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// gitAddress matches the start of a URL, or of git's USER@HOST:PATH.
var gitAddress = regexp.MustCompile(`^([a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:)`)

// A Source is a folder that holds a plugin or a marketplace.
type Source struct {
	note *spindlev1.PluginSource
	// dir has no link in its path, nor has home, which the links in dir may lead into.
	dir, home string
	// checkout is the temporary folder of what git has fetched, if it has.
	checkout string
}

// Open finds or fetches what a location, a ref and a path name. The source must be closed.
func Open(ctx context.Context, where *spindlev1.PluginSource) (*Source, error) {
	return open(ctx, where, true)
}

// open may be kept from this machine's own repositories, which are not for a stranger's marketplace to name.
func open(ctx context.Context, where *spindlev1.PluginSource, mayBeLocal bool) (_ *Source, err error) {
	s := &Source{note: &spindlev1.PluginSource{Location: where.GetLocation(), Ref: where.GetRef(), Path: where.GetPath()}}
	top := where.GetLocation()
	if gitAddress.MatchString(top) || where.GetRef() != "" || !mayBeLocal {
		if s.checkout, err = os.MkdirTemp("", "spindle-plugin-"); err != nil {
			return nil, err
		}
		top = s.checkout
	}
	if !gitAddress.MatchString(where.GetLocation()) {
		s.note.Location, err = filepath.Abs(where.GetLocation())
	}
	if err == nil && s.checkout != "" {
		s.note.Commit, err = fetch(ctx, s.checkout, s.note.GetLocation(), where.GetRef(), mayBeLocal)
		s.note.Location = withoutCredentials(s.note.GetLocation())
	}
	if err == nil {
		err = s.settle(top, where.GetPath())
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Source) settle(top, within string) (err error) {
	if top, err = filepath.Abs(top); err != nil {
		return err
	}
	if info, err := os.Stat(top); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return fmt.Errorf("%s is neither a folder nor a git URL", top)
	}
	if s.home, err = filepath.EvalSymlinks(top); err != nil {
		return err
	}
	if s.dir = s.home; within != "" {
		s.dir, err = s.find(within)
	}
	return err
}

// find returns where a path in the source leads, unless that is out of it.
func (s *Source) find(given string) (string, error) {
	name, err := plugin.Within(given)
	if err != nil {
		return "", err
	}
	found, err := filepath.EvalSymlinks(filepath.Join(s.dir, name))
	if err == nil && !skill.IsAmongFiles(found, s.home) {
		return "", fmt.Errorf("%s leads out of the files of %s", given, s.note.GetLocation())
	}
	return found, err
}

// Close removes what was fetched.
func (s *Source) Close() error { return os.RemoveAll(s.checkout) }

// IsPlugin reports whether the folder has a plugin's manifest.
func (s *Source) IsPlugin() bool {
	return slices.ContainsFunc(plugin.Manifests, func(name string) bool {
		_, err := s.find(name)
		return err == nil
	})
}

// Plugin returns the request that installs the folder itself.
func (s *Source) Plugin() (*spindlev1.InstallPluginRequest, error) {
	files, err := skill.ReadPlugin(s.dir, s.home)
	name := strings.TrimSuffix(path.Base(path.Join(s.note.GetLocation(), s.note.GetPath())), ".git")
	return &spindlev1.InstallPluginRequest{Files: files, DefaultName: name, Source: proto.CloneOf(s.note)}, err
}
