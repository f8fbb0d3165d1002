//go:build linux

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/telemetry"
	"github.com/spindle/spindle/services/executor"
)

// With DefaultAddress, these defaults let four processes on one machine find each other.
const (
	samplerAddress  = "127.0.0.1:7481"
	executorAddress = "127.0.0.1:7482"
	metadataAddress = "127.0.0.1:7483"
	clusterAddress  = "127.0.0.1:7484"

	serviceTokenVariable = "SPINDLE_SERVICE_TOKEN" //nolint:gosec // A variable's name.
)

var errNoPostgres = exit.Usage.Errorf("no Postgres is named: set SPINDLE_POSTGRES_URL or --postgres-url to postgres://USER:PASSWORD@HOST/DATABASE")

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run one of the four services",
		Long: `Runs one service. All four need the same secret in SPINDLE_SERVICE_TOKEN, and the metadata service
needs SPINDLE_ENCRYPTION_KEY. With _FILE after its name, such a variable names a file, as "spindle bootstrap" writes.
Each flag has a variable too: SPINDLE_NATS_URL for --nats-url, and so on.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a service: orchestrator, sampler, executor or metadata")
		},
	}
	command.AddCommand(
		newServer(cluster.Orchestrator, remote.DefaultAddress, "Serve the public API and run turns", withPublicAPI, withConsole, withPeers, withClusterPort, withDefaultModel, withSkills, withAudit, withPrivateHosts, withStores),
		newServer(cluster.Sampler, samplerAddress, "Talk to model providers, with their keys", withMembership, withPeers, withProviders, withPrivateHosts),
		newServer(cluster.Executor, executorAddress, "Run commands and patches in sandboxes", withMembership, withPeers, withPool, withSandboxes),
		newServer(cluster.Metadata, metadataAddress, "Keep tenants, keys, secrets and facts", withKeys, withStores),
	)
	return command
}

// A need adds to a command the flags for some of a service's settings. It
// returns the step that checks and completes those before the service starts.
type need func(*cobra.Command, *cluster.Settings) func(context.Context) error

func newServer(service cluster.Service, defaultAddress, summary string, needs ...need) *cobra.Command {
	command := &cobra.Command{Use: service.Name, Short: summary, Args: cobra.NoArgs, PreRunE: readTwins}
	command.Flags().SortFlags = false
	listen := command.Flags().String("listen", defaultAddress, "serve on `HOST:PORT`")
	var settings cluster.Settings
	var steps []func(context.Context) error
	for _, need := range append([]need{withMesh, withServiceTLS, withProbes, withNetwork}, needs...) {
		steps = append(steps, need(command, &settings))
	}
	nameTwins(command)
	command.RunE = action.Daemon(func(ctx context.Context) error {
		listener, err := rpc.Listen(ctx, cmp.Or(*listen, defaultAddress))
		if err != nil {
			return err
		}
		defer listener.Close()
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		settings.Logger.Info("listening", "service", service.Name, "address", listener.Addr().String())
		return service.Run(ctx, listener, settings)
	})
	return command
}

// twin returns the variable that stands in for a flag.
func twin(flag *pflag.Flag) string {
	return "SPINDLE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

func nameTwins(command *cobra.Command) {
	command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage += " [" + twin(flag) + "]" })
}

// readTwins fills in the flags that were not given. A repeatable one's variable has commas between its values.
func readTwins(command *cobra.Command, _ []string) (err error) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(twin(flag))
		if flag.Changed || value == "" {
			return
		}
		if list, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			err = errors.Join(err, list.Replace(strings.Split(value, ",")))
		} else if flag.Value.Set(value) != nil {
			err = exit.Usage.Errorf("%s is %q, which --%s does not take: see --help", twin(flag), value, flag.Name)
		}
	})
	return err
}

func withMesh(_ *cobra.Command, s *cluster.Settings) func(context.Context) error {
	return func(context.Context) (err error) {
		if s.ServiceToken, err = cmdline.KeyIn(serviceTokenVariable); err != nil {
			return err
		}
		if s.ServiceToken == "" {
			return exit.Usage.Errorf("%s is not set: give all four services the same secret, such as `spindle bootstrap` makes", serviceTokenVariable)
		}
		s.Logger, err = newLogger(slog.LevelInfo)
		return err
	}
}

func withProbes(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	listen := command.Flags().String("health-listen", "", "answer GET /healthz and /readyz in plain HTTP on `HOST:PORT`")
	return func(ctx context.Context) (err error) {
		if *listen != "" {
			s.HealthListener, err = rpc.ListenFor(ctx, "--health-listen", *listen)
		}
		return err
	}
}

func withStores(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	command.Flags().StringVar(&s.PostgresURL, "postgres-url", "", "reach Postgres at `URL` (required)")
	command.Flags().StringVar(&s.NATSURL, "nats-url", "", "reach NATS, with JetStream, at `URL` (required)")
	command.Flags().StringVar(&s.NATSCA, "nats-ca", "", "require TLS of NATS, with a certificate from an authority in the PEM `FILE`")
	return func(ctx context.Context) error {
		if s.PostgresURL == "" {
			return errNoPostgres
		}
		if s.NATSURL == "" {
			return exit.Usage.Errorf("no NATS is named: set SPINDLE_NATS_URL or --nats-url to nats://HOST:PORT")
		}
		if err := cluster.AwaitPostgres(ctx, s.PostgresURL, s.Logger); err != nil {
			return fmt.Errorf("%w: check SPINDLE_POSTGRES_URL or --postgres-url", err)
		}
		return nil
	}
}

func withPublicAPI(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var certificate tlsFlags
	certificate.register(command)
	return func(context.Context) (err error) {
		s.TLS, err = certificate.load()
		return err
	}
}

func withDefaultModel(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	return withConfig(command, s, configFlag.load)
}

func withProviders(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	return withConfig(command, s, configFlag.loadForServer)
}

func withPrivateHosts(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	registerAllowPrivate(command, &s.Access.AllowPrivate)
	return func(context.Context) error { return exit.Usage.Wrap(outbound.CheckPrivate(s.Access.AllowPrivate)) }
}

func withConfig(command *cobra.Command, s *cluster.Settings, load func(configFlag) (config.File, error)) func(context.Context) error {
	var path configFlag
	path.register(command)
	return func(context.Context) (err error) {
		s.Models, err = load(path)
		return err
	}
}

func withSandboxes(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	command.Flags().StringVar(&s.ExecutorDir, "data-dir", "", "keep workspaces in a private folder within `DIR` (default ~/.local/state/spindle)")
	var access accessFlags
	access.registerForServer(command)
	var sandboxes sandboxFlags
	sandboxes.register(command)
	return func(ctx context.Context) (err error) {
		s.ExecutorDir = filepath.Join(cmp.Or(s.ExecutorDir, defaultDataDir()), "spindle.executor")
		if s.Access, err = access.parse(); err != nil {
			return err
		}
		if s.Sandboxes, err = sandboxes.parse(); err != nil {
			return err
		}
		proof, err := executor.Prove(ctx, s.Sandboxes)
		if err != nil {
			return err
		}
		return sandboxes.require(proof)
	}
}

func withKeys(_ *cobra.Command, s *cluster.Settings) func(context.Context) error {
	return func(context.Context) (err error) {
		if s.OperatorKey, err = cmdline.KeyIn(cmdline.KeyVariable); err != nil {
			return err
		}
		s.EncryptionKey, err = cmdline.VariableOrFile(cmdline.EncryptionKeyVariable)
		return err
	}
}

func withAudit(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var flags auditLimitFlags
	flags.register(command)
	return func(context.Context) (err error) {
		s.Audit, err = flags.parse()
		return err
	}
}

// newLogger returns the services' logger, at SPINDLE_LOG's level if that is set.
func newLogger(level slog.Level) (*slog.Logger, error) {
	logger, err := telemetry.Logger(os.Stderr, level)
	return logger, exit.Usage.Wrap(err)
}
