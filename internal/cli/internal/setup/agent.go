package setup

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func agentCommand() *cobra.Command {
	return remote.Group(&cobra.Command{
		Use:   "agent",
		Short: "Keep named, versioned agents on a server",
		Long: `An agent is a model, instructions, permissions and an environment, in a TOML file with
the keys of config.toml. Each change is a new version, and a thread keeps the one that it started with.`,
		Example: `  spindle agent put reviewer reviewer.toml
  spindle run --server localhost:7480 --agent reviewer "look at the last commit"`,
	},
		remote.Command("put NAME FILE", "Store the file as the agent's next version", cobra.ExactArgs(2), putAgent),
		remote.Command("get NAME[@VERSION]", "Print an agent as a file", cobra.ExactArgs(1), getAgent),
		remote.Command("list [NAME]", "List the agents, or the versions of one", cobra.MaximumNArgs(1), listAgents),
		remote.Command("delete NAME", "Remove all of an agent's versions; its threads go on", cobra.ExactArgs(1), deleteAgent),
	)
}

func putAgent(ctx context.Context, api *client.Client, args []string) error {
	spec, err := readSettingsFile(args[1], (*settingsfile.Reader).Agent)
	if err != nil {
		return err
	}
	agent, err := api.Agents.PutAgent(ctx, &spindlev1.PutAgentRequest{Name: args[0], Spec: spec})
	if err != nil {
		return err
	}
	return output.Say(ctx, agent, "%s@%d", agent.GetName(), agent.GetVersion())
}

func getAgent(ctx context.Context, api *client.Client, args []string) error {
	choice, err := cmdline.Agent(args[0])
	if err != nil {
		return err
	}
	agent, err := api.Agents.GetAgent(ctx, &spindlev1.GetAgentRequest{Name: choice.GetName(), Version: choice.GetVersion()})
	if err != nil {
		return err
	}
	return printSettingsFile(ctx, agent, fmt.Sprintf("%s@%d", agent.GetName(), agent.GetVersion()), agent.GetSpec())
}

func listAgents(ctx context.Context, api *client.Client, args []string) (err error) {
	var listed *spindlev1.ListAgentsResponse
	if len(args) == 0 {
		listed, err = remote.AllPages(ctx, api.Agents.ListAgents, &spindlev1.ListAgentsRequest{}, 0)
	} else {
		listed, err = remote.AllPages(ctx, api.Agents.ListAgentVersions, &spindlev1.ListAgentVersionsRequest{Name: args[0]}, 0)
	}
	if err != nil {
		return err
	}
	table := output.NewTable("AGENT", "CREATED", "DESCRIPTION")
	for _, agent := range listed.GetAgents() {
		table.Row(fmt.Sprintf("%s@%d", agent.GetName(), agent.GetVersion()), output.Time(agent.GetCreateTime()), agent.GetSpec().GetDescription())
	}
	return table.Show(ctx, listed)
}

func deleteAgent(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Agents.DeleteAgent(ctx, &spindlev1.DeleteAgentRequest{Name: args[0]})
	return err
}
