package system

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/image"
	"github.com/spindle/spindle/services/executor/internal/overlay"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

const (
	defaultTimeout = 10 * time.Minute
	// installedName is the part of a result that is a layer or, with no image, the home.
	installedName = "installed"
	resultName    = "the set-up script's result"
)

// A result is the note of a script's entry in the cache.
type result struct {
	// Variables are those that ~/.bashrc sets afterwards.
	Variables map[string]string
	// Workspace is the digest of the one that it ran in, if that is known.
	Workspace string
	// Portable means that it changed none of that one's files but its key files.
	Portable bool
}

// setUp brings a new workspace to where the script leaves it.
func (s *system) setUp(ctx context.Context) error {
	whole, err := s.workspaceDigest(ctx)
	if err != nil {
		return err
	}
	if len(s.Environment.GetSpec().GetSetup().GetKeyFiles()) > 0 {
		keyFiles, err := s.keyFiles(cmp.Or(s.Files, s.Environment.GetRoot()))
		if err != nil {
			return err
		}
		if done, err := s.setUpBy(ctx, s.setupKey(keyFiles), whole); done || err != nil {
			return err
		}
	}
	_, err = s.setUpBy(ctx, s.setupKey(whole), "")
	return err
}

// setUpBy uses the result that has a key, and runs the script if there is none. Where other workspaces
// have that key too, this one's digest is given, and it reports false if their result does not fit.
func (s *system) setUpBy(ctx context.Context, key, digest string) (done bool, _ error) {
	got, err := cache.Get(ctx, s.lease, s.localKey(key), func(files, scratch string) (result, error) {
		made, err := s.runScript(ctx, s.Files, files, scratch)
		made.Workspace = digest
		return made, err
	})
	if err != nil {
		return false, err
	}
	s.Environment.System.SetupKey, s.Environment.System.SetupCached = key, !got.Fresh
	if got.Fresh || s.Files == "" { // A bound folder keeps what a script did there.
		return true, nil
	}
	changes, same := changeSet(got.Dir), digest == "" || digest == got.Note.Workspace
	if !same && (!got.Note.Portable || !changes.fit(ctx, s.Files, s.isKeyFile)) {
		return false, nil
	}
	return true, changes.repeat(ctx, s.Files, s.owner, same)
}

// addResult adds what the script installed when the environment was made. If the cache lacks that, the script
// runs again, on a copy of a managed workspace as it was then, which restoreBare makes, or on a stand-in for a bound one.
func (s *system) addResult(ctx context.Context, restoreBare func(ctx context.Context, dir string) error) error {
	if s.Files == "" {
		restoreBare = s.makeStandIn
	}
	got, err := cache.Get(ctx, s.lease, s.localKey(s.Environment.GetSystem().GetSetupKey()), func(files, scratch string) (result, error) {
		bare := filepath.Join(scratch, "workspace")
		if err := restoreBare(ctx, bare); err != nil {
			return result{}, err
		}
		return s.runScript(ctx, bare, files, scratch)
	})
	if installed := filepath.Join(got.Dir, installedName); s.image != nil {
		s.layers = append(s.layers, installed)
	} else {
		s.home = installed
	}
	maps.Copy(s.variables, got.Note.Variables)
	return err
}

// runScript runs it in a workspace, which is empty for the bound folder itself, and puts what it did in a cache's files.
// What it did to a bound folder, or to a stand-in, is left out.
func (s *system) runScript(ctx context.Context, workspace, files, scratch string) (made result, err error) {
	var before survey
	if s.Files != "" {
		if before, err = takeSurvey(ctx, workspace); err != nil {
			return made, err
		}
	}
	run := func(root sandbox.RootFiles) (err error) {
		made.Variables, err = s.runOn(ctx, root, workspace, scratch)
		return err
	}
	installed := sandbox.HomeIn(scratch)
	if s.image == nil {
		err = run(nil)
	} else {
		installed, err = changesIn(scratch), s.inOverlay(scratch, func(root *overlay.Overlay) error { return run(root) })
	}
	if err == nil {
		err = os.Rename(installed, filepath.Join(files, installedName))
	}
	if err != nil {
		return made, err
	}
	budget := budgetIn(files, resultName)
	budget.Used = filetree.Measure(files)
	if err = budget.Check(); err == nil && s.Files != "" {
		made.Portable, err = changeSet(files).record(ctx, workspace, before, s.owner, budget, s.isKeyFile)
	}
	return made, err
}

func (s *system) runOn(ctx context.Context, root sandbox.RootFiles, workspace, scratch string) (variables map[string]string, _ error) {
	view, err := s.view(workspace)
	if err != nil {
		return nil, err
	}
	spec, err := view.Open()
	if err != nil {
		return nil, err
	}
	spec.Dir, spec.User = scratch, s.owner
	s.equip(&spec, root, true)
	setup := s.Environment.GetSpec().GetSetup()
	script, _ := text.FromFile([]byte(setup.GetScript()))
	timeout := cmp.Or(time.Duration(setup.GetTimeoutSeconds())*time.Second, defaultTimeout)
	err = s.inSandbox(spec, func(in shell) (err error) {
		// On the script's first line, it leaves the numbers in the shell's messages as they are.
		err = in.run(ctx, "the set-up script", "set -e; "+strings.ReplaceAll(script, "\r\n", "\n"), s.Environment.GetRoot(), timeout)
		if err == nil {
			variables, err = in.startupVariables(ctx)
		}
		return err
	})
	return variables, err
}

// budgetIn bounds a copy to a folder as an image is bounded.
func budgetIn(dir, what string) *filetree.Budget {
	return filetree.NewBudget(what, image.MaxSize, dir)
}
