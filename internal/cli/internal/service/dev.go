//go:build linux

package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cli/internal/worktree"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/rpc"
)

type devFlags struct {
	listen, dataDir string
	config          configFlag
	access          accessFlags
	network         networkFlags
	skills          skillsFlag
	tls             tlsFlags
	console         consoleFlags
	pool            poolFlags
	audit           auditLimitFlags
	sandboxes       sandboxFlags
}

func devCommand() *cobra.Command {
	var f devFlags
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run the whole service in one process",
		Long: `Runs all four services in one process, with an embedded NATS and a Postgres of
its own. Threads last from one start to the next. The operator's key is
SPINDLE_TOKEN, or else one that is made once and kept in the data folder.`,
		Example: `  spindle dev --allow-dir ~/src`,
		Args:    cobra.NoArgs,
		RunE:    action.Daemon(f.run),
	}
	command.Flags().SortFlags = false
	command.Flags().StringVar(&f.listen, "listen", remote.DefaultAddress, "serve the API on `HOST:PORT`")
	command.Flags().StringVar(&f.dataDir, "data-dir", "", "keep state in a private folder within `DIR` (default ~/.local/state/spindle)")
	f.tls.register(command)
	f.console.register(command)
	f.config.register(command)
	f.skills.registerLocal(command)
	f.access.registerForServer(command)
	f.network.register(command)
	f.pool.register(command)
	f.audit.register(command)
	f.sandboxes.register(command)
	return command
}

func (f *devFlags) run(ctx context.Context) (err error) {
	config := cluster.Config{Proved: f.sandboxes.warn}
	if config.Listener, err = rpc.Listen(ctx, cmp.Or(f.listen, remote.DefaultAddress)); err != nil {
		return err
	}
	defer config.Listener.Close()
	if err := f.read(&config); err != nil {
		return err
	}
	if config.Folder, err = cluster.OpenFolder(cmp.Or(f.dataDir, defaultDataDir())); err != nil {
		return err
	}
	defer config.Folder.Close()
	// A server has no one workspace. Its own folder stands in, as the place of which nothing is mounted.
	config.Access = withToolchains(config.Access, worktree.Resolved(config.Folder.Path), config.Logger)
	keyAdvice := "the value of " + cmdline.KeyVariable
	if config.OperatorKey == "" {
		if config.OperatorKey, err = config.Folder.Key(); err != nil {
			return err
		}
		keyAdvice = fmt.Sprintf("export %s=$(cat %s)", cmdline.KeyVariable, output.ShellWord(config.Folder.KeyPath()))
	}
	return cluster.Run(ctx, config, func(ctx context.Context, _ *client.Client) error {
		announce(config, keyAdvice)
		<-ctx.Done()
		return nil
	})
}

// read fills in what the flags and the environment say.
func (f *devFlags) read(config *cluster.Config) (err error) {
	if config.Logger, err = newLogger(slog.LevelWarn); err != nil {
		return err
	}
	if config.OperatorKey, err = cmdline.KeyIn(cmdline.KeyVariable); err != nil {
		return err
	}
	if config.EncryptionKey, err = cmdline.VariableOrFile(cmdline.EncryptionKeyVariable); err != nil {
		return err
	}
	if config.Audit, err = f.audit.parse(); err != nil {
		return err
	}
	if config.TLS, err = f.tls.load(); err != nil {
		return err
	}
	if config.SignIn, err = f.console.parse(); err != nil {
		return err
	}
	if config.Access, err = f.access.parse(); err != nil {
		return err
	}
	if config.Outbound, err = f.network.route(); err != nil {
		return err
	}
	if config.SkillsDirs, err = f.skills.parseLocal(); err != nil {
		return err
	}
	if config.Sandboxes, err = f.sandboxes.parse(); err != nil {
		return err
	}
	if config.Pool, err = f.pool.parse(); err != nil {
		return err
	}
	if config.Models, err = f.config.loadForServer(); err == nil {
		f.config.addOwnInstructions(config.Models)
	}
	return err
}

// announce prints the line that scripts wait for, and how to go on from there.
func announce(config cluster.Config, keyAdvice string) {
	look, listening := terminal.LookOf(os.Stdout), cluster.Address(config.Listener)
	web, socket, named := "http://", "ws://", listening
	if config.TLS != nil {
		web, socket, named = "https://", "wss://", certifiedAddress(listening, config.TLS)
	}
	address := web + named
	banner := look.Paint(terminal.Bold, "Spindle is ready at "+web+listening) + "\n"
	row := func(label, value string) {
		banner += "  " + look.Paint(terminal.Dim, fmt.Sprintf("%-8s", label)) + look.Paint(terminal.Plain, value) + "\n"
	}
	chosen := config.Models.Choose("", "")
	row("model", chosen.Model+" from "+chosen.ModelProvider)
	row("data", config.Folder.Path)
	row("folders", cmp.Or(strings.Join(config.Access.AllowDirs, ", "), "none: --allow-dir lets threads work in folders of this machine"))
	row("key", keyAdvice)
	row("console", "open "+address+" in a browser, and sign in with that key")
	row("try", fmt.Sprintf(`curl -H "Authorization: Bearer $%s" %s/v1/threads`, cmdline.KeyVariable, address))
	row("", fmt.Sprintf(`spindle run --server %s --apply "TASK"`, address))
	row("codex", fmt.Sprintf("codex --remote %s --remote-auth-token-env %s", socket+named, cmdline.KeyVariable))
	fmt.Print(banner)
}
