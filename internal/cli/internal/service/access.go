//go:build linux

package service

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/taskflags"
	"github.com/spindle/spindle/internal/cli/internal/toolchain"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/services/executor"
)

// accessFlags say what sandboxes may have of this machine.
type accessFlags struct {
	allowDirs, allowPrivate, mirrors []string
	share                            taskflags.Share
}

func (f *accessFlags) register(command *cobra.Command) {
	registerAllowPrivate(command, &f.allowPrivate)
	command.Flags().StringArrayVar(&f.mirrors, "mirror", nil, "have commands get packages from `KIND=URL`: go, npm, pip, cargo, maven, bundler, conda or other (repeatable)")
}

func registerAllowPrivate(command *cobra.Command, list *[]string) {
	command.Flags().StringArrayVar(list, "allow-private", nil, "open this private `HOST`, address or CIDR range to every tenant (repeatable)")
}

func (f *accessFlags) registerForServer(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.allowDirs, "allow-dir", nil, "let threads work in `DIR` and below (repeatable)")
	f.share.Register(command)
	f.register(command)
}

func (f *accessFlags) parse() (cluster.Access, error) {
	access := cluster.Access{AllowPrivate: f.allowPrivate, Mirrors: f.mirrors}
	if err := outbound.CheckPrivate(f.allowPrivate); err != nil {
		return access, exit.Usage.Errorf("--allow-private: %w", err)
	}
	if err := executor.CheckMirrors(f.mirrors); err != nil {
		return access, exit.Usage.Errorf("--mirror: %w", err)
	}
	var err error
	if access.AllowDirs, err = cmdline.ExistingPaths("--allow-dir", f.allowDirs); err != nil {
		return access, err
	}
	access.Mounts, access.Env, err = f.share.Parse()
	return access, err
}

// withToolchains adds the caller's own compilers and interpreters. What the flags say wins.
func withToolchains(access cluster.Access, workspace string, logger *slog.Logger) cluster.Access {
	setup := toolchain.Detect(environOutside(access.AllowDirs), workspace, executor.Home)
	if len(setup.Skipped) > 0 {
		logger.Info("sandboxes do not get these folders of PATH: to add one, use --mount and --env PATH=...", "folders", setup.Skipped)
	}
	maps.Copy(setup.Env, access.Env)
	access.Env, access.Mounts = setup.Env, append(setup.Mounts, access.Mounts...)
	return access
}

// environOutside returns the caller's variables, less their paths into folders that a server's
// threads may write: what a model left there must not choose the next start's mounts.
// Where the whole home is allowed, there is nothing more to reveal.
func environOutside(allowDirs []string) []string {
	allowDirs = slices.DeleteFunc(slices.Clone(allowDirs), worktree.HoldsHome)
	environ := os.Environ()
	for i, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		kept := slices.DeleteFunc(filepath.SplitList(value), func(path string) bool {
			return filepath.IsAbs(path) && slices.ContainsFunc(allowDirs, func(dir string) bool { return worktree.Holds(dir, path) })
		})
		environ[i] = name + "=" + strings.Join(kept, ":")
	}
	return environ
}
