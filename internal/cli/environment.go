package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// workspaceFlags describe a managed environment, for commands that upload nothing unless they are told to.
type workspaceFlags struct {
	source sourceFlags
	image  imageFlags
	upload string
	env    []string
}

func (f *workspaceFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.upload, "upload", "", "start with the working tree around `DIR`, less what git ignores")
	command.Flags().StringArrayVar(&f.env, "env", nil, "give commands the variable `NAME[=VALUE]`, by default with its value here (repeatable)")
	f.image.register(command)
	f.source.register(command)
	command.MarkFlagsMutuallyExclusive("upload", "git", "bind", "image-folder")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		return cmp.Or(needFlag(command, "upload", "history"), needFlag(command, "git", "ref"))
	}
}

// parse returns nil if no flag is given.
func (f *workspaceFlags) parse(ctx context.Context) (*spindlev1.EnvironmentSpec, error) {
	spec, err := f.image.parse()
	if err != nil {
		return nil, err
	}
	if spec.Env, err = parseVariables(f.env); err != nil {
		return nil, err
	}
	if f.upload != "" || f.source.git != "" || f.source.bind {
		dirs, err := existingPaths("--upload", []string{filepath.Clean(f.upload)})
		if err != nil {
			return nil, err
		}
		if err := f.source.fill(ctx, spec, resolved(dirs[0])); err != nil {
			return nil, err
		}
	}
	if proto.Size(spec) == 0 {
		return nil, nil
	}
	return spec, nil
}

func environmentCommand() *cobra.Command {
	var (
		workspace workspaceFlags
		limit     uint
	)
	group := serverGroup(&cobra.Command{
		Use: "environment", Aliases: []string{"env"}, Short: "Keep workspaces that threads share, and download from any",
		Long: `An environment that is made here outlives threads, which select it with --environment. "spindle thread get" names a thread's own.`,
		Example: `  spindle environment create backend --git https://github.com/acme/backend
  spindle environment archive backend dist | tar xz`,
	},
		serverAction{"create NAME", "Make an environment", cobra.ExactArgs(1), workspace.create},
		serverAction{"list", "List the shared environments", cobra.NoArgs, func(ctx context.Context, api *client.Client, _ []string) error {
			listed, err := allPages(ctx, api.Environments.ListEnvironments, &spindlev1.ListEnvironmentsRequest{}, limit)
			if err != nil {
				return err
			}
			return environmentTable(listed.GetEnvironments()...).show(ctx, listed)
		}},
		serverAction{"get ID", "Show an environment", cobra.ExactArgs(1), showEnvironment},
		serverAction{"delete ID", "Remove an environment that no thread has selected", cobra.ExactArgs(1), deleteEnvironment},
	)
	group.AddCommand(
		rawCommand(serverAction{"cat ID PATH", "Print a file of the workspace", cobra.ExactArgs(2), download(spindlev1.DownloadKind_DOWNLOAD_KIND_FILE)}),
		rawCommand(serverAction{"archive ID [FOLDER]", "Print the workspace, or a folder, as a gzipped tar archive", cobra.RangeArgs(1, 2), download(spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE)}),
		rawCommand(serverAction{"patch ID", "Print all that has changed there, for git apply", cobra.ExactArgs(1), download(spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH)}),
	)
	workspace.register(actionNamed(group, "create"))
	registerLimit(actionNamed(group, "list"), &limit)
	return group
}

func (f *workspaceFlags) create(ctx context.Context, api *client.Client, args []string) error {
	spec, err := f.parse(ctx)
	if err != nil {
		return err
	}
	stop := showCreation(api, spec)
	created, err := api.Environments.CreateEnvironment(ctx, &spindlev1.CreateEnvironmentRequest{Id: args[0], Spec: spec})
	if stop(); err != nil {
		return showOutput(refusal(err))
	}
	return environmentTable(created).show(ctx, created)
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

func environmentTable(environments ...*spindlev1.Environment) listing {
	table := newListing("ID", "CREATED", "SOURCE", "COMMIT", "IMAGE")
	for _, e := range environments {
		table.row(e.GetId(), timeText(e.GetCreateTime()), sourceText(e.GetSpec()), e.GetBaseCommit(), e.GetSpec().GetImage().GetReference())
	}
	return table
}

func showEnvironment(ctx context.Context, api *client.Client, args []string) error {
	environment, err := api.Environments.GetEnvironment(ctx, &spindlev1.GetEnvironmentRequest{EnvironmentId: args[0]})
	if err != nil {
		return err
	}
	return environmentTable(environment).show(ctx, environment)
}

func deleteEnvironment(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Environments.DeleteEnvironment(ctx, &spindlev1.DeleteEnvironmentRequest{EnvironmentId: args[0]})
	return err
}

func download(kind spindlev1.DownloadKind) func(context.Context, *client.Client, []string) error {
	return func(ctx context.Context, api *client.Client, args []string) error {
		if kind == spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE && isTerminal(os.Stdout) {
			return exitUsage.errorf("an archive is not for a terminal: send it to a file, or to `tar xz`")
		}
		return api.Download(ctx, &spindlev1.DownloadRequest{EnvironmentId: args[0], Kind: kind, Path: optional(args, 1)}, rawOutput())
	}
}
