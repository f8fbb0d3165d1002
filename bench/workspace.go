package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	countCommand = "echo >> count"
	sourceFile   = "source.txt"
	sourceLines  = 500
	patchedLine  = sourceLines / 2
)

// A workspace is a small git repository, and what should have been done to it so far.
type workspace struct {
	dir      string
	commands int
	revision int
}

func newWorkspace(ctx context.Context, parent string) (*workspace, error) {
	dir, err := os.MkdirTemp(parent, "repository-")
	if err != nil {
		return nil, err
	}
	// Git reads a file that is as new as the index at every status. A real checkout's files are older.
	past := time.Now().Add(-time.Hour)
	for name, content := range map[string]string{"AGENTS.md": "Keep changes small, and run the tests.\n", sourceFile: source(0)} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chtimes(path, past, past)); err != nil {
			return nil, err
		}
	}
	for _, args := range []string{"init -q", "add .", "-c user.name=Bench -c user.email=bench@example.com -c maintenance.auto=false commit -qm Start"} {
		git := exec.CommandContext(ctx, "git", strings.Fields(args)...)
		git.Dir, git.Env = dir, []string{searchPath}
		if output, err := git.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("git %s: %w: %s", args, err, output)
		}
	}
	return &workspace{dir: dir}, nil
}

// source returns the file as it is after some number of patches.
func source(revision int) string {
	var text strings.Builder
	for n := 1; n <= sourceLines; n++ {
		text.WriteString(sourceLine(n, revision))
	}
	return text.String()
}

func sourceLine(n, revision int) string {
	if n != patchedLine {
		revision = 0
	}
	return fmt.Sprintf("line %03d of the source is at revision %d\n", n, revision)
}

// nextCommand returns a command, which check then expects to have run.
func (w *workspace) nextCommand() string {
	w.commands++
	return countCommand
}

// nextPatch returns a change to one line, which check then expects. It applies only after the one before.
func (w *workspace) nextPatch() string {
	w.revision++
	return "*** Begin Patch\n*** Update File: " + sourceFile + "\n@@\n" +
		" " + sourceLine(patchedLine-1, 0) +
		"-" + sourceLine(patchedLine, w.revision-1) +
		"+" + sourceLine(patchedLine, w.revision) +
		" " + sourceLine(patchedLine+1, 0) +
		"*** End Patch\n"
}

// check fails unless each command ran once and each patch was applied.
func (w *workspace) check() error {
	count, err := os.ReadFile(filepath.Join(w.dir, "count"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if string(count) != strings.Repeat("\n", w.commands) {
		return fmt.Errorf("count has %d lines after %d commands", len(count), w.commands)
	}
	text, err := os.ReadFile(filepath.Join(w.dir, sourceFile))
	if err == nil && string(text) != source(w.revision) {
		return fmt.Errorf("%s is not as %d patches should have left it", sourceFile, w.revision)
	}
	return err
}
