package setup

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/mcplogin"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type loginFlags struct {
	thread string
	port   uint16
}

func mcpLoginCommand() *cobra.Command {
	var f loginFlags
	command := remote.Command("login SERVER", "Sign in to a server in a browser, and store its refresh token as a secret", cobra.ExactArgs(1), f.login)
	command.Flags().StringVar(&f.thread, "thread", "", "take the server of the thread with this `ID`, and store the secret as that thread's own")
	command.Flags().Uint16Var(&f.port, "port", 0, "take the browser's redirect at `PORT` of 127.0.0.1, and not at any that is free")
	command.PreRunE = refuseEmptyFlags
	return command
}

func (f *loginFlags) login(ctx context.Context, api *client.Client, args []string) error {
	server, err := f.find(ctx, api, args[0])
	if err != nil {
		return err
	}
	put, err := mcplogin.Login{Name: args[0], Server: server, Port: f.port, Show: func(address string) {
		fmt.Fprintf(os.Stderr, "Open this in a browser on this machine:\n\n  %s\n\n", terminal.Harmless(address))
	}}.Run(ctx)
	if err != nil {
		return fmt.Errorf("cannot sign in to %s: %w", args[0], err)
	}
	return storeSecret(ctx, api, f.thread, put)
}

// find looks in the tenant's configuration and among the connectors, or else among a thread's servers.
func (f *loginFlags) find(ctx context.Context, api *client.Client, name string) (*spindlev1.McpServer, error) {
	if f.thread != "" {
		listed, err := api.Mcp.ListMcpServers(ctx, &spindlev1.ListMcpServersRequest{ThreadId: f.thread})
		if err != nil {
			return nil, err
		}
		for _, server := range listed.GetServers() {
			if server.GetName() == name {
				return server.GetDefinition(), nil
			}
		}
	}
	offered, err := api.Mcp.ListConnectors(ctx, &spindlev1.ListConnectorsRequest{})
	if err != nil {
		return nil, err
	}
	for _, connector := range offered.GetConnectors() {
		if connector.GetName() == name {
			return connector.GetDefinition(), nil
		}
	}
	own, err := api.Configuration.GetConfiguration(ctx, &spindlev1.GetConfigurationRequest{})
	if server := own.GetPolicy().GetSettings().GetMcpServers()[name]; server != nil || err != nil {
		return server, err
	}
	return nil, exit.Usage.Errorf("%q is neither a connector nor a server in the tenant's configuration: give --thread for one that a thread has", name)
}
