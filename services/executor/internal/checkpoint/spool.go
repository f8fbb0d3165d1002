package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spindle/spindle/services/executor/internal/durable"
	"github.com/spindle/spindle/services/executor/internal/fanout"
)

// The names in a workspace's state folder.
const (
	indexFile      = "index"
	restoringFile  = "restoring"
	draftFolder    = "draft"
	spoolFolder    = "spool"
	uploadedFolder = "uploaded"
	// manifestFile is among a job's packs.
	manifestFile = "manifest"
	// forgottenPrefix marks a state folder that is being removed. No id starts so.
	forgottenPrefix = ".forgotten-"
)

// A job is a checkpoint in the spool. Each file leaves its folder once it is uploaded, the manifest last.
type job struct {
	family   Family
	ref      Ref
	sequence int64
	stateDir string
}

// dir has a name that sorts in the order of capture.
func (j job) dir() string {
	return filepath.Join(j.stateDir, spoolFolder, fmt.Sprintf("%019d+%s+%s", j.sequence, j.family.ID, j.ref.ID))
}

// recoverSpool removes what a crash left half done, and returns the jobs, each workspace's in order.
func recoverSpool(dir string) ([]job, error) {
	files := os.DirFS(dir)
	for _, pattern := range []string{"*/" + forgottenPrefix + "*", "*/*/" + draftFolder, "*/*/" + durable.PartialPrefix + "*"} {
		leftovers, err := fs.Glob(files, pattern)
		for _, path := range leftovers {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, path)))
		}
		if err != nil {
			return nil, err
		}
	}
	paths, err := fs.Glob(files, "*/*/"+spoolFolder+"/*+*+*")
	jobs := make([]job, len(paths))
	for i, path := range paths {
		folders, fields := strings.Split(path, "/"), strings.Split(filepath.Base(path), "+")
		sequence, err := strconv.ParseInt(fields[0], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s is no checkpoint", filepath.Join(dir, path))
		}
		jobs[i] = job{Family{folders[0], fields[1]}, Ref{folders[1], fields[2]}, sequence, filepath.Join(dir, folders[0], folders[1])}
	}
	return jobs, err
}

// commit turns the draft into this job. From then on the checkpoint is captured.
func (j job) commit() error {
	draft := filepath.Join(j.stateDir, draftFolder)
	files, err := os.ReadDir(draft)
	if err != nil {
		return err
	}
	paths := []string{draft}
	for _, file := range files {
		paths = append(paths, filepath.Join(draft, file.Name()))
	}
	// Flushes that overlap share the filesystem's commits.
	if err := fanout.NewCrew(transfers).Each(len(paths), func(i int) error { return durable.Sync(paths[i]) }); err != nil {
		return err
	}
	if err := os.Rename(draft, j.dir()); err != nil {
		return err
	}
	if err := durable.Sync(filepath.Dir(j.dir())); err != nil {
		return errors.Join(err, os.Rename(j.dir(), draft))
	}
	return nil
}

// upload goes on from wherever an earlier try stopped.
func (j job) upload(ctx context.Context, to remote, crew fanout.Crew) error {
	files, err := os.ReadDir(j.dir())
	if err != nil {
		return err
	}
	err = crew.Each(len(files), func(i int) error {
		name := files[i].Name()
		if name == manifestFile {
			return nil
		}
		path := filepath.Join(j.dir(), name)
		if err := to.upload(ctx, j.family.key(j.ref.Workspace+packsFolder+name), path); err != nil {
			return err
		}
		return os.Remove(path)
	})
	if err == nil && len(files) > 0 {
		err = j.uploadManifest(ctx, to)
	}
	if err != nil {
		return err
	}
	return os.Remove(j.dir())
}

// uploadManifest leaves alone one that another executor has stored under this id: a fork may have started from it.
func (j job) uploadManifest(ctx context.Context, to remote) error {
	path := filepath.Join(j.dir(), manifestFile)
	_, err := to.manifest(ctx, j.family, j.ref)
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrDamaged) {
		err = to.upload(ctx, j.family.manifestKey(j.ref), path)
	}
	if err != nil {
		return err
	}
	return os.Rename(path, filepath.Join(j.stateDir, uploadedFolder, j.ref.ID))
}
