// Package shelf keeps the skills that do not come with a workspace: one copy of each for all of a
// tenant's sandboxes. It keeps the tenant's latest set, and the sets that threads in memory still hold.
package shelf

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/durable"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

// A Shelf is safe for concurrent use.
type Shelf struct {
	data *datadir.Dir

	mu      sync.Mutex
	tenants map[string]*holdings
}

type holdings struct {
	// latest is the last set that was whole. It may be nil.
	latest  *set
	threads map[string]*set
}

type set struct {
	id      string
	folders map[string]bool
}

// New returns the shelf of a data folder.
func New(data *datadir.Dir) *Shelf { return &Shelf{data: data, tenants: map[string]*holdings{}} }

// Dir returns a tenant's folder, which any sandbox's user can read.
func (s *Shelf) Dir(tenant string) (string, error) {
	dir, err := s.data.Skills(tenant)
	if err != nil {
		return "", err
	}
	return dir, errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o755))
}

// HoldLatest gives a thread the tenant's latest set, and returns its id, if there is one.
func (s *Shelf) HoldLatest(tenant, thread string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.tenants[tenant]
	if held == nil || held.latest == nil {
		return ""
	}
	held.threads[thread] = held.latest
	return held.latest.id
}

// Release ends a thread's hold.
func (s *Shelf) Release(tenant, thread string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held := s.tenants[tenant]; held != nil {
		delete(held.threads, thread)
	}
}

// Forget drops all holds of a tenant whose folder is being removed.
func (s *Shelf) Forget(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tenants, tenant)
}

// Hold gives a thread a set, removes what nobody holds, and returns the set's folders that are not here.
func (s *Shelf) Hold(tenant, thread, id string, folders []string) (missing []string, err error) {
	dir, err := s.Dir(tenant)
	if err != nil {
		return nil, err
	}
	var bins []string
	defer func() {
		for _, bin := range bins {
			err = errors.Join(err, datadir.RemoveAll(bin))
		}
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[tenant] == nil {
		s.tenants[tenant] = &holdings{threads: map[string]*set{}}
	}
	held, wanted := s.tenants[tenant], &set{id: id, folders: map[string]bool{}}
	for _, folder := range folders {
		wanted.folders[folder] = true
		if _, err := os.Lstat(filepath.Join(dir, folder)); err != nil {
			missing = append(missing, folder)
		}
	}
	if held.threads[thread] = wanted; len(missing) == 0 {
		held.latest = wanted
	}
	bins, err = s.setAsideUnheld(dir, held)
	return missing, err
}

func (s *Shelf) setAsideUnheld(dir string, held *holdings) (bins []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && !held.has(entry.Name()) {
			var bin string
			bin, err = s.data.SetAside(filepath.Join(dir, entry.Name()))
			bins = append(bins, bin)
		}
	}
	return bins, err
}

func (h *holdings) has(folder string) bool {
	if h.latest != nil && h.latest.folders[folder] {
		return true
	}
	for _, held := range h.threads {
		if held.folders[folder] {
			return true
		}
	}
	return false
}

// Put places a folder whole. One that is here already stays as it is.
func (s *Shelf) Put(tenant, folder string, files []*spindlev1.SkillFile) error {
	dir, err := s.Dir(tenant)
	if err := errors.Join(err, datadir.CheckID("folder", folder)); err != nil {
		return err
	}
	draft, err := s.data.Scratch()
	if err != nil {
		return err
	}
	if err = fill(draft, files); err == nil {
		if err = os.Rename(draft, filepath.Join(dir, folder)); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return errors.Join(err, os.RemoveAll(draft))
}

// fill leaves all readable, whatever the umask, and on disk: a folder is trusted by its name after a power cut too.
func fill(dir string, files []*spindlev1.SkillFile) error {
	for _, file := range files {
		if !filepath.IsLocal(file.GetPath()) {
			return fault.Invalid.Errorf("%q is not a path within a skill", file.GetPath())
		}
		name, mode := filepath.Join(dir, file.GetPath()), fs.FileMode(0o644)
		if file.GetExecutable() {
			mode = 0o755
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, file.GetData(), mode), os.Chmod(name, mode), durable.Sync(name)); err != nil {
			return err
		}
		for parent := filepath.Dir(name); len(parent) >= len(dir); parent = filepath.Dir(parent) {
			if err := os.Chmod(parent, 0o755); err != nil {
				return err
			}
		}
	}
	return nil
}
