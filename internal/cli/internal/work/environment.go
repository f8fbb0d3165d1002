package work

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/cli/internal/taskflags"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func environmentCommand() *cobra.Command {
	var (
		workspace taskflags.Workspace
		limit     uint
	)
	group := remote.Group(&cobra.Command{
		Use: "environment", Aliases: []string{"env"}, Short: "Keep workspaces that threads share, and download from any",
		Long: `An environment that is made here outlives threads, which select it with --environment. "spindle thread get" names a thread's own.`,
		Example: `  spindle environment create backend --git https://github.com/acme/backend
  spindle environment archive backend dist | tar xz`,
	},
		remote.Command("create NAME", "Make an environment", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
			return createEnvironment(ctx, api, args[0], &workspace)
		}),
		remote.Command("list", "List the shared environments", cobra.NoArgs, func(ctx context.Context, api *client.Client, _ []string) error {
			listed, err := remote.AllPages(ctx, api.Environments.ListEnvironments, &spindlev1.ListEnvironmentsRequest{}, limit)
			if err != nil {
				return err
			}
			return environmentTable(listed.GetEnvironments()...).Show(ctx, listed)
		}),
		remote.Command("get ID", "Show an environment", cobra.ExactArgs(1), showEnvironment),
		remote.Command("delete ID", "Remove an environment that no thread has selected", cobra.ExactArgs(1), deleteEnvironment),
		remote.RawCommand("cat ID PATH", "Print a file of the workspace", cobra.ExactArgs(2), download(spindlev1.DownloadKind_DOWNLOAD_KIND_FILE)),
		remote.RawCommand("archive ID [FOLDER]", "Print the workspace, or a folder, as a gzipped tar archive", cobra.RangeArgs(1, 2), download(spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE)),
		remote.RawCommand("patch ID", "Print all that has changed there, for git apply", cobra.ExactArgs(1), download(spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH)),
	)
	workspace.Register(cmdline.Subcommand(group, "create"))
	remote.RegisterLimit(cmdline.Subcommand(group, "list"), &limit)
	return group
}

func createEnvironment(ctx context.Context, api *client.Client, name string, workspace *taskflags.Workspace) error {
	spec, err := workspace.Parse(ctx)
	if err != nil {
		return err
	}
	stop := task.ShowCreation(api, spec)
	created, err := api.Environments.CreateEnvironment(ctx, &spindlev1.CreateEnvironmentRequest{Id: name, Spec: spec})
	if stop(); err != nil {
		return output.Quoted(exit.Refusal(err))
	}
	return environmentTable(created).Show(ctx, created)
}

func sourceText(spec *spindlev1.EnvironmentSpec) string {
	switch source := spec.GetSource().(type) {
	case *spindlev1.EnvironmentSpec_Git:
		return source.Git.GetUrl()
	case *spindlev1.EnvironmentSpec_Bound:
		return "the host's " + source.Bound.GetCwd()
	case *spindlev1.EnvironmentSpec_FromImage:
		return "the image's " + source.FromImage.GetFolder()
	case *spindlev1.EnvironmentSpec_Upload:
		return "an upload"
	}
	return "empty at first"
}

func environmentTable(environments ...*spindlev1.Environment) output.Table {
	table := output.NewTable("ID", "CREATED", "SOURCE", "COMMIT", "IMAGE")
	for _, e := range environments {
		table.Row(e.GetId(), output.Time(e.GetCreateTime()), sourceText(e.GetSpec()), e.GetBaseCommit(), e.GetSpec().GetImage().GetReference())
	}
	return table
}

func showEnvironment(ctx context.Context, api *client.Client, args []string) error {
	environment, err := api.Environments.GetEnvironment(ctx, &spindlev1.GetEnvironmentRequest{EnvironmentId: args[0]})
	if err != nil {
		return err
	}
	return environmentTable(environment).Show(ctx, environment)
}

func deleteEnvironment(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Environments.DeleteEnvironment(ctx, &spindlev1.DeleteEnvironmentRequest{EnvironmentId: args[0]})
	return err
}

func download(kind spindlev1.DownloadKind) remote.Action {
	return func(ctx context.Context, api *client.Client, args []string) error {
		if kind == spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE && output.IsTerminal(os.Stdout) {
			return exit.Usage.Errorf("an archive is not for a terminal: send it to a file, or to `tar xz`")
		}
		return api.Download(ctx, &spindlev1.DownloadRequest{EnvironmentId: args[0], Kind: kind, Path: cmdline.Arg(args, 1)}, output.Raw())
	}
}
