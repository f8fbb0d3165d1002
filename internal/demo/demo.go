// Package demo has a sample repository with a failing test, and a scripted model that fixes it.
package demo

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"github.com/spindle/spindle/internal/config"
)

// Task is what the model is asked.
const Task = "test.sh fails. Find the cause and fix it."

var (
	//go:embed sample
	files embed.FS
	//go:embed script.toml
	script string
	//go:embed sample/test.sh
	test string
)

// Models returns a configuration whose only model is the demo's script.
func Models() config.File {
	const provider = "demo"
	return config.File{
		Model: config.ScriptedModel, ModelProvider: provider,
		Providers: map[string]config.Provider{provider: {WireAPI: config.WireScripted, ScriptText: script}},
	}
}

// Create makes an empty folder into the sample repository, with the git at a path.
func Create(ctx context.Context, dir, git string) error {
	sample, err := fs.Sub(files, "sample")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, sample); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"add", "."},
		{"-c", "user.name=Spindle", "-c", "user.email=demo@spindle.invalid", "-c", "maintenance.auto=false", "commit", "--quiet", "-m", "Add the calendar"},
	} {
		if output, err := run(ctx, dir, git, args...); err != nil {
			return fmt.Errorf("create the sample repository: %w: %s", err, output)
		}
	}
	return nil
}

// Test runs the sample's test outside any sandbox. It is the binary's own copy,
// so changing the one in the repository does not help.
func Test(ctx context.Context, dir string) (output string, passed bool, err error) {
	output, err = run(ctx, dir, "/bin/sh", "-c", test)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && failure.Exited() {
		return output, false, nil
	}
	return output, err == nil, err
}

// run keeps the user's variables and git settings, such as signing and hooks, out of the demo.
func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	return string(bytes.TrimSpace(output)), err
}
