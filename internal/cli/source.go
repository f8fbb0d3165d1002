package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"sync/atomic"

	"buf.build/go/protovalidate"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/wording"
	"github.com/spindle/spindle/internal/worktree"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxUploadBytes is the API's limit, checked here so that no more than that is packed.
const maxUploadBytes = 256 << 20

// sourceFlagNames are those that sourceFlags registers.
var sourceFlagNames = []string{"history", "git", "ref", "bind"}

// sourceFlags say where a server gets a new workspace's files. By default, they are uploaded.
type sourceFlags struct {
	history  uint16
	git, ref string
	bind     bool
}

func (f *sourceFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.Uint16Var(&f.history, "history", 1, "upload the last `N` commits along with the files")
	flags.StringVar(&f.git, "git", "", "upload nothing, and have the server clone `URL`")
	flags.StringVar(&f.ref, "ref", "", "with --git, check out the branch, tag or commit `REF`")
	flags.BoolVar(&f.bind, "bind", false, "upload nothing, and work in this very folder, which the server must see")
	command.MarkFlagsMutuallyExclusive("history", "git", "bind", "image-folder")
}

// fill gives a source to an environment that has none.
func (f *sourceFlags) fill(ctx context.Context, spec *spindlev1.EnvironmentSpec, cwd string) error {
	switch {
	case f.ref != "" && f.git == "":
		return exitUsage.errorf("--ref needs --git")
	case spec.GetSource() != nil:
	case f.bind:
		spec.Source = &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: cwd}}
	case f.git != "":
		spec.Source = &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: f.git, Ref: f.ref}}
		if protovalidate.Validate(spec.GetGit()) != nil {
			return exitUsage.errorf("--git takes an https:// or http:// URL, and --ref a branch, a tag or a commit")
		}
	default:
		archive, err := f.pack(ctx, cwd)
		spec.Source = &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: archive}}
		return err
	}
	return nil
}

// treeAround returns the working tree that a folder is in.
func treeAround(cwd string) (tree worktree.Tree, err error) {
	if tree.Root, err = workspaceRoot(cwd); err == nil {
		tree.Git, err = findGit()
	}
	return tree, err
}

func (f *sourceFlags) pack(ctx context.Context, cwd string) ([]byte, error) {
	tree, err := treeAround(cwd)
	if err != nil {
		return nil, err
	} else if holdsHome(tree.Root) { // A repository of dotfiles seldom ignores the keys beside them.
		return nil, exitUsage.errorf("all of your home folder would be uploaded from %s, with any keys in it: change to a project's folder, or use --git", tree.Root)
	}
	var read, all atomic.Int64
	stop := showProgress(func() terminal.Stage { return terminal.Stage{Doing: "packing", Done: read.Load(), Total: all.Load()} })
	archive, err := tree.Pack(ctx, worktree.Packing{Commits: int(f.history), MaxBytes: maxUploadBytes, Progress: func(done, total int64) {
		read.Store(done)
		all.Store(total)
	}})
	if stop(); err != nil {
		return nil, cmp.Or(ctx.Err(), exitUsage.errorf("cannot upload %s: %w. Leave files out with .gitignore or --history 0, or use --git", tree.Root, err))
	}
	remark(terminal.Dim, "uploading", fmt.Sprintf("%s of %s (%s)", wording.Plural(int64(archive.Files), "file"), tree.Root, humanize.IBytes(uint64(len(archive.Data)))))
	return archive.Data, nil
}

func showProgress(stage func() terminal.Stage) (stop func()) {
	return terminal.ShowProgress(os.Stderr, terminal.LookOf(os.Stderr), stage)
}

// showCreation shows how far the call that makes an environment has come.
func showCreation(api *client.Client, spec *spindlev1.EnvironmentSpec) (stop func()) {
	doing := "preparing the environment"
	if remote, err := url.Parse(spec.GetGit().GetUrl()); err == nil && spec.GetGit() != nil {
		remote.User = nil
		remark(terminal.Dim, "cloning", remote.String())
		doing = "cloning"
	}
	if hasSystem(spec) {
		remark(terminal.Dim, "preparing", "the environment")
	}
	return showSending(api, int64(len(spec.GetUpload().GetArchive())), doing)
}

// showSending shows the upload of so many bytes, and then the wait for what the server does with them.
func showSending(api *client.Client, size int64, then string) (stop func()) {
	before := api.BytesSent()
	return showProgress(func() terminal.Stage {
		if sent := api.BytesSent() - before; sent < size {
			return terminal.Stage{Doing: "uploading", Done: sent, Total: size}
		}
		return terminal.Stage{Doing: then}
	})
}
