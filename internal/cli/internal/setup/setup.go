// Package setup has the commands that keep what a tenant's agents work with.
package setup

import "github.com/spf13/cobra"

// Commands returns them in the order of the help.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		applyCommand(), agentCommand(), configCommand(), modelsCommand(), rulesCommand(), skillCommand(), memoryCommand(),
		pluginCommand(), hookCommand(), mcpCommand(), secretCommand(), webhookCommand(),
	}
}
