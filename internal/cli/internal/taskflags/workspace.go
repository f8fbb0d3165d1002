package taskflags

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Workspace has the flags that describe a managed environment, for commands that upload nothing unless they are told to.
type Workspace struct {
	source Source
	image  Image
	upload string
	env    []string
}

// Register adds the flags to a command.
func (f *Workspace) Register(command *cobra.Command) {
	command.Flags().StringVar(&f.upload, "upload", "", "start with the working tree around `DIR`, less what git ignores")
	command.Flags().StringArrayVar(&f.env, "env", nil, "give commands the variable `NAME[=VALUE]`, by default with its value here (repeatable)")
	f.image.Register(command)
	f.source.Register(command)
	command.MarkFlagsMutuallyExclusive("upload", "git", "bind", "image-folder")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return cmp.Or(cmdline.NeedFlag(command, "upload", "history"), cmdline.NeedFlag(command, "git", "ref"))
	}
}

// Clones reports whether the files come from a git URL.
func (f *Workspace) Clones() bool { return f.source.Clones() }

// Parse returns nil if no flag is given.
func (f *Workspace) Parse(ctx context.Context) (*spindlev1.EnvironmentSpec, error) {
	spec, err := f.image.Parse()
	if err != nil {
		return nil, err
	}
	if spec.Env, err = parseVariables(f.env); err != nil {
		return nil, err
	}
	if f.upload != "" || f.source.git != "" || f.source.bind {
		dirs, err := cmdline.ExistingPaths("--upload", []string{filepath.Clean(f.upload)})
		if err != nil {
			return nil, err
		}
		if err := f.source.Fill(ctx, spec, worktree.Resolved(dirs[0])); err != nil {
			return nil, err
		}
	}
	if proto.Size(spec) == 0 {
		return nil, nil
	}
	return spec, nil
}
