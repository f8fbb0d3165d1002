package setup

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func configCommand() *cobra.Command {
	return remote.Group(&cobra.Command{
		Use:   "config",
		Short: "Keep the tenant's settings, profiles and requirements on a server",
		Long:  "A tenant's configuration applies to all its threads. It is a TOML file with the keys of config.toml.",
		Example: `  spindle config get >tenant.toml
  spindle config put --if-version 3 tenant.toml`,
	},
		remote.Command("get", "Print the configuration as a file", cobra.NoArgs, getConfiguration),
		configPutCommand(),
	)
}

func configPutCommand() (put *cobra.Command) {
	var expected int64
	put = remote.Command("put FILE", "Replace the configuration with the file", cobra.ExactArgs(1), func(ctx context.Context, api *client.Client, args []string) error {
		request := &spindlev1.PutConfigurationRequest{}
		if put.Flags().Changed("if-version") {
			request.ExpectedVersion = &expected
		}
		return putConfiguration(ctx, api, args[0], request)
	})
	put.Flags().Int64Var(&expected, "if-version", 0, "fail unless the configuration is still at version `N`")
	return put
}

func getConfiguration(ctx context.Context, api *client.Client, _ []string) error {
	configuration, err := api.Configuration.GetConfiguration(ctx, &spindlev1.GetConfigurationRequest{})
	if err != nil {
		return err
	}
	return printSettingsFile(ctx, configuration, fmt.Sprintf("version %d", configuration.GetVersion()), configuration.GetPolicy())
}

func putConfiguration(ctx context.Context, api *client.Client, path string, request *spindlev1.PutConfigurationRequest) (err error) {
	if request.Policy, err = readSettingsFile(path, (*settingsfile.Reader).Policy); err != nil {
		return err
	}
	configuration, err := api.Configuration.PutConfiguration(ctx, request)
	if err != nil {
		return err
	}
	return output.Say(ctx, configuration, "version %d", configuration.GetVersion())
}
