// Package changes tells what a turn changed in a workspace, as a patch that git applies.
//
// Mark lists the workspace's files and makes sure that their contents can be had later.
// Diff lists them again, and reads only those whose metadata differs. Contents are copied to
// the state folder, once each; in a large repository, those that git already has stay with git.
//
// Inspect tells, by the same means, how a repository stands against its own HEAD.
//
// The package reads ignore files and git's index itself. It starts git only to fetch objects,
// and then outside the repository, whose configuration and hooks are never used and whose
// files are never written. It runs in a sandbox's init, and so imports only what starts quickly.
package changes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

const (
	// maxPatchBytes bounds a patch. The files that do not fit are left out whole.
	maxPatchBytes = 32 << 20
	// maxFileBytes is the size of the largest file whose changes are shown.
	maxFileBytes = 16 << 20
	// maxCopiedBytes bounds the contents that are copied for one baseline.
	maxCopiedBytes = 1 << 30
	// keptTurns is how many of the latest baselines are kept.
	keptTurns = 4
)

// maxFiles bounds the files of a workspace. An ignored folder counts as one. Only tests change it.
var maxFiles int64 = 1 << 20

// A Tree is a workspace, as one thread sees it. It holds nothing in memory, and calls
// on it may overlap, also from several processes.
type Tree struct {
	Root string
	// StateDir is an absolute path outside Root, for this thread and workspace alone. It is made if need be.
	StateDir string
	// Run runs a program to its end, or until ctx ends. An exit code other than zero is no error.
	Run func(ctx context.Context, command Command) (Output, error)
}

// A Command is a program to run. Argv[0] is to be looked up in the PATH of Env, which is
// the whole environment.
type Command struct {
	Argv  []string
	Env   []string
	Dir   string
	Stdin []byte
}

// Output is all that a program wrote, and how it ended. Stdout is never much over 64 MiB.
type Output struct {
	Stdout, Stderr []byte
	ExitCode       int
}

// A Result is what has changed since a mark.
type Result struct {
	// Patch is in git's format, with the files' exact bytes. A rename is a deletion and an addition.
	Patch []byte
	// The counts are those of Patch.
	FilesChanged, LinesAdded, LinesRemoved int
	// Warning is one line that names what Patch leaves out, and why.
	Warning string
}

// Mark records the workspace as the baseline of a turn, unless that turn has one.
func Mark(ctx context.Context, tree Tree, turnID string) error {
	if err := mark(ctx, tree, turnID); err != nil {
		return fmt.Errorf("record the workspace before the turn: %w", err)
	}
	return nil
}

func mark(ctx context.Context, tree Tree, turnID string) error {
	s, err := openState(ctx, tree.StateDir)
	if err != nil {
		return err
	}
	defer s.close()
	if s.find(turnID) != "" {
		return nil
	}
	previous := s.latest()
	next := &baseline{taken: time.Now().UnixNano(), unswept: previous.unswept}
	found, err := scan(ctx, tree.Root, nil)
	if err != nil {
		return err
	}
	k := keeper{tree: tree, state: s, baseline: next}
	if err := k.keep(ctx, found, previous); err != nil {
		return err
	}
	return s.add(turnID, next)
}

// Marked reports whether a state folder may have a turn's baseline. It reads only names,
// and few of them, so it can be called from outside the sandbox.
func Marked(stateDir, turnID string) bool {
	const maxNames = 256
	dir, err := os.Open(stateDir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxNames) // An empty folder is an error too.
	return len(names) == maxNames || (&state{turns: names}).find(turnID) != ""
}

// Diff returns what has changed since the turn's mark, less ignored files. It changes nothing.
// The result is empty if the turn was never marked, or is not among the last few that were.
func Diff(ctx context.Context, tree Tree, turnID string) (Result, error) {
	result, err := diff(ctx, tree, turnID)
	if err != nil {
		return Result{}, fmt.Errorf("find what the turn changed: %w", err)
	}
	return result, nil
}

func diff(ctx context.Context, tree Tree, turnID string) (Result, error) {
	s, err := openState(ctx, tree.StateDir)
	if err != nil {
		return Result{}, err
	}
	defer s.close()
	name := s.find(turnID)
	if name == "" {
		return Result{}, nil
	}
	before, err := s.load(name)
	if err != nil {
		return Result{}, err
	}
	found, err := scan(ctx, tree.Root, before)
	if err != nil {
		return Result{}, err
	}
	r := &report{tree: tree, state: s, idBytes: found.idBytes}
	return r.write(ctx, compare(before, found.entries, &r.omitted))
}
