//go:build linux

package service

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/console"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cluster"
)

const consoleSecretVariable = "SPINDLE_CONSOLE_CLIENT_SECRET" //nolint:gosec // A variable's name.

// consoleFlags name the provider with which people sign in to the console.
type consoleFlags struct{ provider console.Provider }

func (f *consoleFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.provider.Issuer, "console-issuer", "", "let people sign in to the console with the OpenID Connect provider at `URL`")
	flags.StringVar(&f.provider.ClientID, "console-client-id", "", "sign in there as the client `ID`, whose secret, if it has one, is in "+consoleSecretVariable)
	flags.StringSliceVar(&f.provider.Scopes, "console-scope", []string{"email", "profile"}, "ask that provider for `SCOPE` beside openid (repeatable)")
}

func (f *consoleFlags) parse() (_ console.Provider, err error) {
	if err := f.provider.Check(); err != nil {
		return f.provider, exit.Usage.Errorf("--console-issuer and --console-client-id: %w", err)
	}
	f.provider.ClientSecret, err = cmdline.VariableOrFile(consoleSecretVariable)
	return f.provider, err
}

func withConsole(command *cobra.Command, s *cluster.Settings) func(context.Context) error {
	var flags consoleFlags
	flags.register(command)
	return func(context.Context) (err error) {
		s.SignIn, err = flags.parse()
		return err
	}
}
