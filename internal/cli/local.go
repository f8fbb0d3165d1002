//go:build linux

package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/rpc"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// serviceCommands are those that run Spindle's services.
func serviceCommands() []*cobra.Command {
	return []*cobra.Command{demoCommand(), doctorCommand(), devCommand(), bootstrapCommand(), serveCommand()}
}

// localFlagNames are those that localFlags registers.
var localFlagNames = append([]string{"config", "allow-private", "extra-ca", "mirror", "skills-dir"}, sandboxFlagNames...)

// localFlags describe the cluster of a task that runs on this machine.
type localFlags struct {
	access    accessFlags
	network   networkFlags
	sandboxes sandboxFlags
	config    configFlag
	skills    skillsFlag
}

func (f *localFlags) register(command *cobra.Command) {
	f.access.register(command)
	f.network.register(command)
	f.sandboxes.register(command)
	f.config.register(command)
	f.skills.registerLocal(command)
}

func (f *localFlags) run(ctx context.Context, job *task) error {
	root, err := workspaceRoot(job.cwd)
	if err != nil {
		return err
	}
	private, err := f.parse()
	if err != nil {
		return err
	}
	configured := private.Models.Policy.GetSettings()
	profile := private.Models.Policy.GetProfiles()[cmp.Or(job.settings.GetProfile(), configured.GetProfile())]
	if err := checkKey(private.Models, profile, job.settings); err != nil {
		return err
	}
	logger, err := newLogger(slog.LevelError)
	if err != nil {
		return err
	}
	if hasSystem(job.environment) {
		private.Sandboxes.Images.PersonalDir = personalImageDir()
	}
	if own := job.environment; own.GetImage() == nil { // An executor's own mounts and paths are not for images.
		private.Access.Mounts, private.Access.Env, own.Mounts, own.Env = own.GetMounts(), own.GetEnv(), nil, nil
		private.Access = withToolchains(private.Access, root, logger)
	}
	if private.Access.AllowDirs, err = allowedDirs(root, append(hostPaths(configured, profile, job.settings), job.environment.GetMounts()...)); err != nil {
		return err
	}
	return attended(ctx, func(user attention) error { return job.runPrivately(user, private) })
}

func (f *localFlags) parse() (private cluster.Config, err error) {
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

// runPrivately runs the task on a cluster of its own, of which nothing is left afterwards.
func (t *task) runPrivately(user attention, private cluster.Config) (err error) {
	private.OperatorKey = cluster.NewKey()
	if private.Logger, err = newLogger(slog.LevelError); err != nil {
		return err
	}
	if private.Folder, err = cluster.TemporaryFolder(); err != nil {
		return err
	}
	defer func() {
		if err := private.Folder.Close(); err != nil {
			warn("could not clean up: " + err.Error())
		}
	}()
	if private.Listener, err = rpc.Listen(user.present, "127.0.0.1:0"); err != nil {
		return err
	}
	// Until there is a turn to interrupt, one Ctrl-C is enough.
	ctx, abandon := context.WithCancel(user.present)
	defer abandon()
	keepGoing := context.AfterFunc(user.interrupted, abandon)
	return cluster.Run(ctx, private, func(ctx context.Context, api *client.Client) error {
		if !keepGoing() {
			return context.Canceled
		}
		return t.run(attention{present: ctx, interrupted: user.interrupted}, api)
	})
}
