package system

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	// standInPath is where the jobs that fill a stand-in see it. They start in the bound folder.
	standInPath = "/spindle-stand-in"

	checkOutScript = `folder=$PWD format=$(git rev-parse --show-object-format); cd ` + standInPath + `
git init -q --object-format="$format"; git fetch -q --depth=1 "$folder" "$COMMIT"; git checkout -q --detach "$COMMIT"`
	copyFilesScript = `for name in "${!FILE_@}"; do cp --parents --dereference --remove-destination -t ` + standInPath + ` -- "${!name}"; done`
)

// makeStandIn makes a folder in which a bound folder's script can run again. The real one has its user's work, which
// the script might destroy, and a model's, which must not run with the script's hosts. So the stand-in has only what
// the result's key vouches for: the commit that the environment began with, and the key files as they were then.
func (s *system) makeStandIn(ctx context.Context, dir string) error {
	if err := cmp.Or(os.Mkdir(dir, 0o755), os.Chown(dir, s.owner.UID, s.owner.GID)); err != nil {
		return err
	}
	err := s.fillStandIn(ctx, dir)
	if err != nil && ctx.Err() == nil {
		return fault.Invalid.Errorf("the set-up script's result is no longer cached, and it cannot run again on a copy of %s: %w. "+
			"The folder is untouched: make a new environment to run the script there", s.Environment.GetRoot(), err)
	}
	return err
}

func (s *system) fillStandIn(ctx context.Context, dir string) error {
	commit, keyed := s.Environment.GetBaseCommit(), len(s.Environment.GetSpec().GetSetup().GetKeyFiles()) > 0
	if commit == "" && !keyed {
		return errors.New("there is no commit, and no setup.key_files, to tell what that held")
	}
	if commit != "" {
		if err := s.copyOut(ctx, dir, "check out the first commit", checkOutScript, map[string]string{"COMMIT": commit}); err != nil {
			return err
		}
	}
	if !keyed || s.hasKey(dir) {
		return nil
	}
	current, err := s.keyFiles(s.Environment.GetRoot())
	if err != nil {
		return err
	}
	names := map[string]string{}
	for name := range current {
		names["FILE_"+strconv.Itoa(len(names))] = name
	}
	err = s.copyOut(ctx, dir, "copy the key files", copyFilesScript, names)
	if err == nil && !s.hasKey(dir) {
		return errors.New("its setup.key_files have changed")
	}
	return err
}

// hasKey reports whether a folder's key files are those that the environment was made with.
func (s *system) hasKey(dir string) bool {
	digests, err := s.keyFiles(dir)
	return err == nil && s.setupKey(digests) == s.Environment.GetSystem().GetSetupKey()
}

// copyOut runs a job that has no network, can read the bound folder as its owner, and can write only the stand-in.
func (s *system) copyOut(ctx context.Context, dir, what, script string, inputs map[string]string) error {
	spec, err := s.Workspaces.For(s.Allowance).ReadOnly("", s.Environment)
	if err != nil {
		return err
	}
	spec.Env, spec.Limits = inputs, s.limits()
	spec.Mounts = append(spec.Mounts, sandbox.Mount{Source: dir, Target: standInPath, Writable: true})
	_, err = s.Workspaces.Jobs.Output(ctx, job.Job{What: what, Script: script, Dir: s.Environment.GetRoot(), Spec: spec})
	return err
}
