//go:build linux

package service

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/task"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Commands are those that run Spindle's services.
func Commands() []*cobra.Command {
	return []*cobra.Command{demoCommand(), doctorCommand(), devCommand(), bootstrapCommand(), serveCommand()}
}

// LocalFlagNames are those that LocalFlags registers.
var LocalFlagNames = append([]string{"config", "allow-private", "extra-ca", "mirror", "skills-dir"}, sandboxFlagNames...)

// LocalFlags describe the cluster of a task that runs on this machine.
type LocalFlags struct {
	access    accessFlags
	network   networkFlags
	sandboxes sandboxFlags
	config    configFlag
	skills    skillsFlag
}

// Register adds the flags to a command.
func (f *LocalFlags) Register(command *cobra.Command) {
	f.access.register(command)
	f.network.register(command)
	f.sandboxes.register(command)
	f.config.register(command)
	f.skills.registerLocal(command)
}

// Run runs a task on a private cluster.
func (f *LocalFlags) Run(ctx context.Context, job *task.Task) error {
	root, err := worktree.RootOf(job.Cwd)
	if err != nil {
		return err
	}
	private, err := f.parse()
	if err != nil {
		return err
	}
	configured := private.Models.Policy.GetSettings()
	profile := private.Models.Policy.GetProfiles()[cmp.Or(job.Settings.GetProfile(), configured.GetProfile())]
	if err := checkKey(private.Models, profile, job.Settings); err != nil {
		return err
	}
	logger, err := newLogger(slog.LevelError)
	if err != nil {
		return err
	}
	if task.HasSystem(job.Environment) {
		private.Sandboxes.Images.PersonalDir = personalImageDir()
	}
	if own := job.Environment; own.GetImage() == nil { // An executor's own mounts and paths are not for images.
		private.Access.Mounts, private.Access.Env, own.Mounts, own.Env = own.GetMounts(), own.GetEnv(), nil, nil
		private.Access = withToolchains(private.Access, root, logger)
	}
	if private.Access.AllowDirs, err = allowedDirs(root, append(hostPaths(configured, profile, job.Settings), job.Environment.GetMounts()...)); err != nil {
		return err
	}
	return action.Attended(ctx, func(user action.Attention) error { return runPrivately(user, job, private) })
}

func (f *LocalFlags) parse() (private cluster.Config, err error) {
	private.Proved = f.sandboxes.warn
	if private.Access, err = f.access.parse(); err != nil {
		return private, err
	}
	if private.SkillsDirs, err = f.skills.parseLocal(); err != nil {
		return private, err
	}
	if private.Sandboxes, err = f.sandboxes.parse(); err != nil {
		return private, err
	}
	if private.Outbound, err = f.network.route(); err != nil {
		return private, err
	}
	if private.Models, err = f.config.load(); err == nil {
		f.config.addOwnInstructions(private.Models)
	}
	return private, err
}

// checkKey fails unless the provider that a task's settings or its profile choose has one.
func checkKey(models config.File, profile, own *spindlev1.Settings) error {
	provider, model := cmp.Or(own.GetModelProvider(), profile.GetModelProvider()), cmp.Or(own.GetModel(), profile.GetModel())
	if err := models.Choose(provider, model).CheckKey(os.Getenv); err != nil {
		return withoutKey(err)
	}
	return nil
}

// runPrivately runs a task on a cluster of its own, of which nothing is left afterwards.
func runPrivately(user action.Attention, job *task.Task, private cluster.Config) (err error) {
	private.OperatorKey = cluster.NewKey()
	if private.Logger, err = newLogger(slog.LevelError); err != nil {
		return err
	}
	if private.Folder, err = cluster.TemporaryFolder(); err != nil {
		return err
	}
	defer func() {
		if err := private.Folder.Close(); err != nil {
			output.Warn("could not clean up: " + err.Error())
		}
	}()
	if private.Listener, err = rpc.Listen(user.Present, "127.0.0.1:0"); err != nil {
		return err
	}
	// Until there is a turn to interrupt, one Ctrl-C is enough.
	ctx, abandon := context.WithCancel(user.Present)
	defer abandon()
	keepGoing := context.AfterFunc(user.Interrupted, abandon)
	return cluster.Run(ctx, private, func(ctx context.Context, api *client.Client) error {
		if !keepGoing() {
			return context.Canceled
		}
		return job.Run(action.Attention{Present: ctx, Interrupted: user.Interrupted}, api)
	})
}
