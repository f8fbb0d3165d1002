//go:build linux

package service

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/bootstrap"
	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cluster"
	"github.com/spindle/spindle/services/metadata"
)

type bootstrapFlags struct {
	postgresURL, dir, secret, account string
	rotate                            []string
	acceptLostSecrets                 bool
}

func bootstrapCommand() *cobra.Command {
	var f bootstrapFlags
	command := &cobra.Command{
		Use:   "bootstrap",
		Short: "Make the keys that a cluster starts from, or replace a lost one",
		Long: `Makes whichever is missing of the first operator's key, the service token and the encryption key,
and has the cluster take that operator's key. It prints no key. Running it again changes nothing.`,
		Example: `  spindle bootstrap --keys-dir /etc/spindle/keys
  spindle bootstrap --keys-dir /etc/spindle/keys --rotate operator-key`,
		Args: cobra.NoArgs, PreRunE: readTwins, RunE: action.Of(f.run),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.postgresURL, "postgres-url", "", "reach Postgres at `URL` (required)")
	flags.StringVar(&f.dir, "keys-dir", "", "keep the keys in `DIR`")
	flags.StringVar(&f.secret, "kubernetes-secret", "", "from a pod, keep the keys in the existing secret `NAME`")
	flags.StringVar(&f.account, "kubernetes-account", bootstrap.AccountDir, "find the pod's service account in `DIR`")
	flags.StringArrayVar(&f.rotate, "rotate", nil, "make `KEY` anew: operator-key, service-token or encryption-key (repeatable)")
	flags.BoolVar(&f.acceptLostSecrets, "accept-lost-secrets", false, "replace a lost encryption key, though the stored secrets become unreadable")
	nameTwins(command)
	return command
}

func (f *bootstrapFlags) config() (config bootstrap.Config, err error) {
	config = bootstrap.Config{Safe: bootstrap.Folder(f.dir), AcceptLostSecrets: f.acceptLostSecrets}
	for _, name := range f.rotate {
		if config.Rotate = append(config.Rotate, bootstrap.Key(name)); !slices.Contains(bootstrap.Keys, bootstrap.Key(name)) {
			return config, exit.Usage.Errorf("--rotate is %q: use one of %v", name, bootstrap.Keys)
		}
	}
	switch {
	case (f.dir == "") == (f.secret == ""):
		return config, exit.Usage.Errorf("name one place for the keys: --keys-dir or --kubernetes-secret")
	case f.postgresURL == "":
		return config, errNoPostgres
	case f.secret != "":
		config.Safe, err = bootstrap.NewKubernetesSecret(f.secret, f.account)
	}
	return config, err
}

func (f *bootstrapFlags) run(ctx context.Context, _ []string) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	logger, err := newLogger(slog.LevelInfo)
	if err != nil {
		return err
	}
	if err := cluster.AwaitPostgres(ctx, f.postgresURL, logger); err != nil {
		return fmt.Errorf("%w: check SPINDLE_POSTGRES_URL or --postgres-url", err)
	}
	records, err := metadata.OpenRecords(ctx, f.postgresURL)
	if err != nil {
		return err
	}
	defer records.Close()
	config.Records = records
	report, err := bootstrap.Run(ctx, config)
	for _, line := range report.Done {
		fmt.Println(line)
	}
	for _, warning := range report.Warnings {
		output.Warn(warning)
	}
	return err
}
