package taskflags

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"buf.build/go/protovalidate"
	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// MaxUploadBytes is the API's limit, checked here so that no more than that is packed.
const MaxUploadBytes = 256 << 20

// SourceNames are those that Source registers.
var SourceNames = []string{"history", "git", "ref", "bind"}

// Source has the flags that say where a server gets a new workspace's files. By default, they are uploaded.
type Source struct {
	history  uint16
	git, ref string
	bind     bool
}

// Register adds the flags to a command.
func (f *Source) Register(command *cobra.Command) {
	flags := command.Flags()
	flags.Uint16Var(&f.history, "history", 1, "upload the last `N` commits along with the files")
	flags.StringVar(&f.git, "git", "", "upload nothing, and have the server clone `URL`")
	flags.StringVar(&f.ref, "ref", "", "with --git, check out the branch, tag or commit `REF`")
	flags.BoolVar(&f.bind, "bind", false, "upload nothing, and work in this very folder, which the server must see")
	command.MarkFlagsMutuallyExclusive("history", "git", "bind", "image-folder")
}

// Clones reports whether the files come from a git URL.
func (f *Source) Clones() bool { return f.git != "" }

// Fill gives a source to an environment that has none.
func (f *Source) Fill(ctx context.Context, spec *spindlev1.EnvironmentSpec, cwd string) error {
	switch {
	case f.ref != "" && f.git == "":
		return exit.Usage.Errorf("--ref needs --git")
	case spec.GetSource() != nil:
	case f.bind:
		spec.Source = &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: cwd}}
	case f.git != "":
		spec.Source = &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: f.git, Ref: f.ref}}
		if protovalidate.Validate(spec.GetGit()) != nil {
			return exit.Usage.Errorf("--git takes an https:// or http:// URL, and --ref a branch, a tag or a commit")
		}
	default:
		archive, err := f.pack(ctx, cwd)
		spec.Source = &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: archive}}
		return err
	}
	return nil
}

func (f *Source) pack(ctx context.Context, cwd string) ([]byte, error) {
	tree, err := worktree.Around(cwd)
	if err != nil {
		return nil, err
	} else if worktree.HoldsHome(tree.Root) { // A repository of dotfiles seldom ignores the keys beside them.
		return nil, exit.Usage.Errorf("all of your home folder would be uploaded from %s, with any keys in it: change to a project's folder, or use --git", tree.Root)
	}
	var read, all atomic.Int64
	stop := output.Progress(func() terminal.Stage { return terminal.Stage{Doing: "packing", Done: read.Load(), Total: all.Load()} })
	archive, err := tree.Pack(ctx, worktree.Packing{Commits: int(f.history), MaxBytes: MaxUploadBytes, Progress: func(done, total int64) {
		read.Store(done)
		all.Store(total)
	}})
	if stop(); err != nil {
		return nil, cmp.Or(ctx.Err(), exit.Usage.Errorf("cannot upload %s: %w. Leave files out with .gitignore or --history 0, or use --git", tree.Root, err))
	}
	output.Remark(terminal.Dim, "uploading", fmt.Sprintf("%s of %s (%s)", wording.Plural(int64(archive.Files), "file"), tree.Root, wording.Size(int64(len(archive.Data)))))
	return archive.Data, nil
}
